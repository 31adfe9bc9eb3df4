package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// errUndoing halts a saga's code when its transaction is being undone.
var errUndoing = errors.New("it is being undone")

// Saga is one run of a saga's code. Give it to [Step] and [Call], one step at a time.
type Saga struct {
	tx    *Tx
	begin *pb.BeginTransactionRequest
	// ctx ends when this run may take no more steps. Its cause then decides what
	// Run does, whatever the code returns.
	ctx  context.Context
	halt context.CancelCauseFunc

	// stepping is locked during a step.
	stepping sync.Mutex
	names    map[string]bool
	// stored has the steps of earlier runs that the code has yet to reach.
	stored []*pb.StepRecord
	// next is the id of the next step. A failed step does not use one up.
	next uint32
	// undoing is set if the transaction was being undone when this run began.
	undoing bool
	// unfinished is set while a step that an earlier run began may still wait for this one.
	unfinished bool
	// withApprover is set if an earlier run's commit waited for a person when this run began, and rejected if they had said no.
	withApprover, rejected bool
}

// Run runs body as the saga with this id, and commits if it returns nil. If it
// returns an error, its steps are undone, newest first.
//
// Run it again after a crash, and the steps that finished return their stored
// results and errors without running. So body must take the same steps in the
// same order, given the same results. While another process runs the saga, Run waits.
//
// Run returns nil if the saga has committed, now or earlier, or an [*UndeliveredError]
// if it has and some of its effects have not left. Otherwise the error
// wraps [ErrRolledBack] if it has been undone, or [ErrSuspended] if it is to be
// run again: ctx ended, the node was out of reach, the hold was lost, the code has
// changed, or a step is in doubt ([*ResidueError]). A panic in body leaves it open too.
//
// A saga that needs approval is suspended with [ErrAwaitingApproval]. Run it again to
// learn the decision, and to run its held actions. If it was handed back, that run undoes it.
func (c *Client) Run(ctx context.Context, id string, body func(tx *Saga) error, opts ...TxOption) error {
	if id == "" {
		return errors.New("a saga needs an id, to be resumed by")
	}
	setup, err := newSetup(slices.Concat(
		[]TxOption{neverIdle()},
		opts,
		[]TxOption{WithID(id), WithPolicy(&pb.RollbackPolicy{OnFailure: "report"})},
	))
	if err != nil {
		return err
	}
	if strings.EqualFold(setup.request.Policy.OnConflict, "keep") {
		return errors.New(`a saga never goes back to a stale step, so its policy's OnConflict cannot be "keep"`)
	}
	s := &Saga{tx: &Tx{client: c, id: id}, begin: setup.request, names: map[string]bool{}, next: 1}
	defer s.tx.Close()
	if err := s.open(ctx, setup); err != nil {
		return s.verdict(ctx, err)
	}
	defer s.halt(errClosed)

	escaped := body(s)
	switch err = s.finish(escaped); {
	case s.tx.committed.Load():
		return err
	case errors.Is(err, errUndoing):
		return s.undo(ctx, escaped)
	case s.handedBack(err):
		// Its code could only ask for the same again.
		return s.undo(ctx, err)
	case refusedByNode(err):
		// Someone else may have asked for a rollback, which needs this run's undos.
		if begun, _ := c.BeginTransaction(ctx, s.begin); begun.GetEnding() {
			return s.undo(ctx, nil)
		}
	}
	return s.verdict(ctx, err)
}

// ID returns the saga's id.
func (s *Saga) ID() string { return s.tx.id }

// Context returns a context that ends when this run can take no more steps.
func (s *Saga) Context() context.Context { return s.ctx }

// open takes the hold and reads what earlier runs did.
func (s *Saga) open(ctx context.Context, setup *setup) error {
	hold, begun, err := s.tx.client.beginHolding(ctx, ctx, setup)
	s.tx.hold = hold
	if err == nil && !begun.Held {
		err = s.readEarlierRuns(ctx)
	}
	if err == nil {
		s.ctx, s.halt = context.WithCancelCause(hold.ctx)
	}
	return err
}

func (s *Saga) readEarlierRuns(ctx context.Context) error {
	c := s.tx.client
	story, err := c.Inspect(ctx, s.tx.id)
	if err != nil {
		return err
	}
	// A crash is never a step's stored reply.
	// Nor is the run of a held step, which the code never saw.
	held := map[string]bool{}
	for _, step := range story.Steps {
		if !step.Failure.GetInterrupted() && !held[step.CallId] {
			s.stored = append(s.stored, step)
		}
		if step.Held {
			held[step.CallId] = true
		}
	}
	s.withApprover, s.rejected = withApprover(story), story.Approval.GetEvent() == "REJECTED"
	// Asked after the story, so that a step that is undone in it is not taken to stand.
	begun, err := c.BeginTransaction(ctx, s.begin)
	if err != nil {
		return err
	}
	s.undoing, s.unfinished = begun.Ending, begun.Status == "EXECUTING"
	return nil
}

