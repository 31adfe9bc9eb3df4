package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// tookBack means that the files yielded while idle have been asked for, and taken says why one was not got.
	tookBack bool
	taken    string
}

var errYielded = errors.New("the transaction has yielded files")

func (j *job) newRunner(run *Run) *runner {
	if run.KeptSince != 0 && run.InPlaceOf == nil {
		// An activity that was scheduled in format 1, when kept calls never moved.
		run.InPlaceOf = Kept{{From: run.First, Until: run.Last + 1, AsOf: run.Turn - 1}}
	}
	return &runner{job: j, Run: run, inline: run.InlineBytes, deadline: time.Now().Add(runSlice)}
}

// run alternates between the store, where any number of steps that stay inside
// it are one write, and the outside world, where a step runs without the store's lock.
func (r *runner) run(ctx context.Context) (*Ran, error) {
	defer r.Store.Working.Join(r.ticket.Transaction).Leave()
	var outside *step
	start := func(tx *store.Tx) error {
		if !r.tookBack && tx.HasYielded() {
			return errYielded
		}
		goOn, err := r.begin(tx)
		if goOn {
			outside = r.advance(ctx, tx)
			r.save(tx)
		}
		return err
	}
	err := r.apply(start)
	if errors.Is(err, errYielded) {
		r.tookBack = true
		if r.taken, err = r.takeBackFiles(); err == nil {
			err = r.apply(start)
		}
	}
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
				r.report(tx, entry)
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
	if r.InPlaceOf != nil {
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
		s := r.next(tx)
		if s == nil {
			break
		}
		if s.entry.Failure == nil && !s.runInside(ctx, tx) {
			return s
		}
		r.finish(tx, s)
	}
	return nil
}

// next prepares the next step, or returns nil if this activity must not take it.
func (r *runner) next(tx *store.Tx) *step {
	id := tx.Steps() + 1
	kept := r.keptFor(tx, id)
	if kept != nil {
		r.ran.NextKept, r.ran.NextName = kept.Call.GetTool(), trace.NameOf(kept.Entry)
		r.ran.NextName.Step = id
	}
	// An earlier attempt may have begun this step outside, and then it must be seen through.
	begun := r.ticket.Durable && tx.Action(store.ActionID{Turn: r.Turn, Step: id}) != nil
	// A file that was taken is asked for anew by the next activity, since a step may have read it.
	if id > r.Last || id > r.First && !begun && (tx.Full() || time.Now().After(r.deadline) || r.taken != "") {
		return nil
	}
	if r.Kept && !r.ticket.Durable && !Unobservable(r.ran.NextKept) {
		return nil
	}

	entry := &record.Entry{Step: id, CallId: r.CallID, Digest: r.Digest, Turn: r.Turn, Replayed: r.Kept}
	if r.Kept {
		r.ran.Stale = r.replay(tx, kept, entry)
	} else {
		entry.Call = r.call(tx, id)
		r.ran.Recalled = r.repeatOf(tx, entry.Call)
		if kept != nil && kept.wasResent(tx, entry.Call) {
			kept = nil
		}
	}
	if r.ran.Stale != "" || r.ran.Recalled != nil {
		return nil
	}
	s := r.prepare(tx, entry)
	s.inPlaceOf = kept
	if begun || entry.LookUp || entry.Failure != nil {
		return s
	}
	if conflict := r.conflictOf(tx, s); conflict != "" {
		s.args = nil // no argument is to blame
		s.badCall(hints.New(hints.Conflict, "", "", conflict))
	}
	return s
}

func (r *runner) call(tx *store.Tx, step uint32) *record.Call {
	i := int(step - r.First)
	if r.Parked != "" {
		return tx.Parked(r.Parked, r.Offset+i)
	}
	return r.Steps[i].record()
}

// finish puts a step that has succeeded or failed into the journal.
func (r *runner) finish(tx *store.Tx, s *step) {
	entry := s.entry
	s.settleAction(tx)
	if entry.Failure != nil && s.args != nil {
		cause := trace.Blame(tx, entry)
		entry.Failure.CauseStep, entry.Failure.Why, entry.Failure.CauseIsGuess = cause.Step, cause.Why, cause.Guess
	}
	if s.inPlaceOf != nil {
		r.supersede(tx, s.inPlaceOf.Entry, entry)
	}
	s.append(tx)
	if !r.Kept {
		noteModelCall(tx, entry.Call, entry.Id)
	}
	r.report(tx, entry)
}

// report adds a finished step to the answer.
func (r *runner) report(tx *store.Tx, entry *record.Entry) {
	r.ran.Resent = r.InPlaceOf != nil && !r.Kept && entry.Origin == 0
	if entry.Updated != "" && len(r.ran.Updated) < maxNamed {
		r.ran.Updated = append(r.ran.Updated, fmt.Sprintf("step %d has %s", entry.Step, entry.Updated))
	}
	if (entry.Failure != nil || !entry.LookUp) && r.ran.Waiting.Steps == nil {
		r.ran.Waiting = r.Waiting.list(tx)
	}
	if entry.Failure != nil {
		r.ran.Failure = failureOf(entry)
		r.ran.Failure.Written = lastWritten(tx, entry.Step)
		return
	}
	if entry.LookUp {
		r.ran.LookUps++
	}
	r.ran.FirstEntry = cmp.Or(r.ran.FirstEntry, entry.Id)
	output := outputOf(entry, r.inline)
	if entry.Replayed && r.inline > 0 {
		output.Name = trace.NameOf(entry).Call()
	}
	r.ran.Outputs, r.inline = append(r.ran.Outputs, output), r.inline-output.Size()
}

// Size is what the output takes of the room in an answer.
func (o Output) Size() int { return len(o.JSON) + len(o.Name) }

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
		Guess:        entry.Failure.CauseIsGuess,
		Subject:      trace.NameOf(entry).Subject,
		Replayed:     entry.Replayed,
		InDoubt:      entry.Acted,
		LookUp:       entry.LookUp,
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
