package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"sync/atomic"
	"time"

	"go.temporal.io/api/serviceerror"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"

	"github.com/agenttx-go/agenttx/internal/pause"
)

const (
	probeInterval = 500 * time.Millisecond
	probeTimeout  = 3 * time.Second
	// missesToLose keeps one slow answer, or a shard that moves, from failing every call.
	missesToLose = 2
)

// Reach knows whether a cluster answers. While it does not, calls that somebody
// waits for fail at once, where the SDK would go on trying for a minute or for ever.
type Reach struct {
	spell atomic.Pointer[spell]
}

// spell is a time in which the cluster answers. It is cancelled with the reason why it stopped.
type spell struct {
	context.Context
	end   context.CancelCauseFunc
	began time.Time
}

// NewReach starts from a cluster that answers.
func NewReach() *Reach {
	r := &Reach{}
	r.Regain()
	return r
}

// Regain says that the cluster answers from now on.
func (r *Reach) Regain() {
	ctx, end := context.WithCancelCause(context.Background())
	r.spell.Store(&spell{ctx, end, time.Now()})
}

// Err says why the cluster is out of reach, or is nil.
func (r *Reach) Err() error { return context.Cause(r.spell.Load().Context) }

// Since is when the cluster last came within reach.
func (r *Reach) Since() time.Time { return r.spell.Load().began }

// DialOptions tie a client's calls to r.
func (r *Reach) DialOptions() []grpc.DialOption {
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, time.Second
	return []grpc.DialOption{
		// Unlike a chained interceptor, this one goes around the SDK's retries.
		grpc.WithUnaryInterceptor(r.intercept),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 10 * time.Second}),
	}
}

type (
	probing struct{}
	awaited struct{}
)

// Awaited marks the start of a workflow that a caller waits for. An activity
// tool's start is not one: failing it early would leave its outcome unknown.
func Awaited(ctx context.Context) context.Context { return context.WithValue(ctx, awaited{}, true) }

func (r *Reach) intercept(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	impatient := ctx.Value(awaited{}) != nil
	switch path.Base(method) {
	case "PollWorkflowTaskQueue", "PollActivityTaskQueue":
		// A poll that failed would back off, and miss the cluster's return by up to ten seconds.
		options = append(options, grpc.WaitForReady(true))
	case "UpdateWorkflowExecution", "PollWorkflowExecutionUpdate", "QueryWorkflow",
		"SignalWorkflowExecution", "DescribeWorkflowExecution", "ShutdownWorker":
		impatient = ctx.Value(probing{}) == nil
	}
	if impatient {
		return r.whileInReach(ctx, func(ctx context.Context) error { return invoke(ctx, method, request, reply, conn, options...) })
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

func (r *Reach) whileInReach(ctx context.Context, call func(context.Context) error) error {
	now := r.spell.Load().Context
	err := now.Err()
	if err == nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(now, cancel)()
		err = call(ctx)
	}
	if err != nil && now.Err() != nil {
		return serviceerror.NewUnavailable(context.Cause(now).Error())
	}
	return err
}

// Watch keeps r up to date by calling probe, until ctx ends.
func (r *Reach) Watch(ctx context.Context, probe func(context.Context) error, logger *slog.Logger) {
	for misses := 0; pause.For(ctx, probeInterval); {
		limited, cancel := context.WithTimeout(context.WithValue(ctx, probing{}, true), probeTimeout)
		err := probe(limited)
		cancel()

		// A cluster that asks for less has answered.
		if err == nil || serviceerror.ToStatus(cause(err)).Code() == codes.ResourceExhausted {
			misses = 0
			if r.Err() != nil {
				logger.Info("Temporal is back")
				r.Regain()
			}
			continue
		}
		misses++
		if misses == missesToLose && ctx.Err() == nil {
			logger.Error("Temporal is out of reach", "error", err)
			r.spell.Load().end(fmt.Errorf("the Temporal cluster is out of reach: %w", err))
		}
	}
}
