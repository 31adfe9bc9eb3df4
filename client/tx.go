package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/internal/apitext"
	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// DefaultWait is how long [Client.Open] waits for another process's turn to end.
const DefaultWait = 30 * time.Second

const maxReasonBytes = 1 << 10

var errClosed = errors.New("the transaction was closed in this process")

// TxOption sets up a transaction or a saga.
type TxOption func(*setup)

type setup struct {
	request   *pb.BeginTransactionRequest
	functions []function
	// wait is how long to wait for another holder to let go.
	wait time.Duration
	// isTurn is set for [Client.Open].
	isTurn bool
}

// WithID gives a transaction the caller's own id. An open one with this id is resumed.
func WithID(id string) TxOption { return func(s *setup) { s.request.TransactionId = id } }

// WithAgent names the agent, for `agenttx list`.
func WithAgent(name string) TxOption { return func(s *setup) { s.request.AgentId = name } }

// WithMetadata stores the caller's own labels with the transaction. `agenttx list`
// filters by them, and shows the one named "goal".
func WithMetadata(labels map[string]string) TxOption {
	return func(s *setup) { s.request.Metadata = labels }
}

// WithPolicy overrides the node's settings with the fields that policy sets.
func WithPolicy(policy *pb.RollbackPolicy) TxOption {
	return func(s *setup) { proto.Merge(s.request, &pb.BeginTransactionRequest{Policy: policy}) }
}

func neverIdle() TxOption { return WithPolicy(&pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))}) }

// WithWait limits the wait for another process to let go of the transaction.
// After that the error is a [*BusyError].
func WithWait(d time.Duration) TxOption { return func(s *setup) { s.wait = d } }

// WithTools adds functions that the transaction's steps can call by name. With
// this option, even an empty one, a model sees and can call only the tools given.
func WithTools(tools ...Tool) TxOption {
	return func(s *setup) {
		s.request.ModelTools = cmp.Or(s.request.ModelTools, &pb.ModelTools{})
		for _, tool := range tools {
			s.request.ModelTools.Names = append(s.request.ModelTools.Names, tool.toolName())
			if f, ok := tool.(function); ok {
				s.functions = append(s.functions, f)
			}
		}
	}
}

func newSetup(opts []TxOption) (*setup, error) {
	s := &setup{request: &pb.BeginTransactionRequest{}, wait: math.MaxInt64}
	for _, opt := range opts {
		opt(s)
	}
	for _, f := range s.functions {
		declared, err := f.declare()
		if err != nil {
			return nil, fmt.Errorf("tool %w", err)
		}
		s.request.Tools = append(s.request.Tools, declared)
	}
	return s, nil
}

// Tx is an open transaction. It is safe for concurrent use.
type Tx struct {
	client *Client
	id     string
	// hold is nil if the transaction has no functions, unless isTurn.
	hold *hold
	// isTurn says that it came from [Client.Open].
	isTurn  bool
	resumed bool
	queue   queue
	// next is the next step's id, or 0 if only the node knows it.
	next atomic.Uint32
	// committed is set once the node has said so.
	committed atomic.Bool
	// askedApproval is set once a commit has been told to wait for a person.
	askedApproval atomic.Bool
}

// Begin begins a transaction. One with functions waits for any other process
// that runs them to let go, and needs a [Tx.Detach].
func (c *Client) Begin(ctx context.Context, opts ...TxOption) (*Tx, error) {
	s, err := newSetup(opts)
	if err != nil {
		return nil, err
	}
	return c.begin(ctx, s)
}

