package session

import (
	"errors"
	"slices"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// This file moves a journal back, and commits it.

func (s *session) rewind(tx *store.Tx) txn.Rewind {
	return func(move txn.Move) (undone txn.Undone, crossed txn.Listed) {
		const maxTools = 100
		to := max(move.To, 1)
		for step := to; step < min(tx.Steps()+1, to+maxTools); step++ {
			_, tool := tx.Slot(step)
			undone.Tools = append(undone.Tools, tool)
		}
		for _, step := range slices.Compact([]uint32{to, tx.Steps()}) {
			if to <= tx.Steps() {
				undone.Ends = append(undone.Ends, trace.NameOf(tx.At(step)))
			}
		}
		if move.Offer != 0 {
			crossed = crossedAfter(tx, move.Offer)
		}
		s.Observer.Moved(s.id, move)
		if move.Strategy != txn.None {
			tx.Rewind(&agenttxv1.Decision{Strategy: move.Strategy.API(), FromStep: tx.Steps() + 1, ToStep: move.To, Reason: move.Reason})
		}
		if move.Outcome != "" {
			tx.Settle(move.Outcome, move.Reason)
		}
		return undone, crossed
	}
}

func (s *session) commit() error {
	defer s.Store.Working.Join(s.id).Leave()
	began := time.Now()
	var written *store.Tx
	taken, err := s.takeBackFiles()
	if err == nil && taken == "" {
		err = s.Store.Commit(s.id, func(tx *store.Tx, verdict store.Verdict) {
			switch conflict := verdict.Conflict; {
			case conflict == nil:
				s.state.Published(verdict.Effects)
				tx.Header.StepsCommitted = s.state.Doing.Outcome.Committed
			case s.state.KeepsWork():
				tx.MarkActive()
				stale := tx.At(conflict.Step)
				s.state.Stale(trace.NameOf(stale), tx.Footprint(stale.Id).Clock, builtin.Describe(conflict.Key), crossedAfter(tx, conflict.Step))
			default:
				s.state.Conflicted(conflict.Step, builtin.Describe(conflict.Key), s.rewind(tx))
			}
			written = s.followUp(tx)
		})
	}
	switch {
	case taken != "":
		return s.update(func(*store.Tx) { s.state.Stop(txn.FileTaken(taken)) })
	case errors.Is(err, store.ErrNoRoom):
		return s.update(func(*store.Tx) { s.state.Stop(txn.Refuse(txn.ResourceExhausted, "%v", err)) })
	case err == nil:
		s.Observer.Finished("commit", time.Since(began), 0)
		s.show(written.Header, written.Length())
	}
	return err
}
