package upgrade

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	temporal "go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/temporal"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
	"github.com/agenttx-go/agenttx/workflows"
)

// This story is of a node that is killed while every transaction is in the middle of something.
// The service has carried out each request whose tag ends in "/slow", and has not answered.

var (
	largeValue = strings.Repeat("large ", 7<<10)
	ownTool    = &pb.Tool{Name: "own", Kind: pb.ToolKind_TOOL_KIND_REVERSIBLE}

	batches = []*pb.ExecuteStepsRequest{
		{TransactionId: "batch", StepId: 1, Steps: []*pb.Step{rig.Call("order", "batch/first"), rig.Call("book", "batch/slow"), rig.Call("order", "batch/last")}},
		{TransactionId: "large", StepId: 1, Steps: []*pb.Step{rig.Put("large/first", "small"), rig.Call("book", "large/slow"), rig.Put("large", largeValue)}},
	}
	apiRepair = &pb.ExecuteStepRequest{TransactionId: "replay", StepId: 1, ToolName: "kv.put", ArgumentsJson: `{"key":"replay","value":"right-2"}`, Replay: true}
)

// sent is a step as Temporal's callers write it, with more fields and their values.
func sent(step *pb.Step, more ...any) map[string]any {
	fields := map[string]any{"tool_name": step.ToolName, "arguments": json.RawMessage(step.ArgumentsJson)}
	for pair := range slices.Chunk(more, 2) {
		fields[pair[0].(string)] = pair[1]
	}
	return fields
}

func beginBusy(t *testing.T, node *rig.Node, service *rig.Service) {
	ctx, cluster := t.Context(), node.Temporal()
	signal := func(id, name string, input any) { require.NoError(t, cluster.SignalWorkflow(ctx, id, "", name, input)) }
	steps := func(id string, steps ...*pb.Step) {
		node.Begin(id)
		for _, step := range steps {
			signal(id, "step", sent(step))
		}
	}

	policy := &pb.RollbackPolicy{MaxLocalDepth: new(uint32(0)), MaxGlobalResets: new(uint32(2)), IdleTimeoutSecs: new(uint32(0))}
	_, err := node.API.BeginTransaction(ctx, &pb.BeginTransactionRequest{TransactionId: "policy", Policy: policy})
	require.NoError(t, err)
	require.EqualValues(t, 1, node.Begin("policy", rig.Put("policy", "lost")).Try(rig.Step("first.unknown", "{}")).NextStepId)
	for _, id := range []string{"replay", "signalled-replay"} {
		tx := node.Begin(id, rig.Put(id, "wrong-1"), rig.Call("order", id+"/first"), rig.Call("book", id+"/slow"), rig.Put(id+"/copy", "${steps.1.value}"))
		require.EqualValues(t, 1, tx.Try(rig.Step("check", `{"tag":%q,"item":"${steps.1.value}"}`, id)).NextStepId)
	}
	undo := node.Begin("undo", rig.Call("order", "undo/first"), rig.Call("order", "undo/last"))
	delivery := node.Begin("delivery", rig.Stage("pager", "delivery/first"), rig.Stage("webhook", "delivery/slow"), rig.Stage("outbox", "delivery/line"))
	node.Begin("batch")
	node.Begin("large")

	var calls sync.WaitGroup
	held, killed := make(chan struct{}, 100), make(chan struct{})
	service.Around(func(request rig.Request) bool {
		request.Act()
		if request.Phase == rig.Undo || strings.HasSuffix(request.Tag, "/slow") {
			held <- struct{}{}
			<-killed
		}
		return true
	})
	defer calls.Wait()
	defer close(killed)
	defer node.Kill()

	// These calls fail when the node is killed.
	calls.Go(func() {
		_, _ = node.API.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: undo.ID})
	})
	calls.Go(func() { _ = delivery.SendCommit() })
	calls.Go(func() { _, _ = node.API.ExecuteStep(ctx, apiRepair) })
	for _, batch := range batches {
		calls.Go(func() { _, _ = node.API.ExecuteSteps(ctx, batch) })
	}
	plan := []any{sent(rig.Put("plan/first", "value")), sent(rig.Call("order", "plan/first")), sent(rig.Call("book", "plan/slow")), sent(rig.Call("order", "plan/last"))}
	_, err = cluster.ExecuteWorkflow(ctx, temporal.StartWorkflowOptions{ID: "plan", TaskQueue: node.TaskQueue},
		workflows.TransactionType, map[string]any{"steps": plan, "commit": true})
	require.NoError(t, err)
	signal("signalled-replay", "step", sent(rig.Put("signalled-replay", "right-2"), "step_id", 1, "replay", true))
	steps("queued", rig.Call("order", "queued/twice"), rig.Call("order", "queued/twice"), rig.Call("book", "queued/slow"),
		rig.Call("order", "queued/twice"), rig.Put("queued/large", largeValue), rig.Put("queued/undone", "value"))
	signal("queued", "rollback", map[string]any{"to_step": 6})
	steps("queued", rig.Put("queued/last", "value"))
	steps("refused", rig.Call("book", "refused/slow"))
	signal("refused", "step", sent(rig.Put("refused", "value"), "step_id", 99))
	steps("in-doubt", rig.Call("order", "in-doubt/slow"), rig.Put("in-doubt", "value"))
	steps("cancelled", rig.Call("order", "cancelled/first"), rig.Call("book", "cancelled/slow"), rig.Call("order", "cancelled/never"))
	steps("caller", rig.Call("order", "caller/first"))
	signal("caller", "step", sent(rig.Step("own", "{}"), "tool", ownTool))
	steps("caller", rig.Put("caller", "${steps.2.text}"))
	for _, id := range []string{"signalled-replay", "queued", "refused", "in-doubt", "caller"} {
		signal(id, "commit", nil)
	}

	nodetest.Await(t, "every slow request", func() bool { return len(held) == 11 })
	nodetest.Await(t, "the step before the caller's", func() bool { return node.Inspect("caller").NextStepId == 2 })
	require.NoError(t, cluster.CancelWorkflow(ctx, "cancelled", ""))
}

