package client

import (
	"context"
	"fmt"
	"sync"
	"time"
	"uuid"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// maxRidingBytes is the largest report that goes with a request for the next call. The node never refuses one so small.
const maxRidingBytes = 32 << 10

// hold is this process's right to run one transaction's functions.
type hold struct {
	*runner

	// serve starts asking the node for calls, unless it has started.
	serve func()
	// release sees out any call that the node has handed over, or it would be in doubt, and lets go.
	release func()

	// failedUndos has, by the call's key, the time of each undo whose latest try failed. Like latest, it is guarded by mu.
	failedUndos map[string]time.Time
	// latest is the latest step that a function completed, and its output.
	latest struct {
		step   uint32
		output string
	}
}

// beginHolding begins or resumes a transaction, and waits for any other holder to
// let go. The functions run within life, but the hold itself is kept until it is released.
func (c *Client) beginHolding(ctx, life context.Context, s *setup) (*hold, *pb.BeginTransactionResponse, error) {
	holder := uuid.New().String()
	begun, err := c.takeHold(ctx, holder, s)
	if err != nil {
		return nil, nil, err
	}
	h := &hold{runner: newRunner(life, c, begun.TransactionId, holder, s), failedUndos: map[string]time.Time{}}
	h.needsEveryTool, h.observe = !s.isTurn, h.remember
	keeping, stopKeeping := context.WithCancel(context.WithoutCancel(life))
	staying, leave := context.WithCancel(h.ctx)
	var keeper, server sync.WaitGroup
	keeper.Go(func() { h.keep(keeping) })
	h.serve = sync.OnceFunc(func() { server.Go(func() { h.serveCalls(staying) }) })
	h.release = sync.OnceFunc(func() {
		leave()
		server.Wait()
		h.stop(errClosed)
		h.alongside.Wait()
		stopKeeping()
		keeper.Wait()
		h.letGo()
	})
	return h, begun, nil
}

// takeHold asks as often as it takes, since the node limits the wait of one request.
func (c *Client) takeHold(ctx context.Context, holder string, s *setup) (begun *pb.BeginTransactionResponse, err error) {
	request := over(&pb.BeginTransactionRequest{Holder: holder}, s.request)
	if !s.isTurn {
		if begun, err = c.BeginTransaction(ctx, request); err != nil || begun.Held {
			return begun, err
		}
	}
	for began := time.Now(); ; {
		var held bool
		waitMs := uint32(min(max(s.wait-time.Since(began), 0).Milliseconds(), longPollMs))
		if s.isTurn {
			request.WaitMs = &waitMs
			begun, err = c.BeginTransaction(ctx, request)
			held = err == nil
		} else {
			var reply *pb.HoldTransactionResponse
			reply, err = c.HoldTransaction(ctx, &pb.HoldTransactionRequest{TransactionId: begun.TransactionId, Holder: holder, WaitMs: waitMs})
			held = reply.GetHeld()
		}
		switch {
		case held, err != nil && errinfo.Of(err).Reason != errinfo.Held:
			return begun, err
		case waitMs < longPollMs:
			return nil, &BusyError{TransactionID: request.TransactionId, Waited: s.wait}
		}
	}
}

// keep holds one request open. The client sends it again when it breaks.
func (h *hold) keep(ctx context.Context) {
	_, err := h.client.KeepHold(ctx, &pb.KeepHoldRequest{TransactionId: h.transaction, Holder: h.holder})
	if ctx.Err() == nil {
		h.end(err)
	}
}

// end takes in the answer after which the node will hand this holder no call.
func (h *hold) end(err error) {
	switch {
	case err == nil || connect.CodeOf(err) == connect.CodeNotFound:
		h.over.Store(true)
	case connect.CodeOf(err) == connect.CodeFailedPrecondition:
		h.stop(fmt.Errorf("%w: %w", ErrHoldLost, err))
	default:
		h.stop(err)
	}
}

func (h *hold) letGo() {
	if h.over.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(h.ctx), parting)
	defer cancel()
	// If this is lost, the hold lapses.
	_, _ = h.client.KeepHold(ctx, &pb.KeepHoldRequest{TransactionId: h.transaction, Holder: h.holder, Release: true})
}

