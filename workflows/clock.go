package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"
)

// clock is a run's one timer. It is set again only to make it earlier, so a
// step adds no timer to the history; whoever it wakes looks at the time.
type clock struct {
	// idleAt and retryAt are when the session is to be asked again, or zero.
	idleAt, retryAt time.Time

	timer     workflow.Future
	ringsAt   time.Time
	stopTimer workflow.CancelFunc
}

func (t *transaction) after(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return workflow.Now(t.ctx).Add(time.Duration(millis) * time.Millisecond)
}

func (t *transaction) isDue(deadline time.Time) bool {
	return !deadline.IsZero() && !workflow.Now(t.ctx).Before(deadline)
}

// wait returns when something has come, or a deadline may have passed.
func (t *transaction) wait() {
	for _, deadline := range []time.Time{t.retryAt, t.idleAt} {
		if deadline.IsZero() || t.timer != nil && !deadline.Before(t.ringsAt) {
			continue
		}
		if t.timer != nil {
			t.stopTimer()
		}
		var ctx workflow.Context
		ctx, t.stopTimer = workflow.WithCancel(t.ctx)
		t.timer, t.ringsAt = workflow.NewTimerWithOptions(ctx, deadline.Sub(workflow.Now(ctx)), workflow.TimerOptions{Summary: "wait"}), deadline
	}
	rang := func() bool { return t.timer != nil && t.timer.IsReady() }
	_ = workflow.Await(t.ctx, func() bool { // t.ctx is never cancelled
		return t.woken != nil || len(t.mail) > 0 || t.signals.Len() > 0 || t.outside != nil && t.outside.IsReady() ||
			rang() || t.cancelled() && t.End == nil || t.mayClose() || t.shouldContinueAsNew()
	})
	t.unflushed = 0
	if rang() {
		t.timer = nil
	}
}
