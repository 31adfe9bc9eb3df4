package txn

import (
	"fmt"

	"github.com/agenttx-go/agenttx/internal/errinfo"
)

// Doing is the call that has its turn.
type Doing struct {
	// Request is stored apart, and once, since it may be large.
	*Request `json:"-"`
	Phase    Phase   `json:"phase"`
	Outcome  Outcome `json:"outcome"`
	// Wrote means that a step which is no look-up has succeeded.
	Wrote bool `json:"wrote,omitempty"`
	// AwaitsCaller means that the next step is a caller's function, and nobody holds the transaction.
	AwaitsCaller bool `json:"awaits_caller,omitempty"`
	// Approved means that a person has approved the commit, in this call.
	Approved bool `json:"approved,omitempty"`
	// Mirrored is the last step that a revert has dealt with.
	Mirrored uint32 `json:"mirrored,omitempty"`
	// NextKept names the kept call that was to run last.
	NextKept Name `json:"next_kept,omitzero"`
}

// Phase is how far a call has got.
type Phase string

const (
	vetting     Phase = "vetting"
	running     Phase = "running"
	deciding    Phase = "deciding"
	rollingBack Phase = "rolling back"
	seeking     Phase = "seeking approval"
	releasing   Phase = "releasing"
	mirroring   Phase = "mirroring"
	publishing  Phase = "publishing"
	answering   Phase = "answering"
)

func (p Phase) work() Work {
	switch p {
	case vetting:
		return Vet
	case running, releasing:
		return RunSteps
	case seeking:
		return SeekApproval
	case mirroring:
		return Mirror
	case deciding:
		return Decide
	case rollingBack:
		return RollBack
	case publishing:
		return Publish
	}
	return Answer
}

// Known is what the store knows of a request.
type Known struct {
	// Recalled answers a call id that was used before.
	Recalled *Outcome
	// NoRoom says why the node takes no new steps.
	NoRoom error
}

// Admit gives a request its turn. One that is not to run goes straight to its answer.
func (s *State) Admit(r *Request, known Known) {
	s.Doing = &Doing{Request: r, Phase: answering}
	if answer := s.answerWithoutRunning(r, known); answer != nil {
		s.Doing.Outcome = *answer
		return
	}
	s.Turn++
	switch {
	case r.Kind == Approve, r.Kind == Reject, r.Kind == Commit && s.CommitNeedsApproval():
		s.Doing.Phase = seeking
	case r.Kind == Revert:
		s.Doing.Phase = mirroring
	case r.Kind == Commit:
		s.Doing.Phase = publishing
	case r.Kind == Rollback:
		s.Doing.Phase = rollingBack
	case r.Call.Replaces != 0:
		s.Doing.Phase = vetting
	default:
		s.Doing.Phase, s.Doing.Outcome.FirstStep = running, s.Next
	}
}

func (s *State) answerWithoutRunning(r *Request, known Known) *Outcome {
	switch {
	case r.Fault != "":
		return Refuse(InvalidArgument, "%s", r.Fault)
	case s.repeats(r):
		again := *s.Last.Outcome
		again.Resent = true
		if len(s.Residue.Lines) == 0 {
			again.Residue = nil // a rollback's has been cleared since
		}
		return &again
	case known.Recalled != nil:
		return known.Recalled
	}
	if refusal := s.objection(r); refusal != nil || known.NoRoom == nil || r.Kind == Rollback || r.Kind == Reject || r.Kind == Commit {
		return refusal
	}
	return Refuse(ResourceExhausted, "%v", known.NoRoom)
}

// repeats reports that a request is the latest one, sent again because its reply was lost or is late.
func (s *State) repeats(r *Request) bool {
	last, call := s.Last, &r.Call
	if last == nil || last.Digest != r.Digest {
		return false
	}
	// Either way its sender has not seen the reply, so this is no new try.
	unseen := r.Behind.Failure || last.Unseen && call.RequestID == ""
	switch {
	case call.RequestID != "" && call.RequestID == last.RequestID:
		return true
	case r.Kind == Commit:
		return !last.Outcome.AwaitsApproval || s.Approval.Awaited
	case r.Kind == Approve, r.Kind == Reject, r.Kind == Revert:
		return true
	case r.Kind == Rollback:
		// With residue, asking again is worth another try at the undos.
		return call.ToStep == 0 && call.OnlyStep == 0 && len(s.Residue.Lines) == 0
	case call.CallID != "":
		// Otherwise the store knows, and also whether the step still stands.
		return r.Behind.Failure && last.Outcome.Failure != nil
	case call.Replaces != 0:
		// Its step id says nothing, since the replay can end at any step.
		return last.Outcome.Succeeded() > 0 || unseen
	}
	return call.StepID != 0 && (call.StepID != s.Next || unseen)
}