// await makes a call for which the node may need this process's functions, and
// gives it up if they cannot run. Without a hold it only makes the call.
func await[Request, Reply any](ctx context.Context, h *hold, send func(context.Context, Request) (Reply, error), request Request) (Reply, error) {
	if h == nil {
		return send(ctx, request)
	}
	if h.ctx.Err() != nil {
		var none Reply
		return none, context.Cause(h.ctx)
	}
	h.serve()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.ctx, cancel)()
	reply, err := send(ctx, request)
	if err != nil && h.ctx.Err() != nil {
		err = context.Cause(h.ctx)
	}
	return reply, err
}

// serveCalls runs the calls that the node hands out, until the hold ends.
func (h *hold) serveCalls(staying context.Context) {
	// riding is the last report, if it is to go with the next request.
	var riding *pb.ReportCallRequest
	for {
		call, err := h.nextCall(staying, riding)
		if err != nil && riding != nil && h.ctx.Err() != nil && !h.over.Load() {
			_ = h.deliver(riding) // the hold has stopped, so nobody would hear of a failure
		}
		riding = nil
		switch {
		case call.GetAlongside():
			h.start(call, h.end)
		case call != nil:
			riding, err = h.answer(call)
		case err == nil && h.over.Load():
			return
		}
		if err != nil {
			h.end(err)
			return
		}
	}
}

// nextCall waits for a call while the holder stays. After that it takes only one that is due, as when its reply was cut off.
func (h *hold) nextCall(staying context.Context, riding *pb.ReportCallRequest) (*pb.Call, error) {
	call, err := h.next(staying, &pb.NextCallRequest{WaitMs: longPollMs, Report: riding})
	if staying.Err() == nil {
		return call, err
	} else if h.over.Load() {
		return nil, errClosed
	}
	ctx, cancel := context.WithTimeout(h.ctx, parting)
	defer cancel()
	if call, _ = h.next(ctx, &pb.NextCallRequest{Report: riding}); call == nil {
		return nil, errClosed
	}
	return call, nil
}

// executeStep runs a step's calls on this goroutine, as the node's replies bring them.
func (h *hold) executeStep(ctx context.Context, request *pb.ExecuteStepRequest) (*pb.ExecuteStepResponse, error) {
	request.Holder, request.RequestId, request.Report = h.holder, uuid.New().String(), nil
	for {
		reply, err := h.client.AgentTxServiceClient.ExecuteStep(ctx, request)
		if err != nil && request.Report != nil && h.ctx.Err() != nil && !h.over.Load() {
			_ = h.deliver(request.Report) // the hold has stopped, so nobody would hear of a failure
		}
		if err != nil || reply.Call == nil {
			return reply, err
		}
		if request.Report, err = h.answer(reply.Call); err != nil {
			h.end(err)
			return nil, err
		}
	}
}

// answer runs a call by itself. It returns the report if that is to go with the next request, and otherwise sends it.
func (h *hold) answer(call *pb.Call) (riding *pb.ReportCallRequest, err error) {
	h.busy.Lock()
	report := h.runOnce(call)
	h.busy.Unlock()
	switch {
	case report == nil:
		return nil, context.Cause(h.ctx)
	case proto.Size(report) <= maxRidingBytes:
		return report, nil
	}
	return nil, h.deliver(report)
}

func (h *hold) remember(call *pb.Call, report *pb.ReportCallRequest) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case call.AskApproval:
	case !call.Undo:
		h.latest.step, h.latest.output = call.StepId, report.OutputJson
	case report.Outcome == pb.CallOutcome_CALL_OUTCOME_OK:
		delete(h.failedUndos, call.Key)
	default:
		h.failedUndos[call.Key] = time.Now()
	}
}
