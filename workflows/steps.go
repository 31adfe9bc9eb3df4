package workflows

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/trace"
)

const (
	// maxNamed is how many activities of one call are each one step or one undo.
	// The rest share activities, so that no call can fill the history.
	maxNamed = 50
	// maxReplayed is how many kept calls one reply can list.
	maxReplayed = 10_000
)

// The room for outputs in a history. The gateway reads what is left out from the store.
const (
	inlineForGateway = 16 << 10
	inlineForSignal  = 64 << 10
	inlineForUpdate  = 512 << 10
)

// stepRun is a step or batch in progress, with the replay that may follow it.
type stepRun struct {
	*transaction
	call    *queued
	outcome *Outcome
	// inline is the room left for outputs, and named counts activities so far.
	inline, named int
	// nextKept is the tool of the kept call at the next step, and nextName names that call.
	nextKept string
	nextName trace.Name
	// parked names the call's steps in the store, if they are there.
	parked string
	// wrote means that a step which is no look-up has succeeded.
	wrote bool
	// replyKept means that the step's own write has kept the reply under its call id.
	replyKept bool
}

// runSteps is the one path of every step, however it was sent.
func (t *transaction) runSteps(call *queued) (*Outcome, error) {
	t.doing = Executing
	if park := call.Call.Park(call.Kind, &call.Stamp); park != nil {
		if _, err := t.execute(task{name: "park large arguments"}, activities.Request{Park: park}); err != nil {
			return nil, err
		}
	}
	r := &stepRun{transaction: t, call: call, outcome: &Outcome{}, inline: inlineForSignal}
	r.outcome.FirstStep = t.Next
	if call.Call.Gateway != nil {
		r.inline = inlineForGateway
	} else if call.update {
		r.inline = inlineForUpdate
	}

	if call.Stamp.Parked {
		r.parked = call.Stamp.Digest
	}
	if call.Call.Replaces != 0 {
		if instead, err := r.makeWay(); instead != nil || err != nil {
			return instead, err
		}
	}

	instead, err := r.runAll()
	if err != nil {
		return nil, err
	}
	outcome := r.outcome
	if instead != nil && len(outcome.Outputs) == 0 {
		return r.refusedAfterUndoing(instead), nil
	}
	if instead != nil {
		outcome.CutShort, outcome.Yielded = true, instead.Yielded
	}
	r.settleKept()
	if t.Tripped = outcome.Failure != nil || instead != nil; outcome.Failure != nil {
		if err := t.recoverFrom(outcome.Failure, &call.Call, r.stillWaiting()); err != nil {
			return nil, err
		}
	}
	outcome.Next, outcome.Constraints, outcome.Voice = t.Next, t.Constraints, call.Call.voice()
	if call.Call.replays() || outcome.Failure != nil {
		outcome.Waiting = t.Kept.Calls.Len()
	}
	t.LastStep = outcome.latest()
	return outcome, r.remember()
}

// runAll runs the call's steps and then any kept ones. It returns an outcome
// if something other than a step's own result stopped it.
func (r *stepRun) runAll() (instead *Outcome, err error) {
	steps := r.call.Call.list(r.call.Kind)
	for r.outcome.Failure == nil && r.outcome.ReplayStopped == "" {
		var task task
		var run activities.Run
		switch done := len(r.outcome.Outputs); {
		case r.cancelled():
			return refuse(NotFound, "the transaction was cancelled, and is being undone"), nil
		case done < len(steps):
			task, run = r.ownSteps(steps[done:], done)
		case !r.call.Call.replays() || len(r.Kept.Calls) == 0:
			return nil, nil
		case done > maxReplayed || r.historyFull():
			r.outcome.ReplayStopped = fmt.Sprintf("step %d was not run: one reply lists no more", r.Next)
			return nil, nil
		default:
			task, run = r.keptSteps(maxReplayed + 1 - done)
		}
		if instead, err = r.runOnce(task, run); instead != nil || err != nil {
			return instead, err
		}
	}
	return nil, nil
}

