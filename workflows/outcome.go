package workflows

import (
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/temporal"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/errinfo"
	"github.com/agenttx-go/agenttx/workflows/planner"
)

// Outcome is the workflow's short account of a call, from which the API's reply is made.
type Outcome struct {
	Refusal *Refusal `json:"refusal,omitempty"`
	// Recalled means that this is an earlier call's, given again by its call id.
	Recalled bool `json:"recalled,omitempty"`
	// CutShort means that some of the call's steps ran and the rest were
	// refused, and Yielded that the refusal was to let a rollback through.
	CutShort bool `json:"cut_short,omitempty"`
	Yielded  bool `json:"yielded,omitempty"`

	activities.Account
	ReplayStopped string   `json:"replay_stopped,omitempty"`
	ReplayDropped bool     `json:"replay_dropped,omitempty"`
	Failure       *Failure `json:"failure,omitempty"`
	// Replaced is what was undone to make way for the call.
	Replaced *Undone `json:"replaced,omitempty"`
	// Unreplayed are the kept calls that this one has passed by. They are dropped, unless
	// it failed and took nothing back: then they wait for a repair of step KeptAt.
	Unreplayed activities.Listed `json:"unreplayed,omitzero"`
	KeptAt     uint32            `json:"kept_at,omitempty"`
	// Updated says which copies a replay updated, and Waiting counts the calls that are still kept.
	Updated []string `json:"updated,omitempty"`
	Waiting uint32   `json:"waiting,omitempty"`
	Voice   voice    `json:"voice,omitempty"`

	// Following means that the workflow now takes steps through the relay.
	Following bool `json:"following,omitempty"`

	// For a rollback.
	Compensations uint32   `json:"compensations,omitempty"`
	Residue       []string `json:"residue,omitempty"`

	// For a commit.
	Committed uint32               `json:"steps_committed,omitempty"`
	Delivered activities.Delivered `json:"delivered,omitzero"`
}

// Failure is a failed step and what was done about it.
type Failure struct {
	activities.Failure
	Strategy planner.Strategy `json:"strategy"`
	Resume   uint32           `json:"resume"`
	// Reported means that the failure is only an answer.
	Reported bool `json:"reported,omitempty"`
	// Reason is why it came to a reset or an abort.
	Reason string `json:"reason,omitempty"`
	Undone
	// Offer is a step that the agent may replace, and Crossed what that would undo and repeat.
	Offer     uint32            `json:"offer,omitempty"`
	Crossed   activities.Listed `json:"crossed,omitzero"`
	KeptUntil uint32            `json:"kept_until,omitempty"`
	Residue   []string          `json:"residue,omitempty"`
	// Attention is set if the residue stops the transaction.
	Attention     string  `json:"attention,omitempty"`
	LatencyMillis float64 `json:"latency_ms"`
}

// Undone is a run of steps that were taken back.
type Undone struct {
	// Tools are those of the first steps, and Ends names the first and the last.
	Tools []string     `json:"undone,omitempty"`
	Ends  []trace.Name `json:"ends,omitempty"`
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
	wentBack := o.Replaced != nil || o.Failure != nil && (o.Failure.Strategy != planner.None || o.Failure.Replayed)
	return Setbacks{Failure: o.Failure != nil, Rewind: kind == Rollback || wentBack}
}

// latest is the outcome of the last step alone.
func (o *Outcome) latest() *Outcome {
	latest := &Outcome{Failure: o.Failure, ReplayStopped: o.ReplayStopped, Waiting: o.Waiting, Voice: o.Voice}
	latest.Next, latest.Constraints = o.Next, o.Constraints
	if last := len(o.Outputs) - 1; o.Failure == nil {
		latest.Outputs, latest.FirstStep = o.Outputs[last:], o.FirstStep+uint32(last)
	}
	return latest
}

// RecalledOutcome is the answer to a call id that the store knows.
//
//workflowcheck:ignore decoding depends on the text alone
func RecalledOutcome(recalled *activities.Recalled) *Outcome {
	if recalled.Refusal != "" {
		return refuseFor(errinfo.Info{Reason: recalled.Reason}, recalled.Refusal)
	}
	outcome := &Outcome{}
	if err := json.Unmarshal(recalled.Outcome, outcome); err != nil {
		return refuse(FailedPrecondition, "the first reply to this call cannot be read: %v", err)
	}
	outcome.Recalled = true
	return outcome
}

// Code is a gRPC status code's name. Through Temporal it is the type of the update's error.
type Code string

// The codes of refusals.
const (
	InvalidArgument    Code = "INVALID_ARGUMENT"
	NotFound           Code = "NOT_FOUND"
	FailedPrecondition Code = "FAILED_PRECONDITION"
	Aborted            Code = "ABORTED"
	ResourceExhausted  Code = "RESOURCE_EXHAUSTED"
)

// Refusal is a call's error. A step that fails is not one.
type Refusal struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	errinfo.Info
}

// Err is the refusal as Temporal carries it.
func (r *Refusal) Err() error {
	return temporal.NewNonRetryableApplicationError(r.Message, string(r.Code), nil)
}

func refuse(code Code, format string, args ...any) *Outcome {
	return &Outcome{Refusal: &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}}
}

// refuseFor is a failed precondition that programs can tell from the others.
func refuseFor(info errinfo.Info, message string) *Outcome {
	return &Outcome{Refusal: &Refusal{Code: FailedPrecondition, Message: message, Info: info}}
}

func invalid(err error) *Refusal { return &Refusal{Code: InvalidArgument, Message: err.Error()} }

// Ended is the refusal of any call to a transaction that has an outcome.
func Ended(outcome, reason string) *Refusal {
	message := "the transaction has ended as " + outcome
	if reason != "" {
		message += ": " + reason
	}
	return &Refusal{Code: NotFound, Message: message}
}
