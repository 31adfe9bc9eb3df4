package workflows

import (
	"encoding/json"
	"fmt"

	"github.com/agenttx-go/agenttx/activities"
)

const (
	// followAfter is how many of a saga's steps have activities of their own in any case.
	followAfter = 5
	// followRetry is for how many steps a saga that paused is not followed again.
	followRetry = 16
)

// MayFollow reports whether a call is a saga's step, which may share an activity with those right before it.
func (c *Call) MayFollow(kind Kind) bool {
	return kind == Step && c.CallID != "" && c.Declared != nil && !c.Replay
}

// RelayedOutcome is the outcome of a step that a Follow activity ran.
func RelayedOutcome(step uint32, ran *activities.Ran, constraints []string) json.RawMessage {
	return encode(&Outcome{Outputs: ran.Outputs, FirstStep: step, FirstEntry: ran.FirstEntry, Next: step + 1, Constraints: constraints})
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
	follow := activities.Follow{First: t.Next, Last: MaxSteps, Turn: t.Turn, Constraints: t.Constraints}
	response, err := t.execute(task{name: "steps back to back", summary: fmt.Sprintf("from step %d", t.Next), durable: true}, activities.Request{Follow: &follow})
	if t.following, t.doing, t.IdleSince = false, "", t.now(); err != nil {
		return err
	}

	followed := response.Followed
	if t.Next += followed.Steps; followed.Steps > 0 {
		t.Planner.Tried(t.Next - 1)
		t.Last, t.LastStep = nil, &Outcome{Outputs: []activities.Output{followed.Last}, FirstStep: t.Next - 1, Next: t.Next, Constraints: t.Constraints}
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