// Open takes a turn of the transaction with this id, and begins it if it is new.
// Only one process has a turn at a time: Open waits [DefaultWait] for another, or
// as [WithWait] says, and then returns a [*BusyError]. For an id that has ended
// the error wraps [ErrEnded].
//
// Defer [Tx.Detach], which leaves the transaction open for the next turn. It has
// no idle timeout unless [WithPolicy] gives it one.
func (c *Client) Open(ctx context.Context, id string, opts ...TxOption) (*Tx, error) {
	if id == "" {
		return nil, errors.New("a transaction needs an id, to be opened by")
	}
	s, err := newSetup(slices.Concat([]TxOption{neverIdle(), WithWait(DefaultWait)}, opts, []TxOption{WithID(id)}))
	if err != nil {
		return nil, err
	}
	s.isTurn = true
	tx, err := c.begin(ctx, s)
	if connect.CodeOf(err) == connect.CodeAlreadyExists {
		err = fmt.Errorf("open %q: %w: %w", id, ErrEnded, err)
	}
	return tx, err
}

func (c *Client) begin(ctx context.Context, s *setup) (*Tx, error) {
	if s.isTurn || len(s.functions) > 0 {
		hold, begun, err := c.beginHolding(ctx, context.WithoutCancel(ctx), s)
		if err != nil {
			return nil, err
		}
		hold.serve()
		return &Tx{client: c, id: hold.transaction, hold: hold, isTurn: s.isTurn, resumed: begun.Resumed}, nil
	}
	begun, err := c.BeginTransaction(ctx, s.request)
	if err != nil {
		return nil, err
	}
	tx := &Tx{client: c, id: begun.TransactionId, resumed: begun.Resumed}
	tx.next.Store(begun.NextStepId)
	return tx, nil
}

// Transact runs body in a transaction and commits. If body returns an error or
// panics, or the commit is refused, it undoes everything, even after ctx has ended.
// An [*UndeliveredError] is no such failure: the transaction is committed. Nor
// is a [*ConflictError], which only a policy can ask for: the transaction stays open.
// One that awaits approval stays open whatever body returns, and the error wraps [ErrAwaitingApproval].
func (c *Client) Transact(ctx context.Context, body func(*Tx) error, opts ...TxOption) (err error) {
	tx, err := c.Begin(ctx, opts...)
	if err != nil {
		return err
	}
	defer tx.Detach()
	defer func() {
		conflict, kept := errors.AsType[*ConflictError](err)
		if tx.committed.Load() || kept && conflict.TransactionID == tx.id {
			return
		}
		if left := tx.leftToApprover(context.WithoutCancel(ctx), err); left != nil {
			err = left
			return
		}
		reason := "the caller panicked"
		if err != nil {
			reason = err.Error()
		}
		if failed := tx.Rollback(context.WithoutCancel(ctx), reason); failed != nil {
			err = errors.Join(err, fmt.Errorf("roll back %q: %w", tx.id, failed))
		}
	}()
	if err = body(tx); err == nil {
		_, err = tx.Commit(ctx)
	}
	return err
}

// ID returns the transaction's id.
func (tx *Tx) ID() string { return tx.id }

// Resumed reports whether the transaction was open already.
func (tx *Tx) Resumed() bool { return tx.resumed }

// Commit publishes the steps that stand and delivers the staged effects. It
// first waits for any undo that the node has yet to ask of this process.
//
// The node refuses it with FAILED_PRECONDITION if a failure took steps back, or
// a replay stopped short, and no write has succeeded since. [Tx.RollbackTo] the
// next step lifts that.
//
// After [Client.Open], or if the policy says so, a conflict undoes nothing and is a [*ConflictError].
//
// If it has committed and some effects have not left, it returns the reply and an [*UndeliveredError].
//
// If a person must approve it first, it returns at once with [ErrAwaitingApproval],
// and a reply whose Message is for the model. See [Tx.AwaitDecision].
func (tx *Tx) Commit(ctx context.Context) (*pb.CommitTransactionResponse, error) {
	place := tx.queue.join(nil)[0]
	defer tx.queue.leave(place, setback{})
	if behind, err := tx.queue.wait(ctx, place); err != nil {
		return nil, err
	} else if behind.failed {
		return nil, connect.NewError(connect.CodeFailedPrecondition, errCommitBehindFailure)
	}
	if tx.hold != nil {
		if _, err := tx.settle(ctx, quickRetries, tx.delaysCommit); err != nil {
			return nil, err
		}
	}
	reply, err := await(ctx, tx.hold, tx.client.CommitTransaction, &pb.CommitTransactionRequest{TransactionId: tx.id, Careful: true, KeepWork: tx.isTurn})
	if refusal := errinfo.Of(err); refusal.Reason == errinfo.StaleStep {
		return nil, &ConflictError{TransactionID: tx.id, StaleStep: refusal.StaleStep, Message: cause(err).Error()}
	} else if err != nil {
		return nil, err
	}
	return reply, tx.takeCommit(reply)
}

