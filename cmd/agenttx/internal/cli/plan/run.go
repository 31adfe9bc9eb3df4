package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"uuid"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Run is one run of a plan.
type Run struct {
	Node *client.Client
	Plan *Plan
	// ID names the transaction, which is resumed if it exists.
	ID string
	// Progress is told how many steps stand: first when the plan begins or resumes, then after each batch.
	Progress func(done int)

	result Result
}

// Do runs the steps that have yet to run, and then commits if the plan says so.
// When ctx ends it stops after the batch in progress, and leaves the transaction open.
func (r *Run) Do(ctx context.Context) (*Result, error) {
	r.result = Result{TransactionID: r.ID, steps: len(r.Plan.Steps), commit: r.Plan.Commit}
	state, err := r.begin(ctx)
	if err != nil {
		return nil, err
	}
	if handedBack(state) {
		err = r.giveUp(ctx, state.Approval)
	} else if takesSteps(state) {
		err = r.advance(ctx, int(state.NextStepId)-1)
	}
	if err == nil {
		state, err = r.state(context.WithoutCancel(ctx))
	}
	if connect.CodeOf(err) == connect.CodeNotFound {
		return nil, err // Somebody else has ended it.
	} else if err != nil {
		return nil, fmt.Errorf("%w; %s", err, resumeAdvice(r.ID))
	}
	r.result.state = state
	return &r.result, nil
}

// begin returns the transaction once it is at rest and is known to be this plan's.
func (r *Run) begin(ctx context.Context) (*pb.InspectTransactionResponse, error) {
	digest, err := r.Plan.digest()
	if err != nil {
		return nil, err
	}
	metadata, policy := map[string]string{digestKey: digest}, r.Plan.Policy
	maps.Copy(metadata, r.Plan.Metadata)
	_, refusal := r.Node.BeginTransaction(ctx, &pb.BeginTransactionRequest{
		TransactionId: r.ID, AgentId: r.Plan.AgentID, Metadata: metadata,
		Policy: &pb.RollbackPolicy{
			MaxLocalDepth: policy.MaxLocalDepth, MaxGlobalResets: policy.MaxGlobalResets,
			ReplayBudgetFactor: policy.ReplayBudgetFactor, IdleTimeoutSecs: policy.IdleTimeoutSecs, OnFailure: policy.OnFailure,
			Approval: policy.Approval,
		},
	})
	if err = refusal; refusal == nil || connect.CodeOf(refusal) == connect.CodeAlreadyExists {
		err = r.awaitRest(ctx)
	}
	if err != nil {
		return nil, err
	}
	story, err := r.Node.Inspect(ctx, r.ID)
	switch {
	case refusal != nil && (err != nil || story.DetailsRemoved):
		return nil, refusal
	case err != nil:
		return nil, err
	case story.Metadata[digestKey] == "":
		return nil, fmt.Errorf("transaction %q was not begun from a plan file: choose another id", r.ID)
	case story.Metadata[digestKey] != digest:
		return nil, fmt.Errorf("the plan has changed since transaction %q began: put it back as it was, or run it under another id", r.ID)
	}
	r.result.AlreadyEnded = refusal != nil
	return story, r.checkSteps(story)
}

// awaitRest waits for the call that an earlier run left in progress.
func (r *Run) awaitRest(ctx context.Context) error {
	for ; ; time.Sleep(200 * time.Millisecond) {
		tx, err := r.Node.GetTransaction(ctx, &pb.GetTransactionRequest{TransactionId: r.ID})
		if connect.CodeOf(err) == connect.CodeNotFound {
			return nil // It has just ended.
		}
		if err != nil || !slices.Contains([]string{txn.Executing, txn.RollingBack, txn.Committing}, tx.Status) {
			return err
		}
	}
}

