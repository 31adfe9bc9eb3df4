package observe

import (
	"context"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
)

// The values of the tool label that are no tool's name.
const (
	otherTool    = "(other)"
	severalSteps = "(several)"
)

// InterceptActivity implements [interceptor.WorkerInterceptor].
func (o *Observer) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &observed{interceptor.ActivityInboundInterceptorBase{Next: next}, o}
}

type observed struct {
	interceptor.ActivityInboundInterceptorBase
	observer *Observer
}

func (a *observed) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	began := time.Now()
	result, err := a.Next.ExecuteActivity(ctx, in)
	if response, ok := result.(*activities.Response); ok && err == nil && !response.Halted {
		var request activities.Request
		if input, ok := in.Args[0].(converter.EncodedValues); ok && input.Get(&request) == nil {
			a.observer.record(request, response, time.Since(began).Seconds())
		}
	}
	return result, err
}

func (o *Observer) record(request activities.Request, response *activities.Response, seconds float64) {
	id := request.Ticket.Transaction
	switch {
	case request.Open != nil && request.Open.Heir == "" && !request.Open.Adopt:
		o.begun.Inc()
		o.logger.Debug("transaction begun", "transaction_id", id, "agent_id", request.Open.AgentID)
	case request.Run != nil:
		o.recordSteps(id, request.Run, response.Ran, seconds)
	case request.Follow != nil:
		// Most of its time is spent waiting for steps, and a Run reports the one that failed.
		o.countSteps(id, &activities.Run{First: request.Follow.First}, int(response.Followed.Steps))
	case request.Rewind != nil:
		rewind := request.Rewind
		o.decisions.WithLabelValues(rewind.Strategy).Inc()
		// The line about its end tells of a transaction that is undone whole.
		if rewind.Outcome == "" && rewind.Strategy != "NONE" {
			o.logger.Info("going back", "transaction_id", id, "strategy", rewind.Strategy, "to_step", rewind.To, "reason", rewind.Reason)
		}
	case request.Undo != nil:
		o.undos.Add(float64(response.Undone.Ran))
		o.activityTime.WithLabelValues("undo").Observe(seconds)
	case request.Commit:
		o.activityTime.WithLabelValues("commit").Observe(seconds)
	case request.Deliver:
		o.activityTime.WithLabelValues("deliver").Observe(seconds)
	case request.Remember != nil && request.Remember.Close:
		o.recordEnd(id)
	}
}

func (o *Observer) countSteps(id string, run *activities.Run, succeeded int) (tools []string) {
	tools = o.toolsOf(id, run, succeeded)
	for i, tool := range tools {
		o.steps.WithLabelValues(o.label(tool), "ok").Inc()
		o.logger.Debug("step done", "transaction_id", id, "step_id", int(run.First)+i, "tool", tool)
	}
	return tools
}

func (o *Observer) recordSteps(id string, run *activities.Run, ran *activities.Ran, seconds float64) {
	tools := o.countSteps(id, run, len(ran.Outputs))
	if failure := ran.Failure; failure != nil {
		tools = append(tools, failure.Tool)
		o.steps.WithLabelValues(o.label(failure.Tool), "failed").Inc()
		o.failures.WithLabelValues(string(failure.Category)).Inc()
		o.logger.Info("step failed", "transaction_id", id, "step_id", failure.Step, "tool", failure.Tool, "category", failure.Category, "hint", failure.Hint)
	}
	if len(tools) == 1 {
		o.stepTime.WithLabelValues(o.label(tools[0])).Observe(seconds)
	} else if len(tools) > 1 {
		o.stepTime.WithLabelValues(severalSteps).Observe(seconds)
	}
}

// toolsOf names the tools of a run's first steps. Only the store knows those of parked and kept calls.
func (o *Observer) toolsOf(id string, run *activities.Run, steps int) []string {
	tools := make([]string, steps)
	if steps <= len(run.Steps) {
		for i := range tools {
			tools[i] = run.Steps[i].Tool
		}
		return tools
	}
	_ = o.store.View(id, func(tx *store.Tx) error { // if it fails they count as other tools
		for i := range tools {
			_, tools[i] = tx.Slot(run.First + uint32(i))
		}
		return nil
	})
	return tools
}

func (o *Observer) label(tool string) string {
	if o.tools[tool] {
		return tool
	}
	return otherTool
}

func (o *Observer) recordEnd(id string) {
	header, err := o.store.Header(id)
	if err != nil {
		return
	}
	o.ended.WithLabelValues(header.Outcome).Inc()
	facts := []any{"transaction_id", id, "agent_id", header.AgentId, "outcome", header.Outcome, "duration_ms", header.ClosedUnixMilli - header.BeganUnixMilli}
	if header.Outcome == store.Committed {
		facts = append(facts, "steps", header.StepsCommitted, "effects", header.Delivered)
	} else {
		facts = append(facts, "reason", header.Reason)
	}
	o.logger.Info("transaction ended", facts...)
}
