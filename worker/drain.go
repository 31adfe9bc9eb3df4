package worker

import (
	"time"
)

// lull is how long a call may wait with nothing running before a stop leaves it
// behind. It is then waiting for a caller or for Temporal, who may never come.
const lull = time.Second

// drain lets work finish while the worker still runs, since a call's next
// step, and a tool that is an activity, both need workflow tasks. It reports whether all of it did.
func (n *Node) drain() (finished bool) {
	began := time.Now()
	n.service.Drain()
	// At first calls in progress go on, through as many tools as they need.
	n.awaitCalls(began.Add(n.settings.DrainTimeout / 3))
	// Then only the tools that have begun: one that is cut short has an unknown outcome.
	n.sessions.Halt()
	n.awaitCalls(began.Add(n.settings.DrainTimeout))
	return n.sessions.Outside() == 0
}

func (n *Node) awaitCalls(deadline time.Time) {
	for worked := time.Now(); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if n.sessions.Outside() > 0 {
			worked = time.Now()
		} else if n.service.Pending() == 0 || time.Since(worked) > lull {
			return
		}
	}
}
