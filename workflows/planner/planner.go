// Package planner decides where a transaction resumes after a failed step.
//
// It takes facts and returns decisions as data. It has no I/O, clock or
// randomness, so a workflow that replays the same failures gets the same answers.
package planner

import (
	"fmt"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// Mode is how freely a failure may be answered by undoing other steps.
type Mode int

// The modes.
const (
	// Guarded makes every certain jump, and every guess that takes back no outside write.
	Guarded Mode = iota
	// Careful makes only a certain jump that takes back no outside write.
	Careful
	// Rewind makes every move.
	Rewind
	// Report makes none.
	Report
)

// Failure is what is known about a failed step.
type Failure struct {
	Step     uint32
	Category hints.Category
	// Cause is the earliest step that the suspect value came from, or 0.
	Cause uint32
	// BadCall marks an unknown tool, or a malformed or schema-invalid call.
	BadCall bool
	// Guess means that nothing proves the cause.
	Guess bool
	// LookUp marks a call that only reads.
	LookUp bool
	Mode   Mode
	// Written is the latest standing step that changed something outside the store, or 0.
	Written uint32
	// Irreversible is the latest standing step that cannot be undone, or 0.
	Irreversible uint32
}

// State is what the planner remembers of one transaction. The zero value is
// ready to use, and its JSON stays under 40 KB however many steps fail.
type State struct {
	// Furthest is the furthest step ever tried. It survives resets.
	Furthest uint32 `json:"furthest,omitempty"`
	// Resets counts the global resets so far.
	Resets uint32 `json:"resets,omitempty"`

	// The rest starts again at each reset.

	// Spent is the sum of the costs of jumps and backtracks. It never passes the budget.
	Spent uint64 `json:"spent,omitempty"`
	// Failures counts each step's failures, and Jumps the jumps to each step.
	Failures tally `json:"failures,omitempty"`
	Jumps    tally `json:"jumps,omitempty"`
}

// Tried records that a step was tried, which may raise the budget.
func (s *State) Tried(step uint32) { s.Furthest = max(s.Furthest, step) }

// Decide records a failure and answers it.
func (s *State) Decide(p txn.Limits, f Failure) txn.Decision {
	s.Tried(f.Step)
	if f.Mode == Report || f.Mode == Careful && f.LookUp {
		return txn.Decision{Strategy: txn.None, Resume: f.Step}
	}
	after := *s
	move := after.climb(p, f)
	switch {
	case f.allows(move):
		*s = after
		return move
	case f.Mode == Careful && !p.Own:
		return txn.Decision{Strategy: txn.None, Resume: f.Step, Offer: f.offer()}
	case p.MaxLocalDepth == 0 && p.MaxGlobalResets == 0:
		return txn.Decision{Strategy: txn.Abort, Reason: fmt.Sprintf("step %d failed, and the policy allows no backtrack and no reset", f.Step)}
	case f.Mode == Guarded:
		return s.stay(p, f, txn.LocalBacktrack)
	case move.Strategy == txn.Abort && s.Resets >= p.MaxGlobalResets:
		return move
	case move.Strategy != txn.GlobalReset:
		// The move counts against the transaction's limits although it is not made.
		s.Failures, s.Jumps = after.Failures, after.Jumps
	}
	return s.stay(p, f, txn.None)
}

// allows reports whether the failure's mode lets a move be made.
func (f Failure) allows(move txn.Decision) bool {
	proven := move.Strategy == txn.DependencyJump && !f.Guess
	switch f.Mode {
	case Careful:
		return proven && f.Written < f.Cause
	case Guarded:
		return proven || f.Written < max(move.Resume, 1)
	default:
		return true
	}
}

// offer is the cause, if replacing it could help and can be done.
func (f Failure) offer() uint32 {
	if f.Cause <= f.Irreversible || f.Cause >= f.Step || undoingCannotHelp(f.Category) {
		return 0
	}
	return f.Cause
}

// stay resumes at the failed step, for one unit of the budget.
func (s *State) stay(p txn.Limits, f Failure, strategy txn.Strategy) txn.Decision {
	switch {
	case s.spend(p, 1):
		return txn.Decision{Strategy: strategy, Resume: f.Step, Offer: f.offer()}
	case undoingCannotHelp(f.Category):
		return txn.Decision{Strategy: txn.Abort, Reason: fmt.Sprintf("%s, and starting over cannot cure %s", s.overBudget(p, f), f.Category)}
	}
	return txn.Decision{Strategy: txn.Abort, Reason: s.overBudget(p, f)}
}

// climb finds the first rung of the ladder that applies: a jump, a backtrack, a reset, the abort.
func (s *State) climb(p txn.Limits, f Failure) txn.Decision {
	if p.MaxLocalDepth > 0 && undoingCannotHelp(f.Category) {
		return s.stay(p, f, txn.LocalBacktrack)
	}
	s.Failures = s.Failures.plusOne(f.Step)
	depth := s.Failures.count(f.Step)
	switch {
	case 0 < f.Cause && f.Cause < f.Step && s.Jumps.count(f.Cause) < max(p.MaxLocalDepth, 1):
		s.Jumps = s.Jumps.plusOne(f.Cause)
		return s.rewind(p, f, txn.DependencyJump, f.Cause)
	case depth > p.MaxLocalDepth:
		return s.startOver(p, f, fmt.Sprintf("step %d failed with no backtrack left (max_local_depth is %d)", f.Step, p.MaxLocalDepth))
	case f.BadCall:
		return s.rewind(p, f, txn.LocalBacktrack, f.Step)
	default:
		return s.rewind(p, f, txn.LocalBacktrack, f.Step-min(depth, f.Step))
	}
}

// undoingCannotHelp reports whether the fault lies outside the transaction's steps.
func undoingCannotHelp(category hints.Category) bool {
	switch category {
	case hints.Authentication, hints.RateLimited, hints.Timeout, hints.ConnectionFailure, hints.HTTPServerError:
		return true
	default:
		return false
	}
}

// rewind goes back to target, or as near to it as can be undone, if the budget allows.
func (s *State) rewind(p txn.Limits, f Failure, strategy txn.Strategy, target uint32) txn.Decision {
	target = min(max(target, f.Irreversible+1), f.Step)
	if !s.spend(p, f.Step-target+1) {
		return s.startOver(p, f, s.overBudget(p, f))
	}
	return txn.Decision{Strategy: strategy, Resume: target}
}

func (s *State) spend(p txn.Limits, cost uint32) bool {
	total := s.Spent + uint64(cost)
	if total > budget(p, s.Furthest) {
		return false
	}
	s.Spent = total
	return true
}

func (s *State) overBudget(p txn.Limits, f Failure) string {
	return fmt.Sprintf("step %d failed and another try would pass the replay budget (%d of %d spent)", f.Step, s.Spent, budget(p, s.Furthest))
}

// startOver resets if it can, and otherwise aborts.
func (s *State) startOver(p txn.Limits, f Failure, why string) txn.Decision {
	switch {
	case s.Resets >= p.MaxGlobalResets:
		return txn.Decision{Strategy: txn.Abort, Reason: fmt.Sprintf("%s, and no reset is left (max_global_resets is %d)", why, p.MaxGlobalResets)}
	case f.Irreversible > 0:
		return txn.Decision{Strategy: txn.Abort, Reason: fmt.Sprintf("%s, and a reset cannot undo the irreversible step %d", why, f.Irreversible)}
	}
	*s = State{Furthest: s.Furthest, Resets: s.Resets + 1}
	return txn.Decision{Strategy: txn.GlobalReset, Resume: 1, Reason: why}
}
