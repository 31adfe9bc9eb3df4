package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
)

// Probe knows whether Temporal hands tasks to a queue's worker. A cluster can answer every call and still not do that.
type Probe struct {
	Client    client.Client
	TaskQueue string

	mu      sync.Mutex
	checked time.Time
	err     error
}

// Check queries the queue's claim, which takes a workflow task and writes nothing. An answer holds for a second.
func (p *Probe) Check(life context.Context) error {
	const patience = 5 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.checked) > time.Second {
		ctx, cancel := context.WithTimeout(life, patience)
		defer cancel()
		_, err := p.Client.QueryWorkflow(ctx, ClaimID(p.TaskQueue), "", client.QueryTypeStackTrace)
		if err != nil {
			err = fmt.Errorf("no task reaches the node's worker: %w", err)
		}
		p.checked, p.err = time.Now(), err
	}
	return p.err
}
