package workflows

import (
	"cmp"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/session"
)

const (
	// maxUnflushed keeps a workflow task's reply well under Temporal's 4 MB.
	maxUnflushed = 1 << 20
	// markerBytes is about the most that a local activity adds to that reply, besides the replies to updates.
	markerBytes = 8 << 10
	// outsideTimeout only makes a new attempt wait for the same work. There is no
	// heartbeat, so waiting writes nothing. A session that misses its activity says so.
	outsideTimeout = 10 * time.Minute
)

// forever tries an activity until it answers. Tools' tries are counted by the
// session, so an error here is the node's own, and the workflow cannot go on without the answer.
var forever = &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: 5 * time.Second}

func (t *transaction) signed(command session.Command) session.Command {
	command.Store, command.Heard, command.Synced, command.End, command.Awaited = t.Store, t.Heard, t.Synced, t.End, t.awaited()
	return command
}

// ask runs a local activity. It fails only if this run may not act on the transaction.
func (t *transaction) ask(name string, command session.Command) error {
	t.unflushed += markerBytes
	if t.unflushed > maxUnflushed {
		t.unflushed = 0
		_ = workflow.Sleep(t.ctx, time.Millisecond) // it ends the workflow task, and t.ctx is never cancelled
	}
	if command.Due.Summary != "" {
		name += " • " + command.Due.Summary // as the web UI writes a regular activity's. It shows none for a local one
	}
	ctx := workflow.WithLocalActivityOptions(t.ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute, RetryPolicy: forever})
	progress, err := progressOf(t.ctx, workflow.ExecuteLocalActivity(ctx, name, localInput(t.signed(command))))
	if err != nil {
		return err
	}
	t.takeReplies(progress)
	t.adopt(progress)
	return nil
}

// startOutside starts the regular activity that is due. The workflow goes on taking mail meanwhile.
func (t *transaction) startOutside() {
	due := t.progress.Due
	ctx := workflow.WithActivityOptions(t.ctx, workflow.ActivityOptions{StartToCloseTimeout: outsideTimeout, RetryPolicy: forever, Summary: due.Summary})
	t.outside, t.progress.Due = workflow.ExecuteActivity(ctx, due.Name, t.signed(session.Command{Due: due})), session.Due{}
}

func (t *transaction) takeResult() error {
	progress, err := progressOf(t.ctx, t.outside)
	if err != nil {
		return err
	}
	t.outside, t.Synced = nil, max(t.Synced, progress.Version)
	t.takeReplies(progress)
	return t.consider(progress)
}

func (t *transaction) takeWake() error {
	progress := *t.woken
	t.woken, t.Synced = nil, max(t.Synced, progress.Version)
	if !progress.Again {
		return t.consider(progress)
	}
	if t.outside != nil {
		t.stopWaitingFor(t.outside)
		t.outside = nil
	}
	return t.ask("catch up", session.Command{})
}

// stopWaitingFor an activity that may be lost. If it was only slow, the session counts on its result being read.
func (t *transaction) stopWaitingFor(activity workflow.Future) {
	workflow.Go(t.ctx, func(ctx workflow.Context) {
		if progress, err := progressOf(ctx, activity); err == nil {
			t.noteWake(&progress)
		}
	})
}

// consider takes progress that may have been overtaken, or be about another history.
func (t *transaction) consider(progress session.Progress) error {
	switch {
	case progress.Version <= t.progress.Version:
		return nil
	case progress.Heard < t.Heard, progress.Due.Op == "" && len(t.awaited()) > 0:
		return t.ask("catch up", session.Command{})
	}
	t.adopt(progress)
	return nil
}

func (t *transaction) adopt(progress session.Progress) {
	t.progress, t.Store, t.Heard = progress, cmp.Or(t.Store, progress.Store), max(t.Heard, progress.Heard)
	t.idleAt, t.retryAt = t.after(progress.IdleMillis), t.after(progress.RetryMillis)
	t.agent = cmp.Or(t.agent, progress.Agent)
	t.show(progress.Standing)
}

// progressOf waits for an activity. One whose work failed has its progress in its error.
func progressOf(ctx workflow.Context, activity workflow.Future) (progress session.Progress, err error) {
	err = activity.Get(ctx, &progress)
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.Type() == activities.ErrorFailed {
		err = failure.Details(&progress)
	} else if ok {
		err = failure
	}
	return progress, err
}

// localInput hands a command to the dynamic activity without encoding it.
type localInput session.Command

func (localInput) HasValues() bool { return true }

func (in localInput) Get(into ...any) error {
	*into[0].(*session.Command) = session.Command(in)
	return nil
}
