package txn

import (
	"fmt"
	"slices"

	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Blank is the tool of the step that stands in for one which was undone alone. No real tool has a space in its name.
const Blank = "undone alone"

// UndidOnly takes in that a blank has taken the place of a step from some turn, or with 0 that it had already.
func (s *State) UndidOnly(step Name, turn uint64) {
	s.Doing.Phase, s.Doing.Outcome.Only = answering, &step
	s.Offered, s.Undoing = offered{}, &Undoing{From: s.Next}
	if turn != 0 {
		s.Undoing.OnlyStep, s.Undoing.OnlyTurn = step.Step, turn
		s.Blanks = append(slices.Clone(s.Blanks), step.Step)
		s.Approval.drop(func(held uint32) bool { return held == step.Step })
	}
}

// OnlyReply answers a model that has asked to undo one step.
func (o *Outcome) OnlyReply() *agenttxv1.ExecuteStepResponse {
	reply := &agenttxv1.ExecuteStepResponse{
		Status: agenttxv1.StepStatus_STEP_STATUS_SUCCESS, Strategy: None.API(), NextStepId: o.Next, CompensationErrors: o.Residue,
		Undone:  []*agenttxv1.UndoneStep{{StepId: o.Only.Step, ToolName: o.Only.Tool}},
		Message: fmt.Sprintf("%s is undone, and its result no longer holds. The other steps stand, and keep their numbers.", o.Only.Capital()),
	}
	if len(o.Residue) > 0 {
		reply.Status, reply.AbortReason = agenttxv1.StepStatus_STEP_STATUS_FAILED, o.Residue[0]
		reply.Message = fmt.Sprintf("%s no longer stands, but not everything is undone: %s.\nNext: stop, and tell the user what may remain.", o.Only.Capital(), o.Residue[0])
	}
	return reply
}
