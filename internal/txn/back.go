package txn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/internal/errinfo"
)

// Move takes the journal back. What the undone steps did outside is left to the undos that follow.
type Move struct {
	// None is not recorded.
	Strategy Strategy
	// To is the step to resume at. With Outcome it is 0, and the transaction has ended.
	To              uint32
	Outcome, Reason string
	// Offer is a step that the agent will be offered to replace.
	Offer uint32
}

// Rewind makes a move in the journal. crossed is what replacing the offered step would undo and repeat.
type Rewind func(Move) (undone Undone, crossed Listed)

// Undoing is one pass, newest first, over the outside actions of the steps from From on, and over any residue.
type Undoing struct {
	// From is 0 for residue alone. Nobody waits for such a pass.
	From uint32 `json:"from,omitempty"`
	// OnlyStep and OnlyTurn name one earlier step's action that is undone too.
	OnlyStep uint32 `json:"only_step,omitempty"`
	OnlyTurn uint64 `json:"only_turn,omitempty"`
	// Ran counts the undos that have succeeded in it.
	Ran uint32 `json:"ran,omitempty"`
}

// Undecided is what the planner needs to know.
type Undecided struct {
	Fault   Fault `json:"fault"`
	Rules   Rules `json:"rules"`
	Careful bool  `json:"careful,omitempty"`
	// Furthest is the furthest step that has stood, and Planner what the last decision left.
	Furthest uint32          `json:"furthest,omitempty"`
	Planner  json.RawMessage `json:"planner,omitempty"`
}

// Decision is the planner's answer to a failure.
type Decision struct {
	Strategy Strategy `json:"strategy"`
	// Resume is the next step to run: it and all later ones are undone. It is
	// 1 for a reset and 0 for an abort.
	Resume uint32 `json:"resume"`
	// Reason tells people why there was a reset or an abort.
	Reason string `json:"reason,omitempty"`
	// Offer is a step that the agent may want to replace, or 0.
	Offer uint32 `json:"offer,omitempty"`
}

// Undecided is valid while the work is Decide.
func (s *State) Undecided() Undecided {
	return Undecided{Fault: s.Doing.Outcome.Failure.Fault, Rules: s.Rules, Careful: s.Doing.Call.Careful, Furthest: s.Furthest}
}

// Decided carries out the planner's decision.
func (s *State) Decided(decision Decision, rewind Rewind) {
	d, failure := s.Doing, s.Doing.Outcome.Failure
	besideKept := d.besideKept()
	if besideKept {
		decision.Offer = 0 // the kept calls are on offer already
	}
	move := Move{Strategy: decision.Strategy, To: decision.Resume, Offer: decision.Offer, Reason: failure.Why}
	switch decision.Strategy {
	case Abort:
		s.Kept, move.Outcome, move.Reason = kept{}, Failed, decision.Reason+". "+failure.Hint
	case GlobalReset:
		s.Kept, move.Reason = kept{}, decision.Reason
		s.Resets++
	default:
		wentBack := decision.Resume < failure.Step
		if wentBack && !d.Call.replays() {
			s.Kept = kept{}
		}
		// A look-up that found nothing is an answer, not a call that is still to be made.
		if !failure.LookUp && !besideKept || d.Call.replays() || wentBack {
			s.keep(Stretch{From: decision.Resume, Until: failure.Step, AsOf: s.Turn})
			failure.KeptUntil = decision.Resume + s.Kept.Calls.Len() - 1
		}
	}
	failure.Reported = decision.Strategy == None && (cmp.Or(failure.OnFailure, s.OnFailure) == OnFailureReport || failure.LookUp)
	if !failure.Reported {
		s.Constrain(failure.Hint)
	}

	failure.Undone, failure.Crossed = s.goBack(move, rewind)
	s.noteMissing(failure.Ends)
	if decision.Offer != 0 {
		s.Offered = offered{Step: decision.Offer}
	}
	failure.Strategy, failure.Resume, failure.Reason, failure.Offer = decision.Strategy, decision.Resume, decision.Reason, decision.Offer
	d.Phase = answering
}

