package upgrade

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/workflows"
)

// storeState gives a transaction the state that its workflow had.
func (p *past) storeState(tx *store.Tx) {
	header := tx.Header
	state := &txn.State{Facts: txn.Facts{ID: header.Id, Rules: p.rules, Turn: max(p.carried.Turn, 1), Outcome: header.Outcome}}
	if header.Outcome == "" {
		state.Next = tx.Steps() + 1
	}
	waiting, begun := p.waitingCalls(tx), begunAction(tx)
	p.replayJournal(tx, state, len(p.calls)-len(waiting))
	if p.cancelled {
		state.Ending = &txn.Ending{Outcome: txn.RolledBack, Reason: "the workflow was cancelled", Cancelled: true}
	}

	if begun != nil && header.Outcome == "" {
		// It is taken up in the same turn, so that it is the same execution.
		var request *txn.Request
		request, waiting = requestFor(begun, waiting)
		state.Turn, request.Call.StepID, request.Behind = begun.Turn-1, state.Next, txn.Setbacks{}
		state.Admit(request, txn.Known{})
		tx.SetRequest(request)
	} else if from := max(state.Next, 1); header.Outcome != txn.Committed && hasUndosToCome(tx, from) {
		state.Undoing = &txn.Undoing{From: from}
	}
	for _, request := range waiting {
		if tx.Receive(request); request.Behind != (txn.Setbacks{}) {
			state.Inbox.Tell(request.Behind, header.Received)
		}
	}
	if p.last != nil {
		tx.SetLastReply(p.last)
	}
	for id := range tx.StandingActions(1) {
		state.Turn = max(state.Turn, id.Turn)
		break
	}
	for action := range tx.ToUndo(nil) {
		state.Turn = max(state.Turn, action.Turn)
		break
	}
	if begun == nil {
		// A turn that left nothing in the journal may still have given out a key.
		state.Turn = max(state.Turn, p.carried.Turn+uint64(len(p.calls))) + 1
	}
	header.Turn, header.Heard, header.Unseen = state.Turn, tx.Length(), true
	header.HasFiles = true // it may have
	tx.MarkActive()
	tx.SetState(txn.Encode(state))
	tx.SetSetup(&record.Setup{Metadata: tx.Setup().Metadata, Rules: txn.Encode(p.rules)})
}

// replayJournal works out the constraints, the planner's counters and the kept calls, after so many of the run's calls.
func (p *past) replayJournal(tx *store.Tx, state *txn.State, served int) {
	// Only the history says whether the latest call was a repair. Of earlier ones, only a replayed step proves it.
	var latest *call
	for _, c := range p.calls[:served] {
		if !c.refused && c.Kind != txn.Commit {
			latest = c
		}
	}
	var until uint32
	var since uint64
	var failed *record.Entry
	rules := p.rules
	rules.OnFailure, rules.AllOrNothing = txn.OnFailureRewind, false // format 1 made every move
	for id := uint32(1); id <= tx.Length(); id++ {
		entry := tx.Entry(id)
		if entry.Decision == nil {
			state.Turn, state.Furthest = max(state.Turn, entry.Turn), max(state.Furthest, entry.Step)
			isLast := id == tx.Length() || id+1 == tx.Length() && entry.Failure != nil
			if until != 0 && !entry.Replayed && !tx.Entry(id+1).Replayed && (!isLast || latest == nil || !latest.Call.Replay) {
				until, since, state.Kept.Dropped = 0, 0, entry.Step < until
			}
			failed, state.Tripped, state.Missing = entry, entry.Failure != nil, ""
			continue
		}
		strategy := txn.StrategyOf(entry.Decision.Strategy)
		if strategy != txn.DependencyJump && strategy != txn.LocalBacktrack {
			until, since = 0, 0
		}
		if strategy == txn.Manual || failed.GetFailure() == nil {
			state.Missing = ""
			continue
		}
		failure := failed.Failure
		_, remembered := workflows.Decide(txn.Undecided{Rules: rules, Furthest: state.Furthest, Planner: tx.Planner(), Fault: txn.Fault{
			Step: failed.Step, Category: failure.Category, Cause: failure.CauseStep, BadCall: failed.BadCall, Irreversible: failed.Irreversible,
		}})
		tx.SetPlanner(remembered)
		if state.Constrain(failure.Hint); strategy == txn.GlobalReset {
			state.Resets++
		} else {
			until, since, state.Kept.Dropped = max(until, failed.Step), cmp.Or(since, failed.Turn), false
		}
		if to := entry.Decision.ToStep; to < failed.Step {
			state.Missing = fmt.Sprintf("the steps from %d on were undone", to)
		}
	}
	if latest == nil && p.carried.Turn > 0 {
		until, since, state.Tripped = p.carried.Kept.Until, p.carried.Kept.Since, p.carried.Tripped
	}
	if served > 0 && p.mayHaveRefused(tx, served) {
		state.Tripped = true
	}
	if state.Outcome == "" && until >= state.Next {
		state.Kept.Calls, state.Kept.At, state.Kept.Since = txn.Kept{{From: state.Next, Until: until, AsOf: state.Turn}}, state.Next, since
		state.Kept.Dropped = false
	}
}

// begunAction returns the action of a step that has no entry yet, or nil.
func begunAction(tx *store.Tx) *record.Action {
	for id := range tx.StandingActions(tx.Steps() + 1) {
		if id.Step == tx.Steps()+1 && tx.At(id.Step).Turn != id.Turn {
			return tx.Action(id)
		}
		break
	}
	return nil
}

func hasUndosToCome(tx *store.Tx, from uint32) bool {
	for range tx.StandingActions(from) {
		return true
	}
	return false
}

// requestFor finds the request that an action belongs to, and takes it from those that wait.
func requestFor(action *record.Action, waiting []*txn.Request) (*txn.Request, []*txn.Request) {
	if entry := action.Entry; entry != nil {
		// A long saga's step, which its workflow had not seen.
		request := txn.NewRequest(txn.OneStep, txn.Call{Step: stepOf(entry.Call), CallID: entry.CallId}, txn.ByAPI)
		return request, slices.DeleteFunc(waiting, func(other *txn.Request) bool { return other.Call.CallID == entry.CallId })
	}
	if len(waiting) > 0 && waiting[0].Fault == "" {
		if steps := stepsOf(waiting[0]); len(steps) > 0 && steps[0].Tool == action.Tool && waiting[0].Call.CallID == action.CallId {
			return waiting[0], waiting[1:]
		}
	}
	// A replayed step, after which the replay goes on.
	step := txn.Step{Tool: action.Tool, Arguments: []byte(action.Arguments), Declared: action.Declared, Literal: true}
	return txn.NewRequest(txn.OneStep, txn.Call{Step: step, Replay: true}, txn.ByAPI), waiting
}

func stepOf(call *record.Call) txn.Step {
	return txn.Step{Tool: call.Tool, Arguments: []byte(call.Arguments), Context: call.Context, OnFailure: call.OnFailure, Declared: call.Declared}
}
