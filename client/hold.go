package client

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"github.com/google/uuid"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	longPollMs = 25_000
	// parting is how long a holder that stops still tries to tell the node something.
	parting = 2 * time.Second
)

// hold is this process's right to run one transaction's functions.
type hold struct {
	client      *Client
	transaction string
	holder      string

	// ctx is the functions' context. It ends, with the reason as its cause, when they must stop.
	ctx  context.Context
	stop context.CancelCauseFunc
	// over is set once the node has no more calls to hand out.
	over atomic.Bool

	// serve starts asking the node for calls, unless it has started.
	serve func()
	// release stops, waits for the function that is running, and lets go.
	release func()
	// running is locked while a function runs, and guards ran, the ids of the calls so far, and last, the report on the latest.
	running sync.Mutex
	ran     map[string]bool
	last    *pb.ReportCallRequest

	mu    sync.Mutex
	tools map[string]function
	// failedUndos has, by the call's key, the time of each undo whose latest try failed.
	failedUndos map[string]time.Time
	// latest is the latest step that a function completed, and its output.
	latest struct {
		step   uint32
		output string
	}
}

// beginHolding begins or resumes a transaction, and waits, until ctx ends, for
// any other holder to let go. The functions run within life, but the hold itself
// is kept until it is released. isNew means that the transaction has no steps.
func (c *Client) beginHolding(ctx, life context.Context, s *setup) (h *hold, isNew bool, err error) {
	h = &hold{client: c, holder: uuid.NewString(), tools: map[string]function{}, ran: map[string]bool{}, failedUndos: map[string]time.Time{}}
	for i, tool := range s.functions {
		h.tools[s.request.Tools[i].Name] = tool
	}
	begun, err := c.BeginTransaction(ctx, over(&pb.BeginTransactionRequest{Holder: h.holder}, s.request))
	if err != nil {
		return nil, false, err
	}
	h.transaction = begun.TransactionId
	for held := begun.Held; !held; {
		reply, err := c.HoldTransaction(ctx, &pb.HoldTransactionRequest{TransactionId: h.transaction, Holder: h.holder, WaitMs: longPollMs})
		if err != nil {
			return nil, false, err
		}
		held = reply.Held
	}
	h.ctx, h.stop = context.WithCancelCause(life)
	keeping, stopKeeping := context.WithCancel(context.WithoutCancel(life))
	var keeper, server sync.WaitGroup
	keeper.Go(func() { h.keep(keeping) })
	h.serve = sync.OnceFunc(func() { server.Go(h.serveCalls) })
	h.release = sync.OnceFunc(func() {
		h.stop(errClosed)
		server.Wait()
		stopKeeping()
		keeper.Wait()
		h.letGo()
	})
	return h, begun.Held, nil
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

// idle waits for the function that is running. What it wrote is then safe to read.
func (h *hold) idle() {
	h.running.Lock()
	defer h.running.Unlock()
}

func (h *hold) register(name string, tool function) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tools[name] = tool
}

func (h *hold) forget(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.tools, name)
}

func (h *hold) tool(name string) function {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.tools[name]
}
