package session

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// session is one transaction's owner. Its work is done by one goroutine at a
// time, the worker, which is started by kick and ends when it must wait.
type session struct {
	job
	// users and used are guarded by Sessions.mu. keep means that the transaction
	// is open, and pinned that the session has something in memory to come back to.
	users        int
	used         bool
	keep, pinned atomic.Bool
	// loading guards loaded.
	loading sync.Mutex
	loaded  bool

	// Only the worker uses these.
	state txn.State
	saved saved
	// taken is the request that is being admitted or run, and answer the outcome that the write in progress gives it.
	taken  *txn.Request
	answer *txn.Outcome
	// named counts the steps of that request which have had an activity of their own.
	named int
	// wanted is what the worker has stopped for.
	wanted   Due
	undoPass *pass
	// lockWait is set while the next step waits for a lock, and early has look-ups by their keys.
	lockWait *lockWait
	early    map[string]early
	// failedAt is when the failure in progress was recorded.
	failedAt time.Time
	// retryAt is when to look at residue and deliveries again, after retries looks that did not clear them.
	retryAt time.Time
	retries int

	// mu guards the rest. Nobody waits for the store while holding it.
	mu sync.Mutex
	// working means that there is a worker, kicked that it must look once more, and inTool that it may take long.
	working, kicked, inTool bool
	// paused, if not nil, is closed when the worker next ends or enters a tool.
	paused chan struct{}
	news   news
	shown  shown
	line
	link
}

// news is what the worker has yet to take in.
type news struct {
	ending *txn.Ending
	// errands are a person's undos, which must not overlap the session's own.
	errands []func()
	// recheck means that a person or a caller has come, and idle that the workflow's idle timer has fired.
	recheck, idle bool
}

// kick makes sure that the worker looks at the session. It needs the lock.
func (s *session) kick() {
	s.kicked = true
	if s.working {
		return
	}
	s.working = true
	s.spawn(s.work)
}

func (s *session) work() {
	for {
		for s.life.Err() == nil && s.tryAdvance() {
		}
		s.mu.Lock()
		if !s.kicked || s.life.Err() != nil {
			s.working = false
			s.rest()
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()
	}
}

// errUnreachable is joined to an error of Temporal.
var errUnreachable = errors.New("Temporal did not answer; send the call again") //nolint:staticcheck // It starts with a name.

// tryAdvance reports whether there may be more to do.
func (s *session) tryAdvance() (more bool) {
	err := guard(func() (err error) { more, err = s.advance(); return err })
	switch {
	case err == nil:
		return more
	case s.life.Err() != nil:
	case errors.Is(err, errUnreachable):
		s.mu.Lock()
		defer s.mu.Unlock()
		s.turnAway(txn.Refuse(txn.Unavailable, "%v", err))
		s.again = true // the wake is repeated until Temporal is back
	default:
		return s.giveUp(err)
	}
	return false
}

func guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

// advance does one piece of work, and reports false if it must wait instead.
func (s *session) advance() (more bool, err error) {
	if s.saved.stale {
		if err := s.Store.View(s.id, s.load); err != nil {
			return false, err
		}
	}
	s.mu.Lock()
	ending, errands := s.news.ending, s.news.errands
	s.kicked, s.news.ending, s.news.errands = false, nil, nil
	s.mu.Unlock()
	s.wanted = Due{}
	if ending != nil {
		s.state.EndAs(*ending)
	}
	for _, errand := range errands {
		errand()
	}
	if ending != nil {
		return true, s.update(func(*store.Tx) {})
	}

	switch s.state.Work() {
	case txn.TakeCall:
		return s.takeCall()
	case txn.Vet:
		return true, s.vet()
	case txn.RunSteps:
		return s.runSteps(nil)
	case txn.Decide:
		return s.decide()
	case txn.RollBack:
		if s.state.Doing.Call.OnlyStep != 0 {
			return true, s.update(s.undoOnly)
		}
		return true, s.update(func(tx *store.Tx) { s.state.RollBack(s.rewind(tx)) })
	case txn.Undo:
		return s.undo()
	case txn.Publish:
		return true, s.commit()
	case txn.Deliver:
		return s.deliver()
	}
	return true, s.update(func(*store.Tx) {}) // every write ends with what needs only the store
}

// giveUp refuses the call that has met a fault of the node, so that one which
// always recurs cannot keep a rollback from its turn.
func (s *session) giveUp(cause error) (more bool) {
	s.Logger.Error("a transaction's work failed", "transaction_id", s.id, "error", cause)
	refusal := txn.Refuse(txn.Internal, "the node failed during this call, as its log says: inspect the transaction")
	if errors.Is(cause, store.ErrFull) {
		refusal = txn.Refuse(txn.ResourceExhausted, "%v, and send the call again", cause)
	}
	request, ending := s.taken, s.state.Ending
	s.saved.stale = true
	err := guard(func() error {
		if err := s.Store.View(s.id, s.load); err != nil {
			return err
		}
		if ending != nil {
			s.state.EndAs(*ending)
		}
		switch work := s.state.Work(); {
		case work == txn.TakeCall && request != nil:
			if request.By != txn.ByAPI {
				s.state.Inbox.Take(request)
			}
			s.state.Admit(&txn.Request{Kind: request.Kind, By: request.By, Update: request.Update}, txn.Known{Recalled: refusal})
		case work == txn.Vet || work == txn.RunSteps || work == txn.Decide || work == txn.RollBack && s.state.Doing.Call.OnlyStep != 0:
			s.state.Stop(refusal)
		default:
			return cause
		}
		return s.update(func(*store.Tx) {})
	})
	if err == nil {
		return true
	}
	// Undos and deliveries cannot be given up, and a store that takes no write can do nothing.
	s.saved.stale, s.taken = true, nil
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turnAway(refusal)
	s.kicked = false
	if s.news.ending == nil {
		s.news.ending = ending
	}
	time.AfterFunc(time.Second, s.lookAgain)
	return false
}

func (s *session) lookAgain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kick()
}

// leaveStore runs work that may take long, and lets the workflow go on meanwhile.
func (s *session) leaveStore(work func() error) error {
	s.outside.Add(1)
	s.mu.Lock()
	s.inTool = true
	s.rest()
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		s.inTool = false
		s.mu.Unlock()
		s.outside.Add(-1)
	}()
	return work()
}
