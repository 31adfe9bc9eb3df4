// Package session gives each open transaction one owner: its only queue, the
// only place that knows a repeat, and the only writer of its journal.
//
// A session does by itself what changes nothing outside the store, and tells
// the transaction's workflow afterwards. For all else it says what is due, and
// waits until an activity of the workflow permits it.
package session

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/locks"
	"github.com/agenttx-go/agenttx/activities/outbox"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// Options are what sessions work with.
type Options struct {
	Store     *store.Store
	Toolbox   *Toolbox
	Outbox    *outbox.File
	Explainer *hints.Explainer
	Workflows Workflows
	Observer  Observer
	Logger    *slog.Logger
	// Announcer, if set, is the channel that tells of a transaction which awaits approval, and PageOf gives the link to it.
	Announcer *tools.Tool
	PageOf    func(id string) string
	// Searchable means that the cluster has the workflows' search attributes.
	Searchable bool
	// Starts counts the times that a node has run on the store.
	Starts uint64
	// Defaults are the rules of a transaction that sets none.
	Defaults txn.Rules
	// StepTimeout bounds one try of a tool that has no timeout of its own.
	StepTimeout time.Duration
	// UndoTries is how often an undo is tried before the caller is answered.
	UndoTries int
	// LateTryWait is how long a try that got no answer may take to land.
	LateTryWait time.Duration
}

// ErrNoWorkflow means that a transaction's workflow was terminated, reset or timed out.
var ErrNoWorkflow = errors.New("the transaction's workflow has closed")

// Workflows is the sessions' way to Temporal. Its methods also accept a run that has continued as new.
type Workflows interface {
	// Wake returns once a run has taken in the progress.
	Wake(ctx context.Context, id, run string, progress *Progress) error
	// Check returns nil if a run is alive.
	Check(ctx context.Context, id, run string) error
	// Contact says since when Temporal has been in reach, or why it is not.
	Contact() (since time.Time, err error)
}

// Observer is told of work as it is done.
type Observer interface {
	Began(header *record.Header)
	Stepped(id string, entry *record.Entry, took time.Duration)
	Moved(id string, move txn.Move)
	// Finished is told of each commit, deliver and undo, and of how many undos succeeded in it.
	Finished(operation string, took time.Duration, undos uint32)
	Ended(header *record.Header)
}

// Sessions are one node's sessions. A session is in memory only while it is in use, and a while after.
type Sessions struct {
	Options
	// life ends when the node stops. A try runs on it and on no caller's
	// context, because one that is cut short has an unknown outcome.
	life context.Context
	// halted is set earlier, and then no more work outside the store begins.
	halted atomic.Bool
	// outside counts the sessions that run a tool.
	outside atomic.Int64
	// versions orders the progress that workflows are told, also across restarts.
	versions atomic.Int64
	// trailing and bursts keep the histories of steps that ran ahead from slowing new steps down. See wake.go.
	trailing chan struct{}
	bursts   *rate.Limiter
	tasks    chan func()
	locks    locks.Table

	mu     sync.Mutex
	loaded map[string]*session
	users  int
}

// New returns the sessions of a node that runs until life ends.
func New(life context.Context, options Options) *Sessions {
	all := &Sessions{
		Options: options, life: life, loaded: map[string]*session{}, tasks: make(chan func()),
		trailing: make(chan struct{}, maxTrailing), bursts: rate.NewLimiter(burstWakesPerSecond, burstWakesPerSecond),
	}
	all.versions.Store(int64(options.Starts) << 40)
	options.Toolbox.Callers.Courier, all.locks.Granted = all.handToWaiter, all.lockGranted
	return all
}

// Halt lets no more tools, undos or deliveries begin.
func (all *Sessions) Halt() { all.halted.Store(true) }

func (all *Sessions) isHalted() bool { return all.halted.Load() || all.life.Err() != nil }

// Outside is how many sessions are running a tool, an undo or a delivery.
func (all *Sessions) Outside() int64 { return all.outside.Load() }

// Wait returns, after life has ended, when no session uses the store any more.
func (all *Sessions) Wait() {
	for {
		all.mu.Lock()
		users := all.users
		all.mu.Unlock()
		if users == 0 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// ErrStopping is the answer of a node that is stopping.
var ErrStopping = &txn.Refusal{Code: txn.Unavailable, Message: "the node is stopping; send the call again when it is back"}

// acquire returns a transaction's session, which the caller must release.
func (all *Sessions) acquire(id string) (*session, error) {
	all.mu.Lock()
	s := all.loaded[id]
	if s == nil {
		s = &session{job: job{all, id}, againAfter: firstReminder}
		all.loaded[id] = s
	}
	s.users++
	all.users++
	all.mu.Unlock()

	var err error = ErrStopping
	if all.life.Err() == nil {
		err = s.loadOnce()
	}
	if err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

// spawn runs work on a goroutine that keeps the session in memory, unless that has left it.
func (s *session) spawn(work func()) {
	all := s.Sessions
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.loaded[s.id] == s && all.life.Err() == nil {
		s.users++
		all.users++
		task := func() {
			defer s.release()
			work()
		}
		select {
		case all.tasks <- task:
		default:
			go all.runTasks(task)
		}
	}
}

// runTasks stays for more tasks, since growing a new goroutine's stack takes a twentieth of a step.
func (all *Sessions) runTasks(task func()) {
	const stay = time.Second
	for idle := time.NewTimer(stay); ; {
		task()
		idle.Reset(stay)
		select {
		case task = <-all.tasks:
		case <-idle.C:
			return
		}
	}
}

func (s *session) release() {
	all := s.Sessions
	all.mu.Lock()
	defer all.mu.Unlock()
	all.users--
	s.users, s.used = s.users-1, true
	if s.users == 0 && !s.keep.Load() {
		delete(all.loaded, s.id)
	}
}

// find returns a session that is in memory, or nil.
func (all *Sessions) find(id string) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.loaded[id]
}

// Tidy lets go of the sessions that have not been used since it was last called.
func (all *Sessions) Tidy() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for id, s := range all.loaded {
		if s.users == 0 && !s.used && !s.pinned.Load() {
			delete(all.loaded, id)
		}
		s.used = false
	}
}

// job is what work on one transaction needs.
type job struct {
	*Sessions
	id string
}

// apply changes records that are no part of the transaction's state.
func (j *job) apply(change func(*store.Tx) error) error { return j.Store.Update(j.id, change) }
