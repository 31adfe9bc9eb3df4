package txn

import (
	"cmp"
	"fmt"
	"slices"
)

// maxReplayed is how many kept calls one reply can list.
const maxReplayed = 10_000

// Upcoming is the next step of the call in progress.
type Upcoming struct {
	// Own is the step as it was sent, or nil if a kept call is to be replayed.
	Own *Step
	// InPlaceOf starts with the kept call whose place the step takes, or is empty.
	InPlaceOf Kept
	// PassedBy are kept calls that the step leaves alone, of which the agent must be told.
	PassedBy Kept
}

// Upcoming is valid while the work is RunSteps.
func (s *State) Upcoming() (next Upcoming) {
	d := s.Doing
	if steps, done := d.steps(), s.stepsDone(); done < len(steps) {
		next.Own = &steps[done]
	}
	if d.Call.replays() {
		next.InPlaceOf = s.Kept.Calls
	} else if s.Kept.Calls.Len() > 1 && d.Outcome.Unreplayed.Steps == nil {
		// A single kept call is one that failed, and any write may take its place.
		next.PassedBy = s.Kept.Calls
	}
	return next
}

// MaxFollowing is how many look-ups may run beside one.
const MaxFollowing = 15

// Following lists the first calls that are known to come after the upcoming step. Those of a batch have no ids.
func (s *State) Following() (calls []Call) {
	d := s.Doing
	if d.Call.replays() {
		return nil
	} else if d.Kind == OneStep {
		return d.Call.Following
	}
	rest := d.steps()[s.stepsDone()+1:]
	for _, step := range rest[:min(len(rest), MaxFollowing)] {
		calls = append(calls, Call{Step: step})
	}
	return calls
}

func (s *State) stepsDone() int { return int(s.Next - s.Doing.Outcome.FirstStep) }

// Result is a step that has been put in the journal.
type Result struct {
	Entry  uint32
	LookUp bool
	// Blank means that it stands in again for a step that was undone alone.
	Blank bool
	// Fault is set if it failed.
	Fault *Fault
	// Updated says which of a replayed call's copies were updated.
	Updated string
	// NoRepair means that it did not take the kept call's place, since that had been sent again.
	NoRepair bool
	// PassedBy lists Upcoming.PassedBy, if the step wrote or failed.
	PassedBy Listed
}

// Stepped takes in the result of the upcoming step.
func (s *State) Stepped(result Result) {
	d, outcome := s.Doing, &s.Doing.Outcome
	if result.Updated != "" && len(outcome.Updated) < MaxListed {
		outcome.Updated = append(slices.Clone(outcome.Updated), fmt.Sprintf("step %d has %s", s.Next, result.Updated))
	}
	if len(result.PassedBy.Steps) > 0 {
		outcome.Unreplayed, outcome.KeptAt = result.PassedBy, s.Kept.At
	}
	if result.Fault != nil {
		outcome.Failure = &Failure{Fault: *result.Fault}
	} else {
		if result.Blank {
			s.Blanks = append(slices.Clone(s.Blanks), s.Next)
		}
		s.Next++
		outcome.FirstEntry, d.Wrote = cmp.Or(outcome.FirstEntry, result.Entry), d.Wrote || !result.LookUp
	}
	// A kept call that failed is kept anew, once the failure is decided.
	if d.Call.replays() && len(s.Kept.Calls) > 0 {
		s.Kept.Calls, s.Kept.At = s.Kept.Calls.After(1), s.Next
	}
	if result.NoRepair {
		s.Kept = kept{Dropped: true}
	}
	if more := s.stepsDone() < len(d.steps()) || d.Call.replays() && len(s.Kept.Calls) > 0; result.Fault != nil || !more {
		s.endSteps()
	}
}

// AdmitReplay says that a kept call is next, and reports whether it may run. stale says why it may not.
func (s *State) AdmitReplay(call Name, stale string) bool {
	s.Doing.NextKept = call
	if stale == "" && s.stepsDone() > maxReplayed {
		stale = "one reply lists no more"
	}
	if stale != "" {
		s.Doing.Outcome.ReplayStopped = fmt.Sprintf("%s was not run: %s", call, stale)
		s.endSteps()
	}
	return stale == ""
}

func (s *State) endSteps() {
	d := s.Doing
	s.updateKept()
	s.Tripped, d.Phase = d.Outcome.Failure != nil || d.Outcome.CutShort, answering
	if d.Outcome.Failure != nil {
		d.Phase = deciding
	}
}

// Obstacle is the refusal of a call that must take no more steps, or nil.
func (s *State) Obstacle() *Outcome {
	switch {
	case s.Ending != nil:
		return &Outcome{Refusal: Ended(s.Ending.Outcome, s.Ending.Reason)}
	case s.NeedsAttention():
		return s.refuseForResidue()
	}
	return nil
}

// Yield is the refusal of a call that waits for something while a rollback waits behind it.
func Yield(awaited string) *Outcome {
	yielded := Refuse(FailedPrecondition, "this call was waiting for %s, and was refused for a rollback", awaited)
	yielded.Yielded = true
	return yielded
}

// Stop ends the call in progress early. instead is its answer, unless some of its steps have succeeded.
func (s *State) Stop(instead *Outcome) {
	d := s.Doing
	// An earlier try of its next step may have happened.
	if s.Outcome == "" && (d.Phase == running || d.Phase == deciding) {
		s.Undoing = &Undoing{From: s.Next}
	}
	if d.Phase == running && s.stepsDone() > 0 {
		d.Outcome.CutShort, d.Outcome.Yielded = true, instead.Yielded
		s.endSteps()
		return
	}
	replaced := d.Outcome.Replaced
	d.Outcome, d.Phase = *instead, answering
	if replaced != nil && instead.Refusal != nil {
		d.Outcome.Replaced = replaced
		instead.Refusal.Message += fmt.Sprintf(". The replacement has not run, but %s taken back for it", stepsWere(replaced.Ends))
	}
}
