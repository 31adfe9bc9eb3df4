package activities

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// How an action is settled.
const (
	undoDone     = "DONE"
	undoResolved = "RESOLVED"
)

const (
	waitsInLane    = "its undo waits behind a newer one that may have changed the same thing"
	waitsForCaller = "its undo waits for a caller to resume the transaction"
	// callerLane is blocked once a pass has found no caller, so that one who
	// comes meanwhile does not get an older undo before a newer one.
	callerLane = "/"
)

// pass is one sweep over a transaction's doomed actions, newest first.
type pass struct {
	*job
	tries int
	// force is a person's pass, which overwrites what was changed from outside.
	force   bool
	ran     uint32
	blocked map[string]bool
	// leftSome means that a newer action has not been undone.
	leftSome bool
	// failing are tools whose undo has used up its tries. Their other undos get one.
	failing map[string]bool
}

func (j *job) newPass(tries int) *pass {
	return &pass{job: j, tries: tries, blocked: map[string]bool{}, failing: map[string]bool{}}
}

func (j *job) undo(ctx context.Context, undo *Undo) (*Undone, error) {
	for more := undo.From > 0; more; {
		if err := j.apply(func(tx *store.Tx) error { more = tx.Doom(undo.From); return nil }); err != nil {
			return nil, err
		}
	}
	p := j.newPass(1)
	if undo.Patient {
		p.tries = j.UndoTries
	}
	if undo.At != nil {
		err := j.apply(func(tx *store.Tx) error {
			newest := firstDoomed(tx, nil)
			p.leftSome = newest != nil && store.IDOf(newest) != *undo.At
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for _, lane := range undo.Blocked {
		p.blocked[lane] = true
	}

	undone, at := &Undone{}, undo.At
	for first := true; ; first = false {
		var action *record.Action
		err := j.apply(func(tx *store.Tx) error {
			if action = firstDoomed(tx, at); action == nil {
				if undone.Residue = residueOf(tx); tx.Header.Unseen {
					tx.Header.Unseen = false
					tx.Touch()
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if undone.Ran = p.ran; action == nil {
			return undone, nil
		}
		if undo.One && !first {
			undone.Next, undone.Blocked = pending(action), slices.Sorted(maps.Keys(p.blocked))
			return undone, nil
		}
		if err := p.visit(ctx, action); err != nil {
			return nil, err
		}
		at = below(action)
	}
}

func firstDoomed(tx *store.Tx, at *store.ActionID) *record.Action {
	for action := range tx.Doomed(at) {
		return action
	}
	return nil
}

func below(action *record.Action) *store.ActionID {
	return &store.ActionID{Turn: action.Turn, Step: action.Step - 1}
}

func pending(action *record.Action) *Pending {
	return &Pending{ActionID: store.IDOf(action), Tool: action.Tool}
}

// newestToUndo is where a pass over the steps from `from` on would start, or nil.
func newestToUndo(tx *store.Tx, from uint32) *Pending {
	newest := firstDoomed(tx, nil)
	for id := range tx.StandingActions(from) {
		if newest == nil || id.Turn > newest.Turn || id.Turn == newest.Turn && id.Step > newest.Step {
			newest = tx.Action(id)
		}
		break
	}
	if newest == nil {
		return nil
	}
	return pending(newest)
}

// visit does what can be done about one action, and stores what became of it.
func (p *pass) visit(ctx context.Context, action *record.Action) error {
	if err := p.takeBack(ctx, action); err != nil {
		return err
	}
	if action.Settled == "" {
		p.leftSome = true
		p.Logger.Warn("residue", "transaction_id", p.ticket.Transaction, "step_id", action.Step, "tool", action.Tool, "problem", action.Problem)
		if action.Lane != "" {
			p.blocked[action.Lane] = true
		}
	}
	return p.Store.Update(p.ticket.Transaction, func(tx *store.Tx) error {
		tx.SetDoomed(action)
		tx.Header.Unseen = tx.Header.Unseen || p.force
		return nil
	})
}

func (p *pass) takeBack(ctx context.Context, action *record.Action) error {
	progress, tool := action.Progress, p.Toolbox.find(action.Tool, action.Declared)
	var writtenBy string
	if tool != nil && tool.builtin && !p.force {
		// The other's write may have left the same bytes, which the undo would take for its own.
		if err := p.Store.View(p.ticket.Transaction, func(tx *store.Tx) error { writtenBy = tx.WrittenSince(action); return nil }); err != nil {
			return err
		}
	}
	switch {
	case action.NeedsPerson || time.Now().UnixMilli() < max(action.UndoAgainUnixMilli, action.UndoNotBeforeUnixMilli):
		return nil
	case !mayHaveHappened(progress):
		action.Settled = undoDone
	case tool == nil:
		action.Problem = "the node no longer has this tool, so its undo cannot run"
	case tool.Undo == nil && progress.Outcome == string(tools.OK):
		action.Problem, action.NeedsPerson = "it cannot be undone", true
	case tool.Undo == nil:
		action.Problem, action.NeedsPerson = "it may have happened, and it cannot be undone", true
	case tool.UndoNeedsResult && progress.Output == "" && progress.Outcome == string(tools.OK):
		action.Problem, action.NeedsPerson = "it has happened, and its undo needs the result, which could not be kept", true
	case tool.UndoNeedsResult && progress.Output == "":
		action.Problem, action.NeedsPerson = "it may have happened, and its undo needs the result, which is unknown", true
	case p.blocked[action.Lane]:
		action.Problem = waitsInLane
	case writtenBy != "":
		action.Problem = fmt.Sprintf("transaction %.64s has written the file since, while this one was idle. `agenttx resolve --restore` puts back what was there before the step, and so loses that write", writtenBy)
	case tool.declared != nil && p.blocked[callerLane]:
		action.Problem = waitsForCaller
	default:
		return p.runUndo(ctx, tool, action)
	}
	return nil
}

// brief is a failure's error on one line.
func brief(failure *agenttxv1.Failure) string {
	const maxBytes = 300
	return strings.Join(strings.Fields(clip(strings.TrimPrefix(failure.GetError(), "Hint: "), maxBytes)), " ")
}
