package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const maxReasonBytes = 1 << 10

var errClosed = errors.New("the transaction was closed in this process")

// TxOption sets up a transaction or a saga.
type TxOption func(*setup)

type setup struct {
	request   *pb.BeginTransactionRequest
	functions []function
}

// WithID gives a transaction the caller's own id. An open one with this id is resumed.
func WithID(id string) TxOption { return func(s *setup) { s.request.TransactionId = id } }

// WithAgent names the agent, for `agenttx list`.
func WithAgent(name string) TxOption { return func(s *setup) { s.request.AgentId = name } }

// WithMetadata stores the caller's own labels with the transaction.
func WithMetadata(labels map[string]string) TxOption {
	return func(s *setup) { s.request.Metadata = labels }
}

// WithPolicy overrides the node's settings with the fields that policy sets.
func WithPolicy(policy *pb.RollbackPolicy) TxOption {
	return func(s *setup) { proto.Merge(s.request, &pb.BeginTransactionRequest{Policy: policy}) }
}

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
	s := &setup{request: &pb.BeginTransactionRequest{}}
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
	// hold is nil if the transaction has no functions.
	hold *hold
	// turn orders the calls that depend on next.
	turn sync.Mutex
	// next is the next step's id, or 0 if only the node knows it.
	next atomic.Uint32
	// committed is set once the node has said so.
	committed atomic.Bool
}

// Begin begins a transaction. One with functions waits for any other process
// that runs them to let go, and needs a [Tx.Close].
func (c *Client) Begin(ctx context.Context, opts ...TxOption) (*Tx, error) {
	s, err := newSetup(opts)
	if err != nil {
		return nil, err
	}
	if len(s.functions) > 0 {
		hold, _, err := c.beginHolding(ctx, context.WithoutCancel(ctx), s)
		if err != nil {
			return nil, err
		}
		hold.serve()
		return &Tx{client: c, id: hold.transaction, hold: hold}, nil
	}
	begun, err := c.BeginTransaction(ctx, s.request)
	if err != nil {
		return nil, err
	}
	tx := &Tx{client: c, id: begun.TransactionId}
	tx.next.Store(begun.NextStepId)
	return tx, nil
}

// Transact runs body in a transaction and commits. If body returns an error or
// panics, or the commit is refused, it undoes everything, even after ctx has ended.
// An [*UndeliveredError] is no such failure: the transaction is committed.
func (c *Client) Transact(ctx context.Context, body func(*Tx) error, opts ...TxOption) (err error) {
	tx, err := c.Begin(ctx, opts...)
	if err != nil {
		return err
	}
	defer tx.Close()
	defer func() {
		if tx.committed.Load() {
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

// Commit publishes the steps that stand and delivers the staged effects. It
// first waits for any undo that the node has yet to ask of this process.
//
// The node refuses it with FAILED_PRECONDITION if a failure took steps back, or
// a replay stopped short, and no write has succeeded since. [Tx.RollbackTo] the
// next step lifts that.
//
// If it has committed and some effects have not left, it returns the reply and an [*UndeliveredError].
func (tx *Tx) Commit(ctx context.Context) (*pb.CommitTransactionResponse, error) {
	if tx.hold != nil {
		if _, err := tx.settle(ctx, quickRetries, tx.delaysCommit); err != nil {
			return nil, err
		}
	}
	reply, err := await(ctx, tx.hold, tx.client.CommitTransaction, &pb.CommitTransactionRequest{TransactionId: tx.id, Careful: true})
	if err != nil {
		return nil, err
	}
	tx.committed.Store(true)
	return reply, tx.undelivered(reply.DispatchErrors)
}

// Rollback undoes every step, newest first, and ends the transaction. If
// something remains it returns a [*ResidueError], and may be called again.
// It is no error that the transaction has been undone already.
func (tx *Tx) Rollback(ctx context.Context, reason string) error {
	err := tx.rollback(ctx, nil, reason)
	if refusedByNode(err) {
		if state, failed := tx.state(ctx); failed == nil && undone(state) {
			return nil
		}
	}
	return err
}

// RollbackTo undoes step and those after it. The transaction stays open.
func (tx *Tx) RollbackTo(ctx context.Context, step uint32, reason string) error {
	if step == 0 {
		return errors.New("steps count from 1: use Rollback to end the transaction")
	}
	tx.turn.Lock()
	defer tx.turn.Unlock()
	return tx.rollback(ctx, &step, reason)
}

func (tx *Tx) rollback(ctx context.Context, step *uint32, reason string) error {
	tx.next.Store(0)
	reply, err := await(ctx, tx.hold, tx.client.RollbackTransaction, &pb.RollbackTransactionRequest{
		TransactionId: tx.id, ToStep: step, Reason: clip(reason, maxReasonBytes),
	})
	if err == nil && !reply.RolledBack {
		_, err = tx.settle(ctx, 0, func(r *pb.Residue) bool { return step == nil || blocks(r) })
	}
	return err
}

// Close stops running the transaction's functions: it cancels the one that is
// running, waits for it, and lets another process take over. It neither commits
// nor rolls back.
func (tx *Tx) Close() {
	if tx.hold != nil {
		tx.hold.release()
	}
}

// state returns the transaction's status and residue, with as few steps as it can.
func (tx *Tx) state(ctx context.Context) (*pb.InspectTransactionResponse, error) {
	return tx.client.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: tx.id, PageSize: 1})
}

func undone(state *pb.InspectTransactionResponse) bool {
	return state.Status == "ROLLED_BACK" || state.Status == "FAILED"
}
