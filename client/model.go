package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"uuid"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/pause"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// gathering is how long a model's call waits for others that are being made on other goroutines.
const gathering = time.Millisecond

// Tools lists what a model may call, with redo_step and undo_step, under names that models' APIs accept.
func (tx *Tx) Tools(ctx context.Context) ([]*pb.Tool, error) {
	reply, err := tx.client.ListTools(ctx, &pb.ListToolsRequest{TransactionId: tx.id, ForModel: true})
	return reply.GetTools(), err
}

// Call is like Step, for a model's call of one of [Tx.Tools]. id is the model's
// own, and may be anything. A write that stands under the same id, tool and
// arguments is not run again: its result is Repeated.
//
// Give the model the Content of the result, or of a [*StepError]. That is also
// the error for a call that the node refuses to run, such as one of several
// parallel calls that waited behind another that took steps back.
func (tx *Tx) Call(ctx context.Context, id, tool string, args any, opts ...StepOption) (Result, error) {
	request, err := tx.prepareCall(ModelCall{id, tool, args}, opts)
	if err != nil {
		return Result{}, err
	}
	place := tx.queue.join(request)[0]
	pause.For(ctx, gathering)
	return tx.call(ctx, place)
}

// ModelCall is one of a model's parallel calls. Its fields are as for [Tx.Call].
type ModelCall struct {
	ID, Tool string
	Args     any
}

// Answer is how a [ModelCall] ended.
type Answer struct {
	// ID is the call's.
	ID string
	// Result is empty if Failure is not nil.
	Result  Result
	Failure *StepError
}

// Content is the text for a model.
func (a Answer) Content() string {
	if a.Failure != nil {
		return a.Failure.Content()
	}
	return a.Result.Content()
}

// CallAll answers a model's parallel calls in order. Neighbouring look-ups run
// side by side. A call that fails has an answer like any other, and so do those
// behind one that took steps back, which are not run.
//
// An error is not for the model, and comes with the answers before it.
func (tx *Tx) CallAll(ctx context.Context, calls []ModelCall, opts ...StepOption) (answers []Answer, err error) {
	requests := make([]*pb.ExecuteStepRequest, len(calls))
	for i, call := range calls {
		if requests[i], err = tx.prepareCall(call, opts); err != nil {
			return nil, fmt.Errorf("call %q: %w", call.ID, err)
		}
	}
	places := tx.queue.join(requests...)
	for i, place := range places {
		result, err := tx.call(ctx, place)
		failed, forModel := errors.AsType[*StepError](err)
		if err != nil && !forModel {
			for _, unsent := range places[i+1:] {
				tx.queue.leave(unsent, setback{failed: true})
			}
			return answers, err
		}
		answers = append(answers, Answer{ID: calls[i].ID, Result: result, Failure: failed})
	}
	return answers, nil
}

func (tx *Tx) prepareCall(call ModelCall, opts []StepOption) (*pb.ExecuteStepRequest, error) {
	request := &pb.ExecuteStepRequest{
		CallId: uuid.New().String(), Careful: true,
		ModelCallId: new(strings.ToValidUTF8(call.ID, "\uFFFD")), ToolName: strings.ToValidUTF8(call.Tool, "\uFFFD"),
	}
	return request, tx.prepare(request, call.Args, opts)
}

func (tx *Tx) call(ctx context.Context, place *place) (Result, error) {
	result, err := tx.step(ctx, place)
	if tx.refusedCall(err) {
		text := cause(err).Error()
		return Result{}, &StepError{Step: place.request.ToolName, Text: text, Reply: &pb.ExecuteStepResponse{Message: "This call was not run: " + text}}
	}
	return result, err
}

// refusedCall reports whether err is about one call, and the model can go on.
func (tx *Tx) refusedCall(err error) bool {
	code := connect.CodeOf(err)
	return (code == connect.CodeFailedPrecondition || code == connect.CodeInvalidArgument) && (tx.hold == nil || tx.hold.ctx.Err() == nil)
}

// Content is the text for a model: the step's number and output, or that it
// is held, and those of the steps that were replayed.
func (r Result) Content() string { return content(r.ExecuteStepResponse) }

// Content is the text for a model: what failed, why, what no longer holds and
// what to send next. It is empty in a saga.
func (e *StepError) Content() string { return content(e.Reply) }

func content(reply *pb.ExecuteStepResponse) string {
	const isHeld = " has not run: it is held until a person approves the commit."
	var lines []string
	switch {
	case reply.GetHeld() && reply.Status != pb.StepStatus_STEP_STATUS_SUCCESS:
		lines = append(lines, fmt.Sprint("Step ", ownStep(reply), isHeld))
	case reply.GetHeld(): // The message says so.
	case reply.GetRepeated():
		lines = append(lines, fmt.Sprintf("Step %d returned earlier: %s", reply.StepId, reply.OutputJson))
	case reply.GetOutputJson() != "":
		lines = append(lines, fmt.Sprintf("Step %d succeeded: %s", ownStep(reply), reply.OutputJson))
	}
	for _, again := range reply.GetReplayed() {
		step := fmt.Sprint("Step ", again.StepId)
		if again.Name != "" {
			step += " (" + again.Name + ")"
		}
		if again.Held {
			lines = append(lines, step+isHeld)
		} else {
			lines = append(lines, step+" was replayed: "+again.OutputJson)
		}
	}
	if reply.GetMessage() != "" {
		lines = append(lines, reply.Message)
	}
	return strings.Join(lines, "\n")
}
