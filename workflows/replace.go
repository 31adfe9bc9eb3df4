package workflows

import (
	"cmp"
	"fmt"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/internal/errinfo"
)

// offered is a step whose replacement may cross outside writes, since the agent has been given their list.
type offered struct {
	Step uint32 `json:"step"`
	// RequestID is of the refused request that made the offer. If that comes again, its reply was lost.
	RequestID string `json:"request_id,omitempty"`
}

// makeWay undoes the step that the call replaces and the later ones, and keeps
// their calls. It returns an outcome if the call must not run.
func (r *stepRun) makeWay() (instead *Outcome, err error) {
	call, step := &r.call.Call, r.call.Call.Replaces
	_, run := r.ownSteps(call.list(Step), 0)
	run.First, run.Last, run.Digest, run.InlineBytes = step, step, r.call.Stamp.Digest, r.inline
	response, err := r.execute(task{name: fmt.Sprintf("check the replacement of step %d", step)}, activities.Request{Vet: &activities.Vet{Run: run}})
	if err != nil {
		return nil, err
	}
	if response.Halted {
		_, err := r.undo(r.Next, nil)
		return r.refuseForResidue(), err
	}
	if instead := r.objectTo(response.Vetted); instead != nil {
		return instead, nil
	}
	r.parked = cmp.Or(response.Vetted.Parked, r.parked)
	r.outcome.FirstStep = step
	if step == r.Next {
		return nil, nil
	}

	last, lookUps := r.Next-1, r.Next
	if len(r.Kept.Calls) > 0 {
		lookUps = r.Kept.At
	}
	// At that step the call stands in for the first kept one, and the look-ups that took its number go.
	if step != lookUps {
		r.keep(activities.Stretch{From: max(step, lookUps), Until: last, AsOf: r.Turn - 1, Aside: true})
		r.keep(activities.Stretch{From: step, Until: lookUps - 1, AsOf: r.Turn - 1})
	}
	rewound, _, err := r.goBack(activities.Rewind{Strategy: string(manual), To: step, Reason: fmt.Sprintf("step %d is replaced", step)}, "")
	if err != nil {
		return nil, err
	}
	r.doing = Executing
	r.outcome.Replaced = &Undone{Tools: rewound.Tools, Ends: rewound.Ends}
	r.noteMissing(rewound.Ends)
	if r.needsAttention() {
		return r.refusedAfterUndoing(r.refuseForResidue()), nil
	}
	return nil, nil
}

// objectTo says why a replacement changes nothing, or is nil.
func (r *stepRun) objectTo(vetted *activities.Vetted) *Outcome {
	call, behind := &r.call.Call, r.call.Stamp.Behind
	// A call that was already waiting cannot have been sent in answer to the offer.
	accepted := r.Offered.Step == call.Replaces && behind == (Setbacks{}) && (call.RequestID == "" || call.RequestID != r.Offered.RequestID)
	switch {
	case vetted.Recalled != nil:
		return RecalledOutcome(vetted.Recalled)
	case vetted.NoRoom != "":
		return refuse(ResourceExhausted, "%s", vetted.NoRoom)
	case vetted.Fault != "":
		return refuse(InvalidArgument, "step %d was not replaced, and nothing was undone. %s", call.Replaces, vetted.Fault)
	case vetted.Obstacle != "":
		return refuse(FailedPrecondition, "step %d was not replaced, and nothing was undone. %s", call.Replaces, vetted.Obstacle)
	case r.Kept.Calls.Len() > 1 && r.Kept.At < call.Replaces && call.Replaces < r.Next:
		return refuse(FailedPrecondition, "step %d was not replaced: it is a look-up, made while undone steps wait to run again. "+
			"Send a look-up as a new call, or replace step %d to go on with those", call.Replaces, r.Kept.At)
	case len(vetted.Crossed.Steps) > 0 && !accepted:
		r.Offered = offered{Step: call.Replaces, RequestID: call.RequestID}
		andFailed := ""
		if len(r.Kept.Calls) > 0 {
			andFailed = ", and then run what has failed or been undone since"
		}
		return refuseFor(errinfo.Info{Reason: errinfo.NotOffered}, fmt.Sprintf(
			"nothing was changed yet. Replacing step %d would also undo and repeat %s%s. If that is what you want, send the same call again",
			call.Replaces, listSteps(vetted.Crossed), andFailed))
	}
	return nil
}

// refusedAfterUndoing adds to a refusal that the steps were already taken back for the call.
func (r *stepRun) refusedAfterUndoing(instead *Outcome) *Outcome {
	if replaced := r.outcome.Replaced; replaced != nil && instead.Refusal != nil {
		instead.Replaced = replaced
		instead.Refusal.Message += fmt.Sprintf(". The replacement has not run, but %s taken back for it", stepsWere(replaced.Ends))
	}
	return instead
}
