package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/google/uuid"

	"github.com/agenttx-go/agenttx/internal/errfacts"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/pause"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	// maxOutputBytes leaves room for the rest of a report in a request of 8 MiB.
	maxOutputBytes = 8<<20 - 1<<10
	maxErrorBytes  = 64 << 10
	// maxRidingBytes is the largest report that goes with a request for the next call. The node never refuses one so small.
	maxRidingBytes = 32 << 10
)

// serveCalls runs the calls that the node hands out, until the hold ends.
func (h *hold) serveCalls() {
	// riding is the last report, if it is to go with the next request.
	var riding *pb.ReportCallRequest
	for {
		next, err := h.client.NextCall(h.ctx, &pb.NextCallRequest{TransactionId: h.transaction, Holder: h.holder, WaitMs: longPollMs, Report: riding})
		if err != nil {
			if riding != nil && h.ctx.Err() != nil && !h.over.Load() {
				_ = h.deliver(riding) // the hold has stopped, so nobody would hear of a failure
			}
			h.end(err)
			return
		}
		riding = nil
		if next.Call == nil {
			if h.over.Load() {
				return
			}
			continue
		}
		if riding, err = h.answer(next.Call); err != nil {
			h.end(err)
			return
		}
	}
}

// executeStep runs a step's calls on this goroutine, as the node's replies bring them.
func (h *hold) executeStep(ctx context.Context, request *pb.ExecuteStepRequest) (*pb.ExecuteStepResponse, error) {
	request.Holder, request.RequestId, request.Report = h.holder, uuid.NewString(), nil
	for {
		reply, err := h.client.AgentTxServiceClient.ExecuteStep(ctx, request)
		if err != nil && request.Report != nil && h.ctx.Err() != nil && !h.over.Load() {
			_ = h.deliver(request.Report) // the hold has stopped, so nobody would hear of a failure
		}
		if err != nil || reply.Call == nil {
			return reply, err
		}
		if request.Report, err = h.answer(reply.Call); err != nil {
			h.end(err)
			return nil, err
		}
	}
}

// answer runs a call, unless it has. It returns the report if that is to go with the next request, and otherwise sends it.
func (h *hold) answer(call *pb.Call) (riding *pb.ReportCallRequest, err error) {
	h.running.Lock()
	// A call comes again until its report is taken, and a slow reply can bring it even after that.
	if !h.ran[call.Id] {
		h.ran[call.Id] = true
		h.last = h.run(call)
	}
	report := h.last
	h.running.Unlock()
	switch {
	case report == nil:
		return nil, context.Cause(h.ctx)
	case report.Id != call.Id:
		return nil, nil
	case proto.Size(report) <= maxRidingBytes:
		return report, nil
	}
	return nil, h.deliver(proto.CloneOf(report))
}

// run returns the report on a call, or nil if the hold has stopped and there is nothing to tell.
func (h *hold) run(call *pb.Call) *pb.ReportCallRequest {
	tool := h.tool(call.ToolName)
	if tool == nil {
		h.stop(fmt.Errorf("%w: step %d was %q, and this run has no such function", ErrChanged, call.StepId, call.ToolName))
		return nil
	}
	ctx := context.WithValue(h.ctx, callKey{}, call)
	if call.TimeoutMs > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(call.TimeoutMs)*time.Millisecond)
		defer cancel()
	}

	report := &pb.ReportCallRequest{TransactionId: h.transaction, Holder: h.holder, Id: call.Id}
	err := attempt(ctx, tool, call, report)
	switch {
	case err == nil:
		report.Outcome = pb.CallOutcome_CALL_OUTCOME_OK
	case h.ctx.Err() != nil:
		// Being stopped is no failure of the step. The node sees an interruption.
		return nil
	default:
		report.Outcome, report.Facts = outcomeOf(err), errfacts.Of(ctx, err, []byte(call.ArgumentsJson))
		report.Error = cmp.Or(clip(err.Error(), maxErrorBytes), "an error without a message")
	}
	h.remember(call, report)
	return report
}

// attempt calls the function and puts its output in report.
func attempt(ctx context.Context, tool function, call *pb.Call, report *pb.ReportCallRequest) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = Unknown(fmt.Errorf("panic: %v\n%s", p, debug.Stack()))
		}
	}()
	result, err := tool.run(ctx, call)
	if err != nil || call.Undo {
		return err
	}
	if response, ok := result.(*http.Response); ok && response != nil {
		if err := errfacts.OfResponse(response); err != nil {
			return err
		}
		loseOutput(report, "the function returned an *http.Response, and should return its decoded body")
		return nil
	}
	output, unfit := jsonval.Marshal(result)
	switch {
	case unfit != nil:
		loseOutput(report, "the result is not JSON: "+unfit.Error())
	case !utf8.Valid(output):
		loseOutput(report, "the result is not UTF-8")
	case len(output) > maxOutputBytes:
		loseOutput(report, fmt.Sprintf("the result has %d bytes, and the limit is 8 MiB", len(output)))
	default:
		report.OutputJson = string(output)
		if lost := tool.checkResult(result, output); lost != nil {
			loseOutput(report, lost.Error())
		}
	}
	return nil
}

func loseOutput(report *pb.ReportCallRequest, why string) {
	report.OutputJson, report.OutputLost, report.Error = "", true, clip(why, maxErrorBytes)
}

func outcomeOf(err error) pb.CallOutcome {
	if m, ok := errors.AsType[marked](err); ok {
		return m.outcome
	}
	return pb.CallOutcome_CALL_OUTCOME_UNSPECIFIED
}

func (h *hold) remember(call *pb.Call, report *pb.ReportCallRequest) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !call.Undo:
		h.latest.step, h.latest.output = call.StepId, report.OutputJson
	case report.Outcome == pb.CallOutcome_CALL_OUTCOME_OK:
		delete(h.failedUndos, call.Key)
	default:
		h.failedUndos[call.Key] = time.Now()
	}
}

// deliver sends a report until it is taken. It outlasts an interrupt by a
// moment, so that a function that finished is not left in doubt.
func (h *hold) deliver(report *pb.ReportCallRequest) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(h.ctx))
	defer cancel()
	defer context.AfterFunc(h.ctx, func() { time.AfterFunc(parting, cancel) })()
	for {
		_, err := h.client.ReportCall(ctx, report)
		switch code := connect.CodeOf(err); {
		case code == connect.CodeInvalidArgument && report.OutputJson != "":
			loseOutput(report, cause(err).Error())
		case code != connect.CodeResourceExhausted || !pause.For(ctx, longestPause):
			return err
		}
	}
}

// clip makes text fit a string field of the API.
func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "\uFFFD")
}
