package session

import (
	"fmt"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/steady"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// How long to leave residue and deliveries before looking at them again.
const firstRetry, maxRetry = time.Second, 5 * time.Minute

// attend does what falls due while the transaction waits for a call or a caller, and reports whether anything did.
func (s *session) attend() (more bool, err error) {
	s.mu.Lock()
	recheck, idle := s.news.recheck, s.news.idle && (s.state.AwaitsCaller() || len(s.queue) == 0 && s.received == s.state.Inbox.Served)
	s.news.recheck, s.news.idle = false, false
	s.mu.Unlock()

	switch {
	case recheck || !s.retryAt.IsZero() && !steady.Now().Before(s.retryAt):
		s.retryAt, s.retries = time.Time{}, s.retries+1
		return true, s.update(func(tx *store.Tx) {
			s.takeLeftovers(tx)
			s.state.Retry()
		})
	case idle && s.state.IdleTimeout > 0 && s.state.Outcome == "" && !s.state.NeedsAttention():
		err := s.update(func(tx *store.Tx) {
			timeout := s.state.IdleTimeout
			if s.untilIdle(time.UnixMilli(tx.Header.ActiveUnixMilli).Add(timeout), timeout) <= 0 {
				s.state.EndAs(txn.Ending{Outcome: txn.RolledBack, Reason: fmt.Sprintf("it was idle for %s", timeout)})
			}
		})
		return true, err
	}
	return false, nil
}

// untilIdle leaves out the time in which the node was down, asleep or without Temporal, since no agent could call then.
func (s *session) untilIdle(idleAt time.Time, timeout time.Duration) time.Duration {
	since, err := s.Workflows.Contact()
	if err != nil {
		return timeout
	}
	return max(steady.Until(steady.AfterJump(idleAt.Add(-timeout)).Add(timeout)), time.Until(since.Add(timeout)))
}

// takeLeftovers reads what is left to undo and deliver.
func (s *session) takeLeftovers(tx *store.Tx) {
	waited := s.state.NeedsAttention()
	s.state.Residue, s.state.Delivery = residueOf(tx), deliveryOf(tx)
	if waited && !s.state.NeedsAttention() {
		tx.MarkActive()
	}
}

// scheduleRetry sets no time for what only a person can clear.
func (s *session) scheduleRetry() {
	s.retryAt = s.state.Residue.AgainAt
	if !s.state.Residue.Retry && !s.state.Delivery.Retry {
		s.retries = 0
	} else if at := steady.Now().Add(min(firstRetry<<min(s.retries, 16), maxRetry)); s.retryAt.IsZero() || at.Before(s.retryAt) {
		s.retryAt = at
	}
}

// awaitCaller leaves the step in progress until somebody takes the hold and can run it.
func (s *session) awaitCaller() (more bool, err error) {
	s.mu.Lock()
	yield := s.rollbackWaits()
	s.mu.Unlock()
	switch {
	case yield:
		return true, s.update(func(*store.Tx) { s.state.Stop(txn.Yield("a caller to run it")) })
	case !s.state.AwaitsCaller():
		return true, s.setAwaitsCaller(true)
	}
	return s.attend()
}

// setAwaitsCaller starts or stops the idle clock.
func (s *session) setAwaitsCaller(awaits bool) error {
	s.state.Doing.AwaitsCaller = awaits
	return s.update((*store.Tx).MarkActive)
}

// Recheck makes a transaction look again at what waits for a caller or a person.
func (all *Sessions) Recheck(id string) error {
	s, err := all.acquire(id)
	if err != nil {
		return err
	}
	defer s.release()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.news.recheck = true
	s.kick()
	return nil
}

// Settling reports whether a transaction is yet to act on a Recheck, or is undoing or delivering.
func (all *Sessions) Settling(id string) bool {
	s := all.find(id)
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.due.Op == OpUndo || s.due.Op == OpDeliver || s.working && !s.inTool
}
