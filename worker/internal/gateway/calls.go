package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// maxReplyBytes is the largest message that stock gRPC clients accept.
const maxReplyBytes = 4 << 20

// ExecuteStep runs one step.
func (s *Service) ExecuteStep(ctx context.Context, req *agenttxv1.ExecuteStepRequest) (*agenttxv1.ExecuteStepResponse, error) {
	if req.StepId == 0 && req.CallId == "" && req.Replaces == 0 {
		return nil, fail(connect.CodeInvalidArgument, "step_id is missing: steps count from 1, and only a call with a call_id or replaces may leave it out")
	}
	call, err := s.callOf(ctx, req.TransactionId, req)
	if err != nil {
		return nil, err
	} else if call.OnlyStep != 0 {
		reply, err := s.submit(ctx, req.TransactionId, txn.Rollback, &txn.Call{OnlyStep: call.OnlyStep, Model: call.Model}, 0, session.Sender{})
		if err != nil {
			return nil, err
		}
		return reply.Outcome.OnlyReply(), nil
	}
	for _, upcoming := range req.Upcoming[:min(len(req.Upcoming), txn.MaxFollowing)] {
		// One that cannot be read is refused in its turn.
		next, err := s.callOf(ctx, req.TransactionId, upcoming)
		if err != nil || next.CallID == "" || next.Replaces != 0 || next.Replay || next.OnlyStep != 0 {
			break
		}
		call.Following = append(call.Following, *next)
	}
	sender := session.Sender{Holder: req.Holder}
	if report := req.Report; report != nil {
		// If the hold is lost, the step says so.
		sender.Report = sync.OnceFunc(func() { _ = s.callers().Report(req.TransactionId, req.Holder, report.Id, resultOf(report)) })
		defer sender.Report() // also if the request is refused
	}
	reply, err := s.submit(ctx, req.TransactionId, txn.OneStep, call, proto.Size(req), sender)
	if err != nil {
		return nil, err
	} else if reply.Call != nil {
		return &agenttxv1.ExecuteStepResponse{Call: reply.Call}, nil
	}
	return fitted(reply.Outcome, reply.Outcome.StepReply), nil
}

