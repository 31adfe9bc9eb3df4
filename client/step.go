package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/google/uuid"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Result is the reply to a step that succeeded. Its OutputJson is whole, however large.
type Result struct{ *pb.ExecuteStepResponse }

// Decode reads the step's output into v. A number in an interface becomes a json.Number.
func (r Result) Decode(v any) error { return decode(r.GetOutputJson(), v) }

// StepOption changes how one step runs.
type StepOption func(*pb.ExecuteStepRequest)

// Replay asks the node, if this step succeeds, to run again the calls that the
// last jump or backtrack undid.
func Replay() StepOption { return func(r *pb.ExecuteStepRequest) { r.Replay = true } }

// ReportOnly makes a failure of this step just an answer: no other step is undone.
func ReportOnly() StepOption { return func(r *pb.ExecuteStepRequest) { r.OnFailure = "report" } }

// Reasoning stores the agent's own words with the step.
func Reasoning(text string) StepOption {
	return func(r *pb.ExecuteStepRequest) { r.RawContext = text }
}

// Step runs a tool as the next step. args is a value that encodes as a JSON
// object, or nil. A string, []byte or json.RawMessage is sent as the JSON text.
//
// If the step fails the error is a [*StepError]. The node may then have undone
// earlier steps too: its Reply says which.
func (tx *Tx) Step(ctx context.Context, tool string, args any, opts ...StepOption) (Result, error) {
	tx.turn.Lock()
	defer tx.turn.Unlock()
	// With a call id, the step id may be unknown.
	reply, err := tx.execute(ctx, &pb.ExecuteStepRequest{StepId: tx.next.Swap(0), CallId: uuid.NewString(), ToolName: tool}, args, opts)
	if err != nil {
		return Result{}, err
	}
	tx.next.Store(reply.NextStepId)
	return tx.result(ctx, tool, reply)
}

// Call is like Step, for a model's tool call with its own id. The same id again
// runs nothing and returns the first reply. Parallel calls queue on the node,
// which refuses those behind a rewind with FAILED_PRECONDITION.
func (tx *Tx) Call(ctx context.Context, callID, tool string, args any, opts ...StepOption) (Result, error) {
	if callID == "" {
		return Result{}, errors.New("the call id is empty: use Step for a call that has none")
	}
	// Replies may be old or out of order, so they do not tell the next step.
	tx.next.Store(0)
	defer tx.next.Store(0)
	reply, err := tx.execute(ctx, &pb.ExecuteStepRequest{CallId: callID, ToolName: tool}, args, opts)
	if err != nil {
		return Result{}, err
	}
	return tx.result(ctx, tool, reply)
}

func (tx *Tx) execute(ctx context.Context, request *pb.ExecuteStepRequest, args any, opts []StepOption) (_ *pb.ExecuteStepResponse, err error) {
	request.TransactionId = tx.id
	if request.ArgumentsJson, err = encodeArguments(args); err != nil {
		return nil, err
	}
	for _, opt := range opts {
		opt(request)
	}
	return await(ctx, tx.hold, tx.client.ExecuteStep, request)
}

// BatchStep is one step of a batch. Args is as for [Tx.Step].
type BatchStep struct {
	Tool string
	Args any
}

// Batch runs up to 1,000 steps in one request, in order. At the first failure it
// stops, and returns the results before it and a [*StepError].
func (tx *Tx) Batch(ctx context.Context, steps ...BatchStep) ([]Result, error) {
	request := &pb.ExecuteStepsRequest{TransactionId: tx.id}
	for _, step := range steps {
		args, err := encodeArguments(step.Args)
		if err != nil {
			return nil, err
		}
		request.Steps = append(request.Steps, &pb.Step{ToolName: step.Tool, ArgumentsJson: args})
	}
	tx.turn.Lock()
	defer tx.turn.Unlock()
	if request.StepId = tx.next.Swap(0); request.StepId == 0 {
		state, err := tx.state(ctx)
		if err != nil {
			return nil, err
		}
		// An ended transaction has no next step, and the node will say how it ended.
		request.StepId = max(state.NextStepId, 1)
	}
	reply, err := await(ctx, tx.hold, tx.client.ExecuteSteps, request)
	if err != nil {
		return nil, err
	}
	tx.next.Store(reply.NextStepId)
	if err := tx.complete(ctx, reply.Results...); err != nil {
		return nil, err
	}
	var results []Result
	for i, step := range reply.Results {
		if err := failure(steps[i].Tool, step); err != nil {
			return results, err
		}
		results = append(results, Result{step})
	}
	return results, nil
}

func (tx *Tx) result(ctx context.Context, tool string, reply *pb.ExecuteStepResponse) (Result, error) {
	if err := cmp.Or(tx.complete(ctx, reply), failure(tool, reply)); err != nil {
		return Result{}, err
	}
	return Result{reply}, nil
}

func failure(tool string, reply *pb.ExecuteStepResponse) error {
	if reply.Status == pb.StepStatus_STEP_STATUS_SUCCESS {
		return nil
	}
	return &StepError{Step: tool, Text: reply.Error, Hint: reply.CleanHint, Category: reply.ErrorCategory, Reply: reply}
}

var omitted = regexp.MustCompile(`^\{"omitted_bytes": ?\d+\}$`)

// complete puts in the outputs that were too large for a reply.
func (tx *Tx) complete(ctx context.Context, replies ...*pb.ExecuteStepResponse) (err error) {
	var story *pb.InspectTransactionResponse
	for _, reply := range replies {
		if !omitted.MatchString(reply.OutputJson) {
			continue
		}
		if story == nil {
			if story, err = tx.client.Inspect(ctx, tx.id); err != nil {
				return fmt.Errorf("read the large output of step %d: %w", reply.StepId, err)
			}
		}
		for _, step := range slices.Backward(story.Steps) {
			if step.StepId == reply.StepId && step.Failure == nil {
				reply.OutputJson = step.OutputJson
				break
			}
		}
	}
	return nil
}

func encodeArguments(args any) (string, error) {
	switch args := args.(type) {
	case nil:
		return "", nil
	// A model's text goes as it is, so that the node can tell the model what is wrong with it.
	case string:
		return args, nil
	case []byte:
		return string(args), nil
	case json.RawMessage:
		return string(args), nil
	}
	text, err := jsonval.Marshal(args)
	if err != nil {
		return "", fmt.Errorf("encode the arguments: %w", err)
	}
	return string(text), nil
}
