package crash

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	temporal "go.temporal.io/sdk/client"
)

// updatesPerRun is after how many updates a workflow continues as new.
const updatesPerRun = 250

// run is what the history of a workflow run shows.
type run struct {
	id      string
	updates int
	// continuedAt is when it continued as new, and ended means that it closed in any way.
	continuedAt time.Time
	ended       bool
}

// acrossHandover does some work just as the workflow continues as new. Steps share
// their updates, so it fills the run with empty wakes, and the last one is the moment.
func (a *agent) acrossHandover(work func() error) error {
	var first run
	for {
		if err := a.read(&first); err != nil {
			return err
		} else if first.ended && first.updates < updatesPerRun {
			return fmt.Errorf("the run ended after %d updates: updatesPerRun is out of date", first.updates)
		} else if first.updates >= updatesPerRun-1 {
			break
		}
		a.wake(first, updatesPerRun-1-first.updates)
	}
	if first.ended {
		return work() // a wake of the node's own came first
	}

	dead, sprung := a.trap.pass(atHandover)
	var waking sync.WaitGroup
	waking.Go(func() { a.wake(first, 1) })
	err := work()
	waking.Wait()
	if err != nil || !sprung {
		return err
	}
	<-dead
	return a.confirmHandover(first, *a.killedAt.Load())
}

// confirmHandover requires that the run ends at its limit, and counts on which side of that the kill fell.
func (a *agent) confirmHandover(first run, killedAt time.Time) error {
	// The node's own wakes and those in flight may pass the limit by a few.
	const slack = 10
	for {
		switch err := a.read(&first); {
		case err != nil:
			return err
		case first.updates > updatesPerRun+slack:
			return errors.New("the run did not continue as new: updatesPerRun is out of date")
		case !first.ended:
			a.wake(first, 1) // the kill lost the last one
		case first.continuedAt.After(killedAt):
			a.count("runs that continued as new after their kill")
			return nil
		case first.continuedAt.IsZero():
			return nil // the work ended the transaction
		default:
			a.count("runs that continued as new just before their kill")
			return nil
		}
	}
}

// read brings a run up to date. One without an id is the latest.
func (a *agent) read(r *run) error {
	for ; ; time.Sleep(20 * time.Millisecond) {
		l, err := a.awaitLife()
		if err != nil {
			return err
		}
		now := run{id: r.id}
		for events := l.GetWorkflowHistory(l.ctx, a.id, r.id, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); err == nil && events.HasNext(); {
			event, failed := events.Next()
			err = failed
			switch event.GetEventType() {
			case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
				now.id = cmp.Or(r.id, event.GetWorkflowExecutionStartedEventAttributes().GetOriginalExecutionRunId())
			case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED:
				now.updates++
			case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW:
				now.continuedAt, now.ended = event.GetEventTime().AsTime(), true
			case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED, enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED:
				now.ended = true
			default:
			}
		}
		if err == nil {
			*r = now
			return nil
		}
	}
}

// wake sends a run updates that change nothing. Its history tells how many arrived.
func (a *agent) wake(r run, count int) {
	// Temporal takes 10 at a time, and the node needs some.
	const atOnce = 6
	l, err := a.awaitLife()
	if err != nil {
		return
	}
	var sending sync.WaitGroup
	for first := range atOnce {
		sending.Go(func() {
			for i := first; i < count; i += atOnce {
				_, _ = l.UpdateWorkflow(l.ctx, temporal.UpdateWorkflowOptions{
					WorkflowID: a.id, RunID: r.id, UpdateName: "wake", WaitForStage: temporal.WorkflowUpdateStageCompleted,
				})
			}
		})
	}
	sending.Wait()
}
