package session

import (
	"context"
	"fmt"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
)

const (
	// maxNamed is how many of one call's steps or undos each get an activity. The rest share one.
	maxNamed = 50
	// A lease ends when it has not been used for leasePause, and takes no step after maxLease.
	leasePause, maxLease = time.Second, 30 * time.Second
)

// permit is an activity that waits while the session does the work that it has started.
type permit struct {
	Command
	granted time.Time
	// used is when the worker last took it. A lease has outlived its own step, and covers more.
	used  time.Time
	lease bool
	// entry is the one that its work has added to the journal, or 0.
	entry uint32
	// failure says why its work failed, where no entry does.
	failure string
	// waiters are the activity's attempts. released is closed when they may return.
	waiters  int
	released chan struct{}
}

func (p *permit) covers(due Due, mayShare bool) bool {
	if p.lease {
		return mayShare && time.Since(p.granted) < maxLease
	}
	return p.used.IsZero() && p.Due == due
}

// Obey carries out a workflow's command. It is safe to repeat.
func (all *Sessions) Obey(ctx context.Context, run Run, command Command) (*Progress, error) {
	if command.Store != "" && command.Store != all.Store.ID() {
		return nil, fmt.Errorf("%w: %s, and this is %s", ErrOtherStore, command.Store, all.Store.ID())
	}
	if command.Open != nil {
		if err := all.Claim(run, *command.Open, nil); err != nil {
			return nil, err
		}
	}
	s, err := all.acquire(run.Transaction)
	if err != nil {
		return nil, err
	}
	defer s.release()
	s.mu.Lock()
	owner, shown := s.run == run.ID, s.shown
	s.mu.Unlock()
	if command.Outcome && shown.closed {
		ended := Progress{Agent: shown.view.AgentID, Standing: shown.standing, Cancelled: shown.cancelled}
		return (&draft{Progress: ended, final: new(shown.view)}).fill(&s.job, 0, nil)
	} else if !owner {
		return nil, ErrDisowned
	}

	progress, entry, err := s.obey(ctx, run, command)
	if err != nil {
		return nil, err
	}
	if command.Open != nil {
		progress.Store, progress.Agent = all.Store.ID(), shown.view.AgentID
	}
	return progress.fill(&s.job, entry, command.Awaited)
}

// obey also returns the one entry that the command stands for, or 0.
func (s *session) obey(ctx context.Context, run Run, command Command) (_ *draft, entry uint32, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners++
	defer s.notify()
	defer func() { s.listeners-- }()
	ends := command.End != nil && !s.shown.ending
	if ends {
		s.news.ending = command.End
	}
	if command.Mail != nil || ends {
		s.mu.Unlock()
		err = s.receive(command, ends)
		s.mu.Lock()
		if err != nil {
			return nil, 0, err
		}
	}
	s.confirmed, s.heard = time.Now(), max(s.heard, min(command.Heard, s.shown.length))
	s.news.idle = s.news.idle || command.Idle

	if command.Due.Op == OpRecord {
		if command.Due.Position == command.Heard+1 {
			entry = command.Due.Position
		}
		s.heard = max(s.heard, min(command.Due.Position, s.shown.length))
		return s.answerTo(command), entry, nil
	}
	if command.Due.Op == "" || command.Due != s.due {
		s.kick()
		s.awaitPause(ctx)
	}
	var failure string
	if command.Due.Op != "" && command.Due == s.due {
		done, err := s.grant(ctx, command)
		if err != nil {
			return nil, 0, err
		}
		entry, failure = done.entry, done.failure
		s.awaitPause(ctx)
	}
	if s.run != run.ID {
		return nil, 0, ErrDisowned
	}
	s.recordUntil = s.shown.length
	progress := s.answerTo(command)
	progress.Failure = failure
	return progress, entry, nil
}