// finish commits, or returns why not: errUndoing if the saga is to be undone.
func (s *Saga) finish(escaped error) error {
	switch {
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case s.undoing:
		return errUndoing
	case errors.Is(escaped, context.Canceled), errors.Is(escaped, ErrSuspended), errors.Is(escaped, ErrHeld):
		return escaped
	case len(s.stored) > 0 && escaped != nil:
		// The undos of the steps that it did not reach are not known.
		return fmt.Errorf("the code failed before step %q of an earlier run, so nothing was undone: %w", s.stored[0].CallId, escaped)
	case len(s.stored) > 0:
		return fmt.Errorf("%w: it ended before step %q of an earlier run", ErrChanged, s.stored[0].CallId)
	case escaped != nil && s.withApprover:
		return fmt.Errorf("the code failed after an earlier run had asked for approval, so nothing was undone: %w", escaped)
	case escaped != nil:
		return errUndoing
	}
	if s.unfinished {
		begun, err := s.tx.client.BeginTransaction(s.ctx, s.begin)
		if err != nil {
			return err
		}
		if begun.Status == "EXECUTING" {
			// A commit would wait behind that step, and cut short the run that finishes it.
			return fmt.Errorf("%w: it ended before step %d, which an earlier run began", ErrChanged, begun.NextStepId)
		}
	}
	state, err := s.tx.settle(s.ctx, quickRetries, s.tx.delaysCommit)
	if err != nil {
		return err
	}
	switch event := state.Approval.GetEvent(); {
	case state.Status == "AWAITING_APPROVAL":
		return s.tx.awaitingApproval()
	case event != "" && event != "REQUESTED":
		return s.tx.AwaitDecision(s.ctx)
	case state.NextStepId != s.next:
		return connect.NewError(connect.CodeFailedPrecondition, errors.New("another caller has added or undone steps"))
	}
	reply, err := await(s.ctx, s.tx.hold, s.tx.client.CommitTransaction, &pb.CommitTransactionRequest{TransactionId: s.tx.id})
	if err != nil {
		return err
	}
	return s.tx.takeCommit(reply)
}

func (s *Saga) handedBack(err error) bool {
	decision, ok := errors.AsType[*HandedBackError](err)
	return ok && decision.TransactionID == s.tx.id
}

// undo rolls the saga back, or goes on with that. escaped is the code's error, if any.
func (s *Saga) undo(ctx context.Context, escaped error) error {
	if s.undoing || escaped == nil {
		// The reason that counts is the stored one.
		return s.verdict(ctx, cmp.Or(s.tx.Rollback(ctx, "resumed"), errUndoing))
	}
	if err := s.tx.Rollback(ctx, escaped.Error()); err != nil {
		return fmt.Errorf("saga %q is %w while it is undone after: %w: %w", s.tx.id, ErrSuspended, escaped, err)
	}
	return fmt.Errorf("saga %q was %w: %w", s.tx.id, ErrRolledBack, escaped)
}

// verdict turns what stopped this run into Run's result, asking the node if the saga may have ended.
func (s *Saga) verdict(ctx context.Context, err error) error {
	if finished := errors.Is(err, errUndoing); finished || refusedByNode(err) || errors.Is(err, ErrRolledBack) {
		switch state, failed := s.tx.state(ctx); {
		case failed != nil:
		case committed(state):
			return s.tx.undelivered(describeDeliveries(state.Undelivered))
		case finished || undone(state):
			return fmt.Errorf("saga %q was %w: %s", s.tx.id, ErrRolledBack, cmp.Or(state.EndReason, "no reason was given"))
		}
	}
	return s.suspended(err)
}

func (s *Saga) suspended(err error) error {
	return fmt.Errorf("saga %q is %w: %w", s.tx.id, ErrSuspended, err)
}

// refusedByNode reports whether err comes from the state that the transaction is in.
func refusedByNode(err error) bool {
	return slices.Contains([]connect.Code{
		connect.CodeAlreadyExists, connect.CodeNotFound, connect.CodeFailedPrecondition, connect.CodeAborted,
	}, connect.CodeOf(err))
}
