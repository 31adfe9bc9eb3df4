package client

import (
	"context"
	"fmt"
	"strings"

	"connectrpc.com/connect"
	"github.com/google/uuid"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Tools lists what a model may call, and redo_step, under names that models' APIs accept.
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
	// Parallel calls queue on the node. Their replies may be out of order, so they do not tell the next step.
	tx.next.Store(0)
	defer tx.next.Store(0)
	reply, err := tx.execute(ctx, &pb.ExecuteStepRequest{
		CallId: uuid.NewString(), Careful: true,
		ModelCallId: new(strings.ToValidUTF8(id, "\uFFFD")), ToolName: strings.ToValidUTF8(tool, "\uFFFD"),
	}, args, opts)
	if tx.refusedCall(err) {
		text := cause(err).Error()
		return Result{}, &StepError{Step: tool, Text: text, Reply: &pb.ExecuteStepResponse{Message: "This call was not run: " + text}}
	}
	if err != nil {
		return Result{}, err
	}
	return tx.result(ctx, tool, reply)
}

// refusedCall reports whether err is about one call, and the model can go on.
func (tx *Tx) refusedCall(err error) bool {
	code := connect.CodeOf(err)
	return (code == connect.CodeFailedPrecondition || code == connect.CodeInvalidArgument) && (tx.hold == nil || tx.hold.ctx.Err() == nil)
}

// Content is the text for a model: the step's number and output, and those of the steps that were replayed.
func (r Result) Content() string { return content(r.ExecuteStepResponse) }

// Content is the text for a model: what failed, why, what no longer holds and
// what to send next. It is empty in a saga.
func (e *StepError) Content() string { return content(e.Reply) }

func content(reply *pb.ExecuteStepResponse) string {
	var lines []string
	switch {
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
		lines = append(lines, step+" was replayed: "+again.OutputJson)
	}
	if reply.GetMessage() != "" {
		lines = append(lines, reply.Message)
	}
	return strings.Join(lines, "\n")
}