// awaitPause gives the worker a moment to get to where it needs the workflow. It needs the lock.
func (s *session) awaitPause(ctx context.Context) {
	if !s.working || s.inTool {
		return
	}
	if s.paused == nil {
		s.paused = make(chan struct{})
	}
	paused := s.paused
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-paused:
	case <-ctx.Done():
	case <-time.After(time.Second):
	}
}

// grant permits the work that is due, and waits until it is done. It needs the lock.
func (s *session) grant(ctx context.Context, command Command) (_ *permit, err error) {
	if command.Due.Op.Outside() && s.isHalted() && s.permit == nil {
		return nil, ErrStopping
	}
	if s.permit == nil {
		s.permit = &permit{Command: command, granted: time.Now(), released: make(chan struct{})}
		s.taking()
		s.kick()
	}
	p := s.permit
	p.waiters++
	s.listeners--
	for s.permit == p && err == nil {
		s.mu.Unlock()
		select {
		case <-p.released:
		case <-time.After(leasePause):
		case <-ctx.Done():
			err = ctx.Err()
		}
		s.mu.Lock()
		if s.permit == p && p.lease && (err != nil || !s.working && time.Since(p.used) >= leasePause) {
			s.releasePermit()
		}
	}
	if s.permit == p {
		p.waiters--
		s.listeners++
	}
	return p, err
}

// releasePermit lets the activity return. It needs the lock.
func (s *session) releasePermit() {
	if p := s.permit; p != nil {
		s.permit, s.listeners = nil, s.listeners+p.waiters
		close(p.released)
		if !p.used.IsZero() {
			s.due = Due{}
		}
	}
}

// need returns the permit for some work, or nil if the worker must wait for one.
func (s *session) need(due Due) *permit { return s.needOrLease(due, false) }

func (s *session) needOrLease(due Due, mayShare bool) *permit {
	s.mu.Lock()
	defer s.mu.Unlock()
	due.Position = s.shown.length
	p := s.permit
	switch {
	case due.Op.Outside() && s.isHalted():
		s.releasePermit()
		return nil
	case p != nil && p.covers(due, mayShare) && (due.Op != OpAdmit || s.mayAdmit(p.Synced)):
		p.used = time.Now()
		return p
	}
	s.releasePermit()
	s.wanted = due
	return nil
}

// spend says that the permitted work is done. With lease, its activity stays open for more steps.
func (s *session) spend(lease bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch p := s.permit; {
	case p == nil || p.used.IsZero():
	case lease:
		p.lease, p.used, s.due = true, time.Now(), Due{}
	case !p.lease:
		s.releasePermit()
	}
}

// failed makes the activity that has permitted this kind of work fail, with the first reason given.
func (s *session) failed(op Op, why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.permit; p != nil && p.Due.Op == op && !p.used.IsZero() && p.failure == "" {
		p.failure = why
	}
}

// permitInUse reports that an activity is to stay open: its tool is at work, or its lease may get more steps.
func (s *session) permitInUse() bool {
	switch p := s.permit; {
	case p == nil || p.used.IsZero():
		return false
	case p.lease:
		return !s.shown.closed
	}
	return s.inTool
}

// rest makes known what the worker has stopped for. It needs the lock.
func (s *session) rest() {
	if !s.permitInUse() {
		s.releasePermit()
		s.due = s.wanted
	}
	if s.due.Op != "" || s.shown.closed {
		s.recordUntil = s.shown.length
	}
	if s.paused != nil {
		close(s.paused)
		s.paused = nil
	}
	s.notify()
}

// decide carries out the planner's decision on the failure in progress.
func (s *session) decide() (more bool, err error) {
	s.mu.Lock()
	s.undecided = new(s.state.Undecided())
	s.mu.Unlock()
	p := s.need(Due{Op: OpDecide})
	if p == nil {
		return false, nil
	}
	defer s.spend(false)
	return true, s.update(func(tx *store.Tx) {
		tx.SetPlanner(p.Planner)
		s.state.Decided(p.Decision, s.rewind(tx))
	})
}
