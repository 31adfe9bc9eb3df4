package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
)

// queued is a call that waits for its turn.
type queued struct {
	Kind  Kind  `json:"kind"`
	Call  Call  `json:"call"`
	Stamp Stamp `json:"stamp"`
	// Fault says why the call could not be read. It is refused in its turn.
	Fault string `json:"fault,omitempty"`
	Size  int    `json:"size,omitempty"`

	// update means that somebody waits for the outcome.
	update  bool
	outcome *Outcome
}

// inbox is what one run has heard besides its queue.
type inbox struct {
	signals workflow.ReceiveChannel
	// updates counts all that this run has accepted, and queuedBytes the size of the calls that wait.
	updates, queuedBytes     int
	woken, yielding, recheck bool
	// failed is why this run could not go on.
	failed error
}

// listen sets up the query and the updates.
func (t *transaction) listen() error {
	t.signals = workflow.GetSignalChannel(t.ctx, allSignals)
	for _, call := range t.Queue {
		t.queuedBytes += call.Size
	}
	err := workflow.SetQueryHandler(t.ctx, QueryState, func() (*View, error) { return t.view(), nil })
	// Updates that come with a run's first task are taken by name, in this order, so commit is last.
	for _, kind := range []Kind{Step, Steps, Rollback, Commit} {
		handle := func(ctx workflow.Context, input converter.RawValue) (json.RawMessage, error) {
			return t.handleUpdate(ctx, kind, input.Payload().GetData())
		}
		admit := func(workflow.Context, converter.RawValue) error { return t.admitUpdate() }
		err = errors.Join(err, workflow.SetUpdateHandlerWithOptions(t.ctx, string(kind), handle, workflow.UpdateHandlerOptions{Validator: admit}))
	}
	return errors.Join(err, workflow.SetUpdateHandler(t.ctx, UpdateBegin, t.handleBegin))
}

func (t *transaction) handleBegin(ctx workflow.Context) (*View, error) {
	t.updates++
	ctx, _ = workflow.NewDisconnectedContext(ctx) // a cancelled workflow still answers
	if err := workflow.Await(ctx, func() bool { return t.opened || t.failed != nil }); err != nil || !t.opened {
		return nil, cmp.Or(err, t.failed)
	}
	t.IdleSince = t.now()
	view := t.view()
	view.LastStep = nil
	return view, nil
}

func (t *transaction) handleUpdate(ctx workflow.Context, kind Kind, input []byte) (json.RawMessage, error) {
	t.updates++
	ctx, _ = workflow.NewDisconnectedContext(ctx) // a cancelled workflow still answers
	t.collectSignals()
	call := t.enqueue(kind, input)
	call.update = true
	// An update can reach both sides of a continue-as-new.
	call.Call.RequestID = cmp.Or(call.Call.RequestID, workflow.GetCurrentUpdateInfo(ctx).ID)
	if err := workflow.Await(ctx, func() bool { return call.outcome != nil }); err != nil {
		return nil, err
	}
	switch {
	case call.Call.Gateway != nil:
		return encode(call.outcome), nil
	case call.outcome.Refusal != nil:
		return nil, call.outcome.Refusal.Err()
	}
	return call.outcome.plain(kind), nil
}

func (t *transaction) enqueue(kind Kind, input []byte) *queued {
	call, err := decodeCall(kind, input)
	if err == nil && call.TransactionID != "" && call.TransactionID != id(t.ctx) {
		err = fmt.Errorf("transaction_id %.80q is not this workflow's id", call.TransactionID)
	}
	if err != nil {
		return t.push(&queued{Kind: kind, Call: Call{Gateway: call.Gateway}, Fault: err.Error()})
	}
	return t.push(&queued{Kind: kind, Call: call, Size: len(input)})
}

func (t *transaction) push(call *queued) *queued {
	const carryingBytes = 100
	if call.Call.Gateway != nil {
		call.Stamp = *call.Call.Gateway
	}
	call.Size += carryingBytes
	t.Queue, t.queuedBytes = append(t.Queue, call), t.queuedBytes+call.Size
	return call
}

// enqueuePlan turns a start input into the signals that would run it.
func (t *transaction) enqueuePlan(start Start) {
	for first := 0; first < len(start.Steps); first += MaxBatchSteps {
		batch := Call{StepID: uint32(first + 1), Steps: start.Steps[first:min(first+MaxBatchSteps, len(start.Steps))]}
		t.Queue = append(t.Queue, &queued{Kind: Steps, Call: batch, Size: len(encode(batch))})
	}
	if start.Commit {
		t.Queue = append(t.Queue, &queued{Kind: Commit})
	}
}

// answerTheRest refuses, or repeats the final reply to, the calls that wait when the run ends.
func (t *transaction) answerTheRest(failed error) error {
	for t.failed = failed; ; {
		t.collectSignals()
		if len(t.Queue) > 0 {
			t.failed = cmp.Or(t.failed, t.serveNext())
		} else if workflow.AllHandlersFinished(t.ctx) {
			return t.failed
		} else {
			_ = workflow.Await(t.ctx, func() bool { return len(t.Queue) > 0 || workflow.AllHandlersFinished(t.ctx) })
		}
	}
}
