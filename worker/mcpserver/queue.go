package mcpserver

import (
	"cmp"
	"context"
	"slices"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// job is a call that changes a transaction, and so waits for its turn.
type job struct {
	transaction string
	kind        jobKind
	// identity is the same for equal steps, and empty for other calls.
	identity string
	// numbered means that the call names its step, so the node can tell if it comes too late.
	numbered bool
	// refers means that the call names other steps, whose numbers a failure before it may have shifted.
	refers bool
	run    func(context.Context, *flight) result
}

type jobKind int

const (
	// malformedJob runs nothing. It waits too, so that no commit behind it takes half a plan.
	malformedJob jobKind = iota
	stepJob
	commitJob
	rollbackJob
)

func malformed(transaction string, err error) job {
	return job{transaction: transaction, run: func(context.Context, *flight) result { return refusal(err) }}
}

// line is one transaction's flights, each waiting for the one before it.
type line struct {
	newest *flight
	setbacks
}

// setbacks counts what has happened while calls were in a line. The node does
// the same, but gets this server's calls one at a time.
type setbacks struct{ failures, rewinds int }

// flight is a job under way, shared by the equal requests that wait for it.
type flight struct {
	job
	key    callKey
	ticket ticket
	// result may be read once done is closed.
	result result
	done   chan struct{}
	// waiting and landed are guarded by the server's lock.
	waiting int
	landed  bool
}

// await gives a job its place and waits for its result. If the host gives up,
// a job that has started goes on, and one that has not is dropped.
func (s *Server) await(ctx context.Context, a *arrival, j job) (result, error) {
	f, joined := s.board(j)
	a.place()
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		s.leave(f, false)
		return result{}, ctx.Err()
	}

	reply := f.result
	if (joined || f.ticket.resumed) && !f.numbered && reply.ran {
		reply = reply.asJoined()
	}
	if f.identity != "" && !reply.inDoubt {
		// The note goes only once the reply is written, so a crash in between cannot make the
		// call run twice. Meanwhile an equal call is new, since the host may have read the reply.
		key, ticket := f.key, f.ticket
		s.ledger.answering.Store(ticket.ID, true)
		// If a write of the ledger fails, the answer still stands.
		defer a.ifGivenUp(func() {
			s.ledger.answering.Delete(ticket.ID)
			_ = s.ledger.keep(key, ticket)
		})
		a.ifWritten(func() {
			_ = s.ledger.settle(key, ticket)
			s.ledger.answering.Delete(ticket.ID)
		})
	}
	s.leave(f, true)
	return reply, nil
}

// board joins the flight of an equal call, or starts one.
func (s *Server) board(j job) (f *flight, joined bool) {
	key := callKey{digest(j.transaction), j.identity}
	s.mu.Lock()
	defer s.mu.Unlock()
	f, joined = s.flights[key]
	if joined {
		f.waiting++
		return f, true
	}
	f = &flight{job: j, key: key, done: make(chan struct{}), waiting: 1}
	if j.identity != "" {
		s.flights[key] = f
	}
	l := cmp.Or(s.lines[j.transaction], &line{})
	go s.fly(f, l, l.newest, l.setbacks)
	s.lines[j.transaction], l.newest = l, f
	return f, false
}

func (s *Server) leave(f *flight, answered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.waiting--
	if answered || f.landed && f.waiting == 0 {
		s.forget(f)
	}
}

// forget needs the lock.
func (s *Server) forget(f *flight) {
	if s.flights[f.key] == f {
		delete(s.flights, f.key)
	}
}

// fly runs a flight in its turn.
func (s *Server) fly(f *flight, l *line, ahead *flight, onArrival setbacks) {
	if ahead != nil {
		<-ahead.done
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := result{failed: true}
	if f.waiting > 0 {
		failed, rewound := l.failures != onArrival.failures, l.rewinds != onArrival.rewinds
		s.mu.Unlock()
		r = s.takeTurn(f, failed, rewound)
		s.mu.Lock()
	}

	// An earlier request with this ticket may have run.
	r.inDoubt = r.inDoubt || f.ticket.resumed && r.skipped
	if r.failed || r.isError {
		l.failures++
	}
	if r.rewound || r.isError && !r.skipped {
		l.rewinds++
	}
	f.result, f.landed = r, true
	if f.waiting == 0 {
		s.forget(f)
	}
	if l.newest == f {
		delete(s.lines, f.transaction)
	}
	close(f.done)
}

// takeTurn runs a flight, unless what happened while it waited has made it wrong.
func (s *Server) takeTurn(f *flight, behindFailure, behindRewind bool) result {
	if f.identity != "" {
		var err error
		if f.ticket, err = s.ledger.claim(f.key); err != nil {
			return unsent(err)
		}
	}
	switch {
	case f.kind == stepJob && ((f.numbered || f.refers) && behindFailure || !f.numbered && behindRewind):
		return notRun("a call sent before it failed or took steps back.\nNext: do what that call's reply says.")
	case f.kind == commitJob && behindFailure:
		return notRun("a call sent before it did not succeed.\nNext: read that call's reply, and commit again when the work is complete.")
	}
	return s.runUnlessBehind(f)
}

// runUnlessBehind stops a model that goes on as if all were well, when a call
// that its host gave up on has failed.
func (s *Server) runUnlessBehind(f *flight) result {
	if f.kind == malformedJob {
		return f.run(s.life, f)
	}
	unanswered, err := s.ledger.notice(f.key.transaction, func(key callKey) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		other := s.flights[key]
		return key == f.key || other != nil && other.waiting > 0
	})
	if err != nil {
		return unsent(err)
	}
	if !unanswered || f.numbered || f.kind == rollbackJob {
		return f.run(s.life, f)
	}

	step, decision := &pb.StepRecord{}, &pb.Decision{}
	err = s.readJournal(s.life, f.transaction, func(page *pb.InspectTransactionResponse) {
		step, decision = last(page.Steps, step), last(page.Decisions, decision)
	})
	if err != nil {
		return unsent(err)
	}
	next := step.StepId
	if decision.Sequence > step.Sequence {
		next = decision.ToStep
	}
	if step.Failure == nil || next == 0 || f.kind != commitJob && s.onlyReported(f.transaction, step.Failure) {
		return f.run(s.life, f)
	}
	missed := notRun("step %d (%s), whose reply you did not get, failed. %s\nOnly the steps before %d stand.\nNext: go on from step %[4]d.",
		step.StepId, step.ToolName, step.Failure.Hint, next)
	missed.rewound = true
	return missed
}

// onlyReported tells a failure that was just an answer by its leaving no constraint.
func (s *Server) onlyReported(id string, failure *pb.Failure) bool {
	state, err := ask(s.life, s, s.API.GetTransaction, &pb.GetTransactionRequest{TransactionId: id})
	return err == nil && !slices.Contains(state.Constraints, failure.Hint)
}

func last[T any](items []T, otherwise T) T {
	if len(items) == 0 {
		return otherwise
	}
	return items[len(items)-1]
}
