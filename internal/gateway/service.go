// Package gateway serves the API. It turns each call into an update of the
// transaction's workflow, and answers reads from the store.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"connectrpc.com/connect"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/keyed"
	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
	"github.com/agenttx-go/agenttx/workflows"
)

// Options are what the service works with.
type Options struct {
	Temporal   client.Client
	TaskQueue  string
	Activities *activities.Activities
	// MaxPendingCalls is how many calls may run or wait before more are refused.
	MaxPendingCalls int
	// Orphaned is told of an open transaction whose workflow is not running.
	Orphaned func(id string)
}

// Service is AgentTxService. Its methods also fit the client's interface, so
// code in this process can call it without a connection.
type Service struct {
	Options
	store *store.Store
	// life ends when the node stops. A call that was sent to its workflow waits
	// on it and not on its caller, so that the next one cannot overtake it.
	life context.Context
	// lines keeps one update in flight for each transaction; Temporal allows only ten.
	lines keyed.Locks[waiters]
	load  load
	// bodies is the bytes read so far of the requests in progress.
	bodies   atomic.Int64
	draining atomic.Bool
}

var _ agenttxv1connect.AgentTxServiceHandler = (*Service)(nil)

// New returns the service of a node that runs until life ends.
func New(life context.Context, options Options) *Service {
	return &Service{Options: options, store: options.Activities.Store, life: life}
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

func refused(refusal *workflows.Refusal) error {
	code := connect.CodeInternal
	_ = code.UnmarshalText([]byte(strings.ToLower(string(refusal.Code)))) // leaves it as it is if unknown
	return refusal.AddTo(connect.NewError(code, errors.New(strings.ToValidUTF8(refusal.Message, ""))))
}

func checkID(id string) error {
	if id == "" {
		return fail(connect.CodeInvalidArgument, "transaction_id is missing")
	}
	return invalid(workflows.CheckSize("transaction_id", len(id), workflows.MaxIDBytes))
}

// ended reports that a transaction takes no more calls. One that is being undone can still be rolled back.
func ended(header *record.Header) bool { return header.Closed || header.Outcome == store.Committed }

// header finds a transaction of this node.
func (s *Service) header(ctx context.Context, id string) (*record.Header, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	header, err := s.store.Header(id)
	if !errors.Is(err, store.ErrNotFound) {
		return header, err
	}

	// It may be another node's, or have just been started through Temporal.
	unknown := fail(connect.CodeNotFound, "there is no transaction %q", id)
	described, err := s.Temporal.DescribeWorkflowExecution(ctx, id, "")
	if workflowGone(err) {
		return nil, unknown
	} else if err != nil {
		return nil, unavailable(err)
	}
	switch info := described.GetWorkflowExecutionInfo(); {
	case !strings.HasPrefix(info.GetType().GetName(), workflows.TransactionType):
		return nil, unknown
	case info.GetTaskQueue() != s.TaskQueue:
		return nil, s.elsewhere(ctx, id, info.GetTaskQueue())
	case info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING:
		if err := s.update(ctx, id, workflows.UpdateBegin, nil); err != nil && !workflowGone(err) {
			return nil, unavailable(err)
		}
	}
	if header, err = s.store.Header(id); errors.Is(err, store.ErrNotFound) {
		return nil, unknown
	}
	return header, err
}

// view reads a transaction of this node from the store.
func (s *Service) view(ctx context.Context, id string, read func(*store.Tx) error) error {
	if _, err := s.header(ctx, id); err != nil {
		return err
	}
	return s.store.View(id, read)
}

func (s *Service) update(ctx context.Context, id, name string, result any, args ...any) error {
	return s.updateRun(ctx, id, "", name, result, args...)
}

// updateRun updates one run or, with none given, the latest.
func (s *Service) updateRun(ctx context.Context, id, run, name string, result any, args ...any) error {
	handle, err := s.Temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID:   id,
		RunID:        run,
		UpdateName:   name,
		Args:         args,
		WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err != nil {
		return err
	}
	return handle.Get(ctx, result)
}

// signal sends one of the signals that do not wait their turn.
func (s *Service) signal(ctx context.Context, id, name string) error {
	if err := s.Temporal.SignalWorkflow(ctx, id, "", name, nil); err != nil && !workflowGone(err) {
		return unavailable(err)
	}
	return nil
}

// workflowGone reports that the workflow has closed, does not exist, or has lost its transaction.
func workflowGone(err error) bool {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return failure.Type() == "AcceptedUpdateCompletedWorkflow" || failure.Type() == activities.ErrorDisowned
	}
	_, notFound := errors.AsType[*serviceerror.NotFound](err)
	return notFound
}

// unavailable is the answer when Temporal has not given one. The call is safe to send again.
func unavailable(err error) error {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return refused(&workflows.Refusal{Code: workflows.Code(failure.Type()), Message: failure.Message()})
	}
	if _, ok := errors.AsType[*serviceerror.ResourceExhausted](err); ok {
		return fail(connect.CodeResourceExhausted, "Temporal is overloaded; send the call again: %v", err)
	}
	return fail(connect.CodeUnavailable, "Temporal did not answer; send the call again: %v", err)
}

// orphaned is the answer for a transaction whose workflow has closed, if the store has no better one.
func (s *Service) orphaned(header *record.Header) *workflows.Refusal {
	if !header.Closed {
		s.Orphaned(header.Id)
	}
	if header.Outcome != "" {
		return workflows.Ended(header.Outcome, header.Reason)
	}
	return workflows.Ended(store.RolledBack, cmp.Or(header.Reason, "its workflow was terminated, reset or timed out, and the node is undoing it"))
}
