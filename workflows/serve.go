package workflows

import (
	"fmt"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/errinfo"
)

// answered is the latest call that was taken, which may be sent again.
type answered struct {
	Kind      Kind     `json:"kind"`
	Digest    string   `json:"digest"`
	RequestID string   `json:"request_id,omitempty"`
	Outcome   *Outcome `json:"outcome"`
}

// serveNext gives the first call in the queue its turn.
func (t *transaction) serveNext() error {
	call := t.Queue[0]
	t.Queue, t.queuedBytes = t.Queue[1:], t.queuedBytes-call.Size
	if call.Stamp.Digest == "" {
		call.Stamp.Digest = call.Call.Digest(call.Kind)
	}

	outcome, err := t.serve(call)
	if err != nil {
		outcome = refuse(NotFound, "%v", err)
	}
	call.outcome, t.doing, t.IdleSince = outcome, "", t.now()
	if setbacks := outcome.Setbacks(call.Kind); setbacks != (Setbacks{}) {
		for _, waiting := range t.Queue {
			if waiting.update {
				waiting.Stamp.Behind.Add(setbacks)
			}
		}
	}
	if !t.cancelled() && t.shouldFollow(call, outcome) {
		announced := *outcome
		announced.Following, call.outcome, t.following = true, &announced, call.Stamp.Digest
	}
	if outcome.Refusal == nil || err != nil {
		return err
	}

	if call.Kind == Step || call.Kind == Steps || !call.update {
		t.Tripped = true
	}
	if !call.update {
		const maxKept = 16
		refused := RefusedSignal{Signal: fmt.Sprintf("%.40s", call.Kind), Reason: outcome.Refusal.Message}
		t.Refused = append(t.Refused[max(len(t.Refused)+1-maxKept, 0):], refused)
		if t.Saga && t.Outcome == "" {
			_, err = t.end(store.Failed, "the plan was refused: "+outcome.Refusal.Message)
		}
	}
	return err
}

func (t *transaction) serve(call *queued) (outcome *Outcome, err error) {
	switch {
	case t.failed != nil:
		return nil, t.failed
	case call.Fault != "":
		return refuse(InvalidArgument, "%s", call.Fault), nil
	case t.repeats(call):
		return t.Last.Outcome, nil
	}
	if refusal := t.objection(call); refusal != nil {
		return t.recallOr(call, refusal)
	}

	t.Turn++
	switch call.Kind {
	case Commit:
		outcome, err = t.commit()
	case Rollback:
		outcome, err = t.rollback(call.Call.ToStep, call.Call.Reason)
	default:
		outcome, err = t.runSteps(call)
	}
	if err != nil || outcome.Recalled || outcome.Refusal != nil && (outcome.Refusal.Code != Aborted || t.Outcome == "") {
		return outcome, err
	}

	t.Last = &answered{Kind: call.Kind, Digest: call.Stamp.Digest, RequestID: call.Call.RequestID, Outcome: outcome}
	return outcome, nil
}

// repeats reports that a call is the latest one, sent again because its reply was lost or is late.
func (t *transaction) repeats(call *queued) bool {
	switch {
	case t.Last == nil || t.Last.Digest != call.Stamp.Digest:
		return false
	case call.Call.RequestID != "" && call.Call.RequestID == t.Last.RequestID:
		return true
	case call.Kind == Commit:
		return true
	case call.Kind == Rollback:
		// With residue, asking again is worth another try at the undos.
		return call.Call.ToStep == 0 && len(t.Residue.Lines) == 0
	case call.Call.CallID != "":
		// Otherwise the store knows, and also whether the step still stands.
		return call.Stamp.Behind.Failure && t.Last.Outcome.Failure != nil
	case call.Call.Replaces != 0:
		// Its step id says nothing, since the replay can end at any step.
		return len(t.Last.Outcome.Outputs) > 0 || call.Stamp.Behind.Failure
	}
	return call.Call.StepID != 0 && (call.Call.StepID != t.Next || call.Stamp.Behind.Failure)
}

// objection says why a call cannot be taken now, or is nil.
func (t *transaction) objection(call *queued) *Outcome {
	switch {
	case t.Outcome == store.Committed || t.over():
		return &Outcome{Refusal: Ended(t.Outcome, t.Reason)}
	case call.Kind == Rollback && call.Call.ToStep == 0:
		return nil
	case call.Kind == Rollback && t.Outcome == "":
		if call.Call.ToStep > t.Next {
			return refuse(InvalidArgument, "to_step must be from 1 to %d, the next step, not %d", t.Next, call.Call.ToStep)
		}
		return nil
	case t.needsAttention():
		return t.refuseForResidue()
	case call.Kind != Commit:
		return t.stepObjection(call)
	case call.Stamp.Behind.Failure || call.Stamp.Behind.Refusal:
		return refuse(FailedPrecondition, "a step failed or was refused while this commit was waiting; look at the transaction, then commit again if that is what you want")
	case t.Tripped && !call.update:
		return refuse(FailedPrecondition, "the latest step failed or was refused, so a commit signal would commit half a plan")
	case t.Missing != "" && (call.Call.Careful || call.Call.Gateway == nil):
		return refuseFor(errinfo.Info{Reason: errinfo.StepsMissing, NextStep: t.Next}, fmt.Sprintf(
			"nothing was committed, because work is missing: %s, and no write has succeeded since. "+
				"Send what is still needed or, to commit the steps that stand without it, first roll back to step %d", t.Missing, t.Next))
	}
	return nil
}

func (t *transaction) stepObjection(call *queued) *Outcome {
	given, replaces := call.Call.StepID, call.Call.Replaces
	if replaces != 0 && (given == 0 || given == replaces) {
		given = t.Next
	}
	switch {
	case replaces > t.Next:
		return refuse(InvalidArgument, "step %d cannot be replaced: it does not stand, and the next step is %d", replaces, t.Next)
	case given != 0 && given != t.Next:
		return refuseFor(errinfo.Info{Reason: errinfo.WrongStep, NextStep: t.Next}, fmt.Sprintf("expected step %d, not %d", t.Next, given))
	case call.Stamp.Behind.Rewind && (given == 0 || call.Call.CallID != "" || replaces != 0):
		return refuse(FailedPrecondition, "steps were taken back while this call waited; expected step %d", t.Next)
	case call.Stamp.Behind.Failure && given != 0 && t.Tripped:
		return refuse(FailedPrecondition, "a step failed while this call waited; expected step %d", t.Next)
	case given == 0 && t.Tripped && (call.Call.CallID == "" || !call.update):
		return refuse(FailedPrecondition, "the latest step failed or was refused, so give a step_id; expected step %d", t.Next)
	case int(t.Next)-1+len(call.Call.list(call.Kind)) > MaxSteps:
		return refuse(InvalidArgument, "a transaction has at most %d steps", MaxSteps)
	}
	return nil
}

func (t *transaction) refuseForResidue() *Outcome {
	return refuse(FailedPrecondition, "%s", residueNotice(id(t.ctx), t.Residue.Lines))
}

// recallOr gives a call id its first reply even when a new call would be refused.
func (t *transaction) recallOr(call *queued, refusal *Outcome) (*Outcome, error) {
	if call.Call.CallID == "" {
		return refusal, nil
	}
	response, err := t.execute(task{name: "recall"}, activities.Request{Run: &activities.Run{First: 1, CallID: call.Call.CallID, Digest: call.Stamp.Digest}})
	if err != nil || response.Ran.Recalled == nil {
		return refusal, err
	}
	return RecalledOutcome(response.Ran.Recalled), nil
}
