package plan

import (
	"fmt"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/terminal"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Result is how a run ended.
type Result struct {
	TransactionID string `json:"transaction_id"`
	// Failure is the step that failed in this run, if one did.
	Failure *Failure `json:"failure"`
	// Interrupted means that the run was asked to stop, and can be resumed.
	Interrupted bool `json:"interrupted"`
	// AlreadyEnded means that the transaction had ended before, and nothing ran.
	AlreadyEnded bool `json:"already_ended"`

	// held counts those of the steps that have not run.
	steps, held int
	commit      bool
	state       *pb.InspectTransactionResponse
}

// Failure is a plan's failed step.
type Failure struct {
	StepID    uint32 `json:"step_id"`
	ToolName  string `json:"tool_name"`
	Hint      string `json:"hint"`
	Category  string `json:"category"`
	Error     string `json:"error"`
	CauseStep uint32 `json:"cause_step"`
}

// Succeeded reports whether every step stands, and is committed if the plan says so.
func (r *Result) Succeeded() bool {
	return r.state.Status == txn.Committed ||
		!r.commit && r.Failure == nil && takesSteps(r.state) && !handedBack(r.state) && int(r.state.NextStepId) > r.steps
}

// AwaitsApproval reports that the commit waits for a person, or for the calls that they have approved.
func (r *Result) AwaitsApproval() bool {
	return r.state.Status == txn.AwaitingApproval || r.state.Status == txn.Committing && r.state.Approval != nil
}

// HasLeftovers reports whether there is residue, or an effect that has not left.
func (r *Result) HasLeftovers() bool { return len(r.state.Residue)+len(r.state.Undelivered) > 0 }

// MarshalJSON adds the transaction's state to the result's fields.
func (r *Result) MarshalJSON() ([]byte, error) {
	type fields Result
	var approval *report.Message
	if r.state.Approval != nil {
		approval = &report.Message{Message: r.state.Approval}
	}
	return jsonval.Marshal(struct {
		*fields
		Status      string           `json:"status"`
		Steps       int              `json:"steps"`
		NextStepID  uint32           `json:"next_step_id"`
		EndReason   string           `json:"end_reason"`
		Residue     []report.Message `json:"residue"`
		Undelivered []report.Message `json:"undelivered"`
		Approval    *report.Message  `json:"approval"`
	}{(*fields)(r), r.state.Status, r.steps, r.state.NextStepId, r.state.EndReason, report.Messages(r.state.Residue), report.Messages(r.state.Undelivered), approval})
}

// Text tells the result to a person.
func (r *Result) Text() *report.Text {
	text, id, state := &report.Text{}, r.TransactionID, r.state
	if failure := r.Failure; failure != nil {
		text.Linef("Step %d (%s) failed as %s.", failure.StepID, failure.ToolName, failure.Category)
		text.Linef("%s", failure.Hint)
		if failure.CauseStep != 0 {
			text.Linef("It was traced to step %d.", failure.CauseStep)
		}
	} else if state.EndReason != "" {
		text.Linef("Reason: %s", state.EndReason)
	}
	if event := state.Approval; event != nil && event.Event != txn.Requested {
		text.Linef("It was %s", report.ApprovalEvent(event))
	}
	steps := report.Count(r.steps, "step")
	switch {
	case r.AlreadyEnded:
		text.Linef("%s is already %s, so nothing ran.", id, state.Status)
	case state.Status == txn.Committed:
		text.Linef("%s is COMMITTED, with %s.", id, steps)
	case state.Status == txn.RolledBack || state.Status == txn.Failed:
		text.Linef("%s is %s: everything was undone.", id, state.Status)
	case state.Status == txn.AwaitingApproval:
		text.Linef("%s is %s, with %s held.", id, state.Status, report.Count(r.held, "step"))
		text.Awaits(id)
	case handedBack(state):
		text.Linef("%s is open, and not committed. Undo it with: agenttx rollback %s", id, terminal.Argument(id, "ID"))
	case !takesSteps(state):
		text.Linef("%s is %s.", id, state.Status)
	case r.Succeeded():
		if r.held > 0 {
			steps = fmt.Sprintf("%s, holds %d for approval,", report.Count(r.steps-r.held, "step"), r.held)
		}
		text.Linef("%s ran %s and is open: nothing is committed.", id, steps)
		text.Linef(`To commit, add "commit: true" to the plan and run it again with --id %s`, terminal.Argument(id, "ID"))
	default:
		text.Linef("%s is open at step %d of %d; %s", id, state.NextStepId, r.steps, resumeAdvice(id))
	}
	text.Leftovers(id, state.Residue, state.Undelivered)
	return text
}

func resumeAdvice(id string) string {
	return "run the plan again with --id " + terminal.Argument(id, "ID") + " to go on"
}
