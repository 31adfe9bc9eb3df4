package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// A step that is undone alone leaves a blank: a step that does nothing, so that the later ones keep their numbers.

var blankTool = &tool{builtin: true, Tool: &tools.Tool{Name: txn.Blank, Kind: tools.ReadOnly, Do: tools.ActionFunc(
	func(context.Context, tools.Call) tools.Result { return tools.Done([]byte("{}")) })}}

// undoOnly serves a rollback of one step.
func (s *session) undoOnly(tx *store.Tx) {
	call := &s.state.Doing.Call
	entry := tx.At(call.OnlyStep)
	if entry.Call.Tool == txn.Blank {
		s.state.UndidOnly(txn.Name{Step: entry.Step}, 0)
		return
	}
	name := trace.NameOf(entry)
	if obstacle := s.obstacleToUndoing(tx, entry, call.Model.Digest != ""); obstacle != "" {
		s.state.Stop(txn.Refuse(txn.FailedPrecondition, "%s was not undone, and nothing has changed. %s", name, obstacle))
		return
	}
	s.blank(tx, entry.Step, cmp.Or(call.Reason, "it was asked for"))
	// A call that waits to be replayed may have its values typed in.
	if kept := s.state.Kept; len(kept.Calls) > 0 {
		stale := trace.NewStale(tx.Stale(kept.Since))
		stale.Compare(entry, &record.Entry{Step: entry.Step, Output: "{}", Call: entry.Call})
		tx.SetStale(kept.Since, stale.Record)
	}
	s.state.UndidOnly(name, entry.Turn)
}

func (s *session) blank(tx *store.Tx, step uint32, reason string) {
	next := tx.Steps() + 1
	tx.Substitute(&record.Entry{
		Step: step, Turn: s.state.Turn, LookUp: true, Call: &record.Call{Tool: txn.Blank, Arguments: "{}"},
		Decision: &agenttxv1.Decision{Strategy: txn.Manual.API(), FromStep: next, ToStep: next, OnlyStep: step, Reason: reason},
	}, tx.NewView())
	s.Observer.Moved(s.id, txn.Move{Strategy: txn.Manual, To: next, Reason: fmt.Sprintf("only step %d is undone: %s", step, reason)})
}

func (j *job) obstacleToUndoing(tx *store.Tx, entry *record.Entry, byModel bool) string {
	if byModel && !slices.Contains(j.Toolbox.Shown(tx.Toolset()), entry.Call.Tool) {
		return notTheModels
	}
	if tx.Noted(irreversibleLabel, entry.Step+1) == entry.Step {
		return "It cannot be undone."
	}
	if action := tx.ActionOf(entry); action != nil && j.overtakenBy(tx, action) != "" {
		return "Its undo could lose other work: " + j.overtakenBy(tx, action) + "."
	}
	dependents, more := trace.Dependents(tx, entry, func(step *record.Entry) []string { return j.filesOf(tx, step) }, txn.MaxListed)
	if more {
		dependents = append(dependents, "and more")
	}
	if len(dependents) > 0 {
		return "Later steps depend on it: " + strings.Join(dependents, "; ") + ". Undo those first, newest first, or replace this one."
	}
	return ""
}
