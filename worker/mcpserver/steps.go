package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func readStep(in *input) *pb.Step {
	return &pb.Step{
		ToolName:      in.word("tool"),
		ArgumentsJson: cmp.Or(in.word("arguments"), "{}"),
		RawContext:    in.text("reasoning"),
		OnFailure:     strings.ToLower(in.word("on_failure")),
		Literal:       in.flag("literal"),
	}
}

// step is run_step.
func (s *Server) step(in *input) job {
	id, stepID, step, replay := in.word("transaction_id"), in.number("step_id"), readStep(in), in.flag("replay")
	replaces, updateCopies := in.number("replaces"), in.flag("update_copies")
	if in.err != nil {
		return malformed(id, in.err)
	}
	send := func(ctx context.Context, t ticket) (*pb.ExecuteStepResponse, error) {
		req := &pb.ExecuteStepRequest{
			TransactionId: id, StepId: stepID, RequestId: t.ID,
			Careful: true, Replay: replay, Replaces: replaces, UpdateCopies: updateCopies, Literal: step.Literal,
			ToolName: step.ToolName, ArgumentsJson: step.ArgumentsJson, RawContext: step.RawContext, OnFailure: step.OnFailure,
		}
		if stepID == 0 {
			req.CallId = t.ID
		}
		return ask(ctx, s, s.API.ExecuteStep, req)
	}
	run := func(ctx context.Context, f *flight) result {
		reply, err := send(ctx, f.ticket)
		if f.ticket.resumed && errinfo.Of(err).Reason == errinfo.CallIDReused {
			// The node compares the text, and the model has written the same arguments in another order.
			if step.ArgumentsJson, err = s.argumentsOf(ctx, id, f.ticket.ID); err == nil {
				reply, err = send(ctx, f.ticket)
			}
		}
		if f.ticket.resumed && stepID == 0 && s.overtaken(ctx, id, reply, err) {
			f.ticket = newTicket()
			if err = s.ledger.keep(f.key, f.ticket); err == nil {
				reply, err = send(ctx, f.ticket)
			}
		}
		if err != nil {
			return stepRefusal(stepID, err)
		}
		return stepResult(step.ToolName, reply)
	}
	name := "run_step"
	if replaces != 0 {
		name = fmt.Sprint("run_step in place of ", replaces)
	}
	return job{transaction: id, kind: stepJob, identity: identify(name, stepID, step), numbered: stepID != 0, refers: replaces != 0 || refers(step), run: run}
}

func (s *Server) argumentsOf(ctx context.Context, id, callID string) (arguments string, err error) {
	err = s.readJournal(ctx, id, func(page *pb.InspectTransactionResponse) {
		for _, record := range page.Steps {
			if record.CallId == callID {
				arguments = cmp.Or(arguments, record.ArgumentsJson)
			}
		}
	})
	return arguments, err
}

// overtaken reports that nothing is left of a joined call and that the
// transaction has moved on, so the host means a new step. Otherwise it brings
// the reply's next step up to date.
func (s *Server) overtaken(ctx context.Context, id string, reply *pb.ExecuteStepResponse, err error) bool {
	if err != nil {
		return errinfo.Of(err).Reason == errinfo.CallUndone
	}
	next, err := s.nextStep(ctx, id)
	if err != nil || next == 0 || next == reply.NextStepId {
		return false
	}
	reply.NextStepId = next
	if reply.Status == pb.StepStatus_STEP_STATUS_SUCCESS {
		reply.Message, reply.ReplayStopped = "", ""
	}
	return reply.Status != pb.StepStatus_STEP_STATUS_SUCCESS && reply.OutputJson == ""
}

// steps is run_steps.
func (s *Server) steps(in *input) job {
	id, stepID := in.word("transaction_id"), in.number("step_id")
	var steps []*pb.Step
	for i, item := range in.list("steps") {
		one := readInput(item.Raw(), stepFields)
		steps = append(steps, readStep(one))
		if one.err != nil {
			in.fail("steps[%d]: %w", i, one.err)
			break
		}
	}
	if in.err != nil {
		return malformed(id, in.err)
	}
	run := func(ctx context.Context, f *flight) result {
		var err error
		if stepID == 0 && f.ticket.FirstStep == 0 {
			// A batch has no call id. Sent again from the same step, it cannot run twice.
			if f.ticket.FirstStep, err = s.nextStep(ctx, id); err == nil {
				err = s.ledger.keep(f.key, f.ticket)
			}
		}
		if err != nil {
			return unsent(err)
		}
		first := cmp.Or(stepID, f.ticket.FirstStep, 1)
		reply, err := ask(ctx, s, s.API.ExecuteSteps, &pb.ExecuteStepsRequest{
			TransactionId: id, StepId: first, RequestId: f.ticket.ID, Steps: steps, Careful: true,
		})
		if f.ticket.resumed && errinfo.Of(err).Reason == errinfo.WrongStep {
			return refusal(connect.NewError(connect.CodeFailedPrecondition, errMayHaveRun))
		} else if err != nil {
			return stepRefusal(first, err)
		}
		return stepsResult(steps, reply)
	}
	return job{transaction: id, kind: stepJob, identity: identify("run_steps", stepID, steps...), numbered: stepID != 0, refers: refers(steps...), run: run}
}

func refers(steps ...*pb.Step) bool {
	return slices.ContainsFunc(steps, func(step *pb.Step) bool { return !step.Literal && strings.Contains(step.ArgumentsJson, "${steps.") })
}

var errMayHaveRun = errors.New("this call was not run, because an equal one that was not answered may have run. Next: call get_transaction, and send only the steps that are missing")

// unsent is the result of a call that failed before it was sent.
func unsent(err error) result {
	r := refusal(err)
	r.skipped, r.rewound = true, true
	return r
}
