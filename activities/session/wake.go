package session

import (
	"errors"
	"fmt"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/pause"
	"github.com/agenttx-go/agenttx/internal/txn"
)

const (
	// trail is how long the history waits for a step that ran ahead, so that a burst can share one wake.
	trail = 200 * time.Millisecond
	// A wake costs several steps' time. So a busy node makes only so many of these at once,
	// and so many a second for transactions that are still in their burst.
	maxTrailing, burstWakesPerSecond = 4, 20
	// trust is how long a sign of life from the workflow holds.
	trust = time.Second
	// Work that stays due is told again after this, and then less and less often.
	firstReminder, maxReminder = 4 * time.Second, time.Minute
)

// link is what a session knows of its workflow.
type link struct {
	// run owns the transaction, and was last known to be alive at confirmed.
	run       string
	confirmed time.Time

	due       Due
	undecided *txn.Undecided
	permit    *permit
	// The history has heard entries, and is to be told of those up to recordUntil.
	heard, recordUntil uint32
	updatesAnswered    int
	// syncWanted is the latest waiter's since.
	syncWanted int64

	// listeners are the activities that are about to return the progress, which saves a wake.
	listeners int
	// told is what the progress with toldVersion said.
	told        notice
	toldVersion int64
	// waking is closed when the wakes in progress have ended, or is nil. again forces one.
	waking chan struct{}
	again  bool
	// grewAt is when the journal last grew, and flushing that its new entries will be told.
	grewAt   time.Time
	flushing bool

	reminder   *time.Timer
	againAfter time.Duration
}

// notice is all for which a workflow is woken.
type notice struct {
	due             Due
	recordUntil     uint32
	updatesAnswered int
	syncWanted      int64
	closed          bool
	standing        Standing
	// idles and retryAt set its timer.
	idles   bool
	retryAt time.Time
}

// isNewsAfter leaves out what has only ceased to be due.
func (n notice) isNewsAfter(told notice) bool {
	return n.due.Op != "" && n.due != told.due || n.recordUntil > 0 && n.recordUntil != told.recordUntil ||
		n.updatesAnswered != told.updatesAnswered || n.syncWanted != told.syncWanted || n.closed != told.closed || n.standing != told.standing ||
		n.idles && !told.idles || !n.retryAt.IsZero() && n.retryAt != told.retryAt
}

// The methods up to wake need the lock.

func (s *session) notice() notice {
	n := notice{updatesAnswered: s.updatesAnswered, syncWanted: s.syncWanted, closed: s.shown.closed, standing: s.shown.standing, idles: s.shown.idleTimeout > 0, retryAt: s.shown.retryAt}
	if s.permit == nil {
		n.due = s.due
	}
	if s.recordUntil > s.heard {
		n.recordUntil = s.recordUntil
	}
	return n
}

// sortNews counts as told what needs no wake, and reports whether anything does.
func (s *session) sortNews() (mustWake bool) {
	if s.listeners > 0 {
		return false
	}
	now := s.notice()
	s.again = s.again && s.permit == nil
	if s.again || now.isNewsAfter(s.told) {
		return true
	}
	s.told = now
	return false
}

// notify wakes the workflow if there is something that it has not been told.
func (s *session) notify() {
	if s.waking == nil && s.sortNews() {
		s.waking = make(chan struct{})
		s.spawn(s.wake)
	}
}

// remindLater sees to it that work which nobody takes up is told again.
func (s *session) remindLater() {
	if s.reminder != nil {
		return
	}
	s.reminder = time.AfterFunc(s.againAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reminder = nil
		if s.notice().due.Op != "" {
			s.again, s.againAfter = true, min(2*s.againAfter, maxReminder)
			s.notify()
		}
	})
}

// taking says that the work which was due has been taken up.
func (s *session) taking() {
	s.againAfter, s.again = firstReminder, false
	if s.reminder != nil && s.reminder.Stop() {
		s.reminder = nil
	}
}

// journalGrew sees to it that the history hears of new entries.
func (s *session) journalGrew() {
	if p := s.permit; p != nil && !p.used.IsZero() && p.entry == 0 && !p.lease && p.Due.Position == s.heard {
		s.heard++
		p.entry = s.heard
	}
	s.grewAt = time.Now()
	if !s.flushing && s.shown.length > s.heard && !s.shown.closed {
		s.flushing = true
		time.AfterFunc(trail, func() { s.spawn(s.flush) })
	}
}

