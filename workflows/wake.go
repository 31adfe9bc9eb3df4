package workflows

import (
	"context"
	"errors"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/agenttx-go/agenttx/activities/session"
)

// Wake tells one run, or with none given the latest, of its session's progress. It starts no workflow.
// It is an update because that costs one write of Temporal's database, where a signal costs three.
func Wake(ctx context.Context, c client.Client, id, run string, progress *session.Progress) error {
	handle, err := c.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: id, RunID: run, UpdateName: UpdateWake, Args: []any{progress}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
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
