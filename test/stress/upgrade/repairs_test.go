package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	temporal "go.temporal.io/sdk/client"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
	"github.com/agenttx-go/agenttx/workflows"
)

// This story is of transactions in the middle of a repair, and of others that Temporal's own callers drive.

func repair(t *testing.T, node *rig.Node, id string, step uint32, call *pb.Step) *pb.ExecuteStepResponse {
	reply, err := node.API.ExecuteStep(t.Context(), &pb.ExecuteStepRequest{
		TransactionId: id, StepId: step, ToolName: call.ToolName, ArgumentsJson: call.ArgumentsJson, Replay: true,
	})
	require.NoError(t, err)
	return reply
}

func beginRepairs(t *testing.T, node *rig.Node, _ *rig.Service) {
	jumpToStep2 := func(id string, more ...*pb.Step) {
		tx := node.Begin(id, append([]*pb.Step{rig.Put(id, "first"), rig.Put(id+"/item", "wrong-1")}, more...)...)
		require.EqualValues(t, 2, tx.Try(rig.Step("check", `{"tag":%q,"item":"${steps.2.value}"}`, id)).NextStepId)
	}
	// The second one's kept calls are carried into a new workflow run.
	for id, refusals := range map[string]int{"stopped": 0, "carried": longSteps} {
		jumpToStep2(id, rig.Put(id+"/note", "about wrong-1"), rig.Call("order", id+"/order"), rig.Put(id+"/copy", "${steps.2.value}"))
		require.NotEmpty(t, repair(t, node, id, 2, rig.Put(id+"/item", "right-2")).ReplayStopped)
		for range refusals {
			_, err := node.API.ExecuteStep(t.Context(), &pb.ExecuteStepRequest{TransactionId: id, StepId: 99, ToolName: "kv.list"})
			require.Error(t, err)
		}
	}

	cluster := node.Temporal()
	jumpToStep2("updated")
	update, err := cluster.UpdateWorkflow(t.Context(), temporal.UpdateWorkflowOptions{
		WorkflowID: "updated", UpdateName: "commit", WaitForStage: temporal.WorkflowUpdateStageCompleted,
	})
	require.NoError(t, err)
	_ = update.Get(t.Context(), nil) // format 1's builds commit half of it, and later ones refuse

	_, err = cluster.SignalWithStartWorkflow(t.Context(), "signalled", "step",
		map[string]any{"tool_name": "kv.put", "arguments": map[string]any{"key": "signalled", "value": "first"}},
		temporal.StartWorkflowOptions{TaskQueue: node.TaskQueue}, workflows.TransactionType)
	require.NoError(t, err)
	nodetest.Await(t, "the signalled step", func() bool { return node.Inspect("signalled").NextStepId == 2 })
	node.Stop()
}

func finishRepairs(t *testing.T, node *rig.Node, service *rig.Service) {
	want := map[string]string{"updated": "first", "signalled": "first"}
	for _, id := range []string{"stopped", "carried"} {
		service.Approve(id)
		require.Len(t, repair(t, node, id, 3, rig.Put(id+"/note", "about right-2")).Replayed, 3)
		node.Begin(id).Commit()
		want[id], want[id+"/item"], want[id+"/note"], want[id+"/copy"] = "first", "right-2", "about right-2", "right-2"
	}
	if node.Inspect("updated").EndedAt == "" {
		node.Begin("updated").Commit()
	}
	require.NoError(t, node.Temporal().SignalWorkflow(t.Context(), "signalled", "", "commit", nil))
	node.AwaitEnd("signalled", "COMMITTED")
	assert.Equal(t, want, node.Keys())
	assert.ElementsMatch(t, []string{"stopped/order", "carried/order"}, service.Standing())
}