// flush wakes the workflow for the entries that it has not heard of.
func (s *session) flush() {
	s.mu.Lock()
	behind, inBurst := s.shown.length > s.heard, time.Since(s.grewAt) < trail*9/10
	s.flushing = behind
	if behind && inBurst && !s.bursts.Allow() {
		time.AfterFunc(trail, func() { s.spawn(s.flush) })
		behind = false
	}
	s.mu.Unlock()
	if !behind {
		return
	}
	select {
	case s.trailing <- struct{}{}:
		defer func() { <-s.trailing }()
	case <-s.life.Done():
		return
	}
	s.mu.Lock()
	s.flushing, s.recordUntil = false, s.shown.length
	s.mu.Unlock()
	s.notifyAndWait()
}

// notifyAndWait also waits a while for the wakes in progress. It takes the lock.
func (s *session) notifyAndWait() {
	s.mu.Lock()
	s.notify()
	waking := s.waking
	s.mu.Unlock()
	if waking != nil {
		select {
		case <-waking:
		case <-time.After(firstReminder):
		case <-s.life.Done():
		}
	}
}

// wake tells the workflow the progress, for as long as there is more to tell.
func (s *session) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.life.Err() == nil && s.sortNews() {
		run, again, draft := s.run, s.again, s.tell()
		s.again, draft.Again = false, again
		s.mu.Unlock()
		progress, err := draft.fill(&s.job, 0, nil)
		if err == nil {
			err = s.Workflows.Wake(s.life, s.id, run, progress)
		}
		if err == nil {
			s.markSeen(progress.Version)
		}
		s.mu.Lock()

		switch {
		case err == nil:
			s.confirmed = time.Now()
			if again {
				s.kick()
			}
		case errors.Is(err, ErrNoWorkflow):
			s.orphan()
		case s.life.Err() == nil:
			s.turnAway(txn.Refuse(txn.Unavailable, "%v: %v", errUnreachable, err))
			s.again, s.confirmed = true, time.Time{}
			s.mu.Unlock()
			pause.For(s.life, trust/2)
			s.mu.Lock()
		}
	}
	close(s.waking)
	s.waking = nil
}

// markSeen notes that the workflow knows all, so that no restart wakes it. If that fails, one does.
// A later progress than the wake's went in an activity's result, which a crash could still lose.
func (s *session) markSeen(version int64) {
	allSeen := func() (uint32, bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		quiet := !s.working && s.news.ending == nil && s.permit == nil && s.due.Op == "" && s.shown.served == s.received
		allTold := s.toldVersion == version && s.listeners == 0 && !s.notice().isNewsAfter(s.told)
		return s.heard, quiet && allTold && s.shown.atRest && !s.shown.closed && s.heard == s.shown.length
	}
	if _, seen := allSeen(); !seen {
		return
	}
	_ = s.apply(func(tx *store.Tx) error {
		if heard, seen := allSeen(); seen && tx.Header.Unseen {
			tx.Header.Unseen, tx.Header.Heard = false, heard
			tx.Touch()
		}
		return nil
	})
}

// orphan ends a transaction whose workflow has closed. A recovery workflow starts its undos. It needs the lock.
func (s *session) orphan() {
	if !s.shown.ending {
		s.news.ending = &txn.Ending{Outcome: txn.RolledBack, Reason: "its workflow was terminated, reset or timed out"}
		s.kick()
	}
}

// checkWorkflow keeps the session from working for a workflow that has closed, or without contact with Temporal.
func (s *session) checkWorkflow() (gone bool, err error) {
	s.mu.Lock()
	run, needless, trusted := s.run, s.shown.ending, time.Since(s.confirmed) < trust
	s.mu.Unlock()
	if needless {
		return false, nil
	}
	asked := time.Now()
	if _, err = s.Workflows.Contact(); err == nil && !trusted {
		err = s.Workflows.Check(s.life, s.id, run)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	gone = errors.Is(err, ErrNoWorkflow)
	if gone {
		s.orphan()
	} else if err != nil {
		return false, fmt.Errorf("%w: %w", errUnreachable, err)
	} else if !trusted {
		s.confirmed = asked
	}
	return gone, nil
}

// Confirm is View, after a look at whether the workflow still runs. With an error of Temporal, the view is still good.
func (all *Sessions) Confirm(id string) (view txn.View, err error) {
	s, err := all.acquire(id)
	if err != nil {
		return view, err
	}
	defer s.release()
	gone, err := s.checkWorkflow()
	s.mu.Lock()
	defer s.mu.Unlock()
	if gone {
		s.awaitPause(all.life)
	} else if err != nil {
		err = txn.Refuse(txn.Unavailable, "%v", err).Refusal
	}
	return s.shown.view, err
}

// Remind wakes a transaction's workflow, in case a wake was lost.
func (all *Sessions) Remind(id string) error {
	s, err := all.acquire(id)
	if err != nil {
		return err
	}
	defer s.release()
	s.mu.Lock()
	s.awaitPause(all.life)
	s.again = s.again || s.shown.closed
	s.mu.Unlock()
	s.notifyAndWait()
	return nil
}
