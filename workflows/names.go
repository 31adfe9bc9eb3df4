// Package workflows holds the Temporal workflow of a transaction. The workflow
// decides and the store remembers: only small control state lives here, so no
// step costs more because many came before.
package workflows

import (
	"encoding/json"

	"github.com/agenttx-go/agenttx/activities"
)

// The workflow types. A workflow's id is its transaction's.
const (
	TransactionType = "AgentTransaction"
	// RecoveryType finishes a transaction whose run was terminated, reset or timed out.
	RecoveryType = "AgentTransactionRecovery"
)

// Kind is the name of an update or signal that a transaction takes in turn.
type Kind string

// The calls.
const (
	Step     Kind = "step"
	Steps    Kind = "steps"
	Commit   Kind = "commit"
	Rollback Kind = "rollback"
)

// The messages that do not wait their turn.
const (
	// QueryState returns a View.
	QueryState = "state"
	// UpdateBegin returns a View once the transaction is in the store.
	UpdateBegin = "begin"
	// SignalWake says that a caller has come: look at what was waiting for one.
	SignalWake = "wake"
	// SignalRecheck says that a person or a restore has changed the residue or the effects.
	SignalRecheck = "recheck"
	// SignalYield says that a rollback is queued in the gateway behind the call in progress.
	SignalYield = "yield"
)

// The statuses of an open transaction. The final ones are the store's outcomes.
const (
	Active         = "ACTIVE"
	Executing      = "EXECUTING"
	RollingBack    = "ROLLING_BACK"
	Committing     = "COMMITTING"
	NeedsAttention = "NEEDS_ATTENTION"
	// Idle is Active past the node's idle timeout. Only the store knows it.
	Idle = "IDLE"
)

// The values of on_failure.
const (
	OnFailureRewind = "rewind"
	OnFailureReport = "report"
)

// Start is the workflow's input, and the form of a plan file.
type Start struct {
	AgentID  string            `json:"agent_id,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Policy   Policy            `json:"policy,omitzero"`
	Steps    []activities.Step `json:"steps,omitempty"`
	// Commit makes the steps a saga: it commits, or undoes everything at its first failure.
	Commit bool `json:"commit,omitempty"`
}

// Policy overrides the node's settings for one transaction.
type Policy struct {
	MaxLocalDepth      *uint32  `json:"max_local_depth,omitempty"`
	MaxGlobalResets    *uint32  `json:"max_global_resets,omitempty"`
	ReplayBudgetFactor *float64 `json:"replay_budget_factor,omitempty"`
	IdleTimeoutSecs    *uint32  `json:"idle_timeout_secs,omitempty"`
	OnFailure          string   `json:"on_failure,omitempty"`
}

// Call is the input of an update or signal. Each kind takes only its own fields.
type Call struct {
	// TransactionID may be given, as in the API, and must then be the workflow's id.
	TransactionID string `json:"transaction_id,omitempty"`
	// StepID is 0 for "the next one".
	StepID uint32 `json:"step_id,omitempty"`
	activities.Step
	CallID       string            `json:"call_id,omitempty"`
	Replay       bool              `json:"replay,omitempty"`
	Replaces     uint32            `json:"replaces,omitempty"`
	UpdateCopies bool              `json:"update_copies,omitempty"`
	Careful      bool              `json:"careful,omitempty"`
	Steps        []activities.Step `json:"steps,omitempty"`
	ToStep       uint32            `json:"to_step,omitempty"`
	Reason       string            `json:"reason,omitempty"`
	RequestID    string            `json:"request_id,omitempty"`
	// Gateway is set by the node's own API, which is answered with an Outcome.
	Gateway *Stamp `json:"gateway,omitempty"`
}

// Stamp is what is known of a call besides its content.
type Stamp struct {
	// Digest is equal for a call and its unchanged repeat.
	Digest string `json:"digest"`
	// Parked means that the steps are in the store under the digest, and only their tools' names are here.
	Parked bool `json:"parked,omitempty"`
	// MayFollow means that the gateway can relay the steps after this one. See Call.MayFollow.
	MayFollow bool `json:"may_follow,omitempty"`
	// Behind is what happened while the call was already waiting.
	Behind Setbacks `json:"behind,omitzero"`
}

// Setbacks are what the sender of a waiting call could not know of.
type Setbacks struct {
	// Failure: a step failed. Refusal: a step was not run. Rewind: steps were taken back.
	Failure bool `json:"failure,omitempty"`
	Refusal bool `json:"refusal,omitempty"`
	Rewind  bool `json:"rewind,omitempty"`
}

// Add includes more setbacks.
func (s *Setbacks) Add(more Setbacks) {
	*s = Setbacks{s.Failure || more.Failure, s.Refusal || more.Refusal, s.Rewind || more.Rewind}
}

// View is the answer to the state query, and the workflow's result.
type View struct {
	TransactionID string `json:"transaction_id"`
	Status        string `json:"status"`
	NextStepID    uint32 `json:"next_step_id"`
	// BackToBack means that a saga's steps are running in one activity, and NextStepID is the first of them.
	BackToBack bool `json:"back_to_back,omitempty"`
	// Reason says why the transaction is, or was, undone whole.
	Reason       string   `json:"reason,omitempty"`
	Constraints  []string `json:"constraints"`
	GlobalResets uint32   `json:"global_resets"`
	AgentID      string   `json:"agent_id,omitempty"`
	// Missing says what was taken back and has not been made up for.
	Missing string `json:"missing,omitempty"`
	// LastStep is the latest step's reply.
	LastStep       json.RawMessage `json:"last_step_reply,omitempty"`
	RefusedSignals []RefusedSignal `json:"refused_signals"`
	Residue        []string        `json:"residue,omitempty"`
	Undelivered    []string        `json:"undelivered,omitempty"`
}

// RefusedSignal is a signal that had no effect.
type RefusedSignal struct {
	Signal string `json:"signal"`
	Reason string `json:"reason"`
}
