package e2e

import (
	"fmt"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (x *tx) pages(size uint32) (pages []*pb.InspectTransactionResponse) {
	for request := (&pb.InspectTransactionRequest{TransactionId: x.id, PageSize: size}); ; {
		page, err := x.api.InspectTransaction(x.t.Context(), request)
		require.NoError(x.t, err)
		if pages, request.PageToken = append(pages, page), page.NextPageToken; page.NextPageToken == "" {
			return pages
		}
	}
}

func TestInspectTellsTheStoryOfAnOpenAndAnEndedTransaction(t *testing.T) {
	w := shared(t)
	x, s, key := w.beginWith(t, &pb.BeginTransactionRequest{AgentId: "a", Metadata: map[string]string{"Goal.1": "trip"}}), w.service(t), unique()
	x.ok(put(key, "c-404"), s.call("book", 1))
	x.step(invoice("${steps.1.value}"))
	x.ok(put(key, 1), stage("mail", 1))

	open := x.inspect()
	require.Equal(t, "ACTIVE", open.Status)
	require.Equal(t, map[string]string{"Goal.1": "trip"}, open.Metadata)
	require.JSONEq(t, text(s.args(1)), open.Steps[1].ArgumentsJson)
	require.JSONEq(t, text(s.args(1)), open.Steps[1].OutputJson)
	require.Equal(t, "DONE", open.Steps[1].Undo.GetState())
	require.Equal(t, "customer_id", open.Steps[2].Failure.GetKey())
	require.Len(t, open.Decisions, 1)
	require.Equal(t, pb.RollbackStrategy_ROLLBACK_STRATEGY_DEPENDENCY_JUMP, open.Decisions[0].Strategy)
	require.Len(t, open.PendingChanges, 2)
	require.Contains(t, open.PendingChanges[0].Name, key)

	x.commit()
	require.Equal(t, []string{"1 kv.put UNDONE", "2 book UNDONE", "3 record.insert FAILED", "1 kv.put COMPLETED", "2 effect.stage COMPLETED"}, x.story())
	require.Empty(t, x.inspect().PendingChanges)
	require.NotEmpty(t, x.inspect().EndedAt)

	var sequences []uint32
	for _, page := range x.pages(2) {
		require.Equal(t, 2, len(page.Steps)+len(page.Decisions))
		for _, step := range page.Steps {
			sequences = append(sequences, step.Sequence)
		}
	}
	require.Equal(t, []uint32{1, 2, 3, 5, 6}, sequences)
	requireCode(t, connect.CodeInvalidArgument, errorOf(w.api.InspectTransaction(t.Context(), &pb.InspectTransactionRequest{TransactionId: x.id, PageToken: "x"})))
}

func TestAnOutputTooLargeForAReplyIsOmittedAndStillReachable(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	fits, largest := padded(4*mib-100, `{"id":1,"pad":"%s"}`), strings.ReplaceAll(padded(8*mib, `{"id":2,"pad":"%s"}`), "xxx", "€")
	s.on("do", reply(200, fits), reply(200, largest))
	require.True(t, x.ok(s.call("book", 1)).Raw == fits)
	require.JSONEq(t, fmt.Sprintf(`{"omitted_bytes": %d}`, 8*mib), x.ok(s.call("book", 2)).Raw)
	require.EqualValues(t, 2, x.ok(put("k", "${steps.2.id}")).Get("value").Int())

	outputs := map[uint32]string{}
	for _, page := range x.pages(0) {
		for _, step := range page.Steps {
			outputs[step.StepId] += step.OutputJson
		}
	}
	require.True(t, outputs[1] == fits && outputs[2] == largest)
	require.True(t, x.rollback(0).RolledBack)
	require.Equal(t, []string{"do 1", "do 2", "undo 2", "undo 1"}, s.log())
}

func TestABatchsOutputsTogetherStayWithinAReply(t *testing.T) {
	w := shared(t)
	x, key := w.begin(t), unique()
	results := x.batch(put(key, strings.Repeat("x", 900*kib)), get(key), get(key), get(key), get(key), put(key, 1)).Results
	var omitted []bool
	for _, result := range results {
		omitted = append(omitted, strings.HasPrefix(result.OutputJson, `{"omitted_bytes"`))
	}
	require.Equal(t, []bool{false, false, false, false, true, false}, omitted)
}

func TestAResultOverTheLimitFailsItsStepWhichIsUndone(t *testing.T) {
	w := shared(t)
	s := w.service(t).on("do", reply(200, padded(8*mib+1, `{"id":1,"pad":"%s"}`)))
	require.Equal(t, triggered, w.begin(t).step(s.call("set", 1)).Status)
	require.Equal(t, []string{"do 1", "undo 1"}, s.log())
}

func TestArgumentsThatResolvePastTheLimitFailBeforeTheStepRuns(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t).on("do", reply(200, `{"id":1}`))
	x.ok(put("k", strings.Repeat("x", mib-100)))
	x.ok(call("book", obj{"at": s.name, "id": 1, "pad": strings.Repeat("${steps.1.value}", 8)}))
	x.fails("invalid_value", call("book", obj{"at": s.name, "id": 2, "pad": strings.Repeat("${steps.1.value}", 9)}))
	require.Equal(t, []string{"do 1"}, s.log())
}

