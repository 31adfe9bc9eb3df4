package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
)

const (
	// heartbeatTimeout is how long an activity that died with its node holds its transaction up.
	heartbeatTimeout = 4 * activities.HeartbeatInterval
	// maxUnflushed keeps a workflow task's reply well under Temporal's 4 MB.
	maxUnflushed = 1 << 20
	// markerBytes is about what any local activity adds to that reply.
	markerBytes = 2 << 10
)

// forever tries an activity until it answers. Tools' tries are counted inside
// it, so an error here is the node's own, and the workflow cannot go on without the answer.
var forever = &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: 5 * time.Second}

// task says how an activity is run and what the web UI shows for it.
type task struct {
	name, summary string
	// durable makes it a regular activity, whose intent is in the history
	// before it starts. Anything that outsiders can observe must be one.
	durable bool
}

// execute runs one activity. It fails only if this run may not act on the transaction.
func (t *transaction) execute(task task, request activities.Request) (*activities.Response, error) {
	return t.resultOf(t.start(task, request))
}

// started is an activity whose result is yet to be taken.
type started struct {
	workflow.Future
	durable bool
}

func (t *transaction) start(task task, request activities.Request) started {
	// A regular activity also ends the workflow task.
	durable := task.durable || t.unflushed > maxUnflushed && request.Park == nil
	if durable {
		t.Epoch++
	}
	request.Ticket = store.Ticket{
		Transaction: id(t.ctx),
		Store:       t.Store,
		Run:         workflow.GetInfo(t.ctx).WorkflowExecution.RunID,
		Epoch:       t.Epoch,
		Revision:    t.Revision,
		Durable:     durable,
	}

	var future workflow.Future
	if durable {
		t.unflushed = 0
		future = workflow.ExecuteActivity(workflow.WithActivityOptions(t.ctx, workflow.ActivityOptions{
			StartToCloseTimeout: 24 * time.Hour,
			HeartbeatTimeout:    heartbeatTimeout,
			RetryPolicy:         forever,
			Summary:             task.summary,
		}), task.name, request)
	} else {
		t.unflushed += markerBytes
		future = workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(t.ctx, workflow.LocalActivityOptions{
			StartToCloseTimeout: time.Minute,
			RetryPolicy:         forever,
			Summary:             task.summary,
		}), task.name, localInput(request))
	}
	return started{future, durable}
}

func (t *transaction) resultOf(activity started) (*activities.Response, error) {
	if activity.durable {
		defer func() { t.Epoch++ }()
	}
	var response activities.Response
	if err := activity.Get(t.ctx, &response); err != nil {
		if disowned, ok := errors.AsType[*temporal.ApplicationError](err); ok {
			return nil, disowned
		}
		return nil, err
	}
	t.Revision = response.Revision
	return &response, nil
}

// localInput hands a request to the dynamic activity without encoding it.
type localInput activities.Request

func (localInput) HasValues() bool { return true }

func (in localInput) Get(into ...any) error {
	*into[0].(*activities.Request) = activities.Request(in)
	return nil
}
