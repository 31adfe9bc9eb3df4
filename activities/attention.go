package activities

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// This file is about what waits for a person: residue and undelivered effects.

const restoredProblem = "the transaction was restored from a backup, and the world may have moved on since: check its outside steps"

// ResidueIn lists a transaction's residue, newest first.
func ResidueIn(tx *store.Tx) iter.Seq[*agenttxv1.Residue] {
	return func(yield func(*agenttxv1.Residue) bool) {
		if tx.Header.Restored && !yield(&agenttxv1.Residue{Problem: restoredProblem, NeedsPerson: true}) {
			return
		}
		for action := range tx.Doomed(nil) {
			// Without a problem, its first undo is still to come.
			if action.Problem != "" && !yield(&agenttxv1.Residue{
				StepId: action.Step, ToolName: action.Tool, CallId: action.CallId, Key: action.Key,
				Problem: action.Problem, NeedsPerson: action.NeedsPerson, GoesOn: action.GoesOn,
			}) {
				return
			}
		}
	}
}

// Undelivered lists a transaction's committed effects that have not left, in order.
func Undelivered(tx *store.Tx) iter.Seq[*agenttxv1.Delivery] {
	return func(yield func(*agenttxv1.Delivery) bool) {
		for effect := range tx.Effects(0) {
			if !yield(&agenttxv1.Delivery{
				StepId: effect.Step, Name: effect.Name, IdempotencyKey: effect.IdempotencyKey,
				Parked: effect.Parked, Error: brief(effect.Progress.GetFailure()),
			}) {
				return
			}
		}
	}
}

// lines keeps the first few of many descriptions, and counts the rest.
type lines struct {
	first []string
	rest  int
}

func (l *lines) add(line string) {
	const maxLines = 20
	if len(l.first) < maxLines {
		l.first = append(l.first, line)
	} else {
		l.rest++
	}
}

func (l *lines) all() []string {
	if l.rest > 0 {
		return append(l.first, fmt.Sprintf("and %d more", l.rest))
	}
	return l.first
}

func residueOf(tx *store.Tx) Residue {
	residue, described := Residue{Blocking: tx.Header.Restored}, lines{}
	if tx.Header.Restored {
		described.add(restoredProblem)
	}
	for action := range tx.Doomed(nil) {
		described.add(fmt.Sprintf("step %d (%s): %s", action.Step, action.Tool, action.Problem))
		residue.Blocking = residue.Blocking || !action.GoesOn
		if wait := action.UndoAgainUnixMilli - time.Now().UnixMilli(); wait <= 0 {
			residue.Retry = residue.Retry || !action.NeedsPerson
		} else if residue.AgainMillis == 0 || wait < residue.AgainMillis {
			residue.AgainMillis = wait
		}
	}
	residue.Lines = described.all()
	return residue
}

func undeliveredLines(tx *store.Tx) []string {
	var described lines
	for effect := range tx.Effects(0) {
		described.add(describeEffect(effect))
	}
	return described.all()
}

// Resolve carries out a person's decision, and counts what it settled. The
// transaction's workflow must then be told to look again.
func (a *Activities) Resolve(ctx context.Context, decision *agenttxv1.ResolveTransactionRequest) (resolved uint32, err error) {
	chosen := func(step uint32) bool { return decision.StepId == 0 || decision.StepId == step }
	if decision.Restore {
		return a.restoreFiles(ctx, decision.TransactionId, chosen)
	}
	err = a.Store.Update(decision.TransactionId, func(tx *store.Tx) error {
		if decision.Retry || decision.Drop {
			resolved = resolveEffects(tx, decision.Drop, chosen)
		} else {
			resolved = resolveResidue(tx, chosen)
		}
		tx.Header.Unseen = tx.Header.Unseen || resolved > 0
		return nil
	})
	return resolved, err
}

func resolveResidue(tx *store.Tx, chosen func(uint32) bool) (resolved uint32) {
	if tx.Header.Restored && chosen(0) {
		tx.Header.Restored, resolved = false, 1
		tx.Touch()
	}
	// An undo that only waits behind a resolved one is not resolved with it: it can now run.
	freed := map[string]bool{}
	for action := range tx.Doomed(nil) {
		if action.Problem == "" || !chosen(action.Step) || action.Problem == waitsInLane && freed[action.Lane] {
			continue
		}
		action.Settled, freed[action.Lane] = undoResolved, true
		tx.SetDoomed(action)
		tx.Spill()
		resolved++
	}
	return resolved
}

func resolveEffects(tx *store.Tx, drop bool, chosen func(uint32) bool) (resolved uint32) {
	var retrying *record.Effect
	for effect := range tx.Effects(0) {
		switch {
		case !chosen(effect.Step):
			continue
		case !effect.Parked:
			if retrying == nil && effect.Progress.GetFailure() != nil {
				retrying = effect
			}
			continue
		case drop:
			tx.DropEffect(effect.Place)
		default:
			effect.Parked, effect.Progress = false, &record.Progress{Begun: effect.Progress.GetBegun()}
			tx.SetEffect(effect)
		}
		tx.Spill()
		resolved++
	}
	if drop && resolved == 0 && retrying != nil {
		tx.DropEffect(retrying.Place)
		resolved++
	}
	return resolved
}

// restoreFiles undoes the built-in tools' residue even where a file was changed from outside.
func (a *Activities) restoreFiles(ctx context.Context, id string, chosen func(uint32) bool) (restored uint32, err error) {
	p := (&job{a, store.Ticket{Transaction: id}}).newPass(1)
	p.force = true
	for at := (*store.ActionID)(nil); ; {
		var action *record.Action
		if err := a.Store.View(id, func(tx *store.Tx) error { action = firstDoomed(tx, at); return nil }); err != nil || action == nil {
			return p.ran, err
		}
		if tool := a.Toolbox.find(action.Tool, action.Declared); tool == nil || !tool.builtin || action.Problem == "" || !chosen(action.Step) {
			p.blocked[action.Lane] = action.Lane != ""
		} else if err := p.visit(ctx, action); err != nil {
			return p.ran, err
		}
		at = below(action)
	}
}

// MarkRestored holds back, in a store that was restored from a backup, whatever
// could repeat or contradict what happened in the world after it was taken.
func MarkRestored(s *store.Store) error {
	var failed error
	err := s.Each(true, 0, func(open *store.Tx) bool {
		failed = s.Update(open.Header.Id, func(tx *store.Tx) error {
			tx.Header.Restored = tx.Header.Outcome != store.Committed && newestToUndo(tx, 1) != nil
			tx.Header.RestoredLength, tx.Header.Unseen = tx.Length(), true
			tx.Touch()
			for effect := range tx.Effects(0) {
				store.ParkRestored(effect)
				tx.SetEffect(effect)
				tx.Spill()
			}
			return nil
		})
		return failed == nil
	})
	if err != nil {
		return err
	}
	return failed
}
