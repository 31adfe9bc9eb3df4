package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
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

// allSignals is the one channel that every signal is moved to. Temporal gives
// each name its own, which would lose their order.
const allSignals = "agenttx.signals"

// signalNameKey carries a moved signal's name in its payload's metadata.
const signalNameKey = "agenttx-signal"

// Interceptor must be installed on the worker that runs these workflows.
func Interceptor() interceptor.WorkerInterceptor { return &signalOrder{} }

type signalOrder struct {
	interceptor.WorkerInterceptorBase
}

func (*signalOrder) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &signalMover{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type signalMover struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (m *signalMover) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	// The bytes are passed on unread: Temporal would drop a signal that does not decode.
	moved := &commonpb.Payload{Metadata: map[string][]byte{signalNameKey: []byte(in.SignalName)}}
	for _, payload := range in.Arg.GetPayloads() {
		moved.Data = append(moved.Data, payload.GetData()...)
	}
	return m.Next.HandleSignal(ctx, &interceptor.HandleSignalInput{SignalName: allSignals, Arg: &commonpb.Payloads{Payloads: []*commonpb.Payload{moved}}})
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

func (t *transaction) collectSignals() {
	var signal converter.RawValue
	for t.signals.ReceiveAsync(&signal) {
		switch name := string(signal.Payload().Metadata[signalNameKey]); name {
		case SignalWake:
			t.woken = true
		case SignalRecheck:
			t.woken, t.recheck = true, true
		case SignalYield:
			t.yielding = true
		default:
			t.enqueue(Kind(name), signal.Payload().Data)
		}
	}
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

// One run takes 2,000 updates, 51,200 events and 50 MiB of history. It hands
// over long before, since a short history is also quicker to load and extend.
const (
	roomyUpdates, fullUpdates = 250, 1800
	roomyEvents, fullEvents   = 2500, 25_000
	roomyBytes, fullBytes     = 4 << 20, 25 << 20
	// maxCarriedBytes leaves room for the rest of State in a 2 MiB payload.
	maxCarriedBytes = 640 << 10
)

func (t *transaction) historyPast(updates, events, size int) bool {
	info := workflow.GetInfo(t.ctx)
	return t.updates >= updates || info.GetCurrentHistoryLength() >= events || info.GetCurrentHistorySize() >= size
}

func (t *transaction) historyFull() bool { return t.historyPast(fullUpdates, fullEvents, fullBytes) }

func (t *transaction) shouldContinueAsNew() bool {
	return t.historyPast(roomyUpdates, roomyEvents, roomyBytes) &&
		t.queuedBytes <= maxCarriedBytes && t.signals.Len() == 0 && workflow.AllHandlersFinished(t.ctx)
}

// admitUpdate turns updates away if they never leave a gap in which to continue as new.
func (t *transaction) admitUpdate() error {
	if t.historyFull() {
		return (&Refusal{Code: ResourceExhausted, Message: "the transaction is busy; send the call again"}).Err()
	}
	return nil
}

func (t *transaction) rollbackWaits() bool {
	return t.yielding || slices.ContainsFunc(t.Queue, func(call *queued) bool { return call.Kind == Rollback })
}
