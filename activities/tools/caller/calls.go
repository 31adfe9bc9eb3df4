package caller

import (
	"context"
	"slices"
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
	if key, holder, served := route(call.Transaction, call.Holder); served {
		h.offerHold(key, holder) // a server has a moment to come back
	}
	return h.hand(ctx, call, true)
}

func (h *Hub) hand(ctx context.Context, call tools.Call, taken bool) tools.Result {
	key, holder, served := route(call.Transaction, call.Holder)
	offered := &offer{taken: taken, result: make(chan tools.Result, 1), call: &agenttxv1.Call{
		Id:            call.ID,
		ToolName:      call.Tool,
		Undo:          call.Phase == tools.PhaseUndo,
		AskApproval:   call.Phase == tools.PhaseBefore,
		StepId:        call.Step,
		ArgumentsJson: string(call.Args),
		ResultJson:    string(call.Result),
		Key:           call.Key,
		UndoKey:       call.UndoKey,
		Alongside:     call.Alongside || served,
		TransactionId: call.Transaction,
	}}
	if deadline, ok := ctx.Deadline(); ok {
		offered.call.TimeoutMs = uint32(time.Until(deadline).Round(time.Millisecond).Milliseconds())
	}
	held, err := h.with(key, holder, func(held *hold) { held.offers = append(held.offers, offered) })
	if err != nil {
		return holderGone(taken)
	}
	carried := h.Courier != nil && !offered.call.Alongside && h.Courier(call.Transaction, call.Holder, offered.call)
	h.mu.Lock()
	offered.taken = offered.taken || carried
	if !carried {
		held.announce()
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
				h.end(key, held)
			}
			h.mu.Unlock()
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	held.offers = slices.DeleteFunc(held.offers, func(other *offer) bool { return other == offered })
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
		result = failed(tools.Unknown, hints.ConnectionFailure, "The caller died while it ran this tool, which may have done its work. Find out before it runs again.")
	}
	result.Interrupted = true
	return result
}

func failed(outcome tools.Outcome, category hints.Category, sentence string) tools.Result {
	result := tools.Refuse(hints.New(category, "", "", sentence))
	result.Outcome, result.Unanswered = outcome, outcome == tools.Unknown
	return result
}

// take returns the oldest call that is not running, or nil.
func (held *hold) take(running []string) *agenttxv1.Call {
	const maxRunning = 64
	for _, offered := range held.offers[:min(len(held.offers), maxRunning)] {
		if !slices.Contains(running, offered.call.Id) {
			offered.taken = true
			return offered.call
		}
	}
	return nil
}

// Next waits for a call that holder must run, and is not running. It returns nil if ctx ends or the hold is released first.
func (h *Hub) Next(ctx context.Context, tx, holder string, running []string) (*agenttxv1.Call, error) {
	// unknown are running, and are not waited for. After a restart, the node has yet to offer them again.
	var unknown []string
	var round int
	for ctxErr, first := error(nil), true; ctxErr == nil; ctxErr, first = ctx.Err(), false {
		outdated := false
		var call *agenttxv1.Call
		var offered chan struct{}
		held, err := h.with(tx, holder, func(held *hold) {
			if first {
				unknown = slices.DeleteFunc(slices.Clone(running), func(id string) bool { return held.place(id) >= 0 })
				if ctx.Err() != nil {
					held.round++
				}
				round = held.round
			}
			// A call taken by a request that nobody reads would be in doubt.
			if outdated = round != held.round; outdated {
				return
			}
			// Its report may have come too early, and been dropped.
			outdated = slices.ContainsFunc(unknown, func(id string) bool { return held.place(id) >= 0 })
			offered, call = held.offered, held.take(running)
		})
		if err != nil || call != nil || outdated {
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
	_, _ = h.with(tx, holder, func(held *hold) { call = held.take(nil) })
	return call
}

func (held *hold) place(id string) int {
	return slices.IndexFunc(held.offers, func(offered *offer) bool { return offered.call.Id == id })
}

// announce makes a waiting Next look again.
func (held *hold) announce() {
	close(held.offered)
	held.offered = make(chan struct{})
}

// Report passes on how a call ended. A report that nothing waits for is
// dropped: if the call is still wanted, it is offered again.
func (h *Hub) Report(tx, holder, id string, result tools.Result) error {
	_, err := h.with(tx, holder, func(held *hold) {
		if i := held.place(id); i >= 0 {
			held.offers[i].result <- result
			held.offers = slices.Delete(held.offers, i, i+1)
			if len(held.offers) > 0 {
				held.announce()
			}
		}
	})
	return err
}
