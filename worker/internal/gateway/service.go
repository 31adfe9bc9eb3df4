// Package gateway serves the API. It only translates: each call goes to its
// transaction's session, and the story is read from the journal.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"connectrpc.com/connect"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
	"github.com/agenttx-go/agenttx/workflows"
)

// Options are what the service works with.
type Options struct {
	Temporal  client.Client
	TaskQueue string
	Sessions  *session.Sessions
	// MaxPendingCalls is how many calls may run or wait before more are refused.
	MaxPendingCalls int
	// ApproverToken, if set, takes the place of the node's own user as the one who approves.
	ApproverToken string
	// Node is what DescribeNode answers, and OwnerKey shows that a caller is the node's own user.
	Node     *agenttxv1.DescribeNodeResponse
	OwnerKey string
	// CheckRoot says why a folder cannot be a transaction's root.
	CheckRoot func(root string) error
}

// Service is AgentTxService. Its methods also fit the client's interface, so
// code in this process can call it without a connection.
type Service struct {
	Options
	store *store.Store
	load  load
	// bodies is the bytes read so far of the requests in progress.
	bodies   atomic.Int64
	draining atomic.Bool
}

var _ agenttxv1connect.AgentTxServiceHandler = (*Service)(nil)

// New returns a node's service.
func New(options Options) *Service {
	return &Service{Options: options, store: options.Sessions.Store}
}

func fail(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, errors.New(strings.ToValidUTF8(fmt.Sprintf(format, args...), "")))
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return connect.NewError(connect.CodeInvalidArgument, err)
}

func refused(refusal *txn.Refusal) error {
	code := connect.CodeInternal
	_ = code.UnmarshalText([]byte(strings.ToLower(string(refusal.Code)))) // leaves it as it is if unknown
	return refusal.AddTo(connect.NewError(code, errors.New(strings.ToValidUTF8(refusal.Message, ""))))
}

func checkID(id string) error {
	if id == "" {
		return fail(connect.CodeInvalidArgument, "transaction_id is missing")
	}
	if len(id) > txn.MaxIDBytes {
		return invalid(txn.CheckNewID(id))
	}
	return nil
}

// ended reports that a transaction takes no more calls. One that is being undone can still be rolled back.
func ended(header *record.Header) bool { return header.Closed || header.Outcome == txn.Committed }

// header finds a transaction of this node.
func (s *Service) header(ctx context.Context, id string) (header *record.Header, err error) {
	err = s.view(ctx, id, func(tx *store.Tx) error { header = tx.Header; return nil })
	return header, err
}

// find refuses another node's transaction, and waits for one that has just been started through Temporal.
func (s *Service) find(ctx context.Context, id string) error {
	if strings.Contains(id, "\x00") {
		return nil // PostgreSQL fails on the question, which would look like an outage
	}
	described, err := s.Temporal.DescribeWorkflowExecution(ctx, id, "")
	switch info := described.GetWorkflowExecutionInfo(); {
	case err != nil, !strings.HasPrefix(info.GetType().GetName(), workflows.TransactionType):
	case info.GetTaskQueue() != s.TaskQueue:
		return s.elsewhere(ctx, id, info.GetTaskQueue())
	case info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING:
		err = workflows.AwaitOpen(ctx, s.Temporal, id)
	}
	if err != nil && !workflows.Gone(err) {
		return unavailable(err)
	}
	return nil
}

// view reads a transaction of this node from the store.
func (s *Service) view(ctx context.Context, id string, read func(*store.Tx) error) error {
	return s.with(ctx, id, func() error { return s.store.View(id, read) })
}

// with calls use, which needs a transaction of this node. If the store does not have it, it asks Temporal why.
func (s *Service) with(ctx context.Context, id string, use func() error) error {
	err := checkID(id)
	if err == nil {
		err = use()
	}
	if errors.Is(err, store.ErrNotFound) {
		if err = s.find(ctx, id); err == nil {
			err = use()
		}
	}
	if errors.Is(err, store.ErrNotFound) {
		return fail(connect.CodeNotFound, "there is no transaction %q", id)
	}
	return asAPI(err)
}

func asAPI(err error) error {
	if refusal, ok := errors.AsType[*txn.Refusal](err); ok {
		return refused(refusal)
	}
	return err
}

// unavailable is the answer when Temporal has not given one. The call is safe to send again.
func unavailable(err error) error {
	if _, ok := errors.AsType[*serviceerror.ResourceExhausted](err); ok {
		return fail(connect.CodeResourceExhausted, "Temporal is overloaded; send the call again: %v", err)
	}
	return fail(connect.CodeUnavailable, "Temporal did not answer; send the call again: %v", err)
}
