package workflows

import (
	"cmp"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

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
	command.Store, command.Heard, command.End, command.Awaited = t.Store, t.Heard, t.End, t.awaited()
	return command
}

// ask runs a local activity. It fails only if this run may not act on the transaction.
func (t *transaction) ask(name string, command session.Command) error {
	t.unflushed += markerBytes
	if t.unflushed > maxUnflushed {
		t.unflushed = 0
		_ = workflow.Sleep(t.ctx, time.Millisecond) // it ends the workflow task, and t.ctx is never cancelled
	}
	ctx := workflow.WithLocalActivityOptions(t.ctx, workflow.LocalActivityOptions{
		StartToCloseTimeout: time.Minute, RetryPolicy: forever, Summary: command.Due.Summary,
	})
	var progress session.Progress
	if err := workflow.ExecuteLocalActivity(ctx, name, localInput(t.signed(command))).Get(t.ctx, &progress); err != nil {
		return cause(err)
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
	var progress session.Progress
	if err := t.outside.Get(t.ctx, &progress); err != nil {
		return cause(err)
	}
	t.outside = nil
	t.takeReplies(progress)
	return t.consider(progress)
}

func (t *transaction) takeWake() error {
	progress := *t.woken
	t.woken = nil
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
		var progress session.Progress
		if activity.Get(ctx, &progress) == nil {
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
}

func cause(err error) error {
	if disowned, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return disowned
	}
	return err
}

// localInput hands a command to the dynamic activity without encoding it.
type localInput session.Command

func (localInput) HasValues() bool { return true }

func (in localInput) Get(into ...any) error {
	*into[0].(*session.Command) = session.Command(in)
	return nil
}
