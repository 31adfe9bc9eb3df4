package session

import (
	"cmp"
	"errors"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// runner runs some of the steps of the call in progress.
type runner struct {
	*session
	stale *trace.Stale
	// tookBack means that the files yielded while idle have been asked for, and conflict says why one was not got.
	tookBack bool
	conflict string
}

// runSteps runs, as one write, any number of steps that stay inside the store.
// If one follows that does not, it runs that too, or stops for it. admit, if set, is called first.
func (s *session) runSteps(admit func(*store.Tx)) (more bool, err error) {
	defer s.Store.Working.Join(s.id).Leave()
	r := &runner{session: s}
	var outside *step
	yielded := false
	err = s.update(func(tx *store.Tx) {
		if admit != nil {
			admit(tx)
		}
		yielded = s.state.Work() == txn.RunSteps && tx.HasYielded()
		if !yielded {
			outside = r.runInside(tx)
		}
	})
	if err == nil && yielded {
		r.tookBack = true
		if r.conflict, err = s.takeBackFiles(); err == nil {
			err = s.update(func(tx *store.Tx) { outside = r.runInside(tx) })
		}
	}
	if err != nil || outside == nil {
		return true, err
	}
	if outside.awaitsLocks {
		return r.takeLocks(outside)
	}
	return r.runOutside(outside)
}

// runInside runs steps until it must stop, or returns the one that must run outside the store.
func (r *runner) runInside(tx *store.Tx) *step {
	for r.state.Work() == txn.RunSteps {
		s := r.next(tx)
		if s == nil {
			break
		}
		runs := s.entry.Failure == nil && !s.entry.Held
		s.awaitsLocks = runs && !s.asks && s.action == nil && r.lacksLocks(s)
		if s.asks || s.previews || s.awaitsLocks || runs && !s.tryInside(r.life, tx) {
			return s
		}
		// A file that was taken is asked for anew, since the step may have read it.
		r.finish(tx, s)
		if tx.Full() || r.conflict != "" {
			break
		}
	}
	return nil
}

// runOutside runs a look-up at once, and a write once the workflow has permitted it.
func (r *runner) runOutside(s *step) (more bool, err error) {
	rejoins := s.action.GetProgress().GetInFlight()
	if s.tool.declared != nil && !rejoins {
		if holder, err := r.callerFor(s.tool, s.entry.Releases != 0); err != nil {
			return false, err
		} else if holder == "" {
			return r.awaitCaller()
		}
	}
	if r.state.AwaitsCaller() {
		return true, r.setAwaitsCaller(false)
	}
	if gone, err := r.checkWorkflow(); gone || err != nil {
		return gone, err
	}
	// A caller's function is quicker than an activity, and a long call must not fill the history.
	writes := s.tool.Kind != tools.ReadOnly && !s.asks && !s.previews
	shares := writes && s.tool.Kind == tools.Reversible && (s.tool.declared != nil || r.named >= maxNamed)
	if writes {
		due := Due{Op: OpStep}
		due.Name, due.Summary = stepName(s.entry)
		if r.needOrLease(due, shares) == nil {
			return false, nil
		}
		r.named++
	} else {
		r.spend(false)
		if r.isHalted() {
			return false, nil
		}
	}

	err = r.leaveStore(func() error {
		if s.asks {
			return r.ask(s)
		} else if s.previews {
			return r.preview(s)
		}
		run := r.perform
		if s.tool.Kind == tools.ReadOnly {
			run = r.lookUp
		}
		if err := run(r.life, s); err != nil {
			return err
		}
		return r.update(func(tx *store.Tx) {
			if s.erases == "" {
				r.finish(tx, s)
				return
			}
			s.settleAction(tx)
			r.state.AdmitReplay(r.state.Doing.NextKept, s.erases)
		})
	})
	r.spend(shares && err == nil)
	if errors.Is(err, errNoCaller) {
		return true, nil
	}
	return true, err
}

// next prepares the next step, or returns nil if the call has stopped instead.
func (r *runner) next(tx *store.Tx) *step {
	state, request := &r.state, r.state.Doing.Request
	if state.Releasing() {
		return r.nextHeld(tx)
	}
	// Before a crash, this step may have begun outside.
	var begun *record.Action
	if request == r.saved.request {
		begun = tx.Action(store.ActionID{Turn: state.Turn, Step: state.Next})
	}
	if instead := state.Obstacle(); instead != nil && (state.NeedsAttention() || !begun.GetProgress().GetInFlight()) && !r.readsPastClashes(tx) {
		state.Stop(instead)
		return nil
	}

	upcoming := state.Upcoming()
	kept := keptFor(tx, upcoming.InPlaceOf)
	if kept != nil && r.stale == nil {
		r.stale = trace.NewStale(tx.Stale(state.Kept.Since))
	}
	entry := &record.Entry{Step: state.Next, CallId: request.Call.CallID, Turn: state.Turn, Replayed: upcoming.Own == nil}
	noRepair := false
	if entry.Replayed {
		name := trace.NameOf(kept.Entry)
		name.Step = entry.Step
		if !state.AdmitReplay(name, r.replay(tx, kept, entry)) {
			return nil
		}
	} else {
		entry.Call = recordOf(upcoming.Own)
		if repeated := r.repeatOf(tx, entry.Call); repeated != nil {
			state.Stop(repeated)
			return nil
		}
		noRepair = kept != nil && kept.wasResent(tx, entry.Call)
		if noRepair {
			kept = nil
		}
	}

	s := r.prepare(tx, entry, begun)
	s.inPlaceOf, s.passedBy, s.noRepair = kept, upcoming.PassedBy, noRepair
	if entry.Replayed && begun == nil && !state.AdmitReplay(state.Doing.NextKept, s.erasesChange(tx)) {
		return nil
	}
	// What a capture records has happened already.
	if begun != nil || entry.LookUp || entry.Failure != nil || s.tool.Name == builtin.Capture {
		return s
	}
	if conflict := cmp.Or(r.conflictOf(tx, s), s.staleRead(tx)); conflict != "" {
		s.args = nil // no argument is to blame
		s.badCall(hints.New(hints.Conflict, "", "", conflict))
	} else {
		r.holdIfNeeded(tx, s)
	}
	return s
}

// finish puts a step that has succeeded or failed into the journal.
func (r *runner) finish(tx *store.Tx, s *step) {
	entry := s.entry
	r.stopWaitingForLocks()
	s.settleAction(tx)
	s.noteOverwritten(tx)
	s.noteMeant(tx)
	if !entry.LookUp {
		r.early = nil // it may have changed what they read
	}
	if entry.Releases != 0 {
		s.append(tx)
		r.state.Released(trace.NameOf(entry), entry.Failure.GetHint())
		r.Observer.Stepped(r.id, entry, time.Since(s.began))
		return
	}
	if entry.Failure != nil && s.args != nil {
		cause := trace.Blame(tx, entry)
		entry.Failure.CauseStep, entry.Failure.Why, entry.Failure.CauseIsGuess = cause.Step, cause.Why, cause.Guess
	}
	if s.inPlaceOf != nil {
		r.supersede(tx, s.inPlaceOf.Entry, entry)
		if r.stale.Grown {
			r.stale.Grown = false
			tx.SetStale(r.state.Kept.Since, r.stale.Record)
		}
	}
	s.append(tx)
	if s.inPlaceOf != nil {
		r.noteOvertaken(tx, s.inPlaceOf.Entry, entry)
	}
	if !entry.Replayed {
		noteModelCall(tx, entry.Call, entry.Id)
	}

	result := txn.Result{Entry: entry.Id, LookUp: entry.LookUp, Blank: s.tool == blankTool, Held: entry.Held, Stores: entry.Held && s.tool.writesStore(), Updated: entry.Updated, NoRepair: s.noRepair}
	if entry.Failure != nil {
		result.Fault, r.failedAt = faultOf(tx, entry), time.Now()
	}
	if entry.Failure != nil || !entry.LookUp {
		result.PassedBy = listKept(tx, s.passedBy)
	}
	r.state.Stepped(result)
	r.Observer.Stepped(r.id, entry, time.Since(s.began))
}

func faultOf(tx *store.Tx, entry *record.Entry) *txn.Fault {
	const maxErrorBytes = 2 << 10
	fault := &txn.Fault{
		Hint:         entry.Failure.Hint,
		Category:     entry.Failure.Category,
		Step:         entry.Step,
		Tool:         entry.Call.Tool,
		Cause:        entry.Failure.CauseStep,
		Why:          entry.Failure.Why,
		Guess:        entry.Failure.CauseIsGuess,
		Subject:      trace.NameOf(entry).Subject,
		Replayed:     entry.Replayed,
		InDoubt:      entry.Acted,
		LookUp:       entry.LookUp,
		Written:      max(lastWritten(tx, entry.Step), tx.Header.EarlierTurnsSteps),
		BadCall:      entry.BadCall,
		Irreversible: entry.Irreversible,
		OnFailure:    cmp.Or(entry.Call.OnFailure, entry.OnFailure),
		Interrupted:  entry.Failure.Interrupted,
	}
	if entry.Failure.Error != entry.Failure.Hint {
		fault.Error = clip(entry.Failure.Error, maxErrorBytes)
	}
	return fault
}
