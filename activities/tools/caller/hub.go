// Package caller runs tools in the caller's own process. The caller that holds
// a transaction asks for each call, runs it and reports how it ended.
package caller

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// How long a hold outlives its holder's last open request.
const (
	// arrivalGrace is for a new holder's first KeepHold, and for a holder to find a restarted node.
	arrivalGrace = 3 * time.Second
	// reconnectGrace is short, since it is what a dead holder's successor waits.
	reconnectGrace = 500 * time.Millisecond
)

// ErrNotHolder means that the hold has lapsed or was never taken.
var ErrNotHolder = errors.New("this caller does not hold the transaction: the hold lapsed, or another process has it")

// Hub keeps the holds of one node. The zero value is ready.
type Hub struct {
	// Courier, if set, may get a call to its holder without NextCall, and reports whether it has.
	Courier func(tx, holder string, call *agenttxv1.Call) bool

	draining atomic.Bool
	mu       sync.Mutex
	holds    map[string]*hold
	servers  map[*hold]bool
}

// hold is one holder's tenure. Its fields are guarded by Hub.mu.
type hold struct {
	holder string
	// keepers counts open KeepHold requests. With none, the hold ends at lapsesAt.
	keepers  int
	lapsesAt time.Time
	ended    chan struct{}
	// offers are the calls that wait to be run or reported, and offered is closed when one comes.
	offers  []*offer
	offered chan struct{}
	// round counts the requests that do not wait. Each ends those that still do, which the holder has given up.
	round int
	// A server has these functions, for this agent's transactions or for all.
	served []*agenttxv1.Tool
	agent  string
}

// Holder names who holds a transaction, or is empty.
func (h *Hub) Holder(tx string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held := h.holds[tx]; held != nil {
		return held.holder
	}
	return ""
}

// Take gives holder the hold as soon as nobody else has it. It reports false if ctx ends first.
func (h *Hub) Take(ctx context.Context, tx, holder string) bool {
	for !h.draining.Load() {
		held := h.offerHold(tx, holder)
		if held.holder == holder {
			return true
		}
		select {
		case <-held.ended:
		case <-ctx.Done():
			return false
		}
	}
	return false
}

// Drain gives out no more holds. A node that is stopping would refuse a new holder the calls that it needs to start.
func (h *Hub) Drain() { h.draining.Store(true) }

func (h *Hub) offerHold(tx, holder string) *hold {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.holdOf(tx, holder)
	if held.holder == holder {
		h.lapseIn(tx, held, arrivalGrace)
	}
	return held
}

// holdOf returns a transaction's hold, which is holder's if there was none. It needs the lock.
func (h *Hub) holdOf(tx, holder string) *hold {
	if h.holds == nil {
		h.holds = map[string]*hold{}
	}
	if h.holds[tx] == nil {
		h.holds[tx] = &hold{holder: holder, ended: make(chan struct{}), offered: make(chan struct{})}
	}
	return h.holds[tx]
}

// lapseIn ends a hold after a time, unless it is being kept by then.
func (h *Hub) lapseIn(tx string, held *hold, grace time.Duration) {
	held.lapsesAt = time.Now().Add(grace)
	time.AfterFunc(grace, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		switch late := time.Since(held.lapsesAt); {
		case held.keepers > 0 || late < 0:
		case late > reconnectGrace:
			// The node stood still, so the holder could not have reached it.
			h.lapseIn(tx, held, grace)
		default:
			h.end(tx, held)
		}
	})
}

func (h *Hub) end(tx string, held *hold) {
	if h.holds[tx] == held {
		delete(h.holds, tx)
		delete(h.servers, held)
		close(held.ended)
	}
}

// with calls fn, under the lock, on the hold that holder has.
func (h *Hub) with(tx, holder string, fn func(*hold)) (*hold, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.holds[tx]
	if held == nil || held.holder != holder {
		return nil, ErrNotHolder
	}
	fn(held)
	return held, nil
}

// Keep keeps a hold until ctx ends, or returns nil when the hold is released.
func (h *Hub) Keep(ctx context.Context, tx, holder string) error {
	held, err := h.with(tx, holder, func(held *hold) { held.keepers++ })
	if err != nil {
		return err
	}
	select {
	case <-held.ended:
		if h.draining.Load() {
			return ErrNotHolder // the stop may have ended it, and not the transaction's end
		}
		return nil
	case <-ctx.Done():
		h.mu.Lock()
		defer h.mu.Unlock()
		held.keepers--
		h.lapseIn(tx, held, reconnectGrace)
		return ctx.Err()
	}
}

// Release ends holder's hold, if it has it.
func (h *Hub) Release(tx, holder string) {
	_, _ = h.with(tx, holder, func(held *hold) { h.end(tx, held) })
}
