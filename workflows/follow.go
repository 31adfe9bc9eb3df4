package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	// followAfter is how many of a saga's steps have activities of their own in any case.
	followAfter = 5
	// followRetry is for how many steps a saga that paused is not followed again.
	followRetry = 16
)

// MayFollow reports whether a call is a saga's step, which may share an activity with those right before it.
// That activity can outlive a terminated workflow by a heartbeat, so it takes only what can be undone.
func (c *Call) MayFollow(kind Kind) bool {
	return kind == Step && c.CallID != "" && !c.replays() && !c.Careful && c.Declared != nil && c.Declared.Kind != agenttxv1.ToolKind_TOOL_KIND_IRREVERSIBLE
}

// shouldFollow decides, as a call is answered, whether to take the next ones straight from the gateway.
func (t *transaction) shouldFollow(call *queued, outcome *Outcome) bool {
	succeeded := outcome.Refusal == nil && outcome.Failure == nil && outcome.Next == t.Next
	return call.Stamp.MayFollow && succeeded && t.status() == Active && t.Next > max(followAfter, t.FollowAfter) &&
		len(t.Queue) == 0 && t.signals.Len() == 0 && !t.historyPast(roomyUpdates, roomyEvents, roomyBytes)
}

// follow runs a saga's steps as they come, in one activity, until one needs a decision or none comes.
func (t *transaction) follow() error {
	t.Turn++
	t.doing = Executing
	follow := activities.Follow{After: t.following, First: t.Next, Last: MaxSteps, Turn: t.Turn, Constraints: t.Constraints}
	activity := t.start(task{name: "steps back to back", summary: fmt.Sprintf("from step %d", t.Next), durable: true}, activities.Request{Follow: &follow})
	_ = workflow.Await(t.ctx, func() bool { return activity.IsReady() || t.bypassed() }) // t.ctx is never cancelled
	if !activity.IsReady() && workflow.GetVersion(t.ctx, "unfollow", workflow.DefaultVersion, 1) == 1 {
		if _, err := t.execute(task{name: "stop taking steps"}, activities.Request{Unfollow: true}); err != nil {
			return err
		}
	}
	response, err := t.resultOf(activity)
	if t.following, t.doing, t.IdleSince = "", "", t.now(); err != nil {
		return err
	}

	followed := response.Followed
	if t.Next += followed.Steps; followed.Steps > 0 {
		t.Planner.Tried(t.Next - 1)
		t.Kept, t.Offered, t.Missing = kept{}, offered{}, ""
		t.Last, t.LastStep = nil, &Outcome{Account: activities.Account{
			Outputs: []activities.Output{followed.Last}, FirstStep: t.Next - 1, Next: t.Next, Constraints: t.Constraints,
		}}
	} else {
		t.FollowAfter = t.Next + followRetry
	}
	if step := followed.Unfinished; step != nil {
		// It is taken up in the same turn, so that it is the same execution.
		t.Turn--
		t.Queue = append([]*queued{{
			Kind:   Step,
			Call:   Call{StepID: t.Next, Step: activities.Step{Tool: step.Tool}, CallID: step.CallID},
			Stamp:  Stamp{Digest: step.Digest, Parked: true},
			update: true,
		}}, t.Queue...)
		return t.serveNext()
	}
	return nil
}

// bypassed reports that something has come straight through Temporal. For its own calls the gateway ends the activity.
func (t *transaction) bypassed() bool {
	return t.cancelled() || t.woken || t.signals.Len() > 0 ||
		slices.ContainsFunc(t.Queue, func(call *queued) bool { return call.Call.Gateway == nil })
}