// ownSteps takes a run of steps that nobody outside can observe, or else one that they can.
func (r *stepRun) ownSteps(steps []activities.Step, offset int) (task, activities.Run) {
	count := slices.IndexFunc(steps, func(step activities.Step) bool { return !activities.Unobservable(step.Tool) })
	durable := count == 0
	if count < 0 || durable && r.named >= maxNamed {
		count = len(steps)
	}
	count = max(count, 1)

	run := activities.Run{First: r.Next, Last: r.Next + uint32(count) - 1, Offset: offset, CallID: r.call.Call.CallID}
	if run.CallID != "" {
		run.Digest, run.Constraints = r.call.Stamp.Digest, r.Constraints
	}
	// A single kept call is one that failed, and any write may take its place.
	if !r.call.Call.replays() && r.Kept.Calls.Len() > 1 {
		run.Waiting = r.Kept.Calls
	}
	run.KeepReply = run.CallID != "" && !r.call.Call.replays() && run.Waiting == nil
	run.Parked = r.parked
	if r.parked == "" {
		run.Steps = steps[:count]
	}
	task := task{name: steps[0].Tool, summary: fmt.Sprintf("step %d", run.First), durable: durable}
	if count > 1 {
		task.name, task.summary = fmt.Sprintf("%s and %d more", task.name, count-1), fmt.Sprintf("steps %d to %d", run.First, run.Last)
	}
	return task, run
}

// keptSteps takes kept calls. A local activity stops by itself before one that outsiders can observe.
func (r *stepRun) keptSteps(most int) (task, activities.Run) {
	durable := !activities.Unobservable(r.nextKept)
	if durable && r.named < maxNamed {
		most = 1
	}
	run := activities.Run{First: r.Next, Last: r.Next + min(r.Kept.Calls.Len(), uint32(most)) - 1, Kept: true, UpdateCopies: r.call.Call.UpdateCopies}
	return task{name: "replay " + r.nextKept, summary: fmt.Sprintf("replay from step %d", r.Next), durable: durable}, run
}

func (r *stepRun) runOnce(task task, run activities.Run) (instead *Outcome, err error) {
	run.Turn, run.InlineBytes = r.Turn, r.inline
	if r.call.Call.replays() && len(r.Kept.Calls) > 0 {
		run.InPlaceOf, run.KeptSince = r.Kept.Calls, r.Kept.Since
	}
	r.named++
	response, err := r.execute(task, activities.Request{Run: &run})
	switch {
	case err != nil:
		return nil, err
	case response.Halted:
		_, err := r.undo(r.Next, nil)
		return r.refuseForResidue(), err
	case response.Ran.Recalled != nil:
		return RecalledOutcome(response.Ran.Recalled), nil
	case response.Ran.NoRoom != "":
		return refuse(ResourceExhausted, "%s", response.Ran.NoRoom), nil
	}

	ran, outcome := response.Ran, r.outcome
	for _, output := range ran.Outputs {
		r.inline -= output.Size()
		r.unflushed += 3 * output.Size() // in the marker, and escaped in the reply
	}
	outcome.FirstEntry, outcome.Outputs = cmp.Or(outcome.FirstEntry, ran.FirstEntry), append(outcome.Outputs, ran.Outputs...)
	r.Next, r.nextKept, r.replyKept = r.Next+uint32(len(ran.Outputs)), ran.NextKept, ran.ReplyKept
	r.nextName = ran.NextName
	if len(ran.Waiting.Steps) > 0 {
		outcome.Unreplayed, outcome.KeptAt = ran.Waiting, r.Kept.At
	}
	r.Planner.Tried(r.Next - 1)
	r.wrote = r.wrote || ran.LookUps < len(ran.Outputs)
	if run.InPlaceOf != nil {
		r.useKept(ran)
	}
	switch {
	case ran.Failure != nil:
		outcome.Failure = &Failure{Failure: *ran.Failure}
	case ran.Stale != "":
		outcome.ReplayStopped = fmt.Sprintf("%s was not run: %s", cmp.Or(ran.NextName, trace.Name{Step: r.Next, Tool: ran.NextKept}), ran.Stale)
	case ran.NeedsCaller:
		return r.awaitCaller()
	}
	return nil, nil
}

// remember keeps the reply under the call's id. A crash of the caller is no reply: that step runs again.
func (r *stepRun) remember() error {
	failure := r.outcome.Failure
	if r.call.Call.CallID == "" || r.replyKept || failure != nil && failure.Interrupted {
		return nil
	}
	remember := activities.Remember{CallID: r.call.Call.CallID, Digest: r.call.Stamp.Digest, Outcome: encode(r.outcome)}
	if failure == nil {
		remember.Step, remember.Entry = r.outcome.FirstStep, r.outcome.FirstEntry
	}
	_, err := r.execute(task{name: "keep the reply"}, activities.Request{Remember: &remember})
	return err
}
