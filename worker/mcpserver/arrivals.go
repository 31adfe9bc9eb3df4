package mcpserver

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// crossingTime is how long after its answer a call can still be cancelled.
const crossingTime = time.Minute

// arrivals are the tool calls that the transports have seen. The SDK tells a
// handler neither its call's place in the order nor of every cancellation.
type arrivals struct{ byName sync.Map }

// arrival is one request of a host.
type arrival struct {
	name string
	// placed is closed by place, once the call cannot be overtaken.
	placed chan struct{}
	place  func()

	mu     sync.Mutex
	gaveUp bool
	// onGiveUp stops the wait for an answer or, after it, takes the answer as unseen.
	onGiveUp func()
	// onWritten is called once the host has been sent the answer.
	onWritten func()
}

func newArrival(name string) *arrival {
	placed := make(chan struct{})
	return &arrival{name: name, placed: placed, place: sync.OnceFunc(func() { close(placed) })}
}

func arrivalName(session string, id jsonrpc.ID) string {
	return fmt.Sprintf("%s %#v", session, id.Raw())
}

// see takes note of a host's message, and returns an arrival if it is a tool call.
func (as *arrivals) see(session string, message jsonrpc.Message) *arrival {
	req, _ := message.(*jsonrpc.Request)
	switch {
	case req == nil:
	case req.Method == "tools/call" && req.IsCall():
		return as.add(session, req.ID)
	case req.Method == "notifications/cancelled":
		var params mcp.CancelledParams
		_ = json.Unmarshal(req.Params, &params) // the SDK answers for a malformed one
		id, _ := jsonrpc.MakeID(params.RequestID)
		if a := as.named(arrivalName(session, id)); a != nil {
			a.giveUp()
		}
	}
	return nil
}

func (as *arrivals) add(session string, id jsonrpc.ID) *arrival {
	a := newArrival(arrivalName(session, id))
	as.byName.Store(a.name, a)
	return a
}

func (as *arrivals) named(name string) *arrival {
	found, _ := as.byName.Load(name)
	a, _ := found.(*arrival)
	return a
}

// namedOrNew gives a request that was not noted an arrival that nothing refers to.
func (as *arrivals) namedOrNew(name string) *arrival {
	if a := as.named(name); a != nil {
		return a
	}
	return newArrival("")
}

// answered lets go of a call, after the time in which a cancellation can cross its answer.
func (as *arrivals) answered(a *arrival) {
	a.place()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.onWritten != nil && !a.gaveUp {
		a.onWritten()
	}
	time.AfterFunc(crossingTime, func() { as.byName.CompareAndDelete(a.name, a) })
}

// find returns an arrival, and a context that ends when its host gives up.
func (as *arrivals) find(ctx context.Context, name string) (context.Context, *arrival, context.CancelFunc) {
	a := as.namedOrNew(name)
	ctx, cancel := context.WithCancel(ctx)
	a.ifGivenUp(cancel)
	return ctx, a, cancel
}

// ifGivenUp says what to do when the host gives up, or does it if the host has.
func (a *arrival) ifGivenUp(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.onGiveUp = do
	if a.gaveUp {
		do()
	}
}

// ifWritten says what to do after the answer, or does it now for a request that no transport has noted.
func (a *arrival) ifWritten(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.onWritten = do
	if a.name == "" {
		do()
	}
}

func (a *arrival) giveUp() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.gaveUp && a.onGiveUp != nil {
		a.onGiveUp()
	}
	a.gaveUp = true
}
