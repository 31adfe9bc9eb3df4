package txn

import (
	"cmp"
	"encoding/json"
	"time"
)

// State is where a transaction stands. Its JSON is stored with each change to
// the journal, in the same write.
type State struct {
	Facts `json:"-"`

	Constraints []string `json:"constraints,omitempty"`
	// Furthest is the furthest step that stood before any move back.
	Furthest uint32 `json:"furthest,omitempty"`
	Resets   uint32 `json:"resets,omitempty"`
	Kept     kept   `json:"kept,omitzero"`
	// Offered is the step whose replacement the agent has been told the price of.
	Offered offered `json:"offered,omitzero"`
	// Missing says what was taken back and has not been made up for, or is empty.
	Missing string `json:"missing,omitempty"`
	// Blanks are the steps that were undone alone.
	Blanks []uint32 `json:"blanks,omitempty"`
	// Overtaken is set once a commit or a replay has met a conflict, and the work was kept.
	Overtaken *Overtaken `json:"overtaken,omitempty"`
	Approval  Approval   `json:"approval,omitzero"`
	// Tripped means that the latest step failed or was refused, which a signaller cannot see.
	Tripped bool            `json:"tripped,omitempty"`
	Refused []RefusedSignal `json:"refused,omitempty"`
	// Unwatched means that such a step came in a signal or a plan, so that its sender has had no reply.
	Unwatched bool `json:"unwatched,omitempty"`
	// LastStep is the latest step's outcome, once Last is no longer that.
	LastStep *Outcome `json:"last_step,omitempty"`
	Inbox    Inbox    `json:"inbox,omitzero"`

	// What is in progress. Undos and deliveries go first, and the call is answered after them.
	Doing      *Doing   `json:"doing,omitempty"`
	Undoing    *Undoing `json:"undoing,omitempty"`
	Delivering bool     `json:"delivering,omitempty"`
	// Ending is set from the decision to undo everything, when no call has asked for that.
	Ending *Ending `json:"ending,omitempty"`
}

// Facts are the parts of a State that other records of the store hold.
type Facts struct {
	ID string
	// Reverts is the transaction that this one takes back, or is empty.
	Reverts string
	Rules
	// Turn counts the calls that were admitted, and Next is 0 once there is an outcome.
	Turn uint64
	Next uint32
	// Outcome is written once. The transaction is over when there is also nothing to undo or deliver.
	Outcome, Reason string
	Last            *Answered
	Residue         Residue
	Delivery        Delivery
}

// Ending is a decision to undo everything.
type Ending struct {
	Outcome string `json:"outcome"`
	Reason  string `json:"reason"`
	// Cancelled means that the workflow is to close as cancelled.
	Cancelled bool `json:"cancelled,omitempty"`
}

// Residue is what may remain that should not.
type Residue struct {
	// Lines describe the first few, and count the rest.
	Lines []string
	// Blocking means that the transaction takes no step and no commit.
	Blocking bool
	// Unclear means that some of it is no clash with somebody's later change.
	Unclear bool
	// Retry means that an undo has failed and may yet succeed.
	Retry bool
	// AgainAt is when an undo is due to be repeated, or zero.
	AgainAt time.Time
}

// Delivery is how far a commit's effects have got.
type Delivery struct {
	// Sent counts those that have left.
	Sent uint32 `json:"sent"`
	// Errors describe the first few of the rest, and count the others.
	Errors []string `json:"errors,omitempty"`
	// Retry means that one of them is to be tried again.
	Retry bool `json:"retry,omitempty"`
}

// Work is what a transaction does next.
type Work int

// The kinds of work.
const (
	// TakeCall means that nothing is in progress.
	TakeCall Work = iota
	Undo
	Deliver
	// End takes the journal back for an Ending.
	End
	// Vet checks a replacement, and makes way for it.
	Vet
	RunSteps
	Decide
	RollBack
	SeekApproval
	Announce
	// Mirror takes the steps of a revert.
	Mirror
	Publish
	Answer
)

