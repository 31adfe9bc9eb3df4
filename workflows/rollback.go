package workflows

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/workflows/planner"
)

// manual is the strategy of a move back that somebody asked for.
const manual planner.Strategy = "MANUAL"

// recoverFrom asks the planner how far back a failure takes the transaction, and goes there.
func (t *transaction) recoverFrom(failure *Failure, call *Call, besideKept bool) error {
	began, mode := t.now(), t.mode(failure, call)
	decision := planner.Decision{Strategy: planner.Abort, Reason: fmt.Sprintf("step %d of the plan failed", failure.Step)}
	if !t.Saga {
		decision = t.Planner.Decide(t.Policy, planner.Failure{
			Step:         failure.Step,
			Category:     failure.Category,
			Cause:        failure.Cause,
			Guess:        failure.Guess,
			BadCall:      failure.BadCall,
			LookUp:       failure.LookUp,
			Mode:         mode,
			Written:      failure.Written,
			Irreversible: failure.Irreversible,
		})
	}
	if besideKept {
		decision.Offer = 0 // the kept calls are on offer already
	}
	rewind := activities.Rewind{Strategy: string(decision.Strategy), To: decision.Resume, Offer: decision.Offer}
	switch decision.Strategy {
	case planner.Abort:
		t.Kept, rewind.Outcome, rewind.Reason = kept{}, store.Failed, decision.Reason+". "+failure.Hint
	case planner.GlobalReset:
		t.Kept, rewind.Reason = kept{}, decision.Reason
	default:
		rewind.Reason = failure.Why
		wentBack := decision.Resume < failure.Step
		if wentBack && !call.replays() {
			t.Kept = kept{}
		}
		// A look-up that found nothing is an answer, not a call that is still to be made.
		if !failure.LookUp && !besideKept || call.replays() || wentBack {
			t.keep(activities.Stretch{From: decision.Resume, Until: failure.Step, AsOf: t.Turn})
			failure.KeptUntil = decision.Resume + t.Kept.Calls.Len() - 1
		}
	}
	failure.Reported = decision.Strategy == planner.None && (mode == planner.Report || failure.LookUp)
	if !failure.Reported {
		t.constrain(failure.Hint)
	}

	rewound, _, err := t.goBack(rewind, failure.Hint)
	if err != nil {
		return err
	}
	t.noteMissing(rewound.Ends)
	if decision.Offer != 0 {
		t.Offered = offered{Step: decision.Offer}
	}
	failure.Strategy, failure.Resume, failure.Reason = decision.Strategy, decision.Resume, decision.Reason
	failure.Undone = Undone{Tools: rewound.Tools, Ends: rewound.Ends}
	failure.Offer, failure.Crossed, failure.Residue = decision.Offer, rewound.Crossed, t.Residue.Lines
	if t.needsAttention() {
		failure.Attention = residueNotice(id(t.ctx), t.Residue.Lines)
	}
	failure.LatencyMillis = float64(t.now().Sub(began).Microseconds()) / 1000
	return nil
}

func (t *transaction) mode(failure *Failure, call *Call) planner.Mode {
	switch onFailure := cmp.Or(failure.OnFailure, t.OnFailure); {
	case onFailure == OnFailureReport:
		return planner.Report
	case onFailure == OnFailureRewind:
		return planner.Rewind
	case call.Careful:
		return planner.Careful
	}
	return planner.Guarded
}

// noteMissing records that steps were taken back, given the first and the last of them.
func (t *transaction) noteMissing(ends []trace.Name) {
	if len(ends) > 0 {
		t.Missing, t.Offered = stepsWere(ends)+" undone", offered{}
	}
}

// constrain adds a hint. It makes a new list, since earlier outcomes share the old one.
func (t *transaction) constrain(hint string) {
	if !slices.Contains(t.Constraints, hint) {
		all := append(slices.Clone(t.Constraints), hint)
		t.Constraints = all[max(len(all)-t.MaxConstraints, 0):]
	}
}

// rollback serves a request to go back to a step, or with 0 to undo everything and end.
func (t *transaction) rollback(to uint32, reason string) (*Outcome, error) {
	rewind := activities.Rewind{Strategy: string(manual), To: to, Reason: cmp.Or(reason, "a rollback was asked for")}
	if to == 0 {
		rewind.Outcome = store.RolledBack
	}
	t.Kept, t.Offered, t.Missing = kept{}, offered{}, ""
	_, ran, err := t.goBack(rewind, "")
	return &Outcome{Account: activities.Account{Next: t.Next}, Compensations: ran, Residue: t.Residue.Lines}, err
}

// end undoes everything when no call has asked for it.
func (t *transaction) end(outcome, reason string) (compensations uint32, err error) {
	strategy := manual
	if outcome == store.Failed {
		strategy = planner.Abort
	}
	t.Last = nil
	_, compensations, err = t.goBack(activities.Rewind{Strategy: string(strategy), Outcome: outcome, Reason: reason}, "")
	t.doing = ""
	return compensations, err
}

// goBack takes the journal back, and then whatever the undone steps did outside.
func (t *transaction) goBack(rewind activities.Rewind, hint string) (_ *activities.Rewound, compensations uint32, err error) {
	t.doing = RollingBack
	// The web UI shows a local activity's name and not its summary, so the name tells the story.
	name := moveName(planner.Strategy(rewind.Strategy), rewind.To)
	if hint != "" {
		name += " | " + hint
	}
	// An outcome is for ever, so the history must have it before the store does.
	response, err := t.execute(task{name: name, durable: rewind.Outcome != ""}, activities.Request{Rewind: &rewind})
	if err != nil {
		return nil, 0, err
	}
	if t.Next = rewind.To; t.Outcome == "" && rewind.Outcome != "" {
		t.Outcome, t.Reason = rewind.Outcome, rewind.Reason
	}
	if next := response.Rewound.Next; next != nil || len(t.Residue.Lines) > 0 {
		compensations, err = t.undo(max(rewind.To, 1), next)
	}
	return response.Rewound, compensations, err
}

func moveName(strategy planner.Strategy, to uint32) string {
	switch {
	case strategy == planner.DependencyJump:
		return fmt.Sprintf("jump to step %d", to)
	case strategy == planner.LocalBacktrack:
		return fmt.Sprintf("backtrack to step %d", to)
	case strategy == planner.GlobalReset:
		return "reset to step 1"
	case strategy == planner.Abort:
		return "abort"
	case strategy == planner.None:
		return fmt.Sprintf("report step %d", to)
	case to == 0:
		return "roll back"
	}
	return fmt.Sprintf("roll back to step %d", to)
}

// undo makes one pass, newest first, over the outside actions of the steps
// from `from` on and over any residue. With from 0 nobody is waiting for it.
func (t *transaction) undo(from uint32, next *activities.Pending) (compensations uint32, err error) {
	undo := activities.Undo{From: from, Patient: from > 0}
	for named := 1; ; named++ {
		task := task{name: "undo what is left", durable: true}
		if undo.One = next != nil && named <= maxNamed; undo.One {
			task.name, task.summary = "undo "+next.Tool, fmt.Sprintf("step %d", next.Step)
		}
		if next != nil {
			undo.At = &next.ActionID
		}
		response, err := t.execute(task, activities.Request{Undo: &undo})
		if err != nil {
			return 0, err
		}
		compensations += response.Undone.Ran
		if next, undo.Blocked = response.Undone.Next, response.Undone.Blocked; next == nil {
			if t.Residue = response.Undone.Residue; undo.Patient {
				t.Tendings = 0
			}
			t.scheduleTending()
			return compensations, nil
		}
	}
}
