package session

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/steady"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// How an action is settled.
const (
	undoDone     = store.Undone
	undoResolved = "RESOLVED"
)

const (
	waitsForNewer  = "its undo waits behind a newer one that may have changed the same thing"
	undoFailed     = "its undo failed: "
	waitsForCaller = "its undo waits for a caller to resume the transaction, or to serve its function"
	// callerResource is blocked once a pass has found no caller, so that one who
	// comes meanwhile does not get an older undo before a newer one.
	callerResource = "/"
)

// pass is one sweep over a transaction's actions to undo, newest first.
type pass struct {
	*job
	tries int
	// at is where it has got to, after so many actions.
	at      *store.ActionID
	visited int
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

// undo goes on with the pass in progress, once the workflow has permitted it: by one action, or by all the rest.
func (s *session) undo() (more bool, err error) {
	undoing := s.state.Undoing
	if s.undoPass == nil {
		for more := undoing.From > 0; more; {
			err := s.apply(func(tx *store.Tx) error {
				if undoing.TakenOver {
					tx.MarkTakenOver()
					more = false
					return nil
				}
				tx.MarkOneToUndo(store.ActionID{Turn: undoing.OnlyTurn, Step: undoing.OnlyStep})
				more = tx.MarkToUndo(undoing.From)
				return nil
			})
			if err != nil {
				return false, err
			}
		}
		s.undoPass, s.early = s.newPass(1), nil // an undo may change what they read
		if undoing.From > 0 {
			s.undoPass.tries, s.retries = s.UndoTries, 0 // somebody waits
		}
	}
	p := s.undoPass
	action, err := p.next()
	if err != nil || action == nil {
		return true, cmp.Or(err, s.update(s.endPass))
	}
	due, alone := Due{Op: OpUndo, Name: "undo what is left", Summary: fmt.Sprintf("from step %d", action.Step)}, undoing.From > 0 && p.visited < maxNamed
	if alone {
		due.Name, due.Summary = "undo "+action.Tool, fmt.Sprintf("step %d", action.Step)
	}
	if s.need(due) == nil {
		return false, nil
	}
	defer s.spend(false)
	return true, s.leaveStore(func() (err error) {
		began, ran := time.Now(), p.ran
		for action != nil && err == nil {
			if err = p.visit(s.life, action); err == nil {
				// One that waits to be repeated has succeeded so far.
				if action.Settled == "" && action.UndoAgainUnixMilli <= steady.Now().UnixMilli() {
					s.failed(OpUndo, fmt.Sprintf("step %d (%s): %s", action.Step, action.Tool, action.Problem))
				}
				action, err = p.next()
			}
			if alone || s.isHalted() {
				break
			}
		}
		undoing.Ran += p.ran - ran
		s.Observer.Finished("undo", time.Since(began), p.ran-ran)
		if err != nil || action != nil {
			return err
		}
		return s.update(s.endPass)
	})
}

func (s *session) endPass(tx *store.Tx) {
	s.takeLeftovers(tx)
	s.state.Undid()
	s.undoPass = nil
	s.scheduleRetry()
}

// next returns the action that the pass has got to, or nil.
func (p *pass) next() (action *record.Action, err error) {
	err = p.Store.View(p.id, func(tx *store.Tx) error { action = firstToUndo(tx, p.at); return nil })
	return action, err
}

func firstToUndo(tx *store.Tx, at *store.ActionID) *record.Action {
	for action := range tx.ToUndo(at) {
		return action
	}
	return nil
}

func below(action *record.Action) *store.ActionID {
	return &store.ActionID{Turn: action.Turn, Step: action.Step - 1}
}

// anyToUndo reports whether a pass over the steps from `from` on, or with 0 over residue alone, would find anything.
func anyToUndo(tx *store.Tx, from uint32) bool {
	if from > 0 {
		for range tx.StandingActions(from) {
			return true
		}
	}
	return firstToUndo(tx, nil) != nil
}

// visit does what can be done about one action, and stores what became of it.
func (p *pass) visit(ctx context.Context, action *record.Action) error {
	if err := p.takeBack(ctx, action); err != nil {
		return err
	}
	p.at, p.visited = below(action), p.visited+1
	if action.Settled == "" {
		p.leftSome = true
		p.Logger.Warn("residue", "transaction_id", p.id, "step_id", action.Step, "tool", action.Tool, "problem", action.Problem)
		p.block(action)
	}
	return p.Store.Update(p.id, func(tx *store.Tx) error {
		tx.SaveUndo(action)
		tx.Header.Unseen = true
		return nil
	})
}

func (p *pass) takeBack(ctx context.Context, action *record.Action) error {
	progress, tool := action.Progress, p.Toolbox.find(action.Tool, action.Declared)
	var overtaken string
	if tool != nil && (tool.builtin || len(action.Locks) > 0) && !p.force {
		// The other's write may have left the same bytes, which the undo would take for its own.
		if err := p.Store.View(p.id, func(tx *store.Tx) error { overtaken = p.overtakenBy(tx, action); return nil }); err != nil {
			return err
		}
	}
	// A person may overrule a lost lock.
	action.NeedsPerson = action.NeedsPerson && (!p.force || !action.WouldOverwrite)
	if action.NeedsPerson || steady.Now().UnixMilli() < max(action.UndoAgainUnixMilli, action.UndoNotBeforeUnixMilli) {
		return nil
	}
	action.WouldOverwrite = false
	switch {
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
	case p.blocked[action.Resource]:
		action.Problem = waitsForNewer
	case overtaken != "":
		action.Problem = overtaken + ". `" + p.resolveCommand() + " --restore` undoes the step all the same, and so may lose that one's work"
		action.WouldOverwrite = true
		action.NeedsPerson = !tool.builtin // unlike a file, a lock is never handed back unused
	case tool.declared != nil && p.blocked[callerResource]:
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
