package upgrade

import (
	"cmp"
	"slices"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/workflows"
)

// player tells a new state what a journal says has happened. It runs nothing.
type player struct {
	tx    *store.Tx
	state *txn.State
	// played is the number of entries that the state has been told of.
	played uint32
	// begun is the action of a step that has no entry yet, until a call is found for it.
	begun *record.Action
}

func newPlayer(tx *store.Tx, rules txn.Rules) *player {
	p := &player{tx: tx, state: &txn.State{ID: tx.Header.Id, Rules: rules, Next: 1}}
	for id := range tx.StandingActions(tx.Steps() + 1) {
		if id.Step == tx.Steps()+1 && tx.At(id.Step).Turn != id.Turn && tx.Header.Outcome == "" {
			p.begun = tx.Action(id)
		}
		break
	}
	return p
}

func (p *player) next() *record.Entry { return p.tx.Entry(p.played + 1) }

// start admits a request that is known to have run. It gets the turn that it had, so a step in progress keeps its key.
func (p *player) start(request *txn.Request, turn uint64) {
	willing := txn.State{Next: p.state.Next}
	willing.Admit(&txn.Request{Kind: request.Kind}, txn.Known{})
	p.state.Doing, p.state.Turn = willing.Doing, cmp.Or(turn, p.state.Turn+1)
	p.state.Doing.Request = request
}

// playEntries plays entries up to last, as calls that no history has.
func (p *player) playEntries(last uint32) {
	for p.played < last {
		p.finish()
		request := requestOf(p.next())
		request.Call.Replay = p.tx.Entry(p.played + 2).Replayed
		p.start(request, p.next().Turn)
		p.playTurn(last)
	}
}

func requestOf(entry *record.Entry) *txn.Request {
	if entry.Decision != nil {
		return &txn.Request{Kind: txn.Rollback, Call: txn.Call{ToStep: entry.Decision.ToStep, Reason: entry.Decision.Reason}, By: txn.ByAPI}
	}
	return &txn.Request{Kind: txn.OneStep, Call: txn.Call{Step: stepOf(entry.Call), CallID: entry.CallId}, By: txn.ByAPI, Digest: entry.Digest}
}

func stepOf(call *record.Call) txn.Step {
	return txn.Step{Tool: call.Tool, Arguments: []byte(call.Arguments), Context: call.Context, OnFailure: call.OnFailure, Declared: call.Declared}
}

// playTurn plays the entries of the call in progress, up to last.
func (p *player) playTurn(last uint32) {
	state := p.state
	if state.Work() == txn.RollBack {
		p.played++
		state.RollBack(p.rewind)
		return
	}
	for state.Work() == txn.RunSteps && p.played < last && p.next().Turn == state.Turn {
		entry := p.next()
		p.played++
		state.Stepped(txn.Result{Entry: entry.Id, Fault: p.faultOf(entry)})
	}
	if p.begun != nil && p.begun.Turn == state.Turn && p.played == p.tx.Length() && state.Work() == txn.RunSteps {
		p.begun = nil
	}
	if move := p.next().Decision; state.Work() == txn.Decide && move != nil && txn.StrategyOf(move.Strategy) != txn.Manual {
		p.played++
		p.remember()
		state.Decided(txn.Decision{Strategy: txn.StrategyOf(move.Strategy), Resume: move.ToStep, Reason: move.Reason}, p.rewind)
	}
}

func (p *player) faultOf(entry *record.Entry) *txn.Fault {
	failure := entry.Failure
	if failure == nil {
		return nil
	}
	// Format 1 does not say whether a cause is proved.
	fault := &txn.Fault{
		Hint: failure.Hint, Category: failure.Category, Step: entry.Step, Tool: entry.Call.Tool,
		Cause: failure.CauseStep, Why: failure.Why, Guess: failure.CauseStep != 0, Interrupted: failure.Interrupted,
		Replayed: entry.Replayed, BadCall: entry.BadCall, Irreversible: entry.Irreversible, OnFailure: cmp.Or(entry.Call.OnFailure, entry.OnFailure),
	}
	// Only the last entry can be undecided.
	if entry.Id == p.tx.Length() {
		for id := range p.tx.StandingActions(1) {
			if id.Step < entry.Step {
				fault.Written = id.Step
				break
			}
		}
	}
	return fault
}

// remember counts the failure in progress as format 1's planner did, which made every move.
func (p *player) remember() {
	undecided := p.state.Undecided()
	undecided.Fault.OnFailure, undecided.Fault.Guess, undecided.Planner = txn.OnFailureRewind, false, p.tx.Planner()
	_, remembered := workflows.Decide(undecided)
	p.tx.SetPlanner(remembered)
}

// rewind names the steps of a move that the journal has made already.
func (p *player) rewind(move txn.Move) (undone txn.Undone, _ txn.Listed) {
	if first, last := max(move.To, 1), max(p.state.Next, 1)-1; first <= last {
		for _, step := range slices.Compact([]uint32{first, last}) {
			undone.Ends = append(undone.Ends, trace.NameOf(p.tx.At(step)))
		}
	}
	return undone, txn.Listed{}
}

// finish ends the call in progress, if any, of which the journal has no more.
func (p *player) finish() txn.Setbacks {
	state := p.state
	if state.Doing == nil {
		return txn.Setbacks{}
	}
	state.Undoing = nil
	switch {
	case state.Work() == txn.Decide:
		// A failure that was only reported has no decision in the journal, and kept no call.
		kept := state.Kept
		state.Decided(txn.Decision{Strategy: txn.None, Resume: state.Next}, p.rewind)
		if kept.Since == 0 {
			state.Kept = kept
		}
	case state.Work() == txn.RunSteps && state.Upcoming().Own == nil:
		state.AdmitReplay(trace.NameOf(p.tx.At(state.Next)), "it was left to the agent")
	case state.Work() == txn.RunSteps:
		state.Stop(txn.Refuse(txn.FailedPrecondition, "it was cut short before agenttx was upgraded"))
	}
	kind := state.Doing.Kind
	outcome, _ := state.Answer()
	state.Undoing = nil
	return outcome.Setbacks(kind)
}
