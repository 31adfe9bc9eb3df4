package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/terminal"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Action is what a saga's step does, and how that is taken back. Its result T is
// stored as JSON. It needs exactly one of Undo, ReadOnly and Irreversible.
type Action[T any] struct {
	Do func(ctx context.Context) (T, error)
	// Undo takes Do back, given its stored result. It may run more than once, and
	// in a later process that never ran Do.
	Undo func(ctx context.Context, result T) error

	// These are as in [Func]. A step that a crash interrupts runs again at once if
	// it is ReadOnly or Idempotent, and after its undo if it has UndoByKey. Any
	// other is in doubt until a person resolves it.
	ReadOnly, Irreversible, Idempotent, UndoByKey bool
	// Timeout limits one try. 0 is the node's setting.
	Timeout time.Duration
	// Tries limits how often Do is tried. 0 is 3.
	Tries uint32
}

func (a Action[T]) tool(name string) function {
	f := Func[struct{}, T]{
		Name: name, ReadOnly: a.ReadOnly, Serial: true, Irreversible: a.Irreversible,
		Idempotent: a.Idempotent, UndoByKey: a.UndoByKey, Timeout: a.Timeout, Tries: a.Tries,
	}
	if a.Do != nil {
		f.Do = func(ctx context.Context, _ struct{}) (T, error) { return a.Do(ctx) }
	}
	if a.Undo != nil {
		f.Undo = func(ctx context.Context, _ struct{}, result T) error { return a.Undo(ctx, result) }
	}
	return f
}

// Step runs action once under a name that is unique in the saga, and returns its
// stored result.
//
// If the action failed, the error is a [*StepError], which the code may handle.
// If it wraps [ErrHeld], the step has no result: it runs once the saga's commit is
// approved. The code may go on without it; if it returns that error, the saga is suspended.
// Any other error means that this run is over: every later step returns it too,
// and nothing is committed.
func Step[T any](tx *Saga, name string, action Action[T]) (T, error) {
	return step[T](tx, &pb.ExecuteStepRequest{CallId: name, ToolName: name}, nil, nil, action.tool(name))
}

// Call is like [Step], for a tool of the node or one given to [WithTools]. args
// is as for [Tx.Step]. A saga never goes back, so of the options only
// [TextReferences] and [Reasoning] apply.
func Call[T any](tx *Saga, name, tool string, args any, opts ...StepOption) (T, error) {
	return step[T](tx, &pb.ExecuteStepRequest{CallId: name, ToolName: tool}, args, opts, nil)
}

func step[T any](s *Saga, request *pb.ExecuteStepRequest, args any, opts []StepOption, f function) (T, error) {
	var result, zero T
	output, err := s.step(request, args, opts, f)
	if _, failed := errors.AsType[*StepError](err); failed || errors.Is(err, ErrHeld) {
		return zero, err
	}
	if err == nil {
		if err = decodeShown(output, &result); err == nil {
			return result, nil
		}
		err = fmt.Errorf("%w: the result of step %q does not fit its type: %w", ErrChanged, request.CallId, err)
	}
	s.halt(err)
	return zero, s.suspended(context.Cause(s.ctx))
}

func (s *Saga) step(request *pb.ExecuteStepRequest, args any, opts []StepOption, f function) (output string, err error) {
	name := request.CallId
	if !s.stepping.TryLock() {
		return "", fmt.Errorf("step %q began during another step: a saga takes one at a time", name)
	}
	defer s.stepping.Unlock()
	switch {
	case s.ctx.Err() != nil:
		return "", s.ctx.Err()
	case name == "":
		return "", errors.New("a step needs a name")
	case s.names[name]:
		return "", fmt.Errorf("the step name %q is used twice: in a loop, put the item's id in the name", name)
	case goesBack(opts):
		return "", fmt.Errorf("step %q has Replaces or Replay, and a saga never goes back", name)
	case f != nil && s.tx.hold.tool(name) != nil:
		return "", fmt.Errorf("step %q has the name of a tool", name)
	}
	s.names[name] = true
	if f != nil {
		if request.Tool, err = f.declare(); err != nil {
			return "", fmt.Errorf("step %w", err)
		}
		s.tx.hold.register(name, f)
	}

	switch {
	case len(s.stored) > 0:
		output, err = s.recall(request)
	case s.undoing:
		err = errUndoing
	default:
		output, err = s.execute(request, args, opts)
	}
	if err == nil && request.Tool.GetKind() == pb.ToolKind_TOOL_KIND_READ_ONLY {
		// It will not be asked for again, and may hold on to much.
		s.tx.hold.forget(name)
	}
	return output, err
}

