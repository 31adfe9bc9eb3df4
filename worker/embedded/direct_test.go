package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

func TestDirectCallsFailAsThePortDoes(t *testing.T) {
	n := startNode(t, Options{Dir: t.TempDir()})
	overTCP, err := client.Dial(client.Options{HostPort: n.Address(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer overTCP.Close()
	require.NoError(t, n.begin(t.Context(), "w"))

	signal := func(id string, bytes int) func(client.Client) error {
		return func(c client.Client) error {
			return c.SignalWorkflow(t.Context(), id, "", "other", strings.Repeat("x", bytes))
		}
	}
	for name, call := range map[string]func(client.Client) error{
		"unknown workflow":  signal("missing", 1),
		"payload too large": signal("w", 3<<20),
		"request too large": signal("w", 5<<20),
		"unknown namespace": func(c client.Client) error {
			_, err := c.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Namespace: "missing"})
			return err
		},
		"id in use": func(c client.Client) error {
			_, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{
				ID: "w", TaskQueue: taskQueue, WorkflowExecutionErrorWhenAlreadyStarted: true,
			}, Counter)
			return err
		},
	} {
		want, got := call(overTCP), call(n.client)
		require.Error(t, want, name)
		assert.IsType(t, want, got, name)
		if name != "request too large" { // the port names the limit after decompression
			assert.EqualError(t, got, want.Error(), name)
		}
	}
}

func TestStopEndsCallsInProgress(t *testing.T) {
	direct := newDirectService()
	entered := make(chan struct{})
	direct.methods["wait"] = directMethod{handler: func(_ any, ctx context.Context, _ func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		close(entered)
		<-ctx.Done()
		return nil, ctx.Err()
	}}
	errOverGRPC := errors.New("went over gRPC")
	call := func() error {
		return direct.intercept(t.Context(), "wait", &emptypb.Empty{}, &emptypb.Empty{}, nil,
			func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error {
				return errOverGRPC
			})
	}
	require.ErrorIs(t, call(), errOverGRPC)

	direct.start()
	go func() {
		<-entered
		direct.stop()
	}()
	assert.Equal(t, codes.Unavailable, status.Code(call()), "a caller may try again")
}

// A query that is cut off makes database/sql replace the one connection.
func TestImpatientReadersDisturbNoWorkflow(t *testing.T) {
	n := startNode(t, Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	group, running := errgroup.WithContext(t.Context())
	const agents, updates = 8, 20
	for agent := range agents {
		group.Go(func() error {
			id := fmt.Sprint(agent)
			err := n.begin(running, id)
			for i := 1; err == nil && i < updates; i++ {
				_, err = n.add(running, id, []string{"local", "regular"}[i%2])
			}
			return err
		})
	}
	go func() { _ = group.Wait() }()
	for patience := 0; running.Err() == nil; patience++ {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Duration(patience%40)*50*time.Microsecond, cancel)
		_, _ = n.client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{})
	}
	require.NoError(t, group.Wait())
	for agent := range agents {
		n.requireAdd(t, fmt.Sprint(agent), "last", updates+1)
	}

	require.Eventually(t, func() bool {
		closed, _ := n.client.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{
			Query: "WorkflowType='Counter' AND ExecutionStatus='Completed'",
		})
		return closed.GetCount() == agents
	}, time.Minute, 20*time.Millisecond)
	require.NoError(t, n.begin(t.Context(), "0"), "a closed workflow's id can start again")
	n.requireAdd(t, "0", "regular", 2)
}
