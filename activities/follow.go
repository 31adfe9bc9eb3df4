package activities

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
)

// A long saga sends its steps back to back, and an update and an activity for
// each would cost several times the step itself. So after one such step its
// workflow starts a Follow activity: a batch whose steps are yet to come. It
// takes only steps that simply succeed. Anything that needs a decision goes
// back to the workflow.

const (
	// followPause is how long a Follow activity waits for the next step.
	followPause = time.Second
	// followSlice is how long it keeps its workflow's state and history waiting.
	followSlice = 10 * time.Second
	// followInline is the room for an output in a reply that is kept.
	followInline = 4 << 10
)

func (j *job) follow(ctx context.Context, follow *Follow) (*Followed, error) {
	// Only the first attempt has a line. A later one reports what that one did.
	if line := j.Relay.line(j.ticket.Transaction); line != nil && line.after == follow.After {
		if err := j.takeSteps(ctx, follow, line); err != nil && !errors.Is(err, errHalted) {
			return nil, err
		}
	}
	return j.followedSoFar(follow)
}

// takeSteps runs a line's steps until one does not succeed, or none comes.
func (j *job) takeSteps(ctx context.Context, follow *Follow, line *relayLine) error {
	defer j.Relay.close(j.ticket.Transaction, line)
	pause := time.NewTimer(followPause)
	defer pause.Stop()
	for next, until := follow.First, time.Now().Add(followSlice); next <= follow.Last && time.Now().Before(until); next++ {
		var step *Relayed
		select {
		case step = <-line.steps:
		case <-line.closed:
		case <-pause.C:
		case <-ctx.Done():
		}
		if step == nil {
			return nil
		}
		if account, err := j.runRelayed(ctx, follow, next, step); account == nil {
			return err
		}
		pause.Reset(followPause)
	}
	return nil
}

func (j *job) runRelayed(ctx context.Context, follow *Follow, next uint32, step *Relayed) (account *Account, err error) {
	defer func() { step.answer <- account }() // after a panic too
	if step.StepID != 0 && step.StepID != next {
		return nil, nil
	}
	r := j.newRunner(&Run{
		First: next, Last: next, Steps: []Step{step.Step}, Turn: follow.Turn, CallID: step.CallID, Digest: step.Digest,
		KeepReply: true, Constraints: follow.Constraints, InlineBytes: followInline,
	})
	r.relayed = true
	if ran, err := r.run(ctx); err != nil || !ran.ReplyKept {
		return nil, err
	}
	return r.account(), nil
}

// followedSoFar counts the steps that succeeded, and parks the call after them if it failed or was begun.
func (j *job) followedSoFar(follow *Follow) (*Followed, error) {
	const maxListed = 20
	followed := &Followed{}
	err := j.apply(func(tx *store.Tx) error {
		next := tx.Steps() + 1
		followed.Steps = next - follow.First
		for step := follow.First; step < min(next, follow.First+maxListed); step++ {
			_, tool := tx.Slot(step)
			followed.Tools = append(followed.Tools, tool)
		}
		if followed.Steps > 0 {
			followed.Last = outputOf(tx.At(next-1), followInline)
		}

		unfinished := tx.At(next)
		if action := tx.Action(store.ActionID{Turn: follow.Turn, Step: next}); action != nil {
			unfinished = action.Entry
		}
		if unfinished.Turn == follow.Turn {
			followed.Unfinished = &Unfinished{Tool: unfinished.Call.Tool, CallID: unfinished.CallId, Digest: unfinished.Digest}
			tx.Park(unfinished.Digest, slices.All([]*record.Call{unfinished.Call}))
		}
		return nil
	})
	return followed, err
}
