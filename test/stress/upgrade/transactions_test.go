package upgrade

import (
	"fmt"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// The second half of this story waits for no timer, so the date does not matter.

const longSteps = 260 // more than one workflow run takes

var namedCall = &pb.ExecuteStepRequest{TransactionId: "open", CallId: "named", ToolName: "order", ArgumentsJson: `{"tag":"open/order"}`}

// beginTransactions leaves transactions in as many states as it can.
func beginTransactions(t *testing.T, node *rig.Node, service *rig.Service) {
	node.Begin("committed",
		rig.Put("kept", "committed"), rig.Put("deleted", "soon"), rig.Write("shared.txt", "committed"), rig.Stage("outbox", "committed/line"),
		rig.Step("record.insert", `{"table":"parents","id":9007199254740993}`),
		rig.Step("record.insert", `{"table":"children","id":1,"fields":{"parent":"${steps.5.id}"},"references":{"parent":"parents"}}`),
	).Commit()
	node.Begin("rolled-back", rig.Call("charge", "rolled-back/charge")).Rollback()
	node.Begin("overtaken", rig.Step("kv.get", `{"key":"deleted"}`), rig.Call("hold", "overtaken/hold"))
	node.Begin("deleter", rig.Step("kv.delete", `{"key":"deleted"}`)).Commit()

	// This one has the default idle timeout, whose clock starts again with the node.
	_, err := node.API.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: "open"})
	require.NoError(t, err)
	node.Begin("open", rig.Put("open", "value"), rig.Stage("outbox", "open/line"))
	_, err = node.API.ExecuteStep(t.Context(), namedCall)
	require.NoError(t, err)
	node.Begin("to-undo", rig.Write("shared.txt", "overwritten"), rig.Write("new/file.txt", "text"), rig.Call("book", "to-undo/book"))

	jumped := node.Begin("jumped", rig.Put("jumped", "wrong-1"), rig.Call("order", "jumped/order"))
	require.EqualValues(t, 1, jumped.Try(rig.Step("check", `{"tag":"jumped","item":"${steps.1.value}"}`)).NextStepId)
	long := node.Begin("long", rig.Call("order", "long/order"))
	for long.Next <= longSteps {
		long.Run(rig.Put("long", fmt.Sprint(long.Next)))
	}
	node.Begin("cancelled", rig.Call("book", "cancelled/book"))
	require.NoError(t, node.Temporal().CancelWorkflow(t.Context(), "cancelled", ""))
	node.AwaitEnd("cancelled", "ROLLED_BACK")

	node.Begin("needs-person", rig.Call("print", "needs-person/print")).Rollback()
	failedUndo := node.Begin("failed-undo", rig.Call("order", "failed-undo/order"))
	node.Begin("terminated", rig.Call("charge", "terminated/charge"))
	service.Around(func(request rig.Request) bool {
		if request.Phase == rig.Do {
			request.Act()
		}
		return true
	})
	require.False(t, failedUndo.Rollback().RolledBack)
	require.NoError(t, node.Temporal().TerminateWorkflow(t.Context(), "terminated", "", "test"))
	node.AwaitStatus("terminated", "NEEDS_ATTENTION")
	undelivered := node.Begin("undelivered", rig.Stage("pager", "undelivered/pager"), rig.Stage("webhook", "undelivered/webhook"), rig.Stage("outbox", "undelivered/line"))
	require.Len(t, undelivered.Commit().DispatchErrors, 3)
	node.Stop()
}

// finishTransactions ends every transaction, and checks what is left.
func finishTransactions(t *testing.T, node *rig.Node, service *rig.Service) {
	resolve := func(request *pb.ResolveTransactionRequest) {
		if _, err := node.API.ResolveTransaction(t.Context(), request); connect.CodeOf(err) != connect.CodeNotFound { // it may have ended unasked
			require.NoError(t, err)
		}
	}
	for _, id := range []string{"undelivered", "failed-undo", "terminated"} {
		resolve(&pb.ResolveTransactionRequest{TransactionId: id, Retry: true})
	}
	node.AwaitEnd("undelivered", "COMMITTED")
	assert.Len(t, node.Inspect("needs-person").Residue, 1)
	resolve(&pb.ResolveTransactionRequest{TransactionId: "needs-person"})

	_, err := node.API.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: "committed"})
	assert.Equal(t, connect.CodeAlreadyExists, connect.CodeOf(err))
	assert.Equal(t, connect.CodeAborted, connect.CodeOf(node.Begin("overtaken").SendCommit()))
	probe := node.Begin("probe")
	assert.Equal(t, "foreign_key_violation", probe.Try(rig.Step("record.delete", `{"table":"parents","id":9007199254740993}`)).ErrorCategory)
	assert.Equal(t, "conflict", probe.Try(rig.Write("shared.txt", "locked")).ErrorCategory)
	probe.Rollback()
	assert.True(t, node.Begin("to-undo").Rollback().RolledBack)

	recalled, err := node.API.ExecuteStep(t.Context(), namedCall)
	require.NoError(t, err)
	assert.EqualValues(t, 3, recalled.StepId)
	open := node.Begin("open")
	open.Run(rig.Put("copied", "${steps.1.value}"))
	assert.EqualValues(t, 4, open.Commit().StepsCommitted)

	repair := rig.Put("jumped", "right-2")
	repaired, err := node.API.ExecuteStep(t.Context(), &pb.ExecuteStepRequest{
		TransactionId: "jumped", StepId: 1, ToolName: repair.ToolName, ArgumentsJson: repair.ArgumentsJson, Replay: true,
	})
	require.NoError(t, err)
	require.Len(t, repaired.Replayed, 2, repaired.Message)
	node.Begin("jumped").Commit()
	assert.EqualValues(t, longSteps, node.Begin("long").Commit().StepsCommitted)

	for outcome, ids := range map[string][]string{
		"COMMITTED":   {"committed", "deleter", "open", "jumped", "long"},
		"ROLLED_BACK": {"rolled-back", "cancelled", "to-undo", "needs-person", "failed-undo", "terminated"},
		"FAILED":      {"overtaken"},
	} {
		for _, id := range ids {
			node.AwaitEnd(id, outcome)
		}
	}
	assert.Equal(t, map[string]string{"kept": "committed", "open": "value", "copied": "value", "jumped": "right-2", "long": fmt.Sprint(longSteps)}, node.Keys())
	assert.Equal(t, map[string]string{"shared.txt": "committed"}, node.Files())
	assert.Equal(t, []string{"committed/line", "undelivered/line", "open/line"}, node.OutboxTags())
	assert.ElementsMatch(t, []string{
		"open/order", "jumped/order", "long/order", "needs-person/print", "undelivered/pager", "undelivered/webhook",
	}, service.Standing())
}
