package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"unicode/utf8"

	"connectrpc.com/connect"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	maxUpcoming      = 15
	maxUpcomingBytes = 256 << 10
)

// The node refuses these in its own queue, and cannot see this one.
var (
	errStepBehindRewind    = errors.New("an earlier call took steps back or was refused while this one waited; send it again if it is still needed")
	errCommitBehindFailure = errors.New("a step failed or was refused while this commit was waiting; look at the transaction, then commit again if that is what you want")
)

// queue orders one transaction's requests, so that each step can tell the node which come next.
type queue struct {
	mu sync.Mutex
	// places starts with the one whose request may be sent.
	places []*place
}

type place struct {
	// request is nil for anything but a single step.
	request *pb.ExecuteStepRequest
	// first is closed when nothing is before this place.
	first chan struct{}
	// behind is what happened to those before it.
	behind setback
}

// setback is what those that wait behind a request must know of it.
type setback struct{ failed, wentBack bool }

func setbackOf(reply *pb.ExecuteStepResponse, err error) setback {
	if err != nil {
		// A second redo_step behind a refused one would take up an offer that the model has not read.
		return setback{failed: true, wentBack: connect.CodeOf(err) == connect.CodeFailedPrecondition}
	}
	return setback{
		failed:   reply.Status != pb.StepStatus_STEP_STATUS_SUCCESS,
		wentBack: len(reply.Undone)+len(reply.Replayed)+len(reply.ReplayStopped) > 0 || reply.Strategy > pb.RollbackStrategy_ROLLBACK_STRATEGY_NONE,
	}
}

// join gives neighbouring places to requests. Each must be left.
func (q *queue) join(requests ...*pb.ExecuteStepRequest) (places []*place) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, request := range requests {
		p := &place{request: request, first: make(chan struct{})}
		if len(q.places) == 0 {
			close(p.first)
		}
		q.places, places = append(q.places, p), append(places, p)
	}
	return places
}

func (q *queue) wait(ctx context.Context, p *place) (behind setback, err error) {
	select {
	case <-p.first:
		return p.behind, nil
	case <-ctx.Done():
		return setback{}, contextError(ctx)
	}
}

// waitToStep refuses a step that was made for a state which is no more.
func (q *queue) waitToStep(ctx context.Context, p *place) error {
	behind, err := q.wait(ctx, p)
	if behind.wentBack {
		return connect.NewError(connect.CodeFailedPrecondition, errStepBehindRewind)
	}
	return err
}

func (q *queue) leave(p *place, outcome setback) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.places, p)
	q.places = slices.Delete(q.places, i, i+1)
	for _, later := range q.places[i:] {
		later.behind.failed = later.behind.failed || outcome.failed
		later.behind.wentBack = later.behind.wentBack || outcome.wentBack
	}
	if i == 0 && len(q.places) > 0 {
		close(q.places[0].first)
	}
}

// upcoming lists the steps that directly follow the first.
func (q *queue) upcoming() (steps []*pb.ExecuteStepRequest) {
	q.mu.Lock()
	defer q.mu.Unlock()
	size := 0
	for _, p := range q.places[1:min(len(q.places), 1+maxUpcoming)] {
		r := p.request
		size += len(r.GetArgumentsJson()) + len(r.GetModelCallId()) + len(r.GetToolName())
		if r == nil || r.Replaces != 0 || r.Replay || size > maxUpcomingBytes || !utf8.ValidString(r.ToolName+r.ArgumentsJson) {
			break
		}
		steps = append(steps, &pb.ExecuteStepRequest{
			CallId: r.CallId, ToolName: r.ToolName, ArgumentsJson: r.ArgumentsJson, Literal: r.Literal, ModelCallId: r.ModelCallId,
		})
	}
	return steps
}
