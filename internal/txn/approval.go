package txn

import (
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// The events of an approval.
const (
	Requested = "REQUESTED"
	Approved  = "APPROVED"
	Rejected  = "REJECTED"
	// Returned means that it was approved, and could not be carried out.
	Returned = "RETURNED"
)

// HeldOutput stands in for the output of a call that waits for approval.
const HeldOutput = `{"held":true}`

// MaxHeld is how many calls of one transaction may.
const MaxHeld = 1000

// Approval is where a transaction stands with the person who must approve it.
type Approval struct {
	// Held are the steps whose calls have not run, in order. StoreHeld means that one of them writes to the store.
	Held      []uint32 `json:"held,omitempty"`
	StoreHeld bool     `json:"store_held,omitempty"`
	// TriedIn is the turn in which the first of them was last tried, and failed.
	TriedIn uint64 `json:"tried_in,omitempty"`
	// Required means that a person has had a say, and so keeps it.
	Required bool `json:"required,omitempty"`
	// Awaited means that the commit has been asked for, and nothing has changed since.
	Awaited bool `json:"awaited,omitempty"`
	// Announce means that a channel is yet to tell of that.
	Announce bool `json:"announce,omitempty"`
}

// drop forgets held calls that no longer stand, or have run.
func (a *Approval) drop(gone func(step uint32) bool) {
	a.Held = slices.DeleteFunc(slices.Clone(a.Held), gone)
	a.StoreHeld, a.Awaited = a.StoreHeld && len(a.Held) > 0, false
}

// Verdict is a person's decision, as it came to the node.
type Verdict struct {
	By     string `json:"by"`
	Digest string `json:"digest,omitempty"`
}

// CommitNeedsApproval reports that a commit would only ask a person.
func (s *State) CommitNeedsApproval() bool {
	return s.NeedsApproval || s.Approval.Required || len(s.Approval.Held) > 0
}

// Idles reports that the idle clock may end the transaction.
func (s *State) Idles() bool {
	return s.IdleTimeout > 0 && s.Outcome == "" && !s.NeedsAttention() && !s.Approval.Awaited && !s.Releasing()
}

// AwaitApproval answers the commit in progress, and reports whether the request is new.
func (s *State) AwaitApproval(announce bool) (isNew bool) {
	isNew = !s.Approval.Awaited
	s.Approval.Awaited, s.Approval.Announce = true, announce && isNew
	s.Doing.Phase, s.Doing.Outcome.AwaitsApproval = answering, true
	return isNew
}

// Doubt says why the decision in progress is not about the diff that the transaction has, or is nil.
func (s *State) Doubt(digest string) *Outcome {
	switch seen := s.Doing.Call.Verdict.Digest; {
	case seen != "" && seen != digest:
		return RefuseFor(errinfo.Info{Reason: errinfo.DiffChanged}, "the transaction has changed since that diff, and nothing was done: look at its diff again")
	case !s.Approval.Awaited:
		return Refuse(FailedPrecondition, "the transaction does not await approval: its agent has not asked to commit since it last changed or was handed back")
	}
	return nil
}

// Approve starts on the held calls, after which the transaction commits.
func (s *State) Approve() {
	s.Approval.Awaited, s.Approval.Required, s.Doing.Approved = false, true, true
	s.goOnReleasing()
}

func (s *State) goOnReleasing() {
	s.Doing.Phase = releasing
	if len(s.Approval.Held) == 0 {
		s.Doing.Phase = publishing
	}
}

// Releasing reports that the first held call is the next step to run.
func (s *State) Releasing() bool { return s.Doing != nil && s.Doing.Phase == releasing }

// Released takes in how that call has ended. If it failed, it stays held.
func (s *State) Released(step Name, hint string) {
	if hint != "" {
		s.Approval.TriedIn = s.Turn
		s.Stop(Refuse(FailedPrecondition, "the held %s failed when it ran, and so the transaction is not committed. %s "+
			"The held calls before it have run. It stays held, and another approval would run it again. Replace or undo that step, and commit again", step, hint))
		return
	}
	s.Offered = offered{} // its list does not have this write
	s.Approval.drop(func(held uint32) bool { return held == step.Step })
	s.goOnReleasing()
}

// Reject hands the transaction back, once blanks have taken the places of its held calls.
func (s *State) Reject() {
	s.Doing.Phase, s.Doing.Outcome.Dropped = answering, uint32(len(s.Approval.Held))
	s.Blanks, s.Approval = slices.Concat(s.Blanks, s.Approval.Held), Approval{Required: true}
	s.Constrain("A person rejected the commit: " + s.Doing.Call.Reason)
	s.endPlan("a person rejected it: " + s.Doing.Call.Reason)
}

// Return says why the call in progress, which was approved, has not committed, or is empty.
func (s *State) Return() (reason string) {
	d := s.Doing
	if !d.Approved || s.Outcome != "" {
		return ""
	}
	d.Outcome.Refusal.Reason = errinfo.Returned
	s.endPlan(d.Outcome.Refusal.Message)
	return d.Outcome.Refusal.Message
}

// endPlan undoes a transaction that has no agent to go back to.
func (s *State) endPlan(reason string) {
	if s.AllOrNothing {
		s.EndAs(Ending{Outcome: Failed, Reason: reason})
	}
}

const awaitingMessage = "Nothing is committed yet: a person must approve this transaction first. " +
	"Next: stop, and tell the user that it waits for approval. Another write would withdraw the request."

func heldMessage(step uint32, output string) string {
	size := ""
	if rows := jsonval.Parse(output).Get("would_change_rows"); rows != nil {
		size = fmt.Sprintf("Rows that it would change: %s. If that is a mistake, replace or undo it. ", rows.Raw())
	}
	return fmt.Sprintf("Step %d has not run: it is held until a person approves the commit. %sGo on as if it will succeed, and do not say that it has. "+
		"Later writes may refer to its output.", step, size)
}
