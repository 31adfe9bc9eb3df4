package mcpserver

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"uuid"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const tellAboutResidue = "Next: stop, and tell the user what may remain. A failed undo is tried again; a file that somebody has changed is settled with resolve_files, once the user has chosen; otherwise a person must check and run agenttx resolve."

// begin is begin_transaction.
func (s *Server) begin(ctx context.Context, in *input) result {
	req := &pb.BeginTransactionRequest{TransactionId: uuid.New().String(), AgentId: cmp.Or(in.word("agent_id"), "mcp")}
	// A person at lunch has not abandoned the work.
	req.Policy = &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))}
	if goal := in.text("goal"); goal != "" {
		req.Metadata = map[string]string{"goal": goal}
	}
	if in.err != nil {
		return refusal(in.err)
	}
	reply, err := ask(ctx, s, func(ctx context.Context, req *pb.BeginTransactionRequest) (*pb.BeginTransactionResponse, error) {
		if s.Prepare != nil {
			if err := s.Prepare(ctx, req); err != nil {
				return nil, err
			}
		}
		return s.API.BeginTransaction(ctx, req)
	}, req)
	if err != nil {
		return refusal(err)
	}
	return result{fields: fieldsOf(reply), message: fmt.Sprintf("Began transaction %s. Its files are in %s.\nNext: run_step with this transaction_id, as step %d.", reply.TransactionId, reply.FsRoot, reply.NextStepId)}
}

// commit is commit_transaction.
func (s *Server) commit(in *input) job {
	req := &pb.CommitTransactionRequest{TransactionId: in.word("transaction_id"), Careful: true, KeepWork: true}
	if in.err != nil {
		return malformed(req.TransactionId, in.err)
	}
	return job{transaction: req.TransactionId, kind: commitJob, run: func(ctx context.Context, _ *flight) result {
		reply, err := ask(ctx, s, s.API.CommitTransaction, req)
		if stale := errinfo.Of(err).StaleStep; stale != 0 {
			r := refusal(err)
			r.fields["stale_step"], r.message = stale, lines(r.message, fmt.Sprintf("Next: run_step with replaces: %d.", stale))
			return r
		} else if err != nil {
			return refusal(err)
		}
		if reply.AwaitingApproval {
			message := reply.Message
			reply.Message = ""
			return result{fields: fieldsOf(reply), message: message}
		}
		message := "Committed " + count(reply.StepsCommitted, "step")
		if reply.EffectsDispatched > 0 {
			message += " and sent " + count(reply.EffectsDispatched, "staged effect")
		}
		message += ". The transaction has ended."
		if len(reply.DispatchErrors) > 0 {
			message += "\nNext: tell the user what has not been sent. Do not stage it again: agenttx keeps it, and retries it or waits for a person."
		}
		return result{fields: fieldsOf(reply), detail: bullets("Not sent yet:", reply.DispatchErrors), message: message}
	}}
}

// rollback is rollback_transaction.
func (s *Server) rollback(in *input) job {
	return s.goBack(in, &pb.RollbackTransactionRequest{ToStep: new(in.number("to_step"))})
}

// undo is undo_step.
func (s *Server) undo(in *input) job {
	step := in.number("step")
	if step == 0 {
		in.fail("step must be the number of a step, from 1")
	}
	return s.goBack(in, &pb.RollbackTransactionRequest{OnlyStep: step})
}

func (s *Server) goBack(in *input, req *pb.RollbackTransactionRequest) job {
	req.TransactionId, req.Reason = in.word("transaction_id"), in.text("reason")
	if in.err != nil {
		return malformed(req.TransactionId, in.err)
	}
	return job{transaction: req.TransactionId, kind: rollbackJob, run: func(ctx context.Context, _ *flight) result {
		reply, err := ask(ctx, s, s.API.RollbackTransaction, req)
		if err != nil {
			return refusal(err)
		}
		r := result{fields: fieldsOf(reply), rewound: true, failed: true}
		switch {
		case !reply.RolledBack:
			r.isError, r.message = true, lines(bullets("Not everything was undone:", reply.CompensationErrors), tellAboutResidue)
		case reply.NextStepId == 0:
			r.message = "Every step was undone, and the transaction has ended."
		case req.OnlyStep != 0:
			r.failed = false
			r.message = lines(fmt.Sprintf("Step %d is undone. The other steps stand, and keep their numbers.", req.OnlyStep), goOn(reply.NextStepId))
		default:
			r.failed = false
			r.message = lines(fmt.Sprintf("Only the steps before %d stand. Any others were undone, and their results no longer hold.", reply.NextStepId), goOn(reply.NextStepId))
		}
		return r
	}}
}

// resolve is resolve_files.
func (s *Server) resolve(ctx context.Context, in *input) result {
	keep := in.word("keep")
	req := &pb.ResolveTransactionRequest{TransactionId: in.word("transaction_id"), Restore: keep == "earlier", OnlyFileClashes: true}
	if keep != "earlier" && keep != "current" {
		in.fail("keep must be current or earlier")
	}
	if in.err != nil {
		return refusal(in.err)
	}
	// Sent twice, it could settle what nobody has seen.
	reply, err := s.API.ResolveTransaction(ctx, req)
	if err != nil {
		return refusal(err)
	}
	r := result{fields: fieldsOf(reply), message: fmt.Sprintf("Settled %s. The transaction is %s.", count(reply.Resolved, "step"), reply.Status)}
	if len(reply.Residue) > 0 {
		r.message = lines(r.message, notUndone(reply.Residue), tellAboutResidue)
	}
	return r
}

