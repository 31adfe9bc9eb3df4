package gateway

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/workflows"
)

// maxReplyBytes is the largest message that stock gRPC clients accept.
const maxReplyBytes = 4 << 20

// ExecuteStep runs one step.
func (s *Service) ExecuteStep(ctx context.Context, req *agenttxv1.ExecuteStepRequest) (*agenttxv1.ExecuteStepResponse, error) {
	if req.StepId == 0 && req.CallId == "" && req.Replaces == 0 {
		return nil, fail(connect.CodeInvalidArgument, "step_id is missing: steps count from 1, and only a call with a call_id or replaces may leave it out")
	}
	call := &workflows.Call{
		StepID: req.StepId, CallID: req.CallId, RequestID: req.RequestId,
		Careful: req.Careful, Replay: req.Replay, Replaces: req.Replaces, UpdateCopies: req.UpdateCopies,
	}
	sent := &agenttxv1.Step{ToolName: req.ToolName, ArgumentsJson: req.ArgumentsJson, RawContext: req.RawContext, OnFailure: req.OnFailure, Literal: req.Literal}
	var model activities.ModelCall
	var err error
	if req.ModelCallId != nil {
		if model, err = s.readModelCall(ctx, req.TransactionId, *req.ModelCallId, sent, call); err != nil {
			return nil, err
		}
	}
	call.Step, err = toStep(sent, req.Careful)
	call.Model = model
	if err == nil && req.Tool != nil {
		call.Declared = proto.CloneOf(req.Tool)
		call.Declared.Name = call.Tool
		err = s.checkTools(call.Declared)
	}
	if err != nil {
		return nil, invalid(err)
	}
	outcome, err := s.submit(ctx, req.TransactionId, workflows.Step, call, proto.Size(req))
	if err != nil {
		return nil, err
	}
	return withOutputs(s, req.TransactionId, outcome, outcome.StepReply)
}

// ExecuteSteps runs a batch.
func (s *Service) ExecuteSteps(ctx context.Context, req *agenttxv1.ExecuteStepsRequest) (*agenttxv1.ExecuteStepsResponse, error) {
	if req.StepId == 0 {
		return nil, fail(connect.CodeInvalidArgument, "step_id is missing: steps count from 1")
	}
	call := &workflows.Call{StepID: req.StepId, RequestID: req.RequestId, Careful: req.Careful, Steps: make([]activities.Step, len(req.Steps))}
	for i, sent := range req.Steps {
		var err error
		if call.Steps[i], err = toStep(sent, req.Careful); err != nil {
			return nil, invalid(fmt.Errorf("steps[%d]: %w", i, err))
		}
	}
	outcome, err := s.submit(ctx, req.TransactionId, workflows.Steps, call, proto.Size(req))
	if err != nil {
		return nil, err
	}
	return withOutputs(s, req.TransactionId, outcome, outcome.StepsReply)
}

// CommitTransaction commits.
func (s *Service) CommitTransaction(ctx context.Context, req *agenttxv1.CommitTransactionRequest) (*agenttxv1.CommitTransactionResponse, error) {
	outcome, err := s.submit(ctx, req.TransactionId, workflows.Commit, &workflows.Call{Careful: req.Careful}, 0)
	if err != nil {
		return nil, err
	}
	return outcome.CommitReply(), nil
}

// RollbackTransaction goes back to a step, or undoes everything.
func (s *Service) RollbackTransaction(ctx context.Context, req *agenttxv1.RollbackTransactionRequest) (*agenttxv1.RollbackTransactionResponse, error) {
	// A long reason is no ground for leaving a transaction standing.
	reason := strings.ToValidUTF8(req.Reason[:min(len(req.Reason), workflows.MaxReasonBytes)], "")
	outcome, err := s.submit(ctx, req.TransactionId, workflows.Rollback, &workflows.Call{ToStep: req.GetToStep(), Reason: reason}, 0)
	if err != nil {
		return nil, err
	}
	return outcome.RollbackReply(), nil
}

func toStep(sent *agenttxv1.Step, careful bool) (activities.Step, error) {
	if err := workflows.CheckArguments(sent.ArgumentsJson); err != nil {
		return activities.Step{}, err
	}
	arguments := []byte(cmp.Or(strings.TrimSpace(sent.ArgumentsJson), "{}"))
	if careful && string(arguments) == "null" {
		arguments = []byte("{}") // how some models call a tool that takes nothing
	}
	if !jsonval.Valid(arguments) {
		// It fails as a step. Its start is enough to say why, and stays within the limit once quoted.
		const enough = workflows.MaxArgumentsBytes / 8
		arguments = []byte(jsonval.Quote(string(arguments[:min(len(arguments), enough)])))
	}
	return activities.Step{Tool: sent.ToolName, Arguments: arguments, Context: sent.RawContext, OnFailure: sent.OnFailure, Literal: sent.Literal}, nil
}

// withOutputs makes a reply, with as many of the outputs that the history left out as fit.
func withOutputs[Reply proto.Message](s *Service, id string, outcome *workflows.Outcome, render func() Reply) (Reply, error) {
	reply, room := render(), -1
	var omitted []int
	for i, output := range outcome.Outputs {
		if output.JSON != nil {
			continue
		}
		if room < 0 {
			room = max(maxReplyBytes-proto.Size(reply), 0)
		}
		// The placeholder that it replaces leaves room for its length prefix.
		if output.Omitted <= room {
			omitted, room = append(omitted, i), room-output.Omitted
		}
	}
	if len(omitted) == 0 {
		return reply, nil
	}
	err := s.store.View(id, func(tx *store.Tx) error {
		for _, i := range omitted {
			if output := tx.Entry(outcome.FirstEntry + uint32(i)).Output; output != "" {
				outcome.Outputs[i].JSON = []byte(output)
			}
		}
		return nil
	})
	return render(), err
}
