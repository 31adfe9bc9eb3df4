package caller

import (
	"context"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

type offer struct {
	call *agenttxv1.Call
	// taken means that the holder may have begun it.
	taken  bool
	result chan tools.Result
}

// Run hands a try to the holder that the call names, and waits for its report.
func (h *Hub) Run(ctx context.Context, call tools.Call) tools.Result {
	return h.hand(ctx, call, false)
}

// Rejoin offers a try from before a restart to the same holder, who knows by its id whether it ran.
func (h *Hub) Rejoin(ctx context.Context, call tools.Call) tools.Result {
	return h.hand(ctx, call, true)
}

func (h *Hub) hand(ctx context.Context, call tools.Call, taken bool) tools.Result {
	offered := &offer{taken: taken, result: make(chan tools.Result, 1), call: &agenttxv1.Call{
		Id:            call.ID,
		ToolName:      call.Tool,
		Undo:          call.Phase == tools.PhaseUndo,
		StepId:        call.Step,
		ArgumentsJson: string(call.Args),
		ResultJson:    string(call.Result),
		Key:           call.Key,
		UndoKey:       call.UndoKey,
	}}
	if deadline, ok := ctx.Deadline(); ok {
		offered.call.TimeoutMs = uint32(time.Until(deadline).Round(time.Millisecond).Milliseconds())
	}
	held, err := h.with(call.Transaction, call.Holder, func(held *hold) { held.offer = offered })
	if err != nil {
		return holderGone(taken)
	}
	carried := h.Courier != nil && h.Courier(call.Transaction, call.Holder, offered.call)
	h.mu.Lock()
	offered.taken = offered.taken || carried
	if !carried {
		close(held.offered)
		held.offered = make(chan struct{})
	}
	h.mu.Unlock()

	for waiting := true; waiting; {
		select {
		case result := <-offered.result:
			return result
		case <-held.ended:
			waiting = false
		case <-ctx.Done():
			waiting = false
		case <-time.After(time.Second):
			// A holder that asks for nothing must not hold a stop up.
			h.mu.Lock()
			if h.draining.Load() && !offered.taken {
				h.end(call.Transaction, held)
			}
			h.mu.Unlock()
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if held.offer == offered {
		held.offer = nil
	}
	switch {
	case len(offered.result) > 0:
		return <-offered.result
	case ctx.Err() == nil:
		return holderGone(offered.taken)
	case offered.taken:
		return failed(tools.Unknown, hints.Timeout, "The caller's function did not finish in time. Try again, or give the tool a longer timeout.")
	}
	return failed(tools.Retry, hints.Timeout, "The caller holds the transaction but did not ask for the call in time. Try again.")
}

func holderGone(taken bool) tools.Result {
	result := failed(tools.Retry, hints.ConnectionFailure, "No caller holds the transaction. Resume it from the program that has this tool.")
	if taken {
		result = failed(tools.Unknown, hints.ConnectionFailure, "The caller died while it ran this tool. Resume the transaction and send the step again.")
	}
	result.Interrupted = true
	return result
}

func failed(outcome tools.Outcome, category hints.Category, sentence string) tools.Result {
	result := tools.Refuse(hints.New(category, "", "", sentence))
	result.Outcome, result.Unanswered = outcome, outcome == tools.Unknown
	return result
}

// Next waits for a call that holder must run. It returns nil if ctx ends or the hold is released first.
func (h *Hub) Next(ctx context.Context, tx, holder string) (*agenttxv1.Call, error) {
	for ctxErr := error(nil); ctxErr == nil; ctxErr = ctx.Err() {
		var call *agenttxv1.Call
		var offered chan struct{}
		held, err := h.with(tx, holder, func(held *hold) {
			offered = held.offered
			if held.offer != nil {
				held.offer.taken, call = true, held.offer.call
			}
		})
		if err != nil || call != nil {
			return call, err
		}
		select {
		case <-offered:
		case <-held.ended:
			return nil, nil
		case <-ctx.Done():
		}
	}
	return nil, nil
}

// Offered returns the call that holder must run, or nil.
func (h *Hub) Offered(tx, holder string) (call *agenttxv1.Call) {
	_, _ = h.with(tx, holder, func(held *hold) {
		if held.offer != nil {
			held.offer.taken, call = true, held.offer.call
		}
	})
	return call
}

// Report passes on how a call ended. A report that nothing waits for is
// dropped: if the call is still wanted, it is offered again.
func (h *Hub) Report(tx, holder, id string, result tools.Result) error {
	_, err := h.with(tx, holder, func(held *hold) {
		if held.offer != nil && held.offer.call.Id == id {
			held.offer.result <- result
			held.offer = nil
		}
	})
	return err
}
