package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
)

// lull is how long a call may wait with nothing running before a stop leaves it
// behind. It is then waiting for a caller or for Temporal, who may never come.
const lull = time.Second

// drain lets work finish while the worker still runs, since a reply, and a tool
// that is an activity, both need workflow tasks. It reports whether all of it did.
func (n *Node) drain() (finished bool) {
	began := time.Now()
	n.service.Drain()
	// At first calls in progress go on, through as many tools as they need.
	n.awaitCalls(began.Add(n.settings.DrainTimeout / 3))
	// Then only the tools that have begun: one that is cut short has an unknown outcome.
	n.gate.shut.Store(true)
	n.awaitCalls(began.Add(n.settings.DrainTimeout))
	for n.gate.running.Load() > 0 && time.Since(began) < n.settings.DrainTimeout {
		time.Sleep(5 * time.Millisecond)
	}
	n.gate.turnAway()
	return n.gate.running.Load() == 0
}

func (n *Node) awaitCalls(deadline time.Time) {
	for worked := time.Now(); n.service.Pending() > 0 && time.Since(worked) < lull && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if n.gate.running.Load() > 0 {
			worked = time.Now()
		}
	}
}

// gate counts the regular activities that run and, once shut, keeps new ones from starting.
type gate struct {
	interceptor.WorkerInterceptorBase
	running atomic.Int64
	shut    atomic.Bool
	// turnAway fails the activities that wait, and Temporal keeps them for the next start.
	turnAway func()
	stopping chan struct{}
}

func newGate() *gate {
	g := &gate{stopping: make(chan struct{})}
	g.turnAway = sync.OnceFunc(func() { close(g.stopping) })
	return g
}

func (g *gate) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &gatedActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, g}
}

type gatedActivity struct {
	interceptor.ActivityInboundInterceptorBase
	*gate
}

func (a *gatedActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if activity.GetInfo(ctx).IsLocalActivity {
		return a.Next.ExecuteActivity(ctx, in)
	}
	// Counted before the look at the gate, so that drain misses none that got through.
	if a.running.Add(1); a.shut.Load() {
		a.running.Add(-1)
		<-a.stopping
		return nil, errStopping
	}
	defer a.running.Add(-1)
	return a.Next.ExecuteActivity(ctx, in)
}

var errStopping = temporal.NewApplicationErrorWithOptions("the node is stopping", "Stopping",
	temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
