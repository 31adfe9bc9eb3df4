package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/internal/apitext"
	"github.com/agenttx-go/agenttx/internal/errfacts"
	"github.com/agenttx-go/agenttx/internal/pause"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	longPollMs = 25_000
	// shortPollMs limits how long the node goes by a list of running calls, which gets out of date.
	shortPollMs = 1_000
	// parting is how long a holder that stops still tries to tell the node something.
	parting = 2 * time.Second

	// maxOutputBytes leaves room for the rest of a report in a request of 8 MiB.
	maxOutputBytes = 8<<20 - 1<<10
	maxErrorBytes  = 64 << 10
)

// runner runs the calls that the node hands to one holder, each of them once.
type runner struct {
	client *Client
	// transaction is empty for [Client.Serve].
	transaction string
	holder      string
	// needsEveryTool makes a call of an unknown function stop the runner, and not just fail.
	needsEveryTool bool
	// observe, if set, is told of each call that has run.
	observe func(*pb.Call, *pb.ReportCallRequest)

	// ctx is the functions' context. It ends, with the reason as its cause, when they must stop.
	ctx  context.Context
	stop context.CancelCauseFunc
	// over is set once the node has no more calls to hand out.
	over atomic.Bool

	// busy is locked while a function runs by itself, and read-locked by each that runs alongside others.
	busy sync.RWMutex
	// alongside has the goroutines of the calls in running.
	alongside sync.WaitGroup

	mu    sync.Mutex
	tools map[string]function
	// running has the ids of the calls that were started alongside others, until their reports are taken.
	running map[string]bool
	recent  recent
}

func newRunner(life context.Context, c *Client, transaction, holder string, s *setup) *runner {
	r := &runner{client: c, transaction: transaction, holder: holder, tools: map[string]function{}, running: map[string]bool{}}
	for i, tool := range s.functions {
		r.tools[s.request.Tools[i].Name] = tool
	}
	r.ctx, r.stop = context.WithCancelCause(life)
	return r
}

// next completes a request for a call, and sends it. The call is nil if none came in time.
func (r *runner) next(ctx context.Context, request *pb.NextCallRequest) (*pb.Call, error) {
	r.mu.Lock()
	request.TransactionId, request.Holder, request.Running = r.transaction, r.holder, slices.Collect(maps.Keys(r.running))
	r.mu.Unlock()
	if len(request.Running) > 0 {
		request.WaitMs = min(request.WaitMs, shortPollMs)
	}
	reply, err := r.client.NextCall(ctx, request)
	return reply.GetCall(), err
}

// start runs a call and reports it, on a goroutine of its own. unreported is told why the node has not taken the report.
func (r *runner) start(call *pb.Call, unreported func(error)) {
	r.mu.Lock()
	again := r.running[call.Id]
	r.running[call.Id] = true
	r.mu.Unlock()
	if again {
		return
	}
	r.busy.RLock()
	r.alongside.Go(func() {
		report := r.runOnce(call)
		r.busy.RUnlock()
		if report != nil {
			if err := r.deliver(report); err != nil {
				unreported(err)
			}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.running, call.Id)
	})
}

