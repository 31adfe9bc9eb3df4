package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/steady"
	"github.com/agenttx-go/agenttx/internal/terminal"
)

// This file runs one action's undo, and decides whether that has ended it.

// undoKey is the idempotency key of a call's undo, after it has been given a new one so often.
func undoKey(key string, rekeys uint32) string {
	if rekeys == 0 {
		return derive(key, "undo")
	}
	return derive(key, "undo", rekeys)
}

func (p *pass) undoCall(action *record.Action) tools.Call {
	progress := action.Progress
	call := tools.Call{
		Transaction:   p.id,
		Step:          action.Step,
		Tool:          action.Tool,
		Phase:         tools.PhaseUndo,
		Key:           action.Key,
		UndoKey:       undoKey(action.Key, action.UndoRekeys),
		InDoubt:       action.UndoTries > action.UndoMisses,
		StepInDoubt:   progress.Outcome != string(tools.OK) || progress.InFlight || progress.Accepted,
		Args:          []byte(action.Arguments),
		Before:        []byte(action.Before),
		BeforeHeaders: []byte(action.BeforeHeaders),
		ResultHeaders: []byte(progress.Headers),
		Force:         p.force,
		Root:          action.Root,
		Only:          action.Only,
		Waits:         maps.Clone(p.blocked),
	}
	if progress.Output != "" {
		call.Result = []byte(progress.Output)
		// A caller's function may have left its undo a fuller copy than the output that is shown.
		if action.Declared != nil && progress.Headers != "" {
			call.Result = call.ResultHeaders
		}
	}
	return call
}

func (p *pass) runUndo(ctx context.Context, tool *tool, action *record.Action) error {
	action.GoesOn = false
	// found is what a person's undo is about to overwrite.
	var found reading
	if len(tool.Restores) > 0 && p.force {
		var err error
		if found, _, err = p.readAgain(ctx, tool, action); err != nil {
			return err
		}
	} else if len(tool.Restores) > 0 {
		restored, problem, err := p.lookBeforeUndo(ctx, tool, action)
		if err != nil || problem != "" {
			action.Problem = problem
			return err
		}
		if restored {
			p.settle(tool, action, false)
			return nil
		}
	}

	undo, err := p.sendUndo(ctx, tool, action)
	switch {
	case errors.Is(err, errResolved):
		action.Settled = undoResolved
	case errors.Is(err, errNoCaller):
		action.Problem, p.blocked[callerResource] = waitsForCaller, true
	case err != nil:
		return err
	case tool.builtin && noteLeft(action, undo):
		action.Problem = waitsForNewer
	case undo.Outcome != string(tools.OK):
		p.failing[action.Tool] = true
		action.Problem = undoFailed + brief(undo.Failure)
		action.WouldOverwrite = tool.undoesExactly() && hints.Category(undo.Failure.GetCategory()) == hints.Conflict
		if action.WouldOverwrite {
			action.Problem = strings.TrimSuffix(action.Problem, ".") + fmt.Sprintf(". `%s` keeps things as they are. `%[1]s --restore` undoes the step all the same, and so loses what was changed there since", p.resolveCommand())
		}
	case undo.Accepted:
		// Sending it again to find out could refund twice.
		action.Problem, action.NeedsPerson = "the service has accepted its undo, and has not said that it is done", true
	default:
		if problem, err := p.lookAfterUndo(ctx, tool, action, found); err != nil || problem != "" {
			action.Problem = problem
			return err
		}
		p.ran++
		p.settle(tool, action, !undo.Absent)
	}
	return nil
}

// sendUndo makes one pass's tries, and decides on the key of the next.
func (p *pass) sendUndo(ctx context.Context, tool *tool, action *record.Action) (*record.Progress, error) {
	// A server may still be running a try from before a restart, and would run a new one beside it.
	progress := &record.Progress{Begun: action.UndoTries, InFlight: action.UndoHolder != "", Holder: action.UndoHolder}
	note := func() {
		action.UndoTries, action.UndoHolder = progress.Begun, ""
		if progress.InFlight {
			action.UndoHolder = progress.Holder
		}
	}
	attempt := tries{tool: tool, action: tool.Undo, call: p.undoCall(action), progress: progress, limit: p.tries}
	if p.failing[action.Tool] {
		attempt.limit = 1
	}
	// A file shows by itself whether its undo has run.
	if !tool.builtin {
		attempt.save = func() error {
			note()
			return p.apply(func(tx *store.Tx) error {
				if tx.Action(store.IDOf(action)).GetSettled() != "" {
					return errResolved
				}
				tx.SaveUndo(action)
				return nil
			})
		}
	}
	err := p.try(ctx, attempt)
	note()
	action.UndoNotBeforeUnixMilli = progress.NotBeforeUnixMilli

	// An OK clears the doubt, so one that found nothing counts only as a first try.
	foundNothing := progress.Absent && progress.Counted == 1
	missed := !attempt.call.InDoubt && !progress.InDoubt && !progress.InFlight && (progress.Outcome != string(tools.OK) || foundNothing)
	if missed {
		action.UndoMisses = action.UndoTries
	}
	// A service answers a key that it knows with what it said the first time. A new key
	// could refund twice, unless nothing was done under the old one or the undo names its target.
	if tool.UndoByKey && progress.Outcome != "" || missed && (foundNothing || progress.Outcome == string(tools.Refused)) {
		action.UndoRekeys++
	}
	return progress, err
}

// settle ends an action of which nothing is there now, unless it may yet land. acted means that its undo found something.
func (p *pass) settle(tool *tool, action *record.Action, acted bool) {
	progress := action.Progress
	// An undo that names accepted work by its id, and finds it, has stopped it.
	late := progress.Unanswered || progress.InFlight || progress.Accepted && (!tool.UndoNeedsResult || !acted)
	switch {
	case !late || tool.undoesExactly() || action.UndoAgainUnixMilli != 0:
		action.Settled, action.Problem = undoDone, ""
	case tool.UndoSendsKey && !tool.UndoByKey && action.UndoTries > action.UndoMisses:
		action.Problem, action.NeedsPerson = "it may yet land, and its undo cannot run again, since a new key could undo something twice", true
	default:
		action.UndoAgainUnixMilli, action.GoesOn = steady.Now().Add(p.LateTryWait).UnixMilli(), tool.UndoByKey
		action.Problem = fmt.Sprintf("it may yet land, so its undo runs again in %s", p.LateTryWait)
	}
}

func (j *job) resolveCommand() string { return "agenttx resolve " + terminal.Argument(j.id, "ID") }
