package txn

import (
	"fmt"

	"github.com/agenttx-go/agenttx/internal/errinfo"
)

// offered is a step whose replacement may cross outside writes, since the agent has been given their list.
type offered struct {
	Step uint32 `json:"step"`
	// RequestID is of the refused request that made the offer. If that comes again, its reply was lost.
	RequestID string `json:"request_id,omitempty"`
}

// Vetted is all that speaks against a replacement, found while nothing has been undone for it.
type Vetted struct {
	// Repeated answers a model's call that must not run again.
	Repeated *Outcome
	// Fault is the hint for a call that is malformed.
	Fault string
	// Obstacle says what stands in the way, such as a step that cannot be undone.
	Obstacle string
	// Crossed are the outside writes after the step.
	Crossed Listed
}

// MakeWay undoes the step that the call replaces and the later ones, and keeps
// their calls, unless something speaks against that.
func (s *State) MakeWay(vetted Vetted, rewind Rewind) {
	d, step := s.Doing, s.Doing.Call.Replaces
	if instead := s.objectTo(vetted); instead != nil {
		s.Stop(instead)
		return
	}
	d.Phase, d.Outcome.FirstStep = running, step
	if step == s.Next {
		return
	}

	last, lookUps := s.Next-1, s.Next
	if len(s.Kept.Calls) > 0 {
		lookUps = s.Kept.At
	}
	// At that step the call stands in for the first kept one, and the look-ups that took its number go.
	if step != lookUps {
		s.keep(Stretch{From: max(step, lookUps), Until: last, AsOf: s.Turn - 1, Aside: true})
		s.keep(Stretch{From: step, Until: lookUps - 1, AsOf: s.Turn - 1})
	}
	undone, _ := s.goBack(Move{Strategy: Manual, To: step, Reason: fmt.Sprintf("step %d is replaced", step)}, rewind)
	d.Outcome.Replaced = &undone
	s.noteMissing(undone.Ends)
}

// objectTo says why a replacement changes nothing, or is nil.
func (s *State) objectTo(vetted Vetted) *Outcome {
	call := &s.Doing.Call
	// A call that was already waiting cannot have been sent in answer to the offer.
	accepted := s.Offered.Step == call.Replaces && s.Doing.Behind == (Setbacks{}) && (call.RequestID == "" || call.RequestID != s.Offered.RequestID)
	switch {
	case vetted.Repeated != nil:
		return vetted.Repeated
	case vetted.Fault != "":
		return Refuse(InvalidArgument, "step %d was not replaced, and nothing was undone. %s", call.Replaces, vetted.Fault)
	case vetted.Obstacle != "":
		return Refuse(FailedPrecondition, "step %d was not replaced, and nothing was undone. %s", call.Replaces, vetted.Obstacle)
	case s.Kept.Calls.Len() > 1 && s.Kept.At < call.Replaces && call.Replaces < s.Next:
		return Refuse(FailedPrecondition, "step %d was not replaced: it is a look-up, made while undone steps wait to run again. "+
			"Send a look-up as a new call, or replace step %d to go on with those", call.Replaces, s.Kept.At)
	case len(vetted.Crossed.Steps) > 0 && !accepted:
		s.Offered = offered{Step: call.Replaces, RequestID: call.RequestID}
		andFailed := ""
		if len(s.Kept.Calls) > 0 {
			andFailed = ", and then run what has failed or been undone since"
		}
		return RefuseFor(errinfo.Info{Reason: errinfo.NotOffered}, fmt.Sprintf(
			"nothing was changed yet. Replacing step %d would also undo and repeat %s%s. If that is what you want, send the same call again",
			call.Replaces, listSteps(vetted.Crossed), andFailed))
	}
	return nil
}