// noteMissing records that steps were taken back, given the first and the last of them.
func (s *State) noteMissing(ends []Name) {
	if len(ends) > 0 {
		s.Missing, s.Offered = stepsWere(ends)+" undone", offered{}
	}
}

// Constrain adds a hint. It makes a new list, since earlier outcomes share the old one.
func (s *State) Constrain(hint string) {
	if !slices.Contains(s.Constraints, hint) {
		all := append(slices.Clone(s.Constraints), hint)
		s.Constraints = all[max(len(all)-s.MaxConstraints, 0):]
	}
}

// RollBack serves the request in progress: to go back to a step or, with 0, to undo everything and end.
func (s *State) RollBack(rewind Rewind) {
	call := &s.Doing.Call
	move := Move{Strategy: Manual, To: call.ToStep, Reason: cmp.Or(call.Reason, "a rollback was asked for")}
	if move.To == 0 {
		move.Outcome = RolledBack
	}
	s.Kept, s.Offered, s.Missing, s.Doing.Phase = kept{}, offered{}, "", answering
	s.goBack(move, rewind)
}

// EndAs decides to undo everything, unless the transaction has ended or is about to.
func (s *State) EndAs(ending Ending) {
	if s.Outcome == "" && s.Ending == nil {
		s.Ending = &ending
	}
}

// End carries out the Ending.
func (s *State) End(rewind Rewind) {
	move := Move{Strategy: Manual, Outcome: s.Ending.Outcome, Reason: s.Ending.Reason}
	if move.Outcome == Failed {
		move.Strategy = Abort
	}
	s.setLast(nil)
	s.goBack(move, rewind)
}

func (s *State) goBack(move Move, rewind Rewind) (undone Undone, crossed Listed) {
	if s.Outcome == "" {
		undone, crossed = rewind(move)
		s.Furthest, s.Next = max(s.Furthest, s.Next-1), move.To
		s.Blanks = slices.DeleteFunc(slices.Clone(s.Blanks), func(step uint32) bool { return step >= move.To })
		if move.Outcome != "" {
			s.Outcome, s.Reason = move.Outcome, move.Reason
		}
	}
	s.Undoing = &Undoing{From: max(move.To, 1)}
	return undone, crossed
}

// Undid ends the pass of undos, once Residue is up to date.
func (s *State) Undid() {
	if s.Doing != nil && s.Doing.Kind == Rollback {
		s.Doing.Outcome.Compensations = s.Undoing.Ran
	}
	s.Undoing = nil
}

// Retry tries again whatever is left to undo or deliver.
func (s *State) Retry() {
	if len(s.Residue.Lines) > 0 {
		s.Undoing = &Undoing{}
	}
	s.Delivering = len(s.Delivery.Errors) > 0
}

// Published takes in that the commit in progress has succeeded.
func (s *State) Published(effects bool) {
	s.Doing.Outcome.Committed, s.Doing.Phase = s.Next-1-uint32(len(s.Blanks)), answering
	s.Outcome, s.Next, s.Delivering = Committed, 0, effects
}

// FileTaken is the refusal of a commit whose file was used while the transaction was idle.
func FileTaken(how string) *Outcome {
	taken := Refuse(Aborted, "commit conflict, for which nothing was undone. %s", how)
	taken.Refusal.Reason = errinfo.FileTaken
	return taken
}

// MoveName is how the history names a move.
func MoveName(strategy Strategy, to uint32) string {
	switch {
	case strategy == DependencyJump:
		return fmt.Sprintf("jump to step %d", to)
	case strategy == LocalBacktrack:
		return fmt.Sprintf("backtrack to step %d", to)
	case strategy == GlobalReset:
		return "reset to step 1"
	case strategy == Abort:
		return "abort"
	case strategy == None:
		return fmt.Sprintf("report step %d", to)
	case to == 0:
		return "roll back"
	}
	return fmt.Sprintf("roll back to step %d", to)
}
