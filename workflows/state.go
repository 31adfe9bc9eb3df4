package workflows

import (
	"cmp"
	"time"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/workflows/planner"
)

// State is all that one run hands to the next.
type State struct {
	AgentID        string         `json:"agent_id,omitempty"`
	Policy         planner.Policy `json:"policy"`
	OnFailure      string         `json:"on_failure,omitempty"`
	IdleTimeout    time.Duration  `json:"idle_timeout_ns"`
	MaxConstraints int            `json:"max_constraints"`
	// Saga means that the first failure ends the transaction.
	Saga bool `json:"saga,omitempty"`

	// Store, Epoch and Revision go on each ticket. See store.Ticket.
	Store    string `json:"store"`
	Epoch    uint64 `json:"epoch"`
	Revision uint64 `json:"revision"`

	// Turn counts the calls that were taken, and Next is 0 once there is an outcome.
	Turn        uint64        `json:"turn"`
	Next        uint32        `json:"next_step_id"`
	Constraints []string      `json:"constraints,omitempty"`
	Planner     planner.State `json:"planner"`
	Kept        kept          `json:"kept,omitzero"`
	// Offered is the step whose replacement the agent has been told the price of.
	Offered offered `json:"offered,omitzero"`
	// Missing says what was taken back and has not been made up for, or is empty.
	Missing string `json:"missing,omitempty"`
	// FollowAfter is the step up to which no Follow activity is started.
	FollowAfter uint32 `json:"follow_after,omitempty"`
	// Tripped means that the latest step failed or was refused, which a signaller cannot see.
	Tripped bool `json:"tripped,omitempty"`

	// Queue is the calls that wait. Only signals are carried: an update is answered by its own run.
	Queue    []*queued       `json:"queue,omitempty"`
	Last     *answered       `json:"last,omitempty"`
	LastStep *Outcome        `json:"last_step,omitempty"`
	Refused  []RefusedSignal `json:"refused,omitempty"`

	// Outcome is set once the store has settled it. The transaction is over
	// when there is also no residue and nothing to deliver.
	Outcome   string               `json:"outcome,omitempty"`
	Reason    string               `json:"reason,omitempty"`
	Cancelled bool                 `json:"cancelled,omitempty"`
	Residue   activities.Residue   `json:"residue,omitzero"`
	Delivery  activities.Delivered `json:"delivery,omitzero"`

	IdleSince time.Time `json:"idle_since"`
	// TendAt is when to look at residue and deliveries again, after Tendings looks that did not clear them.
	TendAt   time.Time `json:"tend_at,omitzero"`
	Tendings int       `json:"tendings,omitempty"`
}

func (t *transaction) over() bool {
	return t.Outcome != "" && len(t.Residue.Lines) == 0 && len(t.Delivery.Errors) == 0
}

func (t *transaction) status() string {
	switch {
	case t.doing != "":
		return t.doing
	case t.needsAttention():
		return NeedsAttention
	}
	return cmp.Or(t.Outcome, Active)
}

func (t *transaction) needsAttention() bool {
	ending := t.Outcome != "" && t.Outcome != store.Committed
	return t.Outcome == "" && t.Residue.Blocking || ending && len(t.Residue.Lines) > 0
}

func (t *transaction) view() *View {
	view := &View{
		TransactionID:  id(t.ctx),
		Status:         t.status(),
		NextStepID:     t.Next,
		BackToBack:     t.following != "",
		Reason:         t.Reason,
		Constraints:    append([]string{}, t.Constraints...),
		GlobalResets:   t.Planner.Resets,
		AgentID:        t.AgentID,
		RefusedSignals: append([]RefusedSignal{}, t.Refused...),
		Residue:        t.Residue.Lines,
		Undelivered:    t.Delivery.Errors,
	}
	if t.Outcome == "" {
		view.Missing = t.Missing
	}
	if t.LastStep != nil {
		view.LastStep = t.LastStep.plain(Step)
	}
	return view
}