// runOnce returns the report on a call, and first runs it unless it has. It returns
// nil if the runner has stopped and there is nothing to tell. It needs busy.
func (r *runner) runOnce(call *pb.Call) *pb.ReportCallRequest {
	r.mu.Lock()
	report, ran := r.recent.reports[call.Id]
	r.mu.Unlock()
	switch {
	case report != nil || ran && r.ctx.Err() != nil:
		return report
	case ran:
		return r.reportOn(call, pb.CallOutcome_CALL_OUTCOME_UNKNOWN, "the function has run, and the caller no longer knows how it ended")
	}
	if report = r.run(call); report != nil && r.observe != nil {
		r.observe(call, report)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recent.add(call.Id, report)
	return report
}

func (r *runner) reportOn(call *pb.Call, outcome pb.CallOutcome, problem string) *pb.ReportCallRequest {
	return &pb.ReportCallRequest{TransactionId: r.transaction, Holder: r.holder, Id: call.Id, Outcome: outcome, Error: problem}
}

func (r *runner) run(call *pb.Call) *pb.ReportCallRequest {
	tool := r.tool(call.ToolName)
	if tool == nil && r.needsEveryTool {
		r.stop(fmt.Errorf("%w: step %d was %q, and this run has no such function", ErrChanged, call.StepId, call.ToolName))
		return nil
	} else if tool == nil {
		// Another process may have it.
		return r.reportOn(call, pb.CallOutcome_CALL_OUTCOME_RETRY, fmt.Sprintf("the caller that was asked has no function %q", call.ToolName))
	}
	ctx := context.WithValue(r.ctx, callKey{}, call)
	if call.TimeoutMs > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(call.TimeoutMs)*time.Millisecond)
		defer cancel()
	}
	report := r.reportOn(call, pb.CallOutcome_CALL_OUTCOME_OK, "")
	err := attempt(ctx, tool, call, report)
	switch {
	case err == nil:
	case r.ctx.Err() != nil:
		// Being stopped is no failure of the step. The node sees an interruption.
		return nil
	case call.AskApproval:
		// However the check ended, the tool itself has done nothing.
		report.Outcome, report.Error = pb.CallOutcome_CALL_OUTCOME_REFUSED, apitext.Clip("the approval check failed, so the tool was not called: "+err.Error(), maxErrorBytes)
		if outcomeOf(err) == pb.CallOutcome_CALL_OUTCOME_RETRY {
			report.Outcome = pb.CallOutcome_CALL_OUTCOME_RETRY
		}
	default:
		report.Outcome, report.Facts = outcomeOf(err), errfacts.Of(ctx, err, []byte(call.ArgumentsJson))
		report.Error = cmp.Or(apitext.Clip(err.Error(), maxErrorBytes), "an error without a message")
	}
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
	if call.AskApproval {
		report.OutputJson = fmt.Sprint(result)
		return nil
	}
	if response, ok := result.(*http.Response); ok && response != nil {
		if err := errfacts.OfResponse(response); err != nil {
			return err
		}
		loseOutput(report, "the function returned an *http.Response, and should return its decoded body")
		return nil
	}
	if output, undo, unfit := tool.encode(result); unfit != nil {
		loseOutput(report, unfit.Error())
	} else {
		report.OutputJson, report.UndoJson = string(output), string(undo)
	}
	return nil
}

func loseOutput(report *pb.ReportCallRequest, why string) {
	report.OutputJson, report.UndoJson, report.OutputLost, report.Error = "", "", true, apitext.Clip(why, maxErrorBytes)
}

func outcomeOf(err error) pb.CallOutcome {
	if m, ok := errors.AsType[marked](err); ok {
		return m.outcome
	}
	return pb.CallOutcome_CALL_OUTCOME_UNSPECIFIED
}

// deliver sends a report until it is taken. It outlasts an interrupt by a
// moment, so that a function that finished is not left in doubt.
func (r *runner) deliver(report *pb.ReportCallRequest) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.ctx))
	defer cancel()
	defer context.AfterFunc(r.ctx, func() { time.AfterFunc(parting, cancel) })()
	for {
		_, err := r.client.ReportCall(ctx, report)
		switch code := connect.CodeOf(err); {
		case code == connect.CodeInvalidArgument && report.OutputJson != "":
			report = proto.CloneOf(report) // recent has it too
			loseOutput(report, cause(err).Error())
		case !passes(err) || r.over.Load() || !pause.For(ctx, longestPause):
			return err
		}
	}
}

// passes reports whether err is an outage or a lack of room.
func passes(err error) bool {
	code := connect.CodeOf(err)
	return code == connect.CodeUnavailable || code == connect.CodeResourceExhausted
}

// idle waits for the functions that are running. What they wrote is then safe to read.
func (r *runner) idle() {
	r.busy.Lock()
	defer r.busy.Unlock()
}

func (r *runner) register(name string, tool function) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tools[name] = tool
}

func (r *runner) forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.tools, name)
}

func (r *runner) tool(name string) function {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tools[name]
}
