package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"uuid"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Result is the reply to a step that succeeded, or that is Held and has yet to run.
// Its OutputJson is whole, however large.
type Result struct{ *pb.ExecuteStepResponse }

// Decode reads the step's output into v. A number in an interface becomes a json.Number.
// A held step has none, and the error wraps [ErrHeld]. A later write can use its output through [Ref].
func (r Result) Decode(v any) error {
	if r.GetHeld() {
		return fmt.Errorf("step %d has no output: it is %w", r.StepId, ErrHeld)
	}
	return decode(r.GetOutputJson(), v)
}

// Step runs a tool as the next step. args is a value that encodes as a JSON
// object, or nil. A string, []byte or json.RawMessage is sent as the JSON text.
// Its strings are only text, except for each [Ref].
//
// If the step fails the error is a [*StepError]. Its Reply says which step is
// the cause, and whether any were undone.
func (tx *Tx) Step(ctx context.Context, tool string, args any, opts ...StepOption) (Result, error) {
	request := &pb.ExecuteStepRequest{CallId: uuid.New().String(), ToolName: tool, Careful: true}
	if err := tx.prepare(request, args, opts); err != nil {
		return Result{}, err
	}
	return tx.step(ctx, tx.queue.join(request)[0])
}

// prepare completes a request.
func (tx *Tx) prepare(request *pb.ExecuteStepRequest, args any, opts []StepOption) (err error) {
	request.TransactionId, request.Literal = tx.id, true
	for _, opt := range opts {
		opt(request)
	}
	request.ArgumentsJson, request.Literal, err = encodeArguments(args, request.Literal)
	return err
}

// step sends the request that has this place in the queue, when it is the first.
func (tx *Tx) step(ctx context.Context, place *place) (Result, error) {
	outcome := setback{failed: true}
	defer func() { tx.queue.leave(place, outcome) }()
	if err := tx.queue.waitToStep(ctx, place); err != nil {
		return Result{}, err
	}
	request := place.request
	request.Upcoming = tx.queue.upcoming()
	// With a call id, the step id may be unknown. A model's call goes wherever the transaction is.
	if next := tx.next.Swap(0); request.ModelCallId == nil && request.Replaces == 0 {
		request.StepId = next
	}
	reply, err := await(ctx, tx.hold, tx.client.ExecuteStep, request)
	if outcome = setbackOf(reply, err); err != nil {
		return Result{}, err
	}
	if request.ModelCallId == nil {
		tx.next.Store(reply.NextStepId)
	}
	if err := cmp.Or(tx.complete(ctx, reply), failure(request.ToolName, reply)); err != nil {
		return Result{}, err
	}
	return Result{reply}, nil
}

// BatchStep is one step of a batch. Args is as for [Tx.Step].
type BatchStep struct {
	Tool string
	Args any
	// TextReferences is as the option [TextReferences].
	TextReferences bool
}

// Batch runs up to 1,000 steps in one request, in order, and neighbouring look-ups
// side by side. At the first failure it stops,
// and returns the results before it and a [*StepError].
func (tx *Tx) Batch(ctx context.Context, steps ...BatchStep) ([]Result, error) {
	request := &pb.ExecuteStepsRequest{TransactionId: tx.id, Careful: true}
	for _, step := range steps {
		args, literal, err := encodeArguments(step.Args, !step.TextReferences)
		if err != nil {
			return nil, err
		}
		request.Steps = append(request.Steps, &pb.Step{ToolName: step.Tool, ArgumentsJson: args, Literal: literal})
	}
	place, outcome := tx.queue.join(nil)[0], setback{failed: true}
	defer func() { tx.queue.leave(place, outcome) }()
	if err := tx.queue.waitToStep(ctx, place); err != nil {
		return nil, err
	}
	request.StepId = tx.next.Swap(0)
	if request.StepId == 0 {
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
	for _, step := range reply.Results {
		outcome = setbackOf(step, nil) // only the last can be one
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

func failure(tool string, reply *pb.ExecuteStepResponse) error {
	if reply.Status == pb.StepStatus_STEP_STATUS_SUCCESS {
		return nil
	}
	return &StepError{Step: tool, Text: reply.Error, Hint: reply.CleanHint, Category: reply.ErrorCategory, Reply: reply}
}

// ownStep is the step whose output a reply has. A failure has one if it is a replayed step that failed.
func ownStep(reply *pb.ExecuteStepResponse) uint32 {
	if reply.Status == pb.StepStatus_STEP_STATUS_SUCCESS {
		return reply.StepId
	}
	return reply.StepId - uint32(len(reply.Replayed)) - 1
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
				return fmt.Errorf("read the large output of step %d: %w", ownStep(reply), err)
			}
		}
		for _, step := range slices.Backward(story.Steps) {
			if step.StepId == ownStep(reply) && step.Failure == nil {
				reply.OutputJson = step.OutputJson
				break
			}
		}
	}
	return nil
}

// encodeArguments returns args as JSON, and whether they are still literal.
func encodeArguments(args any, literal bool) (string, bool, error) {
	switch args := args.(type) {
	case nil:
		return "", literal, nil
	// A model's text goes as it is, so that the node can tell the model what is wrong with it.
	case string:
		return spell(args, literal)
	case []byte:
		return spell(string(args), literal)
	case json.RawMessage:
		return spell(string(args), literal)
	}
	text, err := jsonval.Marshal(args)
	if err != nil {
		return "", false, fmt.Errorf("encode the arguments: %w", err)
	}
	return spell(string(text), literal)
}
