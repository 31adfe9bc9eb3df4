package worker

import (
	"sync"
	"time"

	"github.com/agenttx-go/agenttx/internal/pause"
)

// startUpkeep runs the node's background work until its life ends.
func (n *Node) startUpkeep() *sync.WaitGroup {
	var running sync.WaitGroup
	running.Go(n.janitor.run)
	if !n.settings.Embedded() {
		running.Go(func() { n.reach.Watch(n.life, n.keepClaim, n.logger) })
	}
	running.Go(func() { n.warnOf(n.janitor.repeatWakes(), "wake the transactions that were at work") })
	running.Go(func() {
		for pause.For(n.life, time.Minute) {
			n.sessions.Tidy()
		}
	})
	running.Go(func() {
		interval := min(max(n.settings.Retention/4, time.Second), time.Minute)
		for pause.For(n.life, interval) {
			n.warnOf(n.store.Tidy(n.life, time.Now().Add(-n.settings.Retention)), "tidy the store")
			n.tidyDatabases()
			n.warnOf(n.tidyFiles(), "remove old contents of files")
			if n.server != nil {
				n.warnOf(n.server.Shrink(n.life), "tidy Temporal's database")
			}
		}
	})
	return &running
}

// warnOf logs a failure of background work, which is tried again later. A lost cluster is logged once, elsewhere.
func (n *Node) warnOf(err error, work string) {
	if err != nil && n.life.Err() == nil && n.reach.Err() == nil {
		n.logger.Warn("could not "+work, "error", err)
	}
}
