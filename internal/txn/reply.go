package txn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// maxConstraintBytes is what the constraints, repeated in each result of a batch, may add up to.
const maxConstraintBytes = 256 << 10

// API is the strategy as the API names it.
func (s Strategy) API() agenttxv1.RollbackStrategy {
	return agenttxv1.RollbackStrategy(agenttxv1.RollbackStrategy_value["ROLLBACK_STRATEGY_"+string(s)])
}

func (o *Outcome) output(i int) string {
	if output := o.Outputs[i]; output.JSON != "" {
		return output.JSON
	}
	return fmt.Sprintf(`{"omitted_bytes":%d}`, o.Outputs[i].Omitted)
}

func (o *Outcome) success(i int) *agenttxv1.ExecuteStepResponse {
	step, message := o.FirstStep+uint32(i), ""
	if o.Outputs[i].Held {
		message = heldMessage(step, o.Outputs[i].JSON)
	}
	return &agenttxv1.ExecuteStepResponse{
		Held:        o.Outputs[i].Held,
		Message:     message,
		Status:      agenttxv1.StepStatus_STEP_STATUS_SUCCESS,
		Strategy:    agenttxv1.RollbackStrategy_ROLLBACK_STRATEGY_NONE,
		OutputJson:  o.output(i),
		StepId:      step,
		NextStepId:  step + 1,
		Constraints: o.Constraints,
	}
}

func (o *Outcome) failure() *agenttxv1.ExecuteStepResponse {
	f := o.Failure
	reply := &agenttxv1.ExecuteStepResponse{
		Status:             agenttxv1.StepStatus_STEP_STATUS_ROLLBACK_TRIGGERED,
		Strategy:           f.Strategy.API(),
		StepId:             f.Step,
		CleanHint:          f.Hint,
		ErrorCategory:      f.Category,
		Error:              cmp.Or(f.Error, f.Hint),
		CauseStep:          f.Cause,
		CauseIsGuess:       f.Guess,
		Reported:           f.Reported,
		Interrupted:        f.Interrupted,
		RollbackToStep:     f.Resume,
		NextStepId:         f.Resume,
		Constraints:        o.Constraints,
		RollbackLatencyMs:  f.LatencyMillis,
		CompensationErrors: f.Residue,
		Message:            o.failureMessage(),
		ReplayOffer:        f.replayOffer(),
	}
	if f.Strategy == GlobalReset || f.Strategy == Abort {
		reply.ContextReset, reply.RollbackToStep = true, 0
	}
	if f.Strategy == Abort || f.Attention != "" {
		reply.Status, reply.AbortReason = agenttxv1.StepStatus_STEP_STATUS_FAILED, cmp.Or(f.Attention, f.Reason)
	}
	if f.Strategy == Abort && f.Attention != "" {
		reply.AbortReason = f.Reason + "; " + f.Attention
	}
	reply.Undone = f.steps(max(f.Resume, 1))
	if f.Offer != 0 {
		reply.Offer = &agenttxv1.Offer{Replaces: f.Offer, MoreWrites: f.Crossed.More}
		for _, write := range f.Crossed.Steps {
			reply.Offer.Writes = append(reply.Offer.Writes, &agenttxv1.UndoneStep{StepId: write.Step, ToolName: write.Tool, Subject: write.Subject})
		}
	}
	return reply
}

func (u *Undone) steps(first uint32) (steps []*agenttxv1.UndoneStep) {
	for i, tool := range u.Tools {
		steps = append(steps, &agenttxv1.UndoneStep{StepId: first + uint32(i), ToolName: tool})
	}
	return steps
}

// StepReply is the reply to a single step, and to the replay that followed it.
func (o *Outcome) StepReply() *agenttxv1.ExecuteStepResponse {
	var reply *agenttxv1.ExecuteStepResponse
	if o.Failure == nil {
		reply = o.success(0)
		reply.Message, reply.Repeated, reply.CompensationErrors = strings.TrimSpace(reply.Message+"\n"+o.successMessage()), o.Repeated, o.Residue
	} else {
		reply = o.failure()
		if len(o.Outputs) > 0 {
			reply.OutputJson, reply.Held = o.output(0), o.Outputs[0].Held
		}
	}
	for i := 1; i < len(o.Outputs); i++ {
		reply.Replayed = append(reply.Replayed, &agenttxv1.ReplayedStep{StepId: o.FirstStep + uint32(i), OutputJson: o.output(i), Name: o.Outputs[i].Name, Held: o.Outputs[i].Held})
	}
	reply.NextStepId, reply.ReplayStopped = o.Next, o.ReplayStopped
	if o.Replaced != nil {
		// A failure after it may have gone back further.
		earlier := slices.DeleteFunc(reply.Undone, func(step *agenttxv1.UndoneStep) bool { return step.StepId >= o.FirstStep })
		reply.Undone = append(earlier, o.Replaced.steps(o.FirstStep)...)
	}
	return reply
}

// StepsReply is the reply to a batch.
func (o *Outcome) StepsReply() *agenttxv1.ExecuteStepsResponse {
	reply := &agenttxv1.ExecuteStepsResponse{NextStepId: o.Next}
	for i := range o.Outputs {
		reply.Results = append(reply.Results, o.success(i))
	}
	if o.Failure != nil {
		reply.Results = append(reply.Results, o.failure())
	} else if len(reply.Results) > 0 {
		last := reply.Results[len(reply.Results)-1]
		last.Message = strings.TrimSpace(last.Message + "\n" + o.successMessage())
	}
	size := 0
	for _, constraint := range o.Constraints {
		size += len(constraint)
	}
	if size*len(reply.Results) > maxConstraintBytes {
		for _, result := range reply.Results[:len(reply.Results)-1] {
			result.Constraints = nil
		}
	}
	return reply
}

// CommitReply is the reply to a commit.
func (o *Outcome) CommitReply() *agenttxv1.CommitTransactionResponse {
	if o.AwaitsApproval {
		return &agenttxv1.CommitTransactionResponse{AwaitingApproval: true, Message: awaitingMessage}
	}
	return &agenttxv1.CommitTransactionResponse{
		Committed:         true,
		StepsCommitted:    o.Committed,
		EffectsDispatched: o.Delivered.Sent,
		DispatchErrors:    o.Delivered.Errors,
	}
}

// RollbackReply is the reply to a rollback.
func (o *Outcome) RollbackReply() *agenttxv1.RollbackTransactionResponse {
	return &agenttxv1.RollbackTransactionResponse{
		RolledBack:         len(o.Residue) == 0,
		NextStepId:         o.Next,
		CompensationsRun:   o.Compensations,
		CompensationErrors: o.Residue,
	}
}

// Plain is the reply as Temporal's callers get it.
func (o *Outcome) Plain(kind Kind) json.RawMessage {
	// Zeros are shown, except in a batch, where they would be most of it.
	options := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: kind != Steps || len(o.Outputs) <= 50}
	var reply proto.Message
	switch kind {
	case OneStep:
		reply = o.StepReply()
	case Steps:
		reply = o.StepsReply()
	case Commit:
		reply = o.CommitReply()
	default:
		reply = o.RollbackReply()
	}
	text, err := options.Marshal(reply)
	if err != nil {
		return Encode(err.Error())
	}
	return text
}

// StrategyOf is the opposite of Strategy.API.
func StrategyOf(strategy agenttxv1.RollbackStrategy) Strategy {
	return Strategy(strings.TrimPrefix(strategy.String(), "ROLLBACK_STRATEGY_"))
}
