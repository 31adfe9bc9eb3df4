// Package retention checks what a node removes after the retention time, and what it must keep.
package retention

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	temporal "go.temporal.io/sdk/client"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

const shortRetention = "--retention=1s"

func awaitRemoval(t *testing.T, node *rig.Node, id string) {
	t.Helper()
	nodetest.Await(t, "the details to be removed", func() bool { return node.Inspect(id).DetailsRemoved })
}

// awaitTidying returns when the node has tidied up from start to end since the call.
func awaitTidying(t *testing.T, node *rig.Node) {
	for range 2 {
		marker := node.Begin("")
		marker.Rollback()
		awaitRemoval(t, node, marker.ID)
	}
}

func TestAnEndedIDNeverRunsAgain(t *testing.T) {
	t.Parallel()
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag(), shortRetention)
	committed := node.Begin("", rig.Put("key", "value"), rig.Write("file", "text"), rig.Stage("outbox", "once"))
	rolledBack := node.Begin("", rig.Put("other", "value"))
	committed.Commit()
	rolledBack.Rollback()

	connection := node.Temporal()
	for outcome, tx := range map[string]*rig.Tx{"COMMITTED": committed, "ROLLED_BACK": rolledBack} {
		awaitRemoval(t, node, tx.ID)
		state := node.Inspect(tx.ID)
		assert.Equal(t, outcome, state.Status)
		assert.Empty(t, state.Steps)

		// Temporal forgets a workflow at a time of its own choosing. This makes it now.
		_, _ = connection.WorkflowService().DeleteWorkflowExecution(t.Context(), &workflowservice.DeleteWorkflowExecutionRequest{
			Namespace: "default", WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: tx.ID},
		})
		nodetest.Await(t, "Temporal to forget the workflow", func() bool {
			_, err := connection.DescribeWorkflowExecution(t.Context(), tx.ID, "")
			return err != nil
		})

		_, err := node.API.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: tx.ID})
		assert.Equal(t, connect.CodeAlreadyExists, connect.CodeOf(err))
		assert.ErrorContains(t, err, outcome)
		assert.ErrorContains(t, tx.Send(rig.Call("order", "again")), outcome)
		plan := map[string]any{"commit": true, "steps": []any{map[string]any{"tool_name": "order", "arguments": map[string]any{"tag": "again"}}}}
		run, err := connection.ExecuteWorkflow(t.Context(), temporal.StartWorkflowOptions{ID: tx.ID, TaskQueue: node.TaskQueue}, "AgentTransaction", plan)
		require.NoError(t, err)
		assert.ErrorContains(t, run.Get(t.Context(), nil), "used before")
	}
	assert.EqualValues(t, 3, committed.Commit().StepsCommitted)
	assert.Empty(t, service.Tags())
	assert.Equal(t, []string{"once"}, node.OutboxTags())
	assert.Equal(t, map[string]string{"key": "value"}, node.Keys())
	assert.Equal(t, map[string]string{"file": "text"}, node.Files())
}

func TestWhatIsStillNeededIsKept(t *testing.T) {
	t.Parallel()
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag(), shortRetention)
	node.Begin("", rig.Put("doomed", "value"), rig.Write("file", "committed")).Commit()
	writer, reader := node.Begin("", rig.Write("file", "open")), node.Begin("", rig.Step("kv.list", "{}"))
	node.Begin("", rig.Step("kv.delete", `{"key":"doomed"}`)).Commit()
	residue := node.Begin("", rig.Call("print", "printed"))
	residue.Rollback()
	service.Refuse(rig.Deliver)
	parked := node.Begin("", rig.Stage("pager", "paged"))
	require.NotEmpty(t, parked.Commit().DispatchErrors)
	service.Around(nil)

	awaitTidying(t, node)
	assert.Equal(t, connect.CodeAborted, connect.CodeOf(reader.SendCommit()), "the deletion was forgotten")
	assert.Equal(t, "conflict", node.Begin("").Try(rig.Write("file", "other")).ErrorCategory, "the file's lock was forgotten")
	assert.True(t, writer.Rollback().RolledBack)
	assert.Equal(t, map[string]string{"file": "committed"}, node.Files())
	assert.Len(t, node.Inspect(residue.ID).Residue, 1)
	_, err := node.API.ResolveTransaction(t.Context(), &pb.ResolveTransactionRequest{TransactionId: parked.ID, Retry: true})
	require.NoError(t, err)
	awaitRemoval(t, node, parked.ID)
	assert.Equal(t, []string{"printed", "paged"}, service.Tags())
}

