package txn

import (
	"fmt"

	"github.com/agenttx-go/agenttx/internal/errinfo"
)

// Outcome is the short account of a call, from which each reply is made. It
// is stored, so a released field keeps its name and meaning.
type Outcome struct {
	Refusal *Refusal `json:"refusal,omitempty"`
	// Resent means that this is the latest call's, and Recalled that it is an earlier one's, found by an id.
	Resent   bool `json:"-"`
	Recalled bool `json:"-"`
	// CutShort means that some of the call's steps ran and the rest were
	// refused, and Yielded that the refusal was to let a rollback through.
	CutShort bool `json:"cut_short,omitempty"`
	Yielded  bool `json:"yielded,omitempty"`

	// The steps that succeeded, the call's own and then replayed ones, count up
	// from FirstStep, and their journal entries from FirstEntry.
	FirstStep  uint32 `json:"first_step,omitempty"`
	FirstEntry uint32 `json:"first_entry,omitempty"`
	// Outputs are theirs. They are not stored, since the journal has them.
	Outputs     []Output `json:"-"`
	Next        uint32   `json:"next_step_id"`
	Constraints []string `json:"constraints,omitempty"`
	// Repeated means that nothing ran, and the one output is that of an equal call by the model.
	Repeated bool `json:"repeated,omitempty"`

	ReplayStopped string   `json:"replay_stopped,omitempty"`
	ReplayDropped bool     `json:"replay_dropped,omitempty"`
	Failure       *Failure `json:"failure,omitempty"`
	// Replaced is what was undone to make way for the call.
	Replaced *Undone `json:"replaced,omitempty"`
	// Unreplayed are the kept calls that this one has passed by. They are dropped, unless
	// it failed and took nothing back: then they wait for a repair of step KeptAt.
	Unreplayed Listed `json:"unreplayed,omitzero"`
	KeptAt     uint32 `json:"kept_at,omitempty"`
	// Updated says which copies a replay updated, and Waiting counts the calls that are still kept.
	Updated []string `json:"updated,omitempty"`
	Waiting uint32   `json:"waiting,omitempty"`
	Voice   voice    `json:"voice,omitempty"`

	// For a rollback. Only names the step that it undid alone.
	Only          *Name    `json:"only,omitempty"`
	Compensations uint32   `json:"compensations,omitempty"`
	Residue       []string `json:"residue,omitempty"`

	// For a commit.
	Committed uint32   `json:"steps_committed,omitempty"`
	Delivered Delivery `json:"delivered,omitzero"`
}

// Output is a step's output, or its size if a reply has no room for it.
type Output struct {
	JSON    string
	Omitted int
	// Name is a replayed step's tool and subject.
	Name string
}

// Fault is what is known of a failed step.
type Fault struct {
	Hint     string `json:"hint"`
	Category string `json:"category"`
	Step     uint32 `json:"step"`
	Tool     string `json:"tool"`
	// Error is the start of the tool's own error, if that says more than the hint.
	Error string `json:"error,omitempty"`
	Cause uint32 `json:"cause_step,omitempty"`
	Why   string `json:"why,omitempty"`
	// Guess means that nothing proves the cause.
	Guess bool `json:"guess,omitempty"`
	// Subject goes with Tool. Replayed means that the node, not the agent, sent the call.
	Subject  string `json:"subject,omitempty"`
	Replayed bool   `json:"replayed,omitempty"`
	// InDoubt means that the call may have happened all the same.
	InDoubt bool `json:"in_doubt,omitempty"`
	// LookUp means that the call could have changed nothing.
	LookUp bool `json:"look_up,omitempty"`
	// Written is the latest standing step that changed something outside the store.
	Written uint32 `json:"written,omitempty"`
	// BadCall means an unknown tool, or malformed or invalid arguments.
	BadCall bool `json:"bad_call,omitempty"`
	// Irreversible is the latest standing step that cannot be undone.
	Irreversible uint32 `json:"irreversible,omitempty"`
	// OnFailure is the step's or else the tool's.
	OnFailure   string `json:"on_failure,omitempty"`
	Interrupted bool   `json:"interrupted,omitempty"`
}

