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
	// relayed means that the call is in no history, so its action must keep it.
	relayed bool
}

func (j *job) newRunner(run *Run) *runner {
	return &runner{job: j, Run: run, inline: run.InlineBytes, deadline: time.Now().Add(runSlice)}
}

// run alternates between the store, where any number of steps that stay inside
// it are one write, and the outside world, where a step runs without the store's lock.
func (r *runner) run(ctx context.Context) (*Ran, error) {
	defer r.stepping.Join(r.ticket.Transaction).Leave()
	var outside *step
	err := r.apply(func(tx *store.Tx) error {
		goOn, err := r.begin(tx)
		if goOn {
			outside = r.advance(ctx, tx)
			r.save(tx)
		}
		return err
	})
	for err == nil && outside != nil {
		if err = r.perform(ctx, outside); err != nil {
			break
		}
		err = r.apply(func(tx *store.Tx) error {
			r.finish(tx, outside)
			outside = r.advance(ctx, tx)
			r.save(tx)
			return nil
		})
	}
	if r.ran.NeedsCaller = errors.Is(err, errNoCaller); err != nil && !r.ran.NeedsCaller {
		return nil, err
	}
	return &r.ran, nil
}

// begin looks for what an earlier attempt of this activity finished, for an
// earlier answer to the call, and for a reason to take no new work.
func (r *runner) begin(tx *store.Tx) (goOn bool, err error) {
	if r.ticket.Durable && r.First <= r.Last {
		for step := r.First; step <= tx.Steps()+1; step++ {
			if entry := tx.At(step); entry.Turn == r.Turn {
				r.report(entry)
			}
		}
	}
	resuming := r.ran.FirstEntry != 0 || r.ran.Failure != nil
	if !resuming {
		r.ran.Recalled = Recall(tx, r.CallID, r.Digest)
	}
	if r.ran.Recalled != nil || r.Last < r.First {
		return false, nil
	}
	if err := refuseIfRestored(tx); err != nil {
		return false, err
	}
	if r.KeptSince != 0 {
		r.stale = trace.NewStale(tx.Changed(r.KeptSince))
	}
	if resuming || r.Offset > 0 || r.Kept {
		return true, nil
	}
	// A signal has not passed the gateway, which refuses new work on a full disk.
	if full := r.Store.CheckRoom(); full != nil && tx.Action(store.ActionID{Turn: r.Turn, Step: r.First}) == nil {
		r.ran.NoRoom = full.Error()
	}
	return r.ran.NoRoom == "", nil
}

// save stores what goes with the steps so far: the values that they made stale, and the reply.
func (r *runner) save(tx *store.Tx) {
	if r.stale != nil && r.stale.Grown {
		tx.SetChanged(r.KeptSince, r.stale.Record)
		r.stale.Grown = false
	}
	if r.ran.ReplyKept = r.KeepReply && len(r.ran.Outputs) > 0; r.ran.ReplyKept {
		outcome, _ := jsonval.Marshal(r.account()) // its outputs are valid JSON
		tx.SetReply(r.CallID, &record.Reply{Digest: r.Digest, Outcome: outcome, Step: r.First, Entry: r.ran.FirstEntry})
	}
}

func (r *runner) account() *Account {
	return &Account{Outputs: r.ran.Outputs, FirstStep: r.First, FirstEntry: r.ran.FirstEntry, Next: r.Last + 1, Constraints: r.Constraints}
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
		r.supersede(tx, tx.At(entry.Step), entry)
	}
	s.append(tx)
	r.report(entry)
}

// supersede links an entry to what it replaces at its step, and notes what that makes stale.
func (r *runner) supersede(tx *store.Tx, old, entry *record.Entry) {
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
