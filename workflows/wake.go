package workflows

import (
	"context"
	"errors"
	"time"
	"uuid"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	updatepb "go.temporal.io/api/update/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/agenttx-go/agenttx/activities/session"
)

// Wake tells one run, or with none given the latest, of its session's progress. It starts no workflow.
//
// An update costs one write of Temporal's database, and a signal three. But a run
// takes only ten updates at once, and those may be waiting for this very wake.
// So the update is tried once, without the client's retries, and then it is a signal.
func Wake(ctx context.Context, c client.Client, namespace, id, run string, progress *session.Progress) error {
	input, err := Converter().ToPayloads(progress)
	if err != nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	reply, err := c.WorkflowService().UpdateWorkflowExecution(patience, &workflowservice.UpdateWorkflowExecutionRequest{
		Namespace:         namespace,
		WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id, RunId: run},
		WaitPolicy:        &updatepb.WaitPolicy{LifecycleStage: enumspb.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED},
		Request:           &updatepb.Request{Meta: &updatepb.Meta{UpdateId: uuid.New().String()}, Input: &updatepb.Input{Name: UpdateWake, Args: input}},
	})
	switch outcome := reply.GetOutcome(); {
	case outcome.GetFailure() != nil:
		return temporal.GetDefaultFailureConverter().FailureToError(outcome.GetFailure())
	case outcome != nil || Gone(err):
		return err
	}
	return c.SignalWorkflow(ctx, id, run, UpdateWake, progress)
}

// AwaitOpen returns once a workflow that has just been started owns its transaction.
func AwaitOpen(ctx context.Context, c client.Client, id string) error {
	handle, err := c.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{WorkflowID: id, UpdateName: UpdateWake, WaitForStage: client.WorkflowUpdateStageCompleted})
	if err != nil {
		return err
	}
	return handle.Get(ctx, nil)
}

// Gone reports that an error is about a run which has closed, does not exist, or has lost its transaction.
func Gone(err error) bool {
	_, failed := errors.AsType[*temporal.ApplicationError](err)
	_, notFound := errors.AsType[*serviceerror.NotFound](err)
	return failed || notFound
}