func finishBusy(t *testing.T, node *rig.Node, service *rig.Service) {
	ctx, cluster := t.Context(), node.Temporal()
	// Each call whose reply was lost is sent again, and gets the whole of it.
	for _, batch := range batches {
		reply, err := node.API.ExecuteSteps(ctx, batch)
		require.NoError(t, err)
		require.Len(t, reply.Results, 3)
		node.Begin(batch.TransactionId).Commit()
	}
	repaired, err := node.API.ExecuteStep(ctx, apiRepair)
	require.NoError(t, err)
	require.Len(t, repaired.Replayed, 4, repaired.Message)
	node.Begin("replay").Commit()
	undone, err := node.API.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: "undo"})
	require.NoError(t, err)
	assert.True(t, undone.RolledBack, undone.String())

	hold, err := node.API.HoldTransaction(ctx, &pb.HoldTransactionRequest{TransactionId: "caller", Holder: "me", WaitMs: 20_000})
	require.NoError(t, err)
	require.True(t, hold.Held)
	next, err := node.API.NextCall(ctx, &pb.NextCallRequest{TransactionId: "caller", Holder: "me", WaitMs: 20_000})
	require.NoError(t, err)
	_, err = node.API.ReportCall(ctx, &pb.ReportCallRequest{
		TransactionId: "caller", Holder: "me", Id: next.GetCall().GetId(), Outcome: pb.CallOutcome_CALL_OUTCOME_OK, OutputJson: `{"text":"mine"}`,
	})
	require.NoError(t, err)

	// The policy allows one more reset, and the node's own would not.
	policy, err := node.API.GetTransaction(ctx, &pb.GetTransactionRequest{TransactionId: "policy"})
	require.NoError(t, err)
	assert.EqualValues(t, 1, policy.GlobalResets)
	assert.Contains(t, fmt.Sprint(policy.Constraints), "first.unknown")
	for _, next := range []uint32{1, 0} {
		require.Equal(t, next, node.Begin("policy", rig.Put("policy", "lost")).Try(rig.Step("next.unknown", "{}")).NextStepId)
	}

	for _, id := range []string{"refused", "in-doubt"} {
		nodetest.Await(t, "the commit of "+id+" to be refused", func() bool {
			var state struct {
				Refused []any `json:"refused_signals"`
			}
			answer, err := cluster.QueryWorkflow(ctx, id, "", "state")
			return err == nil && answer.Get(&state) == nil && len(state.Refused) == 2
		})
	}
	assert.Equal(t, "ACTIVE", node.Inspect("refused").Status)
	assert.Equal(t, "NEEDS_ATTENTION", node.Inspect("in-doubt").Status)
	for _, id := range []string{"plan", "queued", "signalled-replay", "caller", "delivery"} {
		node.AwaitEnd(id, "COMMITTED")
	}
	node.AwaitEnd("cancelled", "ROLLED_BACK")
	var cancelled *sdk.CanceledError
	assert.ErrorAs(t, cluster.GetWorkflow(ctx, "cancelled", "").Get(ctx, nil), &cancelled)

	assert.Equal(t, map[string]string{
		"large/first": "small", "large": largeValue, "plan/first": "value", "caller": "mine",
		"queued/large": largeValue, "queued/last": "value",
		"replay": "right-2", "replay/copy": "right-2", "signalled-replay": "right-2", "signalled-replay/copy": "right-2",
	}, node.Keys())
	assert.Equal(t, []string{"delivery/line"}, node.OutboxTags())
	assert.ElementsMatch(t, []string{
		"batch/first", "batch/slow", "batch/last", "large/slow", "plan/first", "plan/slow", "plan/last",
		"replay/first", "replay/slow", "signalled-replay/first", "signalled-replay/slow",
		"queued/twice", "queued/twice", "queued/slow", "queued/twice",
		"refused/slow", "in-doubt/slow", "caller/first", "delivery/first", "delivery/slow",
	}, service.Standing())
	assert.NotContains(t, service.Tags(), "cancelled/never")
}
