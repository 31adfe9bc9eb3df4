// Package activities is the node's one Temporal activity, which passes a
// workflow's command to its transaction's session. Every command is safe to
// repeat, and one that comes late changes nothing.
package activities

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
)

// The types of the errors that are not retried.
const (
	// ErrorDisowned means that the workflow run may not act on its transaction.
	ErrorDisowned = "Disowned"
	// ErrorFailed shows in the history that a step, an undo or a delivery failed. Its details are the progress.
	ErrorFailed = "Failed"
)

// Activities are one node's activities.
type Activities struct{ Sessions *session.Sessions }

// Serve is registered as the dynamic activity, so that a workflow can name each activity after what it does.
func (a Activities) Serve(ctx context.Context, input converter.EncodedValues) (*session.Progress, error) {
	var command session.Command
	if err := input.Get(&command); err != nil {
		return nil, fmt.Errorf("decode the command: %w", err)
	}
	from := activity.GetInfo(ctx).WorkflowExecution
	progress, err := a.Sessions.Obey(ctx, session.Run{Transaction: from.ID, ID: from.RunID}, command)
	switch {
	case errors.Is(err, session.ErrDisowned), errors.Is(err, store.ErrNotFound):
		return nil, temporal.NewNonRetryableApplicationError(err.Error(), ErrorDisowned, nil)
	case errors.Is(err, session.ErrStopping):
		return nil, temporal.NewApplicationErrorWithOptions("the node is stopping", "Stopping",
			temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
	case err == nil && progress.Failure != "":
		return nil, temporal.NewApplicationErrorWithOptions(progress.Failure, ErrorFailed,
			temporal.ApplicationErrorOptions{NonRetryable: true, Details: []any{progress}, Category: temporal.ApplicationErrorCategoryBenign})
	}
	return progress, err
}
