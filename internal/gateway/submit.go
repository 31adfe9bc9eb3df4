package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/pause"
	"github.com/agenttx-go/agenttx/workflows"
)

// waiters are the calls in one transaction's line, by what each has missed.
type waiters struct {
	mu     sync.Mutex
	missed map[*workflows.Setbacks]bool
}

// watch adds to missed whatever is told until stop is called.
func (w *waiters) watch(missed *workflows.Setbacks) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.missed == nil {
		w.missed = map[*workflows.Setbacks]bool{}
	}
	w.missed[missed] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.missed, missed)
	}
}

func (w *waiters) tell(setbacks workflows.Setbacks) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for missed := range w.missed {
		missed.Add(setbacks)
	}
}

// submit gives a call to its transaction, after those that came before it.
func (s *Service) submit(ctx context.Context, id string, kind workflows.Kind, call *workflows.Call, size int) (*workflows.Outcome, error) {
	if err := cmp.Or(checkID(id), invalid(call.Check(kind))); err != nil {
		return nil, err
	}
	release, err := s.admit(size, kind == workflows.Rollback)
	if err != nil {
		return nil, err
	}
	defer release()

	place := s.lines.Join(id)
	defer place.Leave()
	if place.Ahead >= maxLine && kind != workflows.Rollback {
		return nil, fail(connect.CodeResourceExhausted, "%d calls are waiting for this transaction; send this one again", place.Ahead)
	}
	stamp := &workflows.Stamp{MayFollow: call.MayFollow(kind)}
	stopWatching, stopAsking := place.State.watch(&stamp.Behind), func() {}
	if kind == workflows.Rollback && place.Ahead > 0 {
		stopAsking = s.askToYield(ctx, id)
	}
	err = place.Wait(ctx)
	stopWatching()
	if stopAsking(); err != nil {
		place.State.tell(workflows.Setbacks{Refusal: kind != workflows.Commit})
		return nil, err
	}

	stamp.Digest = call.Digest(kind)
	call.Gateway, call.RequestID = stamp, cmp.Or(call.RequestID, rand.Text())
	outcome, err := s.send(ctx, id, kind, call)
	if err != nil {
		// Nobody knows how it ended, so what waits behind it must not count on it.
		place.State.tell(workflows.Setbacks{Refusal: kind != workflows.Commit, Rewind: kind != workflows.Commit})
		return nil, err
	}
	place.State.tell(outcome.Setbacks(kind))
	if outcome.Refusal != nil {
		return nil, refused(outcome.Refusal)
	}
	return outcome, nil
}

// askToYield keeps telling a workflow that a rollback waits, in case the call
// ahead of it waits for a caller who will never come.
func (s *Service) askToYield(ctx context.Context, id string) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for wait := 50 * time.Millisecond; pause.For(ctx, wait); wait = min(2*wait, 5*time.Second) {
			_ = s.signal(ctx, id, workflows.SignalYield) // the next one may get through
		}
	}()
	return stop
}

func (s *Service) send(ctx context.Context, id string, kind workflows.Kind, call *workflows.Call) (*workflows.Outcome, error) {
	if outcome := s.relay(id, call); outcome != nil {
		return outcome, nil
	}
	header, err := s.header(ctx, id)
	if err != nil {
		return nil, err
	}
	if header.Closed {
		return s.answerFromStore(id, kind, call)
	}
	if park := call.Park(kind, call.Gateway); park != nil {
		if err := s.store.Update(id, func(tx *store.Tx) error { park.Into(tx); return nil }); err != nil {
			return nil, err
		}
	}
	outcome := &workflows.Outcome{}
	if call.Gateway.MayFollow {
		s.Activities.Relay.Open(id, call.Gateway.Digest)
	}
	// Naming the run saves Temporal a look-up, but it may have just continued as new.
	if err = s.updateRun(s.life, id, header.Run, string(kind), outcome, call); workflowGone(err) {
		err = s.update(s.life, id, string(kind), outcome, call)
	}
	if !outcome.Following {
		s.Activities.Relay.Close(id)
	}
	switch {
	case workflowGone(err):
		return s.answerFromStore(id, kind, call)
	case err != nil:
		return nil, unavailable(err)
	}
	return outcome, nil
}

// relay runs a saga's step in the activity that waits for it, if there is one. With nil, the workflow must be asked.
func (s *Service) relay(id string, call *workflows.Call) *workflows.Outcome {
	if stamp := call.Gateway; stamp.MayFollow && !stamp.Behind.Rewind {
		step := &activities.Relayed{Step: call.Step, StepID: call.StepID, CallID: call.CallID, Digest: stamp.Digest}
		if account := s.Activities.Relay.Offer(id, step); account != nil {
			return &workflows.Outcome{Account: *account}
		}
	}
	s.Activities.Relay.Close(id)
	return nil
}

// answerFromStore answers for a workflow that has closed: with the first reply to a repeated call, or a refusal.
func (s *Service) answerFromStore(id string, kind workflows.Kind, call *workflows.Call) (outcome *workflows.Outcome, err error) {
	var header *record.Header
	err = s.store.View(id, func(tx *store.Tx) error {
		header = tx.Header
		recalled := activities.Recall(tx, call.CallID, call.Gateway.Digest)
		if final := tx.FinalReply(); recalled == nil && final.GetDigest() == call.Gateway.Digest && (kind != workflows.Step || call.CallID == "") {
			recalled = &activities.Recalled{Outcome: final.Outcome}
		}
		if recalled != nil && !header.Purged {
			outcome = workflows.RecalledOutcome(recalled)
		}
		return nil
	})
	if err != nil || outcome != nil {
		return outcome, err
	}
	outcome = &workflows.Outcome{Refusal: s.orphaned(header)}
	if kind == workflows.Commit && header.Outcome == store.Committed {
		outcome = &workflows.Outcome{Committed: header.StepsCommitted, Delivered: activities.Delivered{Sent: header.Delivered}}
	}
	return outcome, nil
}
