// Package activitytool makes tools of Temporal activities that other workers
// run, in any language. Only a workflow can schedule an activity, so each try
// is a small workflow of its own, which also lets it outlive the node's process.
package activitytool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// MaxInputBytes keeps an input well within Temporal's limit on a payload.
const MaxInputBytes = 1 << 20

const (
	service        = "the activity's worker"
	defaultTimeout = 30 * time.Second
	// timerLag is how late Temporal may fire a timeout.
	timerLag = 2 * time.Second
)

// Activity is a tools.Action, a tools.Rejoiner and a tools.Checker.
type Activity struct {
	Client client.Client
	// NodeQueue is served by the worker that was given to Register.
	NodeQueue string
	TaskQueue string
	Name      string
	// Input is a template for the activity's one parameter or, with Spread, for the list of them.
	Input    json.RawMessage
	Spread   bool
	Outcomes remote.Outcomes
	// Secrets are masked in results. They are never sent, since inputs are kept in history.
	Secrets *remote.Secrets
}

func workflowID(call tools.Call) string { return "agenttx-call-" + call.ID }

// Run makes one try.
func (a Activity) Run(ctx context.Context, call tools.Call) tools.Result {
	return a.Secrets.Clean(a.start(ctx, call))
}

// Rejoin waits for the try that Run started for the same call.
func (a Activity) Rejoin(ctx context.Context, call tools.Call) tools.Result {
	return a.Secrets.Clean(a.await(ctx, a.Client.GetWorkflow(ctx, workflowID(call), "")))
}

// Check refuses a call whose input cannot be made.
func (a Activity) Check(call tools.Call) *hints.Hint {
	scope := remote.NewScope(call, a.Secrets).Public()
	if _, err := a.input(scope); err != nil {
		return a.Secrets.Clean(scope.Unsent(err)).Hint
	}
	return nil
}

func (a Activity) input(scope *remote.Scope) (json.RawMessage, error) {
	input, err := scope.Payload(a.Input)
	if err == nil && len(input) > MaxInputBytes {
		err = errors.New("an activity's input is limited to 1 MiB")
	}
	return input, err
}

func (a Activity) start(ctx context.Context, call tools.Call) tools.Result {
	scope := remote.NewScope(call, a.Secrets).Public()
	inputs, err := a.input(scope)
	if err != nil {
		return scope.Unsent(err)
	}
	if !a.Spread {
		inputs = fmt.Appendf(nil, "[%s]", []byte(inputs))
	}
	to := target{TaskQueue: a.TaskQueue, Name: a.Name, Timeout: defaultTimeout}
	if deadline, ok := ctx.Deadline(); ok {
		to.Timeout = time.Until(deadline)
	}
	run, err := a.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                    workflowID(call),
		TaskQueue:             a.NodeQueue,
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		StaticSummary:         fmt.Sprintf("%s %s, step %d", call.Phase, call.Tool, call.Step),
	}, WorkflowType, to, rawJSON(inputs))
	if err != nil {
		return remote.NoAnswer(ctx, "Temporal", err) // It may have recorded the start all the same.
	}
	return a.await(ctx, run)
}

func (a Activity) await(ctx context.Context, run client.WorkflowRun) tools.Result {
	var value converter.RawValue
	err := run.Get(ctx, &value)
	if _, ended := errors.AsType[*temporal.WorkflowExecutionError](err); err != nil && !ended && !errors.Is(ctx.Err(), context.Canceled) {
		// If no worker has taken it, a moment's wait turns "unknown" into "nothing happened".
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), timerLag)
		defer cancel()
		if !a.started(grace, run) {
			err = run.Get(grace, &value)
		}
	}
	if err != nil {
		return a.failed(ctx, err)
	}
	return a.returned(value.Payload())
}

func (a Activity) started(ctx context.Context, run client.WorkflowRun) bool {
	description, err := a.Client.DescribeWorkflowExecution(ctx, run.GetID(), "")
	pending := description.GetPendingActivities()
	return err != nil || (len(pending) > 0 && pending[0].GetState() != enumspb.PENDING_ACTIVITY_STATE_SCHEDULED)
}
