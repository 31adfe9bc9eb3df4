package workflows

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/workflows/planner"
)

// decide asks the planner how far back a failure takes the transaction.
func (t *transaction) decide() error {
	undecided := t.progress.Undecided
	if undecided == nil {
		return t.ask("catch up", session.Command{})
	}
	command := session.Command{Due: t.progress.Due}
	command.Decision, command.Planner = Decide(*undecided)
	// The web UI shows a local activity's name and not its summary, so the name tells the story.
	return t.ask(txn.MoveName(command.Decision.Strategy, command.Decision.Resume)+" | "+undecided.Fault.Hint, command)
}

// Decide answers a failure, and returns what the planner must remember.
//
//workflowcheck:ignore the planner's state has no map, and decoding depends on the text alone
func Decide(undecided txn.Undecided) (txn.Decision, json.RawMessage) {
	fault := undecided.Fault
	if undecided.Rules.AllOrNothing {
		return txn.Decision{Strategy: txn.Abort, Reason: fmt.Sprintf("step %d of the plan failed", fault.Step)}, undecided.Planner
	}
	var state planner.State
	_ = json.Unmarshal(undecided.Planner, &state) // it is empty before the first decision
	state.Tried(undecided.Furthest)
	decision := state.Decide(undecided.Rules.Limits, planner.Failure{
		Step:         fault.Step,
		Category:     hints.Category(fault.Category),
		Cause:        fault.Cause,
		Guess:        fault.Guess,
		BadCall:      fault.BadCall,
		LookUp:       fault.LookUp,
		Mode:         modeFor(undecided),
		Written:      fault.Written,
		Irreversible: fault.Irreversible,
	})
	return decision, txn.Encode(state)
}

func modeFor(undecided txn.Undecided) planner.Mode {
	switch onFailure := cmp.Or(undecided.Fault.OnFailure, undecided.Rules.OnFailure); {
	case onFailure == txn.OnFailureReport:
		return planner.Report
	case onFailure == txn.OnFailureRewind:
		return planner.Rewind
	case undecided.Careful:
		return planner.Careful
	}
	return planner.Guarded
}
