package activities

import (
	"context"
	"encoding/json"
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
	followPause = 50 * time.Millisecond
	// followSlice is how long it may keep signals and a cancellation waiting.
	followSlice = time.Second
	// followInline is the room for an output in a reply that is kept.
	followInline = 4 << 10
)

func (j *job) follow(ctx context.Context, follow *Follow) (*Followed, error) {
	id := j.ticket.Transaction
	line := j.Relay.open(id, true)
	defer j.Relay.Close(id)

	// An earlier attempt may have been cut short in a step.
	followed, err := j.followedSoFar(follow)
	if err != nil || followed.Unfinished != nil {
		return followed, err
	}
	next, pause := follow.First+followed.Steps, time.NewTimer(followPause)
	defer pause.Stop()
	for until := time.Now().Add(followSlice); next <= follow.Last && time.Now().Before(until); next++ {
		pause.Reset(followPause)
		var step *Relayed
		select {
		case step = <-line.steps:
		case <-line.closed:
		case <-pause.C:
		case <-ctx.Done():
		}
		if step == nil {
			break
		}
		if ok, err := j.runRelayed(ctx, follow, next, step); err != nil && !errors.Is(err, errHalted) {
			return nil, err
		} else if !ok {
			break
		}
	}
	return j.followedSoFar(follow)
}

func (j *job) runRelayed(ctx context.Context, follow *Follow, next uint32, step *Relayed) (succeeded bool, err error) {
	var outcome json.RawMessage
	defer func() {
		if err != nil {
			outcome = nil
		}
		step.answer <- outcome
	}()
	if step.StepID != 0 && step.StepID != next {
		return false, nil
	}
	run := &Run{First: next, Last: next, Steps: []Step{step.Step}, Turn: follow.Turn, CallID: step.CallID, Digest: step.Digest, InlineBytes: followInline}
	_, err = j.run(ctx, run, func(tx *store.Tx, ran *Ran) {
		outcome = step.Outcome(next, ran, follow.Constraints)
		tx.SetReply(step.CallID, &record.Reply{Digest: step.Digest, Outcome: outcome, Step: next, Entry: ran.FirstEntry})
	})
	return outcome != nil && err == nil, err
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