func notUndone(residue []*pb.Residue) string {
	var problems []string
	for _, left := range residue {
		problems = append(problems, fmt.Sprintf("step %d (%s): %s", left.StepId, left.ToolName, left.Problem))
	}
	return bullets("Not undone:", problems)
}

// get is get_transaction.
func (s *Server) get(ctx context.Context, in *input) result {
	id, step, offset := in.word("transaction_id"), in.number("step_id"), in.number("offset")
	if offset > 0 && step == 0 {
		in.fail("offset needs the step_id of the output to read")
	}
	if in.err != nil {
		return refusal(in.err)
	} else if step > 0 {
		return s.readOutput(ctx, id, step, int(offset))
	}
	reply, err := ask(ctx, s, s.API.GetTransaction, &pb.GetTransactionRequest{TransactionId: id})
	if err != nil {
		return refusal(err)
	}

	const maxSteps, maxReasoning = 50, 200
	omitted := max(len(reply.Context)-maxSteps, 0)
	reply.Context, reply.ContextOmitted = reply.Context[omitted:], reply.ContextOmitted+uint32(omitted)
	var steps []string
	if reply.ContextOmitted > 0 {
		steps = append(steps, fmt.Sprintf("(%s)", count(reply.ContextOmitted, "earlier step")))
	}
	for _, entry := range reply.Context {
		if len(entry.RawContext) > maxReasoning {
			entry.RawContext = prefix(entry.RawContext, maxReasoning) + "…"
		}
		if strings.HasPrefix(entry.ToolName, "fs.") && entry.Subject != "" {
			steps = append(steps, strings.TrimSuffix(fmt.Sprintf("%d %s %q: %s", entry.StepId, entry.ToolName, entry.Subject, entry.RawContext), ": "))
		} else {
			steps = append(steps, strings.TrimSuffix(fmt.Sprintf("%d %s: %s", entry.StepId, entry.ToolName, entry.RawContext), ": "))
		}
	}
	r := result{fields: fieldsOf(reply), detail: lines(
		fmt.Sprintf("The transaction is %s.", reply.Status),
		cmp.Or(bullets("Steps that stand:", steps), "No step stands."),
		bullets("Constraints from earlier failures:", reply.Constraints),
	)}
	switch reply.Status {
	case "ACTIVE":
		r.message = goOn(reply.NextStepId)
		if reply.Missing != "" {
			r.message = fmt.Sprintf("Work is missing: %s.\nNext: send that step as it should be, with replaces and its number, and the later ones run again.", reply.Missing)
		}
		if approval := reply.Approval; approval.GetEvent() == txn.Rejected || approval.GetEvent() == txn.Returned {
			r.detail = lines(r.detail, fmt.Sprintf("Its last commit was %s: %s", strings.ToLower(approval.Event), approval.Reason))
		}
	case txn.AwaitingApproval:
		r.message = "Next: stop, and tell the user that it waits for a person's approval."
	case "NEEDS_ATTENTION":
		page, _ := ask(ctx, s, s.API.InspectTransaction, &pb.InspectTransactionRequest{TransactionId: id, PageSize: 1}) // the status stands without it
		r.message = lines(notUndone(page.GetResidue()), tellAboutResidue)
	default:
		r.message = "A call is still running. Next: send that call again to wait for its reply; it will not run twice."
	}
	return r
}

// readOutput shows a piece of the output of a step that stands.
func (s *Server) readOutput(ctx context.Context, id string, step uint32, offset int) result {
	var whole strings.Builder
	err := s.readJournal(ctx, id, func(page *pb.InspectTransactionResponse) {
		for _, record := range page.Steps {
			if record.StepId == step && (record.State == "COMPLETED" || record.State == "HELD") {
				whole.WriteString(record.OutputJson)
			}
		}
	})
	output := whole.String()
	switch {
	case err != nil:
		return refusal(err)
	case output == "":
		return refusal(fmt.Errorf("there is no output of step %d: it has not run, has failed or was undone", step))
	case offset >= len(output):
		return refusal(fmt.Errorf("offset must be below %d, the length of step %d's output", len(output), step))
	}
	offset = len(prefix(output, offset))
	piece := prefix(output[offset:], maxShownBytes)
	end := offset + len(piece)
	r := result{
		fields:  map[string]any{"step_id": step, "offset": offset, "total_bytes": len(output), "output_json": piece},
		detail:  piece,
		message: fmt.Sprintf("That is bytes %d to %d of the %d of step %d's output.", offset, end, len(output), step),
	}
	if end < len(output) {
		r.fields["next_offset"] = end
		r.message += fmt.Sprintf(" For more, call again with offset %d.", end)
	}
	return r
}