func TestGetTransactionDropsTheOldestContextToFitAReply(t *testing.T) {
	w := shared(t)
	x := w.begin(t)
	for range 5 {
		x.ok(&pb.Step{ToolName: "kv.put", ArgumentsJson: `{"key": "k"}`, RawContext: strings.Repeat("x", mib)})
	}
	state := x.state()
	require.EqualValues(t, 2, state.ContextOmitted)
	require.Len(t, state.Context, 3)
	require.EqualValues(t, 3, state.Context[0].StepId)
}

func TestListTransactionsFiltersAndPages(t *testing.T) {
	w := shared(t)
	request := &pb.BeginTransactionRequest{AgentId: unique()}
	committed, rolledBack, open := w.beginWith(t, request), w.beginWith(t, request), w.beginWith(t, request)
	committed.commit()
	rolledBack.rollback(0)
	list := func(status string) (ids []string) {
		for ask := (&pb.ListTransactionsRequest{AgentId: request.AgentId, Status: status, PageSize: 1}); ; {
			page, err := w.api.ListTransactions(t.Context(), ask)
			require.NoError(t, err)
			for _, summary := range page.Transactions {
				ids = append(ids, summary.TransactionId)
			}
			if ask.PageToken = page.NextPageToken; ask.PageToken == "" {
				return ids
			}
		}
	}
	require.Equal(t, []string{open.id, rolledBack.id, committed.id}, list(""))
	require.Equal(t, []string{open.id}, list("ACTIVE"))
	require.Equal(t, []string{committed.id}, list("COMMITTED"))
	requireCode(t, connect.CodeInvalidArgument, errorOf(w.api.ListTransactions(t.Context(), &pb.ListTransactionsRequest{Status: "DONE"})), "status")
}

func TestListToolsNamesKindsAndChannels(t *testing.T) {
	w := shared(t)
	listed, err := w.api.ListTools(t.Context(), &pb.ListToolsRequest{TransactionId: w.beginWithOwnTools(t, nil).id})
	require.NoError(t, err)
	kinds := map[string]string{}
	for _, tool := range listed.Tools {
		kinds[tool.Name] = strings.TrimPrefix(tool.Kind.String(), "TOOL_KIND_")
	}
	require.Subset(t, kinds, map[string]string{
		"kv.get": "READ_ONLY", "fs.write": "REVERSIBLE", "look": "READ_ONLY", "book": "REVERSIBLE",
		"notify": "DEFERRED", "shred": "IRREVERSIBLE", "own.book": "REVERSIBLE",
	})
	require.ElementsMatch(t, []string{"approvers", "hook", "hook.approved", "hook.idempotent", "hook.secret"}, listed.Channels)
}
