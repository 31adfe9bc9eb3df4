package activities

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

const (
	// maxInlineOutput is the largest output that goes into a history.
	maxInlineOutput = 256 << 10
	// runSlice is how long one activity goes on taking new steps, so that a cancellation gets its turn.
	runSlice = 2 * time.Second
)

// runner is one Run in progress.
type runner struct {
	*job
	*Run
	ran    Ran
	inline int
	stale  *trace.Stale
	// deadline is when to take no more steps.
	deadline time.Time
}

// run alternates between the store, where any number of steps that stay inside
// it are one write, and the outside world, where a step runs without the
// store's lock. For steps that were relayed, succeeded is called within the
// write of the last one.
func (j *job) run(ctx context.Context, run *Run, succeeded func(*store.Tx, *Ran)) (*Ran, error) {
	defer j.stepping.Join(j.ticket.Transaction).Leave()
	r := &runner{job: j, Run: run, inline: run.InlineBytes, deadline: time.Now().Add(runSlice)}
	var outside *step
	for first := true; first || outside != nil; first = false {
		if outside != nil {
			if err := r.perform(ctx, outside); errors.Is(err, errNoCaller) {
				r.ran.NeedsCaller = true
				break
			} else if err != nil {
				return nil, err
			}
		}
		err := j.apply(func(tx *store.Tx) error {
			if !first {
				r.finish(tx, outside)
			} else if goOn, err := r.begin(tx); !goOn {
				return err
			}
			if outside = r.advance(ctx, tx); outside != nil {
				outside.relayed = succeeded != nil
			} else if succeeded != nil && tx.Steps() == r.Last {
				succeeded(tx, &r.ran)
			}
			if r.stale != nil && r.stale.Grown {
				tx.SetChanged(r.KeptSince, r.stale.Record)
				r.stale.Grown = false
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return &r.ran, nil
}

// begin looks for an earlier answer, and for what an earlier attempt of this activity finished.
func (r *runner) begin(tx *store.Tx) (goOn bool, err error) {
	if r.ran.Recalled = Recall(tx, r.CallID, r.Digest); r.ran.Recalled != nil || r.Last < r.First {
		return false, nil
	}
	if err := refuseIfRestored(tx); err != nil {
		return false, err
	}
	if r.KeptSince != 0 {
		r.stale = trace.NewStale(tx.Changed(r.KeptSince))
	}
	if r.ticket.Durable {
		for step := r.First; step <= tx.Steps()+1; step++ {
			if entry := tx.At(step); entry.Turn == r.Turn {
				r.report(entry)
			}
		}
	}
	untouched := r.Offset == 0 && !r.Kept && r.ran.FirstEntry == 0 && r.ran.Failure == nil
	if err := r.Store.CheckRoom(); err != nil && untouched && tx.Action(store.ActionID{Turn: r.Turn, Step: r.First}) == nil {
		r.ran.NoRoom = err.Error()
	}
	return r.ran.NoRoom == "", nil
}

// advance runs steps until it must stop, or returns the one that must run outside the store.
func (r *runner) advance(ctx context.Context, tx *store.Tx) *step {
	for r.ran.Failure == nil {
		id := tx.Steps() + 1
		if r.KeptSince != 0 {
			_, r.ran.NextKept = tx.Slot(id)
		}
		// An earlier attempt may have begun this step outside, and then it must be seen through.
		begun := r.ticket.Durable && tx.Action(store.ActionID{Turn: r.Turn, Step: id}) != nil
		if id > r.Last || id > r.First && !begun && (tx.Full() || time.Now().After(r.deadline)) {
			break
		}
		call := r.call(tx, id)
		if !r.ticket.Durable && !Unobservable(call.Tool) {
			break
		}
		if r.Kept {
			if r.ran.Stale = r.stale.Check(call); r.ran.Stale != "" {
				break
			}
		}
		s := r.prepare(tx, &record.Entry{Step: id, Call: call, CallId: r.CallID, Digest: r.Digest, Turn: r.Turn, Replayed: r.Kept})
		if s.entry.Failure == nil && !s.runInside(ctx, tx) {
			return s
		}
		r.finish(tx, s)
	}
	return nil
}

func (r *runner) call(tx *store.Tx, step uint32) *record.Call {
	i := int(step - r.First)
	switch {
	case r.Kept:
		return tx.At(step).Call
	case r.Parked != "":
		return tx.Parked(r.Parked, r.Offset+i)
	}
	return r.Steps[i].record()
}

// finish puts a step that has succeeded or failed into the journal.
func (r *runner) finish(tx *store.Tx, s *step) {
	entry := s.entry
	s.settleAction(tx)
	if entry.Failure != nil && s.args != nil {
		entry.Failure.CauseStep, entry.Failure.Why = trace.Blame(tx, entry)
	}
	if entry.Failure != nil || r.stale != nil {
		r.succeed(tx, tx.At(entry.Step), entry)
	}
	s.append(tx)
	r.report(entry)
}

// succeed links an entry to what it replaces at its step, and notes what that makes stale.
func (r *runner) succeed(tx *store.Tx, old, entry *record.Entry) {
	lastSuccess := old.Id
	if old.Failure != nil {
		lastSuccess = old.Replaces
	}
	if entry.Failure != nil {
		entry.Replaces = lastSuccess
		return
	}
	r.stale.Compare(old, entry)
	if lastSuccess != old.Id {
		r.stale.Compare(tx.Entry(lastSuccess), entry)
	}
}

// report adds a finished step to the answer.
func (r *runner) report(entry *record.Entry) {
	if entry.Failure != nil {
		r.ran.Failure = failureOf(entry)
		return
	}
	r.ran.FirstEntry = cmp.Or(r.ran.FirstEntry, entry.Id)
	output := outputOf(entry, r.inline)
	r.ran.Outputs, r.inline = append(r.ran.Outputs, output), r.inline-len(output.JSON)
}

func outputOf(entry *record.Entry, room int) Output {
	if len(entry.Output) > min(room, maxInlineOutput) || jsonval.TooDeep(entry.Output) {
		return Output{Omitted: len(entry.Output)}
	}
	return Output{JSON: []byte(entry.Output)}
}

func failureOf(entry *record.Entry) *Failure {
	const maxErrorBytes = 2 << 10
	failure := &Failure{
		Hint:         entry.Failure.Hint,
		Category:     hints.Category(entry.Failure.Category),
		Step:         entry.Step,
		Tool:         entry.Call.Tool,
		Cause:        entry.Failure.CauseStep,
		Why:          entry.Failure.Why,
		BadCall:      entry.BadCall,
		Irreversible: entry.Irreversible,
		OnFailure:    cmp.Or(entry.Call.OnFailure, entry.OnFailure),
		Interrupted:  entry.Failure.Interrupted,
	}
	if entry.Failure.Error != entry.Failure.Hint {
		failure.Error = clip(entry.Failure.Error, maxErrorBytes)
	}
	return failure
}
