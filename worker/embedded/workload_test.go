package embedded

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const taskQueue = "test"

func init() {
	worker.SetBinaryChecksum("test") //nolint:staticcheck // without it, the first worker hashes the whole program
}

// Counter has the shapes of a transaction. The update or signal "add" counts
// through a "local" or "regular" activity or through "nothing", or is the "last".
func Counter(ctx workflow.Context) (count int, err error) {
	ended := false
	add := func(ctx workflow.Context, how string) (_ int, err error) {
		switch how {
		case "local":
			ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute})
			err = workflow.ExecuteLocalActivity(ctx, AddOne, count).Get(ctx, &count)
		case "regular":
			ctx = workflow.WithStartToCloseTimeout(ctx, 3*time.Second)
			err = workflow.ExecuteActivity(ctx, AddOne, count).Get(ctx, &count)
		default:
			count++
		}
		ended = how == "last"
		return count, err
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for how := ""; workflow.GetSignalChannel(ctx, "add").Receive(ctx, &how); {
			_, _ = add(ctx, how)
		}
	})
	err = errors.Join(
		workflow.SetQueryHandler(ctx, "count", func() (int, error) { return count, nil }),
		workflow.SetUpdateHandler(ctx, "add", add),
		workflow.Await(ctx, func() bool { return ended }),
	)
	return count, err
}

// beforeAdd, if set, runs at the start of AddOne.
var beforeAdd func()

func AddOne(_ context.Context, n int) (int, error) {
	if beforeAdd != nil {
		beforeAdd()
	}
	return n + 1, nil
}

// node is a server with a client and a worker for Counter.
type node struct {
	*Server
	client client.Client
	worker worker.Worker
}

func startNode(t testing.TB, options Options) *node {
	t.Helper()
	server, err := Start(t.Context(), options)
	require.NoError(t, err)
	clientOptions := server.ClientOptions()
	clientOptions.Logger = slog.New(slog.DiscardHandler)
	c, err := client.Dial(clientOptions)
	require.NoError(t, err)

	n := &node{Server: server, client: c, worker: worker.New(c, taskQueue, worker.Options{})}
	n.worker.RegisterWorkflow(Counter)
	n.worker.RegisterActivity(AddOne)
	require.NoError(t, n.worker.Start())
	t.Cleanup(func() { n.stop(t) })
	return n
}

func (n *node) stop(t testing.TB) {
	if n.worker != nil {
		n.worker.Stop()
		n.client.Close()
		n.worker = nil
	}
	require.NoError(t, n.Close())
}

func update(id, how string) client.UpdateWorkflowOptions {
	return client.UpdateWorkflowOptions{WorkflowID: id, UpdateName: "add", Args: []any{how}, WaitForStage: client.WorkflowUpdateStageCompleted}
}

// begin starts a Counter with its first update, as a transaction begins.
func (n *node) begin(ctx context.Context, id string) error {
	handle, err := n.client.UpdateWithStartWorkflow(ctx, client.UpdateWithStartWorkflowOptions{
		UpdateOptions: update(id, "local"),
		StartWorkflowOperation: n.client.NewWithStartWorkflowOperation(client.StartWorkflowOptions{
			ID: id, TaskQueue: taskQueue, WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_FAIL,
		}, Counter),
	})
	if err != nil {
		return err
	}
	return handle.Get(ctx, nil)
}

func (n *node) add(ctx context.Context, id, how string) (count int, err error) {
	handle, err := n.client.UpdateWorkflow(ctx, update(id, how))
	if err == nil {
		err = handle.Get(ctx, &count)
	}
	return count, err
}

// count queries a Counter. It is 0 if the query fails.
func (n *node) count(ctx context.Context, id string) (count int) {
	if answer, err := n.client.QueryWorkflow(ctx, id, "", "count"); err == nil {
		_ = answer.Get(&count)
	}
	return count
}

func (n *node) requireAdd(t testing.TB, id, how string, want int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	count, err := n.add(ctx, id, how)
	require.NoError(t, err)
	require.Equal(t, want, count)
}
