package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptrace"
	"sync/atomic"
	"time"
	"uuid"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/agenttx-go/agenttx/internal/pause"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	firstPause = 10 * time.Millisecond
	// longestPause is well within the time that a restarted node keeps a hold.
	longestPause = 200 * time.Millisecond
	// A connection that lasted this long ended one outage, and its loss starts another.
	steadyConnection = time.Second
)

// ErrNoNode is wrapped by the error of a call that found nothing listening.
var ErrNoNode = errors.New("no agenttx node")

// BeginTransaction begins a transaction, or resumes the open one with this id.
// A request without an id is given one, so that it is safe to send again.
func (c *Client) BeginTransaction(ctx context.Context, req *pb.BeginTransactionRequest) (*pb.BeginTransactionResponse, error) {
	return c.AgentTxServiceClient.BeginTransaction(ctx, over(&pb.BeginTransactionRequest{TransactionId: uuid.New().String()}, req))
}

// ExecuteStep runs one step. It is given a request id, so that the node can tell
// a resend from a new try of a step that failed.
func (c *Client) ExecuteStep(ctx context.Context, req *pb.ExecuteStepRequest) (*pb.ExecuteStepResponse, error) {
	return c.AgentTxServiceClient.ExecuteStep(ctx, over(&pb.ExecuteStepRequest{RequestId: uuid.New().String()}, req))
}

// ExecuteSteps runs steps in order. It is given a request id, as in [Client.ExecuteStep].
func (c *Client) ExecuteSteps(ctx context.Context, req *pb.ExecuteStepsRequest) (*pb.ExecuteStepsResponse, error) {
	return c.AgentTxServiceClient.ExecuteSteps(ctx, over(&pb.ExecuteStepsRequest{RequestId: uuid.New().String()}, req))
}

// over fills defaults with the fields that req sets, and leaves the caller's message alone.
// The two share their lists, which proto.Merge would copy item by item.
func over[M proto.Message](defaults, req M) M {
	req.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		defaults.ProtoReflect().Set(field, value)
		return true
	})
	return defaults
}

// resender sends a call again while the node is out of reach.
type resender struct {
	url       string
	resendFor time.Duration
	// seen is set once a connection was made. Before that there is no restart to wait for.
	seen atomic.Bool
}

func (r *resender) intercept(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		var giveUp time.Time
		for wait := firstPause; ; wait = min(2*wait, longestPause) {
			var connected atomic.Bool
			trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {
				connected.Store(true)
				r.seen.Store(true)
			}}
			sent := time.Now()
			reply, err := next(httptrace.WithClientTrace(ctx, trace), req)
			if err == nil || ctx.Err() != nil || !outOfReach(err) {
				return reply, err
			}
			lost := connected.Load() && !connect.IsWireError(err)
			if lost && !repeatable(req.Any()) {
				return nil, unavailable("the reply from %s was lost, and the call may have run: inspect the transaction before sending it again: %w", r.url, cause(err))
			}
			if giveUp.IsZero() || lost && time.Since(sent) > steadyConnection {
				giveUp = time.Now().Add(r.resendFor)
			}
			if !r.seen.Load() || !time.Now().Before(giveUp) || connected.Load() && !repeatable(req.Any()) {
				return nil, r.explain(err)
			}
			if !pause.For(ctx, wait) {
				return nil, contextError(ctx)
			}
		}
	}
}

// outOfReach reports whether err says nothing about the call itself: the
// connection failed, or the node is stopping or cannot reach Temporal.
func outOfReach(err error) bool {
	var broken *net.OpError
	code := connect.CodeOf(err)
	return code == connect.CodeUnavailable || code == connect.CodeCanceled ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, &broken)
}

// repeatable reports whether a request that may have arrived can be sent again.
func repeatable(request any) bool {
	switch request := request.(type) {
	case *pb.RollbackTransactionRequest:
		// A second partial rollback would undo the steps that others sent meanwhile.
		return request.GetToStep() == 0
	case *pb.ResolveTransactionRequest:
		// A second one would settle what the person has not seen.
		return false
	}
	return true
}

func (r *resender) explain(err error) error {
	var failed *net.OpError
	switch {
	case connect.IsWireError(err):
		return err
	case errors.As(err, &failed) && failed.Op == "dial":
		return unavailable("%w at %s (%w): start one with `agenttx serve`", ErrNoNode, r.url, failed.Err)
	}
	return unavailable("cannot reach the agenttx node at %s: %w", r.url, cause(err))
}

func unavailable(format string, args ...any) error {
	return connect.NewError(connect.CodeUnavailable, fmt.Errorf(format, args...))
}

// cause strips the code from an error of the API.
func cause(err error) error {
	var coded *connect.Error
	if errors.As(err, &coded) && coded.Unwrap() != nil {
		return coded.Unwrap()
	}
	return err
}

func contextError(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return connect.NewError(connect.CodeDeadlineExceeded, ctx.Err())
	}
	return connect.NewError(connect.CodeCanceled, ctx.Err())
}