// Work says what is to be done next.
func (s *State) Work() Work {
	switch {
	case s.Undoing != nil:
		return Undo
	case s.Delivering:
		return Deliver
	case s.Doing != nil:
		return s.Doing.Phase.work()
	case s.Ending != nil && s.Outcome == "":
		return End
	case s.Approval.Announce && s.Approval.Awaited:
		return Announce
	}
	return TakeCall
}

// AwaitsCaller reports that a step cannot run until a caller takes the hold.
func (s *State) AwaitsCaller() bool { return s.Work() == RunSteps && s.Doing.AwaitsCaller }

// AtRest reports that nothing is to be done until somebody comes.
func (s *State) AtRest() bool { return s.Work() == TakeCall || s.AwaitsCaller() }

// Over reports that the transaction has ended, and has nothing left to do.
func (s *State) Over() bool {
	return s.Outcome != "" && s.Work() == TakeCall && len(s.Residue.Lines) == 0 && len(s.Delivery.Errors) == 0
}

// Status is the transaction's status in the API.
func (s *State) Status() string {
	switch work := s.Work(); {
	case s.Reverts != "" && s.Outcome == Committed && s.NeedsAttention() && s.Doing == nil:
		return NeedsAttention
	case s.Reverts != "" && s.Outcome == Committed && work == Undo:
		return RollingBack
	case s.Doing != nil && s.Doing.Kind.commits() && (s.Outcome == "" || s.Outcome == Committed):
		return Committing
	case s.Outcome == Committed:
		return Committed
	case work == Undo && s.Undoing.From > 0, work == End, work == Decide, work == RollBack:
		return RollingBack
	case s.NeedsAttention():
		return NeedsAttention
	case s.Doing != nil:
		return Executing
	case s.Approval.Awaited:
		return AwaitingApproval
	}
	return cmp.Or(s.Outcome, Active)
}

// NeedsAttention reports that residue stops the transaction.
func (s *State) NeedsAttention() bool {
	ending := s.Outcome != "" && (s.Outcome != Committed || s.Reverts != "")
	return s.Outcome == "" && s.Residue.Blocking || ending && len(s.Residue.Lines) > 0
}

// OnlyClashes reports that an open transaction is stopped by nothing but clashes with later changes. It may still look things up.
func (s *State) OnlyClashes() bool {
	return s.Outcome == "" && s.Ending == nil && s.Residue.Blocking && !s.Residue.Unclear
}

// View is the answer to the state query, and the workflow's result.
type View struct {
	TransactionID string `json:"transaction_id"`
	Status        string `json:"status"`
	NextStepID    uint32 `json:"next_step_id"`
	// Reason says why the transaction is, or was, undone whole.
	Reason       string   `json:"reason,omitempty"`
	Constraints  []string `json:"constraints"`
	GlobalResets uint32   `json:"global_resets"`
	AgentID      string   `json:"agent_id,omitempty"`
	Missing      string   `json:"missing,omitempty"`
	// LastStepReply is made from LastStep, once its output has been read.
	LastStep       *Outcome        `json:"-"`
	LastStepReply  json.RawMessage `json:"last_step_reply,omitempty"`
	RefusedSignals []RefusedSignal `json:"refused_signals"`
	Residue        []string        `json:"residue,omitempty"`
	Undelivered    []string        `json:"undelivered,omitempty"`
}

// RefusedSignal is a signal that had no effect.
type RefusedSignal struct {
	Signal string `json:"signal"`
	Reason string `json:"reason"`
}

// View shares its lists with the state, which never changes one in place.
func (s *State) View() View {
	view := View{
		TransactionID:  s.ID,
		Status:         s.Status(),
		NextStepID:     s.Next,
		Reason:         s.Reason,
		Constraints:    s.Constraints,
		GlobalResets:   s.Resets,
		LastStep:       s.lastStep(),
		RefusedSignals: s.Refused,
		Residue:        s.Residue.Lines,
		Undelivered:    s.Delivery.Errors,
	}
	if s.Outcome == "" {
		view.Missing = s.Missing
	}
	return view
}

func (s *State) lastStep() *Outcome {
	if s.Last != nil && s.Last.Outcome.FirstStep != 0 {
		return s.Last.Outcome
	}
	return s.LastStep
}
