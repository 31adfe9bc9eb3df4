package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
)

// How long to leave residue and deliveries before looking at them again.
const (
	firstTending = time.Second
	maxTending   = 5 * time.Minute
)

// clock is a run's one timer. It is set again only to make it earlier, so a
// step adds no timer to the history; whoever it wakes looks at the time.
type clock struct {
	timer     workflow.Future
	ringsAt   time.Time
	stopTimer workflow.CancelFunc
}

func (t *transaction) now() time.Time { return workflow.Now(t.ctx) }

// due reports that a deadline has come. The zero time never does.
func (t *transaction) due(deadline time.Time) bool {
	return !deadline.IsZero() && !t.now().Before(deadline)
}

// wait returns when ready is true, a signal or a cancellation comes, or a deadline may have passed.
func (t *transaction) wait(ready func() bool, deadlines ...time.Time) {
	for _, deadline := range deadlines {
		if deadline.IsZero() || t.timer != nil && !deadline.Before(t.ringsAt) {
			continue
		}
		if t.timer != nil {
			t.stopTimer()
		}
		var ctx workflow.Context
		ctx, t.stopTimer = workflow.WithCancel(t.ctx)
		t.timer, t.ringsAt = workflow.NewTimerWithOptions(ctx, deadline.Sub(t.now()), workflow.TimerOptions{Summary: "wait"}), deadline
	}
	rang := func() bool { return t.timer != nil && t.timer.IsReady() }
	_ = workflow.Await(t.ctx, func() bool { // t.ctx is never cancelled
		return ready() || rang() || t.woken || t.signals.Len() > 0 || t.cancelled() && t.Outcome == ""
	})
	if t.unflushed = 0; rang() {
		t.timer = nil
	}
}

func (t *transaction) idleDeadline() time.Time {
	if t.IdleTimeout == 0 || t.Outcome != "" || t.needsAttention() {
		return time.Time{}
	}
	return t.IdleSince.Add(t.IdleTimeout)
}

// endIfIdle rolls back, unless the node was down for part of the time.
func (t *transaction) endIfIdle() error {
	response, err := t.execute(task{name: "check the idle time"}, activities.Request{Uptime: true})
	if err != nil {
		return err
	}
	t.collectSignals()
	switch uptime := time.Duration(response.UptimeMillis) * time.Millisecond; {
	case response.Halted:
		_, err = t.undo(t.Next, nil)
	case uptime < t.IdleTimeout:
		t.IdleSince = t.now().Add(-uptime)
	case len(t.Queue) > 0 && t.doing == "":
		// A call has just come.
	default:
		_, err = t.end(store.RolledBack, fmt.Sprintf("it was idle for %s", t.IdleTimeout))
	}
	return err
}

// awaitCaller holds a step until somebody takes the hold and can run it. It
// returns an outcome if the step is refused instead.
func (t *transaction) awaitCaller() (instead *Outcome, err error) {
	t.IdleSince, t.yielding = t.now(), false
	for err == nil && t.Outcome == "" {
		t.collectSignals()
		switch {
		case t.needsAttention():
			return t.giveUpStep(t.refuseForResidue())
		case t.cancelled():
			return nil, nil
		case t.woken:
			return nil, t.tend()
		case t.rollbackWaits():
			yielded := refuse(FailedPrecondition, "this call was waiting for a caller to run it, and was refused for a rollback")
			yielded.Yielded = true
			return t.giveUpStep(yielded)
		case t.due(t.TendAt):
			err = t.tend()
		case t.due(t.idleDeadline()):
			err = t.endIfIdle()
		default:
			t.wait(t.rollbackWaits, t.TendAt, t.idleDeadline())
		}
	}
	return &Outcome{Refusal: Ended(t.Outcome, t.Reason)}, err
}

// giveUpStep refuses the step in progress, of which an earlier try may have happened.
func (t *transaction) giveUpStep(refusal *Outcome) (*Outcome, error) {
	_, err := t.undo(t.Next, nil)
	return refusal, err
}

// tend tries again whatever is left to undo or deliver.
func (t *transaction) tend() (err error) {
	waited := t.needsAttention()
	t.woken, t.TendAt = false, time.Time{}
	t.Tendings++
	if len(t.Residue.Lines) > 0 || t.recheck {
		t.recheck = false
		_, err = t.undo(0, nil)
	}
	if err == nil && len(t.Delivery.Errors) > 0 {
		err = t.deliver()
	}
	if waited {
		t.IdleSince = t.now()
	}
	return err
}

// scheduleTending sets no time for what only a person can clear.
func (t *transaction) scheduleTending() {
	var pauses []time.Duration
	if t.Residue.Retry || t.Delivery.Retry {
		pauses = append(pauses, min(firstTending<<min(t.Tendings, 16), maxTending))
	} else {
		t.Tendings = 0
	}
	if t.Residue.AgainMillis > 0 {
		pauses = append(pauses, time.Duration(t.Residue.AgainMillis)*time.Millisecond)
	}
	if t.TendAt = (time.Time{}); len(pauses) > 0 {
		t.TendAt = t.now().Add(slices.Min(pauses))
	}
}

func (t *transaction) rollbackWaits() bool {
	return t.yielding || slices.ContainsFunc(t.Queue, func(call *queued) bool { return call.Kind == Rollback })
}