// takeCommit notes the node's reply to a commit, and returns the error that goes with it.
func (tx *Tx) takeCommit(reply *pb.CommitTransactionResponse) error {
	if reply.AwaitingApproval {
		tx.askedApproval.Store(true)
		return tx.awaitingApproval()
	}
	tx.committed.Store(true)
	return tx.undelivered(reply.DispatchErrors)
}

// Rollback undoes every step, newest first, and ends the transaction. If
// something remains it returns a [*ResidueError], and may be called again.
// It is no error that the transaction has been undone already.
func (tx *Tx) Rollback(ctx context.Context, reason string) error {
	err := tx.rollback(ctx, &pb.RollbackTransactionRequest{}, reason)
	if refusedByNode(err) {
		if state, failed := tx.state(ctx); failed == nil && undone(state) {
			return nil
		}
	}
	return err
}

// RollbackTo undoes step and those after it. The transaction stays open.
func (tx *Tx) RollbackTo(ctx context.Context, step uint32, reason string) error {
	return tx.goBack(ctx, &pb.RollbackTransactionRequest{ToStep: &step}, reason)
}

// UndoStep undoes one step. The later ones stand and keep their numbers, and the
// transaction stays open. The node refuses it with FAILED_PRECONDITION, and names
// them, if some are known to depend on that step.
func (tx *Tx) UndoStep(ctx context.Context, step uint32, reason string) error {
	return tx.goBack(ctx, &pb.RollbackTransactionRequest{OnlyStep: step}, reason)
}

func (tx *Tx) goBack(ctx context.Context, request *pb.RollbackTransactionRequest, reason string) error {
	if endsIt(request) {
		return errors.New("steps count from 1: use Rollback to end the transaction")
	}
	place := tx.queue.join(nil)[0]
	_, err := tx.queue.wait(ctx, place)
	if err == nil {
		err = tx.rollback(ctx, request, reason)
	}
	tx.queue.leave(place, setback{failed: err != nil, wentBack: true})
	return err
}

func endsIt(request *pb.RollbackTransactionRequest) bool {
	return request.GetToStep() == 0 && request.OnlyStep == 0
}

func (tx *Tx) rollback(ctx context.Context, request *pb.RollbackTransactionRequest, reason string) error {
	tx.next.Store(0)
	request.TransactionId, request.Reason = tx.id, apitext.Clip(reason, maxReasonBytes)
	reply, err := await(ctx, tx.hold, tx.client.RollbackTransaction, request)
	if err == nil && !reply.RolledBack {
		_, err = tx.settle(ctx, 0, func(r *pb.Residue) bool { return endsIt(request) || blocks(r) })
	}
	return err
}

// Detach stops running the transaction's functions: it waits for those that the
// node has asked for, and lets another process take over. It neither commits
// nor rolls back, and may follow either.
func (tx *Tx) Detach() {
	if tx.hold != nil {
		tx.hold.release()
	}
}

// Close is the same as [Tx.Detach].
func (tx *Tx) Close() { tx.Detach() }

// state returns the transaction's status and residue, with as few steps as it can.
func (tx *Tx) state(ctx context.Context) (*pb.InspectTransactionResponse, error) {
	return tx.client.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: tx.id, PageSize: 1})
}

func committed(state *pb.InspectTransactionResponse) bool {
	return state.Status == "COMMITTED" || len(state.Undelivered) > 0 // only a commit makes deliveries
}

func undone(state *pb.InspectTransactionResponse) bool {
	return state.Status == "ROLLED_BACK" || state.Status == "FAILED"
}
