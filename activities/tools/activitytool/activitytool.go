// Package activitytool makes tools of Temporal activities that other workers
// run, in any language. Only a workflow can schedule an activity, so each try
// is a small workflow of its own, which also lets it outlive the node's process.
package activitytool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// MaxInputBytes keeps an input well within Temporal's limit on a payload.
const MaxInputBytes = 1 << 20

const (
	service        = "the activity's worker"
	defaultTimeout = 30 * time.Second
	// timerLag is how late Temporal may fire a timeout.
	timerLag = 2 * time.Second
)

// Activity is a tools.Action and a tools.Rejoiner.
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

func (a Activity) start(ctx context.Context, call tools.Call) tools.Result {
	scope := remote.NewScope(call, a.Secrets).Public()
	inputs, err := scope.Payload(a.Input)
	if err == nil && len(inputs) > MaxInputBytes {
		err = errors.New("an activity's input is limited to 1 MiB")
	}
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
	return a.Outcomes.Judge(remote.Answer{Body: value.Payload().GetData()}, tools.Result{Outcome: tools.OK})
}

func (a Activity) started(ctx context.Context, run client.WorkflowRun) bool {
	description, err := a.Client.DescribeWorkflowExecution(ctx, run.GetID(), "")
	pending := description.GetPendingActivities()
	return err != nil || (len(pending) > 0 && pending[0].GetState() != enumspb.PENDING_ACTIVITY_STATE_SCHEDULED)
}

// resultTooLarge is how the SDKs and the server fail an activity that has returned.
var resultTooLarge = lazy.Regexp(`TMPRL1103|(?i)result exceeds size limit`)

func (a Activity) failed(ctx context.Context, err error) tools.Result {
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return tools.Result{Outcome: tools.Unknown, Error: "connection lost: Temporal has no record of the try"}
	}
	activity, ran := errors.AsType[*temporal.ActivityError](err)
	if late, ok := errors.AsType[*temporal.ApplicationError](err); !ran && ok && late.Type() == tooLate {
		return a.notTaken()
	} else if !ran {
		return remote.NoAnswer(ctx, service, err)
	}
	if resultTooLarge().MatchString(activity.Unwrap().Error()) {
		return tools.Result{Outcome: tools.OK, TooLarge: true}
	}
	switch cause := activity.Unwrap().(type) { //nolint:errorlint // What the activity's own error wraps does not decide.
	case *temporal.TimeoutError:
		if cause.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
			return a.notTaken()
		}
		return remote.NoAnswer(ctx, service, context.DeadlineExceeded)
	case *temporal.ApplicationError:
		text := describe(cause)
		return a.Outcomes.Judge(remote.Answer{Body: []byte(text)}, tools.Reported(text))
	case *temporal.PanicError:
		return tools.Result{Outcome: tools.Unknown, Error: "panic: " + cause.Error()}
	default:
		return tools.Result{Outcome: tools.Unknown, Error: cause.Error()}
	}
}

func (a Activity) notTaken() tools.Result {
	hint := hints.New(hints.ConnectionFailure, "", "", fmt.Sprintf(
		"No worker on task queue '%s' took activity '%s' in time. Send the step again once one is running.", a.TaskQueue, a.Name))
	return tools.Result{Outcome: tools.Retry, Error: hint.Text, Hint: &hint}
}

var className = lazy.Regexp(`^[A-Z]|\.`)

// describe is an error as its author wrote it, without the SDK's remarks.
func describe(err *temporal.ApplicationError) string {
	text := err.Message()
	if className().MatchString(err.Type()) {
		text = err.Type() + ": " + text
	}
	if cause, ok := errors.AsType[*temporal.ApplicationError](err.Unwrap()); ok && !strings.Contains(text, cause.Message()) {
		text += ": " + describe(cause)
	}
	return text
}