func (s *Service) callOf(ctx context.Context, id string, req *agenttxv1.ExecuteStepRequest) (*txn.Call, error) {
	call := &txn.Call{
		StepID: req.StepId, CallID: req.CallId, RequestID: req.RequestId,
		Careful: req.Careful, Replay: req.Replay, Replaces: req.Replaces, UpdateCopies: req.UpdateCopies,
	}
	sent := &agenttxv1.Step{ToolName: req.ToolName, ArgumentsJson: req.ArgumentsJson, RawContext: req.RawContext, OnFailure: req.OnFailure, Literal: req.Literal}
	var model txn.ModelCall
	var err error
	if req.ModelCallId != nil {
		if model, err = s.readModelCall(ctx, id, *req.ModelCallId, sent, call); err != nil {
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
	return call, invalid(err)
}

// ExecuteSteps runs a batch.
func (s *Service) ExecuteSteps(ctx context.Context, req *agenttxv1.ExecuteStepsRequest) (*agenttxv1.ExecuteStepsResponse, error) {
	if req.StepId == 0 {
		return nil, fail(connect.CodeInvalidArgument, "step_id is missing: steps count from 1")
	}
	call := &txn.Call{StepID: req.StepId, RequestID: req.RequestId, Careful: req.Careful, Steps: make([]txn.Step, len(req.Steps))}
	for i, sent := range req.Steps {
		var err error
		if call.Steps[i], err = toStep(sent, req.Careful); err != nil {
			return nil, invalid(fmt.Errorf("steps[%d]: %w", i, err))
		}
	}
	reply, err := s.submit(ctx, req.TransactionId, txn.Steps, call, proto.Size(req), session.Sender{})
	if err != nil {
		return nil, err
	}
	return fitted(reply.Outcome, reply.Outcome.StepsReply), nil
}

// CommitTransaction commits.
func (s *Service) CommitTransaction(ctx context.Context, req *agenttxv1.CommitTransactionRequest) (*agenttxv1.CommitTransactionResponse, error) {
	if err := s.endCaptures(ctx, req.TransactionId); err != nil {
		return nil, err
	}
	reply, err := s.submit(ctx, req.TransactionId, txn.Commit, &txn.Call{Careful: req.Careful, KeepWork: req.KeepWork}, 0, session.Sender{})
	if err != nil {
		return nil, err
	}
	return reply.Outcome.CommitReply(), nil
}

// RollbackTransaction undoes one step, those from one on, or everything.
func (s *Service) RollbackTransaction(ctx context.Context, req *agenttxv1.RollbackTransactionRequest) (*agenttxv1.RollbackTransactionResponse, error) {
	if req.GetToStep() == 0 && req.OnlyStep == 0 {
		if err := s.endCaptures(ctx, req.TransactionId); err != nil {
			return nil, err
		}
	}
	// A long reason is no ground for leaving a transaction standing.
	reason := strings.ToValidUTF8(req.Reason[:min(len(req.Reason), txn.MaxReasonBytes)], "")
	reply, err := s.submit(ctx, req.TransactionId, txn.Rollback, &txn.Call{ToStep: req.GetToStep(), OnlyStep: req.OnlyStep, Reason: reason}, 0, session.Sender{})
	if err != nil {
		return nil, err
	}
	return reply.Outcome.RollbackReply(), nil
}

func toStep(sent *agenttxv1.Step, careful bool) (txn.Step, error) {
	if err := txn.CheckArguments(sent.ArgumentsJson); err != nil {
		return txn.Step{}, err
	}
	text := cmp.Or(strings.TrimSpace(sent.ArgumentsJson), "{}")
	if careful && text == "null" {
		text = "{}" // how some models call a tool that takes nothing
	}
	arguments, malformed := jsonval.Compact(text)
	if malformed != nil {
		// It fails as a step. Its start is enough to say why, and stays within the limit once quoted.
		const enough = txn.MaxArgumentsBytes / 8
		arguments = []byte(jsonval.Quote(text[:min(len(text), enough)]))
	}
	return txn.Step{Tool: sent.ToolName, Arguments: arguments, Context: sent.RawContext, OnFailure: sent.OnFailure, Literal: sent.Literal}, nil
}

// submit gives a call to its transaction. It holds a place among the node's calls only while its sender waits.
func (s *Service) submit(ctx context.Context, id string, kind txn.Kind, call *txn.Call, size int, sender session.Sender) (reply session.Reply, err error) {
	if err := cmp.Or(checkID(id), invalid(call.Check(kind))); err != nil {
		return reply, err
	}
	release, err := s.admit(size, kind == txn.Rollback || sender.Report != nil)
	if err != nil {
		return reply, err
	}
	defer release()
	err = s.with(ctx, id, func() (err error) {
		reply, err = s.Sessions.Submit(ctx, id, txn.NewRequest(kind, *call, txn.ByAPI), sender)
		if reply.Outcome != nil && reply.Outcome.Refusal != nil {
			return reply.Outcome.Refusal
		}
		return err
	})
	return reply, err
}

// fitted makes a reply with as many of the outputs as fit.
func fitted[Reply proto.Message](outcome *txn.Outcome, render func() Reply) Reply {
	if reply := render(); proto.Size(reply) <= maxReplyBytes {
		return reply
	}
	outputs := slices.Clone(outcome.Outputs)
	for i := range outputs {
		outcome.Outputs[i].JSON = ""
	}
	room := maxReplyBytes - proto.Size(render())
	for i, output := range outputs {
		// The placeholder that it replaces leaves room for its length prefix.
		if output.Omitted <= room {
			outcome.Outputs[i], room = output, room-len(output.JSON)
		}
	}
	return render()
}
