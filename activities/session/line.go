package session

import (
	"context"
	"slices"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// MaxLine is how many calls of the API may wait for one transaction.
const MaxLine = 256

// line is the calls that wait. Those of the API are in memory, since their
// senders send them again. Signals and updates are in the store's inbox.
type line struct {
	queue []*waiter
	// inProgress has its turn, and current waits for its answer. Either may be nil.
	inProgress *txn.Request
	current    *waiter
	// received and lastRollback are as in the header.
	received, lastRollback uint64
	// The places of the inbox after droppedAfter and up to droppedUntil waited behind a step whose sender left.
	droppedAfter, droppedUntil uint64
}

// waiter is a call of the API, while its sender waits.
type waiter struct {
	request *txn.Request
	// after is the last place of the inbox that goes first.
	after uint64
	// since, unless 0, is the version up to which the workflow must be synced before it starts the request.
	since  int64
	holder string
	done   chan Reply
}

// Reply is a call's outcome, or else a call that its sender must run first.
type Reply struct {
	Outcome *txn.Outcome
	Call    *agenttxv1.Call
}

// Sender is one that holds the transaction, and runs its functions while it waits for a step.
type Sender struct {
	Holder string
	// Report, if set, passes on how the call that it was last given ended.
	Report func()
}

// Submit gives a request to its transaction, after those that came before it.
// If ctx ends, a request that has had its turn goes on.
func (all *Sessions) Submit(ctx context.Context, id string, request *txn.Request, sender Sender) (Reply, error) {
	s, err := all.acquire(id)
	if err != nil {
		return Reply{}, err
	}
	defer s.release()

	w := &waiter{request: request, holder: sender.Holder, done: make(chan Reply, 1)}
	joined, err := s.enqueue(w)
	if sender.Report != nil {
		sender.Report()
	} else if joined && w.holder != "" {
		// The reply that had its call was lost.
		if call := all.Toolbox.Callers.Offered(id, w.holder); call != nil {
			all.handToWaiter(id, w.holder, call)
		}
	}
	if err != nil {
		return Reply{}, err
	}
	select {
	case reply := <-w.done:
		return reply, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-all.life.Done():
		err = ErrStopping
	}
	s.leave(w)
	return Reply{}, err
}

// enqueue reports whether the request is the one in progress, sent again.
func (s *session) enqueue(w *waiter) (joined bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mine, theirs := w.request, s.inProgress
	if s.current == nil && theirs != nil && theirs.Digest == mine.Digest && mine.Call.RequestID != "" && theirs.Call.RequestID == mine.Call.RequestID {
		s.current = w
		return true, nil
	}
	if waiting := len(s.queue) + 1; waiting >= MaxLine && mine.Kind != txn.Rollback {
		return false, txn.Refuse(txn.ResourceExhausted, "%d calls are waiting for this transaction; send this one again", waiting).Refusal
	}
	w.after, s.queue = s.received, append(s.queue, w)
	s.followSignals(w)
	s.kick()
	return false, nil
}

func (s *session) leave(w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == w {
		s.current = nil
	} else if i := slices.Index(s.queue, w); i >= 0 {
		s.queue = slices.Delete(s.queue, i, i+1)
		s.drop(w)
		s.kick()
	}
}

// handToWaiter gives a function's call to the holder whose request is in progress, which saves it asking.
func (all *Sessions) handToWaiter(id, holder string, call *agenttxv1.Call) (taken bool) {
	s := all.find(id)
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	taken = s.current != nil && s.current.holder == holder
	if taken {
		s.current.done <- Reply{Call: call}
		s.current = nil
	}
	return taken
}

// The rest needs the lock.

func (s *session) tellQueue(setbacks txn.Setbacks) {
	for _, w := range s.queue {
		w.request.Behind.Add(setbacks)
	}
}

// drop keeps a commit from going ahead without a call that was before it, and will not run.
func (s *session) drop(w *waiter) {
	if w.request.Kind == txn.Commit {
		return
	}
	s.tellQueue(txn.Setbacks{Refusal: true})
	if s.droppedUntil == 0 {
		s.droppedAfter = w.after
	}
	s.droppedAfter, s.droppedUntil = min(s.droppedAfter, w.after), s.received
}

// sendAnswer ends the turn of the request that the latest write has answered.
func (s *session) sendAnswer() {
	if s.current != nil {
		s.current.done <- Reply{Outcome: s.answer}
	}
	if last := s.state.Last; last != nil && s.answer.Refusal == nil && !s.answer.Recalled {
		last.Unseen = s.current == nil && s.taken.By == txn.ByAPI
	}
	if s.taken.Update != "" {
		s.updatesAnswered++
	}
	s.tellQueue(s.answer.Setbacks(s.taken.Kind))
	s.current, s.inProgress, s.taken, s.answer = nil, nil, nil, nil
}

// turnAway answers all who wait. The request in progress goes on when it can.
func (s *session) turnAway(refusal *txn.Outcome) {
	for _, w := range s.queue {
		s.drop(w)
	}
	if s.current != nil {
		s.queue = append(s.queue, s.current)
	}
	for _, w := range s.queue {
		w.done <- Reply{Outcome: refusal}
	}
	s.queue, s.current = nil, nil
}

func (s *session) rollbackWaits() bool {
	return s.lastRollback > s.state.Inbox.Served ||
		slices.ContainsFunc(s.queue, func(w *waiter) bool { return w.request.Kind == txn.Rollback && w.request.Call.OnlyStep == 0 })
}

// takeCall gives the next request its turn.
func (s *session) takeCall() (more bool, err error) {
	s.spend(false)
	if more, err := s.attend(); more || err != nil {
		return more, err
	}
	request, w, err := s.nextRequest()
	if err != nil {
		return false, err
	} else if request == nil {
		more = s.state.Over() && !s.saved.closed
		if more {
			err = s.update(func(*store.Tx) {})
		}
		return more, err
	}
	if due := s.dueToAdmit(request); due.Op != "" && s.need(due) == nil {
		return false, nil
	}
	if gone, err := s.checkWorkflow(); gone || err != nil {
		return gone, err
	}

	s.mu.Lock()
	// Its sender may have left, or a signal have been put before it.
	stillNext := w == nil || len(s.queue) > 0 && s.queue[0] == w && w.after <= s.state.Inbox.Served
	if w != nil && stillNext {
		s.current, s.queue = w, slices.Delete(s.queue, 0, 1)
	}
	place := s.state.Inbox.Served + 1
	if place > s.droppedUntil {
		s.droppedUntil = 0
	}
	behindDropped := place > s.droppedAfter && place <= s.droppedUntil
	s.mu.Unlock()
	if !stillNext {
		return true, nil
	}
	s.taken, s.named, s.failedAt = request, 0, time.Time{}
	return s.runSteps(func(tx *store.Tx) {
		if w == nil {
			s.state.Inbox.Take(request)
			request.Behind.Add(txn.Setbacks{Refusal: behindDropped})
		}
		s.state.Admit(request, s.known(tx, request))
	})
}

// nextRequest returns the request whose turn it is, and its waiter if it came through the API.
func (s *session) nextRequest() (request *txn.Request, w *waiter, err error) {
	s.mu.Lock()
	first := s.received
	if len(s.queue) > 0 {
		w, first = s.queue[0], s.queue[0].after
	}
	s.mu.Unlock()
	if place := s.state.Inbox.Served + 1; place <= first {
		err = s.Store.View(s.id, func(tx *store.Tx) error { request = tx.Received(place); return nil })
		return request, nil, err
	} else if w != nil {
		request = w.request
	}
	return request, w, nil
}

// dueToAdmit is empty unless the workflow must start a request, which then cannot overtake a signal.
func (s *session) dueToAdmit(request *txn.Request) Due {
	switch call := &request.Call; {
	case request.Fault != "" || s.state.Over() || s.state.Outcome == txn.Committed:
	case request.Kind == txn.Commit && s.state.CommitNeedsApproval():
		return Due{Op: OpAdmit, Name: "ask to commit"}
	case request.Kind == txn.Commit, request.Kind == txn.Approve, request.Kind == txn.Reject, request.Kind == txn.Revert:
		return Due{Op: OpAdmit, Name: string(request.Kind)}
	case call.OnlyStep != 0:
		return Due{Op: OpAdmit, Name: takeBackName(call.OnlyStep)}
	case request.Kind == txn.Rollback:
		return Due{Op: OpAdmit, Name: txn.MoveName(txn.Manual, call.ToStep)}
	case request.By == txn.ByAPI && s.state.Outcome == "" && call.StepID > s.state.Next:
		return Due{Op: OpAdmit, Name: "look for earlier steps"}
	}
	return Due{}
}