// objection says why a request cannot be taken now, or is nil.
func (s *State) objection(r *Request) *Outcome {
	switch {
	case s.Outcome == Committed || s.Outcome != "" && len(s.Residue.Lines) == 0:
		return &Outcome{Refusal: Ended(s.Outcome, s.Reason)}
	case r.Call.OnlyStep != 0 && s.Outcome != "":
		return s.refuseForResidue()
	case r.Call.OnlyStep >= max(s.Next, 1):
		return Refuse(InvalidArgument, "step %d cannot be undone: it does not stand, and the next step is %d", r.Call.OnlyStep, s.Next)
	case r.Call.OnlyStep != 0 && r.Behind.Rewind:
		return Refuse(FailedPrecondition, "steps were taken back while this call waited, so step %d may now be another", r.Call.OnlyStep)
	case r.Kind == Rollback && r.Call.ToStep == 0:
		return nil
	case r.Kind == Rollback && s.Outcome == "":
		if r.Call.ToStep > s.Next {
			return Refuse(InvalidArgument, "to_step must be from 1 to %d, the next step, not %d", s.Next, r.Call.ToStep)
		}
		return nil
	case s.NeedsAttention() && (!s.OnlyClashes() || !r.Kind.RunsSteps() || r.Call.replays()):
		return s.refuseForResidue()
	case (r.Kind == Revert) != (s.Reverts != "") || r.Kind == Revert && s.Next != 1:
		return Refuse(FailedPrecondition, "this transaction only takes another back: run agenttx revert again, or roll it back")
	case r.Kind == Approve, r.Kind == Reject, r.Kind == Revert:
	case r.Kind != Commit:
		return s.stepObjection(r)
	case r.Behind.Failure || r.Behind.Refusal:
		return Refuse(FailedPrecondition, "a step failed or was refused while this commit was waiting; look at the transaction, then commit again if that is what you want")
	case s.Tripped && r.By == BySignal:
		return Refuse(FailedPrecondition, "the latest step failed or was refused, so a commit signal would commit half a plan")
	case s.Unwatched && r.By == ByUpdate:
		return Refuse(FailedPrecondition, "nothing was committed, because a step of the plan or of a signal failed or was refused. "+
			"Send what is still needed or, to commit the steps that stand without it, first send a rollback update to step %d", s.Next)
	case s.Missing != "" && (r.Call.Careful || r.By != ByAPI):
		send := "Send what is still needed"
		if s.Kept.Calls.Len() > 1 {
			send = fmt.Sprintf("Send step %d with replay to keep the later calls, or send all that is still needed", s.Next)
		}
		return RefuseFor(errinfo.Info{Reason: errinfo.StepsMissing, NextStep: s.Next}, fmt.Sprintf(
			"nothing was committed, because work is missing: %s, and no write has succeeded since. "+
				"%s or, to commit the steps that stand without it, first roll back to step %d", s.Missing, send, s.Next))
	}
	return nil
}

func (s *State) stepObjection(r *Request) *Outcome {
	given, replaces := r.Call.StepID, r.Call.Replaces
	if replaces != 0 && (given == 0 || given == replaces) {
		given = s.Next
	}
	switch {
	case replaces > s.Next:
		return Refuse(InvalidArgument, "step %d cannot be replaced: it does not stand, and the next step is %d", replaces, s.Next)
	case given != 0 && given != s.Next:
		return RefuseFor(errinfo.Info{Reason: errinfo.WrongStep, NextStep: s.Next}, fmt.Sprintf("expected step %d, not %d", s.Next, given))
	case r.Behind.Rewind && (given == 0 || r.Call.CallID != "" || replaces != 0):
		return Refuse(FailedPrecondition, "steps were taken back while this call waited; expected step %d", s.Next)
	case r.Behind.Failure && given != 0 && s.Tripped:
		return Refuse(FailedPrecondition, "a step failed while this call waited; expected step %d", s.Next)
	case given == 0 && s.Tripped && (r.Call.CallID == "" || r.By == BySignal):
		return Refuse(FailedPrecondition, "the latest step failed or was refused, so give a step_id; expected step %d", s.Next)
	case int(s.Next)-1+len(r.steps()) > MaxSteps:
		return Refuse(InvalidArgument, "a transaction has at most %d steps", MaxSteps)
	}
	return nil
}

func (s *State) refuseForResidue() *Outcome {
	return Refuse(FailedPrecondition, "%s", residueNotice(s.ID, s.Residue.Lines))
}
