package upgrade

import (
	"slices"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// A history does not say which signals were served. So those since the
// workflow last had nothing to do are matched with the journal's entries since then.

func stepsOf(request *txn.Request) []txn.Step {
	if request.Kind == txn.OneStep {
		return []txn.Step{request.Call.Step}
	}
	return request.Call.Steps
}

// waitingCalls returns the calls that are still to run, the first without its steps that have.
func (p *past) waitingCalls(tx *store.Tx) (waiting []*txn.Request) {
	calls := p.calls[p.served:]
	if len(calls) == 0 {
		return nil
	}
	var entries []*record.Entry
	for id := tx.LengthAt(p.restedAt) + 1; id <= tx.Length(); id++ {
		entry := tx.Entry(id)
		sent := entry.CallId == "" || slices.ContainsFunc(calls, func(c *call) bool { return c.Call.CallID == entry.CallId })
		if sent && !entry.Replayed && (entry.Decision == nil || txn.StrategyOf(entry.Decision.Strategy) == txn.Manual) {
			entries = append(entries, entry)
		}
	}
	for _, c := range calls {
		c.bringBack(tx)
		steps, unfinished := stepsOf(c.Request), len(entries) == 0
		if c.Kind == txn.Rollback && !unfinished && entries[0].Decision != nil {
			entries = entries[1:]
		}
		for done := 0; done < len(steps) && len(entries) > 0 && ranAs(steps[done], entries[0]); done++ {
			entry := entries[0]
			if entries = entries[1:]; entry.Failure != nil {
				break
			}
			if unfinished = len(entries) == 0 && done+1 < len(steps); unfinished {
				c.Call.StepID, c.Call.Steps = entry.Step+1, steps[done+1:]
			}
		}
		if c.answered {
			waiting = nil // all before it were refused
		} else if unfinished {
			waiting = append(waiting, c.Request)
		}
	}
	return waiting
}

// bringBack puts steps that were too large for the history into their call again.
func (c *call) bringBack(tx *store.Tx) {
	if c.setAside && c.Kind == txn.OneStep {
		c.Call.Step = stepOf(tx.SetAside(c.Digest, 0))
	}
	for i := 0; c.setAside && i < len(c.Call.Steps); i++ {
		c.Call.Steps[i] = stepOf(tx.SetAside(c.Digest, i))
	}
	c.setAside = false
}

func ranAs(step txn.Step, entry *record.Entry) bool {
	sent := string(step.Arguments)
	if sent == "" {
		sent = "{}"
	}
	return entry.Call.GetTool() == step.Tool && jsonval.Canonical(sent) == jsonval.Canonical(entry.Call.Arguments)
}

// mayHaveRefused reports that the last of the served calls is not the step which ends the journal.
// A signaller must then give a step id before it can commit.
func (p *past) mayHaveRefused(tx *store.Tx, served int) bool {
	last, entry := p.calls[served-1], tx.Entry(tx.Length())
	steps := stepsOf(last.Request)
	switch {
	case last.answered:
		return last.refused && len(steps) > 0
	case last.Fault != "" || last.Kind == txn.Commit:
		return true
	case last.Kind == txn.Rollback:
		return entry.Decision == nil
	}
	return !entry.Replayed && !ranAs(steps[len(steps)-1], entry)
}