// checkSteps refuses to build on, or to vouch for, steps that somebody else sent.
func (r *Run) checkSteps(story *pb.InspectTransactionResponse) error {
	standing := 0
	for _, step := range story.Steps {
		if step.State == "HELD" {
			r.result.held++
		} else if step.State != "COMPLETED" {
			continue
		}
		standing++
		// A held step that has run comes after later ones.
		if i := int(step.StepId) - 1; i >= len(r.Plan.Steps) || step.ToolName != r.Plan.Steps[i].Tool || step.ArgumentsJson != string(r.Plan.Steps[i].Arguments) {
			return fmt.Errorf("step %d of transaction %q is not the plan's: somebody else has sent it", step.StepId, r.ID)
		}
	}
	if story.Status == txn.Committed && standing < len(r.Plan.Steps) {
		return fmt.Errorf("somebody else has committed transaction %q, after %d of the plan's %d steps", r.ID, standing, len(r.Plan.Steps))
	}
	if standing < int(story.NextStepId)-1 && !handedBack(story) {
		return fmt.Errorf("somebody else has undone a step of transaction %q: roll it back, and run the plan under another id", r.ID)
	}
	return nil
}

// giveUp ends an all-or-nothing plan that was handed back, since it could only ask for the same again.
func (r *Run) giveUp(ctx context.Context, event *pb.Approval) error {
	if !r.Plan.Commit {
		return nil
	}
	_, err := r.Node.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: r.ID, Reason: "the plan's commit was " + strings.ToLower(event.Event)})
	return err
}

func (r *Run) advance(ctx context.Context, done int) error {
	calls, pace := context.WithoutCancel(ctx), pace{}
	for r.Progress(done); done < len(r.Plan.Steps) && ctx.Err() == nil; r.Progress(done) {
		batch, began := pace.next(r.Plan.Steps[done:]), time.Now()
		if r.Plan.Commit {
			// Everything is about to be undone, so the planner has nothing to decide.
			for _, step := range batch {
				step.OnFailure = txn.OnFailureReport
			}
		}
		reply, err := r.Node.ExecuteSteps(calls, &pb.ExecuteStepsRequest{TransactionId: r.ID, StepId: uint32(done + 1), Steps: batch, RequestId: uuid.New().String()})
		if err != nil {
			return err
		}
		for _, result := range reply.Results {
			if result.Status != pb.StepStatus_STEP_STATUS_SUCCESS {
				return r.fail(calls, result)
			} else if result.Held {
				r.result.held++
			}
		}
		pace.learn(batch, time.Since(began))
		done += len(reply.Results)
	}
	r.result.Interrupted = ctx.Err() != nil
	if r.result.Interrupted || !r.Plan.Commit {
		return nil
	}
	_, err := r.Node.CommitTransaction(calls, &pb.CommitTransactionRequest{TransactionId: r.ID})
	if connect.CodeOf(err) == connect.CodeAborted {
		return nil // The transaction's status and reason tell of the conflict.
	}
	return err
}

func (r *Run) fail(ctx context.Context, reply *pb.ExecuteStepResponse) error {
	failure := &Failure{
		StepID: reply.StepId, ToolName: r.Plan.Steps[reply.StepId-1].Tool,
		Hint: reply.CleanHint, Category: reply.ErrorCategory, Error: reply.Error, CauseStep: reply.CauseStep,
	}
	r.result.Failure = failure
	if !r.Plan.Commit {
		return nil
	}
	reason := fmt.Sprintf("step %d of the plan failed. %s", failure.StepID, failure.Hint)
	if _, err := r.Node.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: r.ID, Reason: reason}); err != nil {
		return fmt.Errorf("step %d failed, and so did the rollback: %w", failure.StepID, err)
	}
	return nil
}

func (r *Run) state(ctx context.Context) (*pb.InspectTransactionResponse, error) {
	return r.Node.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: r.ID, PageSize: 1})
}

// handedBack reports that the transaction is open after a rejection, or after an approval that could not be carried out.
func handedBack(state *pb.InspectTransactionResponse) bool {
	event := state.Approval.GetEvent()
	return takesSteps(state) && (event == txn.Rejected || event == txn.Returned)
}

func takesSteps(state *pb.InspectTransactionResponse) bool {
	return state.Status == txn.Active || state.Status == txn.Idle || state.Status == txn.Executing
}