// Failure is a failed step and what was done about it.
type Failure struct {
	Fault
	Strategy Strategy `json:"strategy"`
	Resume   uint32   `json:"resume"`
	// Reported means that the failure is only an answer.
	Reported bool `json:"reported,omitempty"`
	// Reason is why it came to a reset or an abort.
	Reason string `json:"reason,omitempty"`
	Undone
	// Offer is a step that the agent may replace, and Crossed what that would undo and repeat.
	Offer     uint32   `json:"offer,omitempty"`
	Crossed   Listed   `json:"crossed,omitzero"`
	KeptUntil uint32   `json:"kept_until,omitempty"`
	Residue   []string `json:"residue,omitempty"`
	// Attention is set if the residue stops the transaction.
	Attention     string  `json:"attention,omitempty"`
	LatencyMillis float64 `json:"latency_ms"`
}

// Undone is a run of steps that were taken back.
type Undone struct {
	// Tools are those of the first steps, and Ends names the first and the last, or the only one.
	Tools []string `json:"undone,omitempty"`
	Ends  []Name   `json:"ends,omitempty"`
}

// Succeeded counts the steps whose outputs the reply has.
func (o *Outcome) Succeeded() uint32 {
	switch {
	case o.FirstEntry == 0:
		return 0
	case o.Repeated:
		return 1
	case o.Failure != nil:
		return o.Failure.Step - o.FirstStep
	}
	return o.Next - o.FirstStep
}

// Setbacks reports what the calls that waited behind this one must be told.
func (o *Outcome) Setbacks(kind Kind) Setbacks {
	switch {
	case o.Yielded:
		return Setbacks{Refusal: true, Rewind: true}
	case o.Refusal != nil || o.CutShort:
		return Setbacks{Refusal: kind != Commit, Rewind: o.Replaced != nil}
	case o.Recalled:
		return Setbacks{}
	}
	wentBack := o.Replaced != nil || o.Failure != nil && (o.Failure.Strategy != None || o.Failure.Replayed)
	return Setbacks{Failure: o.Failure != nil, Rewind: kind == Rollback || wentBack}
}

// Latest is the outcome of the last step alone.
func (o *Outcome) Latest() *Outcome {
	latest := &Outcome{Next: o.Next, Constraints: o.Constraints, Failure: o.Failure, ReplayStopped: o.ReplayStopped, Waiting: o.Waiting, Voice: o.Voice}
	if last := o.Succeeded() - 1; o.Failure == nil {
		latest.FirstStep, latest.FirstEntry = o.FirstStep+last, o.FirstEntry+last
	}
	return latest
}

// Code is a gRPC status code's name. Through Temporal it is the type of the update's error.
type Code string

// The codes of refusals.
const (
	InvalidArgument    Code = "INVALID_ARGUMENT"
	NotFound           Code = "NOT_FOUND"
	AlreadyExists      Code = "ALREADY_EXISTS"
	FailedPrecondition Code = "FAILED_PRECONDITION"
	Aborted            Code = "ABORTED"
	ResourceExhausted  Code = "RESOURCE_EXHAUSTED"
	Unavailable        Code = "UNAVAILABLE"
	Internal           Code = "INTERNAL"
)

// Refusal is a call's error. A step that fails is not one.
type Refusal struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	errinfo.Info
}

func (r *Refusal) Error() string { return r.Message }

// Refuse is the outcome of a call that is refused.
func Refuse(code Code, format string, args ...any) *Outcome {
	return &Outcome{Refusal: &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}}
}

// RefuseFor is a failed precondition that programs can tell from the others.
func RefuseFor(info errinfo.Info, message string) *Outcome {
	return &Outcome{Refusal: &Refusal{Code: FailedPrecondition, Message: message, Info: info}}
}

// Ended is the refusal of any call to a transaction that has an outcome.
func Ended(outcome, reason string) *Refusal {
	message := "the transaction has ended as " + outcome
	if reason != "" {
		message += ": " + reason
	}
	return &Refusal{Code: NotFound, Message: message}
}
