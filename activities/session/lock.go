package session

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// lockWait is a step's wait for its locks.
type lockWait struct {
	since time.Time
	// timer looks again when the wait is over, or the holder may be idle.
	timer *time.Timer
}

// lacksLocks reports that a step must wait for its locks, or have them stored.
func (s *session) lacksLocks(step *step) bool {
	return s.lockWait != nil || slices.ContainsFunc(step.locks, func(name string) bool { return !s.locks.Holds(s.id, name) })
}

// takeLocks reports false if the step must wait. Otherwise it has its locks, or has failed, or its call has been stopped.
func (r *runner) takeLocks(s *step) (more bool, err error) {
	if r.lockWait == nil {
		r.lockWait = &lockWait{since: time.Now(), timer: time.AfterFunc(time.Hour, r.lookAgain)}
		r.pinned.Store(true)
	}
	timeout := cmp.Or(s.tool.Timeout, r.StepTimeout)
	for _, name := range s.locks {
		holder, deadlock := r.locks.Take(r.id, name)
		if holder == r.id {
			continue
		}
		r.mu.Lock()
		yield := r.rollbackWaits()
		r.mu.Unlock()
		switch left := timeout - time.Since(r.lockWait.since); {
		case yield:
			return true, r.update(func(tx *store.Tx) {
				r.keepLocks(tx, s)
				r.state.Stop(txn.Yield("a lock"))
			})
		case deadlock:
			return true, r.failForLock(s, fmt.Sprintf(
				"Deadlock: transaction %.64s has the lock '%.48s', and waits for one of this one's. Roll back, and start again.", holder, name))
		case left <= 0:
			return true, r.failForLock(s, fmt.Sprintf(
				"Transaction %.64s still has the lock '%.48s' after a wait of %s. Send the step again, or roll back.", holder, name, timeout))
		default:
			return false, r.outwait(holder, name, left)
		}
	}
	return true, r.apply(func(tx *store.Tx) error {
		tx.MarkActive()
		r.keepLocks(tx, s)
		return nil
	})
}

// keepLocks ends a step's wait, and stores the locks that it has got, even if they are not all: no later step would.
func (r *runner) keepLocks(tx *store.Tx, s *step) {
	r.stopWaitingForLocks()
	for _, name := range s.locks {
		if r.locks.Holds(r.id, name) {
			tx.NoteLock(name, uint64(r.versions.Add(1)))
		}
	}
}

// outwait takes a lock from an idle holder, and looks again when that or the wait's end is due.
func (r *runner) outwait(holder, name string, left time.Duration) error {
	const soonest = 250 * time.Millisecond
	var idle bool
	var turn uint64
	err := r.Store.View(holder, func(tx *store.Tx) error {
		if idle = tx.Idle() && !r.atWork(holder); idle {
			turn = stateOf(tx).Turn
		}
		r.lockWait.timer.Reset(min(left, max(tx.UntilIdle(), soonest)))
		return nil
	})
	if err != nil || !idle {
		return err
	}
	// The loss is stored first, so that no crash hides it from the holder's undos.
	if err := r.Store.Update(holder, func(tx *store.Tx) error { tx.NoteLostLock(name, turn); return nil }); err != nil {
		return err
	}
	return r.Store.View(holder, func(tx *store.Tx) error {
		if stateOf(tx).Turn == turn && !r.atWork(holder) {
			r.locks.Yield(holder, name)
		}
		return nil
	})
}

// overtakenBy says what another transaction may have done over an action while its own was idle, or is empty.
func (j *job) overtakenBy(tx *store.Tx, action *record.Action) string {
	if by := tx.WrittenSince(action); by != "" {
		return fmt.Sprintf("transaction %.64s has written the file since, while this one was idle", by)
	}
	// A tool that restores what it read looks for itself.
	if name, tool := tx.LostLock(action), j.Toolbox.find(action.Tool, action.Declared); name != "" && tool != nil && len(tool.Restores) == 0 {
		return fmt.Sprintf("another transaction has had its lock '%.48s' since, while this one was idle", name)
	}
	return ""
}

// atWork reports that a transaction has a call in progress, or undos, which need no caller to come back.
func (all *Sessions) atWork(id string) bool {
	s := all.find(id)
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.working || s.due.Op != "" || !s.shown.atRest
}

// failForLock fails a step that is not at fault, so no other is undone for it.
func (r *runner) failForLock(s *step, hint string) error {
	s.args, s.entry.OnFailure = nil, txn.OnFailureReport
	s.fail(tools.Refuse(hints.New(hints.Conflict, "", "", hint)))
	return r.update(func(tx *store.Tx) {
		r.keepLocks(tx, s)
		r.finish(tx, s)
	})
}

func (s *session) stopWaitingForLocks() {
	if s.lockWait != nil {
		s.lockWait.timer.Stop()
		s.lockWait = nil
		s.locks.Withdraw(s.id)
	}
}

// keepsLocks is true until a transaction's undos, or the first round of its deliveries, are over.
func keepsLocks(state *txn.State) bool {
	return !state.Over() && (state.Outcome != txn.Committed || state.Delivering)
}

func (all *Sessions) lockGranted(id string) {
	if s := all.find(id); s != nil {
		s.lookAgain()
	}
}

// InheritLocks gives transactions the locks that they had when the node stopped.
func (all *Sessions) InheritLocks() error {
	type grant struct {
		id, name string
		when     uint64
	}
	var grants []grant
	err := all.Store.Each(true, 0, func(tx *store.Tx) bool {
		if tx.Header.HasLocks && keepsLocks(new(stateOf(tx))) {
			for name, when := range tx.Locks() {
				grants = append(grants, grant{tx.Header.Id, name, when})
			}
		}
		return true
	})
	slices.SortFunc(grants, func(a, b grant) int { return cmp.Compare(b.when, a.when) })
	for _, g := range grants {
		all.locks.Take(g.id, g.name)
		all.locks.Withdraw(g.id)
	}
	return err
}
