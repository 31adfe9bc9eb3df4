package activitytool

import (
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// WorkflowType is the workflow that makes one try of an activity.
const WorkflowType = "AgentToolCall"

// tooLate is the type of the error of a workflow that scheduled nothing.
const tooLate = "TooLateToStart"

// Register adds the workflow to the worker that serves the node's task queue.
func Register(registry worker.Registry) {
	registry.RegisterWorkflowWithOptions(callActivity, workflow.RegisterOptions{Name: WorkflowType})
}

type target struct {
	TaskQueue string        `json:"task_queue"`
	Name      string        `json:"name"`
	Timeout   time.Duration `json:"timeout_ns"`
}

// callActivity runs the activity once, with a JSON list as its parameters.
// Payloads pass through undecoded, so numbers keep every digit.
func callActivity(ctx workflow.Context, to target, inputs converter.RawValue) (any, error) {
	// Half of the time is for finding a worker, so that "nobody took it" is known
	// before the try ends. A node that was down meanwhile must not start it late.
	left := to.Timeout/2 - workflow.Now(ctx).Sub(workflow.GetInfo(ctx).WorkflowStartTime)
	if left <= 0 {
		return nil, temporal.NewNonRetryableApplicationError("the try's time ran out before it began", tooLate, nil)
	}
	var args []any
	for _, input := range jsonval.Parse(inputs.Payload().GetData()).Members() {
		args = append(args, rawJSON([]byte(input.Raw())))
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:              to.TaskQueue,
		ScheduleToStartTimeout: left,
		StartToCloseTimeout:    to.Timeout,
		RetryPolicy:            &temporal.RetryPolicy{MaximumAttempts: 1},
		WaitForCancellation:    true,
	})
	var result converter.RawValue
	if err := workflow.ExecuteActivity(ctx, to.Name, args...).Get(ctx, &result); err != nil || result.Payload() == nil {
		return nil, err
	}
	return result, nil
}

func rawJSON(text []byte) converter.RawValue {
	return converter.NewRawValue(&commonpb.Payload{
		Metadata: map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON)},
		Data:     text,
	})
}