func goesBack(opts []StepOption) bool {
	var request pb.ExecuteStepRequest
	for _, opt := range opts {
		opt(&request)
	}
	return request.Replaces != 0 || request.Replay
}

// recall returns what the next step of an earlier run returned.
func (s *Saga) recall(request *pb.ExecuteStepRequest) (string, error) {
	stored := s.stored[0]
	s.stored = s.stored[1:]
	switch failed := stored.Failure; {
	case stored.CallId != request.CallId:
		return "", fmt.Errorf("%w: step %d was %q and is now %q", ErrChanged, stored.StepId, stored.CallId, request.CallId)
	case stored.ToolName != request.ToolName:
		return "", fmt.Errorf("%w: step %q called %q and now calls %q", ErrChanged, stored.CallId, stored.ToolName, request.ToolName)
	case failed != nil:
		return "", &StepError{Step: stored.CallId, Text: failed.Error, Hint: failed.Hint, Category: failed.Category}
	case stored.State == "UNDONE" && !s.undoing && (!s.rejected || !stored.Held):
		return "", fmt.Errorf("another caller has undone step %q: undo the rest with `agenttx rollback %s`", stored.CallId, terminal.Argument(s.tx.id, "ID"))
	}
	s.next = stored.StepId + 1
	if stored.Held {
		return "", heldStep(stored.CallId)
	}
	return stored.OutputJson, nil
}

func heldStep(name string) error { return fmt.Errorf("step %q has no result: it is %w", name, ErrHeld) }

// maxRefusals allows for a step that was queued behind a dead holder's call, and
// then for the undo of that call.
const maxRefusals = 3

// execute has the node run a step that has no stored reply.
func (s *Saga) execute(request *pb.ExecuteStepRequest, args any, opts []StepOption) (string, error) {
	// With the id, the node refuses the step if another has taken its place.
	request.StepId, request.OnFailure, s.unfinished = s.next, "report", false
	if err := s.tx.prepare(request, args, opts); err != nil {
		return "", err
	}
	send := s.tx.client.ExecuteStep
	if request.Tool != nil {
		send = s.tx.hold.executeStep
	}
	for refusals := 0; ; {
		reply, err := await(s.ctx, s.tx.hold, send, request)
		s.tx.hold.idle()
		switch {
		case connect.CodeOf(err) == connect.CodeFailedPrecondition && refusals < maxRefusals:
			refusals++
			if _, err := s.tx.settle(s.ctx, quickRetries, blocks); err != nil {
				return "", err
			}
		case err != nil:
			return "", err
		case reply.Interrupted:
			// This joined the call of a holder that died. The step is still to run.
		case reply.Status != pb.StepStatus_STEP_STATUS_SUCCESS:
			return "", &StepError{Step: request.CallId, Text: reply.Error, Hint: reply.CleanHint, Category: reply.ErrorCategory}
		case reply.Held:
			s.next = reply.NextStepId
			return "", heldStep(request.CallId)
		default:
			s.next = reply.NextStepId
			return s.output(reply)
		}
	}
}

func (s *Saga) output(reply *pb.ExecuteStepResponse) (string, error) {
	h := s.tx.hold
	h.mu.Lock()
	latest := h.latest
	h.mu.Unlock()
	// Reading a large output back would read every earlier one too.
	if omitted.MatchString(reply.OutputJson) && latest.step == reply.StepId && latest.output != "" {
		return latest.output, nil
	}
	err := s.tx.complete(s.ctx, reply)
	return reply.OutputJson, err
}
