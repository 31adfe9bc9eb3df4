package e2e

import (
	"fmt"
	"slices"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestAnAgentThatNeverLearnsIsAbortedIn18Calls(t *testing.T) {
	w := shared(t)
	x, key := w.beginUnder(t, &pb.RollbackPolicy{ReplayBudgetFactor: new(100.0)}), unique()
	plan := []*pb.Step{put(key, 1), put(key+"/other", "x"), stage("mail", 1), get(unique())}
	var moves []string
	var last *pb.ExecuteStepResponse
	calls := 0
	for ; x.next != 0 && calls < 50; calls++ {
		if last = x.step(plan[x.next-1]); last.Status != success {
			moves = append(moves, move(last))
			require.Equal(t, last.Strategy == reset || last.Strategy == abort, last.ContextReset)
			require.Equal(t, []string{last.CleanHint}, last.Constraints)
		}
	}
	require.Equal(t, []string{
		"LOCAL_BACKTRACK 3 3", "LOCAL_BACKTRACK 2 2", "GLOBAL_RESET 0 1", "LOCAL_BACKTRACK 3 3", "LOCAL_BACKTRACK 2 2", "ABORT 0 0",
	}, moves)
	require.Equal(t, 18, calls)
	require.Equal(t, failed, last.Status)
	require.NotEmpty(t, last.AbortReason)
	require.Empty(t, last.ReplayOffer)
	require.Equal(t, "missing_record", last.ErrorCategory)

	requireCode(t, connect.CodeNotFound, errorOf(x.tryCommit()), "FAILED")
	require.Equal(t, "absent", w.committed(t, key))
	require.Empty(t, x.outbox())
}

func TestAJumpRestoresAFileDropsAMailAndHidesWrites(t *testing.T) {
	w := shared(t)
	x, name := w.begin(t), unique()
	w.writeFile(t, name, "before")
	x.ok(put(name, "c-404"), write(name, "after"), stage("mail", "wrong"))
	failure := x.fails("foreign_key_violation", invoice("${steps.1.value}"))
	require.Equal(t, triggered, failure.Status)
	require.Equal(t, "DEPENDENCY_JUMP 1 1", move(failure))
	require.Equal(t, customerHint, failure.CleanHint)
	require.EqualValues(t, 1, failure.CauseStep)
	require.Contains(t, failure.Message, customerHint)
	require.Len(t, failure.Undone, 3)
	requireSame(t, &pb.UndoneStep{StepId: 2, ToolName: "fs.write"}, failure.Undone[1])
	require.Equal(t, "before", w.file(t, name))
	require.Empty(t, x.ok(call("kv.list", obj{"prefix": name})).Get("items").Array())

	repaired := x.step(call("record.insert", obj{"table": "customers", "id": name}))
	require.Equal(t, none, repaired.Strategy)
	require.Equal(t, []string{customerHint}, repaired.Constraints)
	x.ok(invoice("${steps.2.id}"), stage("mail", "right"))
	requireSame(t, &pb.CommitTransactionResponse{Committed: true, StepsCommitted: 4, EffectsDispatched: 1}, x.commit())
	requireSame(t, &pb.CommitTransactionResponse{Committed: true, StepsCommitted: 4, EffectsDispatched: 1}, x.commit())
	require.Len(t, x.outbox(), 1)
	require.Contains(t, x.outbox()[0], "right")
}

func TestAJumpOverThousandsOfSteps(t *testing.T) {
	w := shared(t)
	x, key := w.begin(t), unique()
	x.ok(put(key, "c-404"))
	// One call each, and enough of them for the workflow to continue as new.
	for steps := max(nodetest.Scale(12_000), 300); int(x.next) <= steps; {
		x.ok(put(fmt.Sprint(key, "/", x.next), x.next))
	}
	failure := x.fails("foreign_key_violation", invoice("${steps.1.value}"))
	require.Equal(t, "DEPENDENCY_JUMP 1 1", move(failure))
	require.Len(t, failure.Undone, 100)
	require.Empty(t, x.ok(call("kv.list", obj{"prefix": key})).Get("items").Array())
	require.EqualValues(t, 1, x.commit().StepsCommitted)
}

func TestOnFailureComesFromTheStepThenTheToolThenThePolicy(t *testing.T) {
	w := shared(t)
	s := w.service(t).on("do", reply(404, "no such thing"))
	for _, c := range []struct{ policy, tool, step, want string }{
		{"", "look", "", "LOCAL_BACKTRACK 1 1"},
		{"report", "look", "", "NONE 2 2"},
		{"rewind", "peek", "", "NONE 2 2"},
		{"report", "peek", "rewind", "LOCAL_BACKTRACK 1 1"},
		{"rewind", "look", "report", "NONE 2 2"},
	} {
		x := w.beginUnder(t, &pb.RollbackPolicy{OnFailure: c.policy})
		x.ok(put(unique(), 1))
		step := s.call(c.tool, 1)
		step.OnFailure = c.step
		failure := x.step(step)
		require.Equal(t, c.want, move(failure), c)
		require.Equal(t, triggered, failure.Status)
		require.NotEmpty(t, failure.CleanHint)
		require.Equal(t, failure.Strategy == none, len(failure.Constraints) == 0)
	}
}

func TestABadCallIsAFailedStepThatUndoesNothingElse(t *testing.T) {
	w := shared(t)
	for _, c := range []struct{ tool, arguments, category string }{
		{"kv.putt", `{}`, "unknown_tool"},
		{"kv.put", `{"key": `, "malformed_json"},
		{"kv.put", `{"key": "a"} x`, "malformed_json"},
		{"kv.put", `["a"]`, "malformed_json"},
		{"kv.put", `null`, "malformed_json"},
		{"kv.put", `"{\"key\": \"a\"}"`, "malformed_json"},
		{"kv.put", ``, "missing_argument"},
		{"book", `{"id": 1}`, "missing_argument"},
		{"kv.get", `{"key": "${steps.7.key}"}`, "unresolved_reference"},
	} {
		x := w.begin(t)
		x.ok(put(unique(), 1))
		failure := x.fails(c.category, &pb.Step{ToolName: c.tool, ArgumentsJson: c.arguments})
		require.Equal(t, "LOCAL_BACKTRACK 2 2", move(failure), c)
	}
}

func TestConstraintsHaveNoRepeatsAndTheOldestGoesFirst(t *testing.T) {
	w := private(t, "--max-constraints", "2", "--max-local-depth", "16", "--replay-budget-factor", "100")
	x := w.begin(t)
	var hints []string
	for _, key := range []string{"first", "second", "second", "third"} {
		hints = append(hints, x.fails("missing_record", get(key)).CleanHint)
	}
	require.Equal(t, slices.Compact(hints)[1:], x.state().Constraints)
}

func TestABatchStopsAtItsFirstFailure(t *testing.T) {
	w := shared(t)
	x, s, key := w.begin(t), w.service(t), unique()
	batch := x.batch(put(key, "a"), s.call("book", "${steps.1.value}"), get(key), call("no.such.tool", nil), s.call("book", "never"))
	require.Len(t, batch.Results, 4)
	for i, result := range batch.Results[:3] {
		require.Equal(t, success, result.Status)
		require.EqualValues(t, i+2, result.NextStepId)
	}
	require.Equal(t, "unknown_tool", batch.Results[3].ErrorCategory)
	require.EqualValues(t, 4, batch.NextStepId)
	require.Equal(t, []string{"do a"}, s.log())
	require.EqualValues(t, 3, x.commit().StepsCommitted, "a commit takes the steps that stand, also after a failure")
}

func TestRollbackToAStepStaysOpenAndAFullOneEnds(t *testing.T) {
	w := shared(t)
	x, s := w.beginWith(t, &pb.BeginTransactionRequest{AgentId: "planner"}), w.service(t)
	first := s.call("book", 1)
	first.RawContext = "why"
	x.ok(first, s.call("book", 2), s.call("look", 3), s.call("book", 4))

	requireCode(t, connect.CodeInvalidArgument, errorOf(x.tryRollback(6)), "to_step")
	requireSame(t, &pb.RollbackTransactionResponse{RolledBack: true, NextStepId: 5}, x.rollback(5))
	requireSame(t, &pb.RollbackTransactionResponse{RolledBack: true, NextStepId: 2, CompensationsRun: 2}, x.rollback(2))
	requireSame(t, &pb.GetTransactionResponse{
		TransactionId: x.id, Status: "ACTIVE", NextStepId: 2, AgentId: "planner",
		Context: []*pb.ContextEntry{{StepId: 1, ToolName: "book", RawContext: "why", Subject: "1"}},
	}, x.state())

	ended, err := w.api.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: x.id, Reason: "changed my mind"})
	require.NoError(t, err)
	requireSame(t, &pb.RollbackTransactionResponse{RolledBack: true, CompensationsRun: 1}, ended)
	require.Equal(t, []string{"undo 4", "undo 2", "undo 1"}, s.log("undo"))
	requireCode(t, connect.CodeNotFound, errorOf(x.tryState()), "ROLLED_BACK", "changed my mind")
}
