package worker

import (
	"context"
	"time"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/workflows"
)

// link is the sessions' way to their workflows.
type link struct{ *Node }

// Wake names the run, which saves Temporal a look-up and keeps the wake from one that was reset.
func (l link) Wake(ctx context.Context, id, run string, progress *session.Progress) error {
	err := workflows.Wake(ctx, l.temporal, l.settings.Namespace, id, run, progress)
	if !workflows.Gone(err) {
		return err
	}
	if err := l.Check(ctx, id, run); err != nil {
		return err
	}
	// It has continued as new. If the next run has too, the one after that asks for the progress itself.
	if err = workflows.Wake(ctx, l.temporal, l.settings.Namespace, id, "", progress); workflows.Gone(err) {
		return l.Check(ctx, id, run)
	}
	return err
}

func (l link) Check(_ context.Context, id, run string) error {
	info, err := l.janitor.describe(id, run)
	if info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		info, err = l.janitor.describe(id, "")
	}
	if err != nil || alive(info) {
		return err
	}
	l.janitor.report(id)
	return session.ErrNoWorkflow
}

func (l link) Contact() (since time.Time, err error) { return l.reach.Since(), l.reach.Err() }
