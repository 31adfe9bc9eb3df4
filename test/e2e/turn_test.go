package e2e

import (
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestATurnWaitsForTheLastAndNoFailureUndoesThatOne(t *testing.T) {
	w := shared(t)
	first := &pb.BeginTransactionRequest{Holder: "first", WaitMs: new(uint32(0)), Tools: []*pb.Tool{{Name: "own.look", Kind: pb.ToolKind_TOOL_KIND_READ_ONLY}}}
	x := w.beginWith(t, first)
	h := &holder{tx: x, name: "first"}
	h.keep()
	x.ok(put(unique(), "c-404"))

	second := &pb.BeginTransactionRequest{TransactionId: x.id, Holder: "second", WaitMs: new(uint32(50))}
	_, err := w.api.BeginTransaction(t.Context(), second)
	requireCode(t, connect.CodeFailedPrecondition, err, "50ms")
	require.Equal(t, errinfo.Held, errinfo.Of(err).Reason)
	tools, err := w.api.ListTools(t.Context(), &pb.ListToolsRequest{TransactionId: x.id})
	require.NoError(t, err)
	require.Equal(t, "own.look", tools.Tools[len(tools.Tools)-1].Name)

	h.die()
	second.WaitMs = new(uint32(60_000))
	begun, err := w.api.BeginTransaction(t.Context(), second)
	require.NoError(t, err)
	require.True(t, begun.Held && begun.Resumed)
	careful := x.request(invoice("${steps.1.value}"))
	careful.Careful = true
	failed := x.send(careful)
	require.Equal(t, "NONE 2 2", move(failed))
	require.EqualValues(t, 1, failed.Offer.GetReplaces())
}

func TestAServerGetsOnlyItsAgentsToolsAndNoSagasStep(t *testing.T) {
	w := shared(t)
	agent, book := unique(), &pb.Tool{Name: "own.book", Kind: pb.ToolKind_TOOL_KIND_REVERSIBLE}
	leave := func(begin *pb.BeginTransactionRequest, own *pb.Tool) *tx {
		h := w.beginWith(t, begin).hold()
		request := h.request(call("own.book", obj{"id": 1}))
		request.Tool = own
		step := h.enqueueStep(request)
		h.serve(returns(`{"n":1}`))
		require.Equal(t, success, step.get(t).Status)
		_, err := w.api.KeepHold(t.Context(), &pb.KeepHoldRequest{TransactionId: h.id, Holder: h.name, Release: true})
		require.NoError(t, err)
		require.False(t, h.rollback(0).RolledBack)
		return h.tx
	}
	saga := leave(&pb.BeginTransactionRequest{AgentId: agent}, book)
	foreign := leave(&pb.BeginTransactionRequest{Tools: []*pb.Tool{book}}, nil)
	ours := leave(&pb.BeginTransactionRequest{AgentId: agent, Tools: []*pb.Tool{book}}, nil)

	ask := &pb.NextCallRequest{Holder: unique(), AgentId: agent, Tools: []*pb.Tool{book}, WaitMs: 60_000}
	next, err := w.api.NextCall(t.Context(), ask)
	require.NoError(t, err)
	require.Equal(t, []any{ours.id, true, `{"n":1}`}, []any{next.Call.TransactionId, next.Call.Undo, next.Call.ResultJson})
	ask.Report, ask.WaitMs = &pb.ReportCallRequest{Id: next.Call.Id}, 1500
	next, err = w.api.NextCall(t.Context(), ask)
	require.NoError(t, err)
	require.Nil(t, next.Call)
	ours.awaitStatus("ROLLED_BACK")
	require.Len(t, append(saga.inspect().Residue, foreign.inspect().Residue...), 2)
}

func TestAServedUndoIsNotBegunAgainAfterAKill(t *testing.T) {
	w := private(t)
	book := &pb.Tool{Name: "own.book", Kind: pb.ToolKind_TOOL_KIND_REVERSIBLE}
	h := w.beginWith(t, &pb.BeginTransactionRequest{Tools: []*pb.Tool{book}}).hold()
	h.book(1, `{"n":1}`)
	require.NoError(t, errorOf(w.api.KeepHold(t.Context(), &pb.KeepHoldRequest{TransactionId: h.id, Holder: h.name, Release: true})))
	require.False(t, h.rollback(0).RolledBack)
	ask := &pb.NextCallRequest{Holder: "server", Tools: []*pb.Tool{book}, WaitMs: 60_000}
	running, err := w.api.NextCall(t.Context(), ask)
	require.NoError(t, err)

	w.start()
	again, err := w.api.NextCall(t.Context(), ask)
	require.NoError(t, err)
	require.Equal(t, running.Call.Id, again.Call.Id, "under another id it would run beside the first")
	require.NoError(t, errorOf(w.api.ReportCall(t.Context(), &pb.ReportCallRequest{Holder: "server", Id: again.Call.Id})))
	h.awaitStatus("ROLLED_BACK")
}

func TestListFiltersByMetadataAndShowsTheGoal(t *testing.T) {
	w := shared(t)
	u := unique()
	x := w.beginWith(t, &pb.BeginTransactionRequest{Metadata: map[string]string{"customer": u, "goal": "refund"}})
	w.beginWith(t, &pb.BeginTransactionRequest{Metadata: map[string]string{"customer": u}})
	list, err := w.api.ListTransactions(t.Context(), &pb.ListTransactionsRequest{Metadata: map[string]string{"customer": u, "goal": "refund"}})
	require.NoError(t, err)
	require.Len(t, list.Transactions, 1)
	require.Equal(t, []string{x.id, "refund"}, []string{list.Transactions[0].TransactionId, list.Transactions[0].Goal})
}

func TestAReplacementUndoesNothingThatThisTurnCannotRunAgain(t *testing.T) {
	w := shared(t)
	h := w.beginWithOwnTools(t, nil).hold()
	h.ok(put(unique(), 1))
	h.book(7, "{}")
	_, err := w.api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{
		TransactionId: h.id, Holder: h.name, Tools: []*pb.Tool{{Name: "own.look", Kind: pb.ToolKind_TOOL_KIND_READ_ONLY}},
	})
	require.NoError(t, err)
	requireCode(t, connect.CodeFailedPrecondition, errorOf(w.api.ExecuteStep(t.Context(), h.replacement(1, put(unique(), 2)))), "could not run again")
	require.EqualValues(t, 2, h.commit().StepsCommitted)
}