func TestTheDiskComesBack(t *testing.T) {
	t.Parallel()
	node := rig.Start(t)
	// Every tenth value is committed, so the files that are collected have live values too.
	live, open := map[string]string{}, node.Begin("")
	value := func(n int) string { return strings.Repeat(fmt.Sprintf("%07d ", n), 100_000) }
	steps := max(nodetest.Scale(400), 20)
	for n := range steps {
		tx := node.Begin("", rig.Put(fmt.Sprint(n), value(n)))
		if n%10 == 0 {
			tx.Commit()
			live[fmt.Sprint(n)] = value(n)
		} else {
			tx.Rollback()
		}
	}
	open.Run(rig.Put("open", value(-1)))
	live["open"] = value(-1)

	// A start begins a new file, so that all the earlier ones can be collected.
	node.Stop()
	node.Restart()
	before := node.ValueLogMB()
	node.Stop()
	node.Flags = []string{shortRetention}
	node.Restart()
	began := time.Now()
	defer func() {
		t.Logf("the value log went from %d MB to %d MB in %v", before, node.ValueLogMB(), time.Since(began))
	}()
	nodetest.Await(t, "the value log to shrink", func() bool { return node.ValueLogMB() < before/4 })

	node.Restart()
	open.Commit()
	reader := node.Begin("")
	for key, value := range live {
		require.True(t, value == reader.Run(rig.Step("kv.get", `{"key":%q}`, key)).Get("value").String(), "key %s is wrong", key)
	}
	assert.Equal(t, len(live), len(node.Keys()))
}

// Collecting rewrites live values and stops Badger's writes for a moment, while agents go on and the node is killed.
func TestTidyingUnderLoadAndKillsLosesNothing(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, shortRetention)
	want := map[string]string{}
	for n := range max(nodetest.Scale(3000), 90) {
		key, value := fmt.Sprint(n%7), strings.Repeat(fmt.Sprintf("%07d ", n), 25_000)
		if n%5 == 0 {
			node.Begin("", rig.Step("kv.delete", `{"key":%q}`, key)).Commit()
			delete(want, key)
		} else {
			node.Begin("", rig.Put(key, value)).Commit()
			want[key] = value
		}
		if n%100 == 80 {
			node.Restart()
			require.True(t, assert.ObjectsAreEqual(want, node.Keys()), "after commit %d", n)
		}
	}
	awaitTidying(t, node)
	require.True(t, assert.ObjectsAreEqual(want, node.Keys()))
	assert.NotRegexp(t, "could not tidy|panic|ERROR", node.Log())
	t.Logf("the value log has %d MB", node.ValueLogMB())
}

func TestSpaceComesBackAfterWorkWasRefused(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, "--retention=5s")
	for n := range 30 {
		node.Begin("", rig.Put("key", rand.Text()+strings.Repeat(fmt.Sprint(n%10), 200_000))).Rollback()
	}
	// Temporal keeps a plan in its history.
	connection := node.Temporal()
	for range 10 {
		noise := make([]byte, 400_000)
		rand.Read(noise)
		plan := map[string]any{"commit": true, "steps": []any{map[string]any{"tool_name": "kv.list", "arguments": map[string]any{}, "raw_context": noise}}}
		run, err := connection.ExecuteWorkflow(t.Context(), temporal.StartWorkflowOptions{TaskQueue: node.TaskQueue}, "AgentTransaction", plan)
		require.NoError(t, err)
		require.NoError(t, run.Get(t.Context(), nil))
	}
	node.Stop()
	t.Logf("the folder has %d MB", node.DiskBytes()/1e6)

	node.Flags = []string{shortRetention, "--min-free-disk-mb=1000000000"}
	node.Restart()
	_, err := node.API.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{})
	require.Equal(t, connect.CodeResourceExhausted, connect.CodeOf(err))
	nodetest.Await(t, "the folder to shrink", func() bool { return node.DiskBytes() < 3e6 })
}
