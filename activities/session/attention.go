package session

import (
	"cmp"
	"fmt"
	"iter"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/steady"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// This file is about what waits for a person: residue and undelivered effects.

// ResidueIn lists a transaction's residue, newest first.
func ResidueIn(tx *store.Tx) iter.Seq[*agenttxv1.Residue] {
	return func(yield func(*agenttxv1.Residue) bool) {
		if tx.Header.Restored && !yield(&agenttxv1.Residue{Problem: restoredProblem, NeedsPerson: true}) {
			return
		}
		for action := range tx.ToUndo(nil) {
			// Without a problem, its first undo is still to come.
			if action.Problem != "" && !yield(&agenttxv1.Residue{
				StepId: action.Step, ToolName: action.Tool, CallId: action.CallId, Key: action.Key,
				Problem: action.Problem, NeedsPerson: action.NeedsPerson, GoesOn: action.GoesOn, WouldOverwrite: action.WouldOverwrite,
			}) {
				return
			}
		}
	}
}

// Undelivered lists a transaction's committed effects that have not left, in order.
func Undelivered(tx *store.Tx) iter.Seq[*agenttxv1.Delivery] { return deliveries(tx.Effects(0)) }

// Dropped lists those that a person has given up.
func Dropped(tx *store.Tx) iter.Seq[*agenttxv1.Delivery] { return deliveries(tx.GivenUp()) }

func deliveries(effects iter.Seq[*record.Effect]) iter.Seq[*agenttxv1.Delivery] {
	return func(yield func(*agenttxv1.Delivery) bool) {
		for effect := range effects {
			if !yield(&agenttxv1.Delivery{
				StepId: effect.Step, Name: effect.Name, IdempotencyKey: sentKey(effect),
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

func residueOf(tx *store.Tx) txn.Residue {
	residue, described := txn.Residue{Blocking: tx.Header.Restored, Unclear: tx.Header.Restored}, lines{}
	if tx.Header.Restored {
		described.add(restoredProblem)
	}
	for action := range tx.ToUndo(nil) {
		described.add(fmt.Sprintf("step %d (%s): %s", action.Step, action.Tool, cmp.Or(action.Problem, "its undo is yet to run")))
		residue.Blocking = residue.Blocking || !action.GoesOn
		residue.Unclear = residue.Unclear || !action.WouldOverwrite && action.Problem != waitsForNewer
		if again := time.UnixMilli(action.UndoAgainUnixMilli); !again.After(steady.Now()) {
			residue.Retry = residue.Retry || !action.NeedsPerson
		} else if residue.AgainAt.IsZero() || again.Before(residue.AgainAt) {
			residue.AgainAt = again
		}
	}
	residue.Lines = described.all()
	return residue
}

func deliveryOf(tx *store.Tx) txn.Delivery {
	delivery, described := txn.Delivery{Sent: tx.Header.Delivered}, lines{}
	for effect := range tx.Effects(0) {
		delivery.Retry = delivery.Retry || len(described.first) == 0 && !effect.Parked
		described.add(describeEffect(effect))
	}
	delivery.Errors = described.all()
	return delivery
}

// AnyResolved reports that somebody has accepted a standing step's residue in place of its undo.
func AnyResolved(tx *store.Tx) bool {
	for step := uint32(1); !tx.Header.Purged && step <= tx.Steps(); step++ {
		if tx.ActionOf(tx.At(step)).GetSettled() == undoResolved {
			return true
		}
	}
	return false
}
