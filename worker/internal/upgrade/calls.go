package upgrade

import (
	"cmp"
	"slices"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// This file matches a run's calls with the journal's entries, since neither names the other.

// playRun leaves the last call that ran in progress, unless it is surely over. It returns the calls that wait.
func (p *player) playRun(past *past) (waiting []*txn.Request) {
	lengths := p.tx.LengthsSince(past.carried.Revision)
	p.playEntries(lengths[past.carried.Revision])
	p.finish()
	p.takeCarried(past.carried)

	setbacks := make([]txn.Setbacks, len(past.calls))
	for i, c := range past.calls {
		p.bringBack(c)
		p.playRelayed(past.relayed)
		switch {
		case c.over:
			p.finish()
			p.playCall(c, lengths[c.overAt])
			setbacks[i] = p.finish()
			if last := p.state.Last; c.outcome != nil && last != nil && last.Digest == c.Digest {
				last.Outcome = c.outcome
			}
		case p.played < p.tx.Length() || p.begun != nil:
			if missed := p.finish(); i > 0 {
				setbacks[i-1].Add(missed)
			}
			p.playCall(c, p.tx.Length())
		case !p.isInProgress(c.Call.CallID):
			for j := c.behind; j < i && c.By == txn.ByUpdate; j++ {
				c.Behind.Add(setbacks[j])
			}
			waiting = append(waiting, c.Request)
		}
	}
	p.playEntries(p.tx.Length())
	p.playRelayed(past.relayed)
	if p.begun != nil {
		// No call accounts for it, so it is undone.
		p.finish()
		p.state.Tripped = true
	}
	return waiting
}

func (p *player) isInProgress(callID string) bool {
	return callID != "" && p.state.Doing != nil && p.state.Doing.Call.CallID == callID
}

// takeCarried corrects what the entries of earlier runs, whose calls are unknown, have left.
func (p *player) takeCarried(carried carried) {
	state, kept := p.state, carried.Kept
	state.Tripped, state.Refused = carried.Tripped, carried.Refused
	state.Kept.Calls = txn.Kept{}.Behind(txn.Stretch{From: max(state.Next, 1), Until: kept.Until, AsOf: carried.Turn})
	state.Kept.At, state.Kept.Since, state.Kept.Dropped = state.Next, kept.Since, kept.Dropped
	state.Last = nil
	if last := carried.Last; last.Outcome != nil {
		state.Last = &txn.Answered{Digest: last.Digest, RequestID: last.RequestID, Outcome: last.Outcome}
	}
}

// bringBack puts steps that were too large for the history into their call again.
func (p *player) bringBack(c *call) {
	if c.setAside && c.Kind == txn.OneStep {
		c.Call.Step = stepOf(p.tx.SetAside(c.Digest, 0))
	}
	for i := 0; c.setAside && i < len(c.Call.Steps); i++ {
		c.Call.Steps[i] = stepOf(p.tx.SetAside(c.Digest, i))
	}
}

// playRelayed plays the steps that come next and went past the workflow.
func (p *player) playRelayed(turns []uint64) {
	for p.played < p.tx.Length() && slices.Contains(turns, p.next().Turn) {
		p.playEntries(p.played + 1)
	}
	if entry := p.begun.GetEntry(); entry != nil && p.played == p.tx.Length() {
		p.finish()
		p.start(requestOf(entry), p.begun.Turn)
		p.begun = nil
	}
}

// playCall gives a call that was served its turn, with those of the entries up to last that are its own.
func (p *player) playCall(c *call, last uint32) {
	trial := *p.state
	trial.Admit(c.Request, txn.Known{})
	admitted := trial.Work() != txn.Answer
	// An update may have had setbacks that are not known here, so for it the journal decides.
	mayHaveRun := c.Fault == "" && (admitted || c.By == txn.ByUpdate)
	switch next, begun := p.next(), p.begun; {
	case mayHaveRun && p.played < last && c.made(next):
		p.start(c.Request, next.Turn)
		p.playTurn(last)
	case mayHaveRun && !c.over && p.played == last && c.began(begun):
		p.start(c.Request, begun.Turn)
		p.begun = nil
	case c.By == txn.ByUpdate && c.over && !c.refused, c.Call.CallID != "" && p.tx.Reply(c.Call.CallID).GetDigest() == c.Digest:
		// It was a repeat, and got an earlier reply.
	case admitted || c.refused:
		p.state.Doing = trial.Doing
		p.state.Stop(txn.Refuse(txn.FailedPrecondition, "it was refused before agenttx was upgraded"))
	default:
		p.state.Doing = trial.Doing
	}
}

func (c *call) firstStep() txn.Step {
	if len(c.Call.Steps) > 0 {
		return c.Call.Steps[0]
	}
	return c.Call.Step
}

// made reports that an entry is the first that the call would make.
func (c *call) made(entry *record.Entry) bool {
	if decision := entry.Decision; decision != nil {
		return c.Kind == txn.Rollback && txn.StrategyOf(decision.Strategy) == txn.Manual && decision.ToStep == c.Call.ToStep
	}
	step := c.firstStep()
	return c.names(entry.Step, entry.Call.Tool, entry.CallId) && !entry.Replayed &&
		jsonval.Canonical(cmp.Or(string(step.Arguments), "{}")) == jsonval.Canonical(entry.Call.Arguments)
}

func (c *call) began(action *record.Action) bool {
	return action != nil && c.names(action.Step, action.Tool, action.CallId)
}

func (c *call) names(step uint32, tool, callID string) bool {
	return c.firstStep().Tool == tool && c.Call.CallID == callID && cmp.Or(c.Call.StepID, step) == step
}
