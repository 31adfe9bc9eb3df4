package session

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/steady"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// draft is a Progress without the parts that are read from the store.
type draft struct {
	Progress
	final *txn.View
}

// tell counts the workflow as told of the progress. It needs the lock.
func (s *session) tell() *draft {
	now, shown := s.notice(), &s.shown
	d := &draft{Version: s.versions.Add(1), Heard: s.heard, Standing: now.standing, Due: now.due, Ending: shown.ending || s.news.ending != nil}
	s.told = now
	s.toldVersion = d.Version
	switch {
	case now.recordUntil > 0:
		d.Due = Due{Op: OpRecord, Position: now.recordUntil}
	case shown.closed && !s.working:
		d.final, d.Cancelled = new(shown.view), shown.cancelled
	case shown.closed:
		s.told.closed = false // it is told once the last calls are answered
	case now.due.Op == OpDecide:
		d.Undecided = new(*s.undecided)
	}
	if now.due.Op != "" {
		s.remindLater()
	}
	d.IdleMillis = shown.idleTimeout.Milliseconds()
	if !shown.idleAt.IsZero() {
		d.IdleMillis = max(s.untilIdle(shown.idleAt, shown.idleTimeout).Milliseconds(), 0) + 1
	}
	// One that is overdue is made as soon as the worker is free.
	if wait := steady.Until(shown.retryAt); wait > 0 {
		d.RetryMillis = wait.Milliseconds() + 1
	} else if !shown.retryAt.IsZero() && !s.working && now.due.Op == "" {
		d.RetryMillis = 1
	} else if !shown.retryAt.IsZero() && s.working {
		s.kick() // the worker may have looked just before the time
	}
	return d
}

// fill reads the rest. It also describes one entry, unless that is 0.
func (d *draft) fill(j *job, entry uint32, awaited []Awaited) (*Progress, error) {
	if d.Due.Op != OpRecord && d.Undecided == nil && d.final == nil && entry == 0 && len(awaited) == 0 {
		return &d.Progress, nil
	}
	return &d.Progress, j.Store.View(j.id, func(tx *store.Tx) error {
		if entry != 0 {
			described := tx.Entry(entry)
			d.Step, d.Failure = recorded(described), cmp.Or(described.Failure.GetHint(), d.Failure)
		}
		d.addReplies(tx, awaited)
		switch {
		case d.Due.Op == OpRecord:
			d.Due = nextRow(tx, d.Heard+1, d.Due.Position)
		case d.Undecided != nil:
			d.Undecided.Planner = tx.Planner()
		case d.final != nil:
			d.Final = withLastStep(tx, *d.final)
		}
		return nil
	})
}

// addReplies keeps the progress well under the 2 MiB that Temporal allows a payload.
func (d *draft) addReplies(tx *store.Tx, awaited []Awaited) {
	size := 0
	for _, update := range awaited {
		stored := tx.UpdateReply(update.ID)
		if len(stored.GetOutcome()) == 0 {
			continue
		} else if size > roomInUpdate.each {
			d.MoreReplies = true
			return
		}
		outcome := tx.OutcomeOf(stored)
		reply := UpdateReply{ID: update.ID, Refusal: outcome.Refusal}
		if reply.Refusal == nil {
			reply.Reply = withOutputs(tx, outcome, roomInUpdate).Plain(update.Kind)
		}
		d.Replies, size = append(d.Replies, reply), size+len(reply.Reply)
	}
}

// nextRow names the activity for the first of some entries or, if they are a burst, for all of them.
func nextRow(tx *store.Tx, first, last uint32) Due {
	const burst = 5
	entry, due := tx.Entry(first), Due{Op: OpRecord, Position: first}
	if decision := entry.Decision; decision.GetOnlyStep() != 0 {
		due.Name = takeBackName(decision.OnlyStep)
		return due
	} else if event := decision.GetApproval(); event != nil {
		due.Name = "approval " + strings.ToLower(event.Event)
		return due
	} else if decision != nil {
		due.Name = txn.MoveName(txn.StrategyOf(decision.Strategy), decision.ToStep)
		return due
	}
	due.Name, due.Summary = stepName(entry)
	if entry.Failure != nil {
		due.Summary += " failed" // the web UI gives every local activity the same colour
	}
	// A step that failed gets a row of its own. It ends its burst, but for the note that hands an approval back.
	for _, at := range []uint32{last, last - 1} {
		if last-first >= burst && tx.Entry(at).Failure != nil {
			last = at - 1
		}
	}
	if last-first >= burst {
		due.Position, due.Name, due.Summary = last, fmt.Sprintf("%s and %d more", due.Name, last-first), "from "+due.Summary
	}
	return due
}

func takeBackName(step uint32) string { return fmt.Sprintf("take back step %d alone", step) }

func stepName(entry *record.Entry) (name, summary string) {
	name = entry.Call.GetTool()
	if entry.Held {
		name = "hold " + name
	} else if entry.Replayed {
		name = "replay " + name
	}
	return name, fmt.Sprintf("step %d", entry.Step)
}

func recorded(entry *record.Entry) *Recorded {
	const maxBytes = 2 << 10
	small := func(text string) json.RawMessage {
		if len(text) > maxBytes || !jsonval.Valid(text) || jsonval.TooDeep(text) {
			return nil
		}
		return json.RawMessage(text)
	}
	if entry.Decision != nil || entry.Call == nil {
		return nil
	}
	return &Recorded{Step: entry.Step, Tool: entry.Call.Tool, Arguments: small(entry.Call.Arguments), Output: small(entry.Output), Hint: entry.Failure.GetHint()}
}
