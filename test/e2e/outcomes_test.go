package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestHowATryEnds(t *testing.T) {
	w := shared(t)
	const active, attention = "ACTIVE", "NEEDS_ATTENTION"
	for _, c := range []struct {
		name, tool string
		answers    []answer
		// category is empty if the step succeeds, and requests is what the service has seen by the reply.
		category, requests, status string
	}{
		{"2xx", "book", []answer{reply(201, `{"id":1}`)}, "", "do", active},
		{"4xx is not tried again or undone", "book.idempotent", []answer{reply(400, "")}, "http_client_error", "do", active},
		{"401", "book", []answer{reply(401, "")}, "authentication", "do", active},
		{"429 is tried again", "book", []answer{reply(429, ""), echo}, "", "do do", active},
		{"429 until the tries end", "book", []answer{reply(429, "")}, "rate_limited", "do do do", active},
		{"no connection", "book.nowhere", nil, "connection_failure", "", active},
		{"5xx is undone", "set", []answer{reply(500, "")}, "http_server_error", "do undo", active},
		{"5xx with an undo that needs the result", "book", []answer{reply(502, "")}, "http_server_error", "do", attention},
		{"5xx of a read", "look", []answer{reply(500, "")}, "http_server_error", "do do do", active},
		{"a dropped read", "look", []answer{drop, echo}, "", "do do", active},
		{"5xx of an idempotent tool, then ok", "book.idempotent", []answer{reply(503, ""), drop, echo}, "", "do do do", active},
		{"tries of every kind count", "book.idempotent", []answer{reply(503, ""), reply(429, "")}, "rate_limited", "do do do", attention},
		{"409 to a retry settles nothing", "book.idempotent", []answer{drop, reply(409, "in progress")}, "conflict", "do do do", attention},
		{"acts and hangs", "book.quick", []answer{hang}, "timeout", "do", attention},
		{"a redirect of a write", "set", []answer{reply(307, "", "Location", "../elsewhere/")}, "*", "do undo", active},
		{"5xx of an irreversible tool", "shred", []answer{reply(500, "")}, "http_server_error", "do", attention},
		{"4xx of an irreversible tool", "shred", []answer{reply(400, "")}, "http_client_error", "do", active},
		{"200 with an error", "book.chat", []answer{reply(200, `{"ok":false,"error":"channel_not_found"}`)}, "*", "do", active},
		{"200 that asks for a retry", "book.chat", []answer{reply(200, `{"ok":false,"error":"ratelimited"}`), echo}, "", "do do", active},
		{"409 that means done", "book.chat", []answer{reply(409, "already posted")}, "", "do", active},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			x, s := w.begin(t), w.service(t).on("do", c.answers...)
			got := x.step(s.call(c.tool, 1))
			require.Equal(t, c.category == "", got.Status == success, got)
			if c.category != "*" {
				require.Equal(t, c.category, got.ErrorCategory, got)
			}
			require.Equal(t, c.requests, strings.ReplaceAll(strings.Join(s.log(), " "), " 1", ""))
			require.Equal(t, c.status, x.state().Status)
			require.Equal(t, c.status == attention, got.Status == failed)
			require.Equal(t, c.status == attention, got.AbortReason != "" && len(got.CompensationErrors) == 1)
		})
	}
}

func TestAnAnswerThatIsNotJSONIsStillAnOutput(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t).on("do", reply(204, ""), reply(200, "done"))
	require.JSONEq(t, `{}`, x.ok(s.call("set", 1)).Raw)
	require.JSONEq(t, `{"text": "done"}`, x.ok(s.call("set", 2)).Raw)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	w := shared(t)
	s := w.service(t).on("do", reply(429, "", "Retry-After", "1"), echo)
	w.begin(t).ok(s.call("book", 1))
	tries := s.requests()
	require.GreaterOrEqual(t, tries[1].at.Sub(tries[0].at), time.Second)
}

func TestAKeyIsTheSameForEachTryAndNewForEachCall(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t).on("do", reply(500, ""), echo).on("undo", reply(500, ""), echo)
	x.ok(s.call("book.idempotent", 1))
	x.rollback(1)
	x.ok(s.call("book.idempotent", 1), s.call("book", 2))
	dos, undos := s.requests("do"), s.requests("undo")
	require.NotEmpty(t, dos[0].key)
	require.Equal(t, dos[0].key, dos[1].key)
	require.NotEqual(t, dos[0].key, dos[2].key)
	require.Empty(t, dos[3].key, "only an idempotent tool is sent its key")
	require.Equal(t, undos[0].key, undos[1].key)
	require.NotContains(t, []string{"", dos[0].key}, undos[0].key)
}

// Go's HTTP client would send these again by itself. The node is this test's own, so that its connections are too.
func TestAServiceThatActsAndDropsAReusedConnectionIsNotCalledUnnoticed(t *testing.T) {
	w := private(t)
	for tool, tries := range map[string]int{"book": 1, "book.idempotent": 3} {
		x, s := w.begin(t), w.service(t).on("do", echo, drop)
		x.ok(s.call(tool, "warm"))
		require.Equal(t, failed, x.fails("connection_failure", s.call(tool, "dropped")).Status)
		require.True(t, s.requests()[1].reusedConnection)
		require.Len(t, s.requests(), 1+tries)
	}
}

func TestATryWithNoAnswerIsUndoneTwiceAndHoldsTheTransactionMeanwhile(t *testing.T) {
	w := shared(t)
	secondUndo, finish := gate(t, echo)
	x, s := w.begin(t), w.service(t).on("do", hang).on("undo", echo, secondUndo)
	failure := x.fails("timeout", s.call("set.quick", 1))
	require.Equal(t, failed, failure.Status)
	require.Len(t, failure.CompensationErrors, 1)
	s.await(t, "undo", 2)
	require.Equal(t, "NEEDS_ATTENTION", x.state().Status)
	finish()
	x.awaitStatus("ACTIVE")
	undos := s.requests("undo")
	require.Len(t, undos, 2)
	require.Greater(t, undos[1].at.Sub(undos[0].at), 990*time.Millisecond)
	x.ok(put("k", 1))
}

func TestAnUndoByKeyLetsTheTransactionGoOnUntilItsSecondRun(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t).on("do", drop, echo)
	failure := x.fails("connection_failure", s.call("hold", 1))
	require.Equal(t, triggered, failure.Status)
	require.Len(t, failure.CompensationErrors, 1)
	x.ok(s.call("hold", 1))
	x.commit()
	nodetest.Await(t, "no residue", func() bool { return len(x.inspect().Residue) == 0 })
	lost := s.requests("do")[0].rest
	require.Equal(t, []string{"undo " + lost, "undo " + lost}, s.log("undo"))
	require.NotEqual(t, lost, s.requests("do")[1].rest)
}

func TestASecondUndoByKeyThatFailsNeedsAttention(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t).on("do", drop).on("undo", echo, reply(500, ""))
	require.Equal(t, triggered, x.step(s.call("hold", 1)).Status)
	s.await(t, "undo", 3)
	require.Equal(t, "NEEDS_ATTENTION", x.state().Status)
	s.on("undo", echo)
	x.awaitStatus("ACTIVE")
}

func TestAnIrreversibleStepBoundsThePlanner(t *testing.T) {
	w := shared(t)
	x, s := w.beginUnder(t, &pb.RollbackPolicy{MaxLocalDepth: new(uint32(1)), ReplayBudgetFactor: new(100.0)}), w.service(t)
	x.ok(put("k", "c-404"), s.call("book", 1), s.call("shred", 2), s.call("book", 3))
	failure := x.step(invoice("${steps.1.value}"))
	require.EqualValues(t, 4, failure.NextStepId)
	require.Equal(t, []string{"undo 3"}, s.log("undo"))

	for failure.Status == triggered {
		require.EqualValues(t, 4, failure.NextStepId)
		failure = x.step(get(unique()))
	}
	require.Equal(t, abort, failure.Strategy, "a reset becomes an abort")
	require.Len(t, failure.CompensationErrors, 1)
	require.Contains(t, failure.CompensationErrors[0], "shred")
	require.Equal(t, []string{"undo 3", "undo 1"}, s.log("undo"))
	require.Equal(t, "NEEDS_ATTENTION", x.state().Status)
	require.Equal(t, "FAILED", x.resolve(&pb.ResolveTransactionRequest{}).Status)
}

func TestWhatBeforeFirstReadReachesTheUndo(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t).on("before", reply(404, ""), reply(200, `{"name":"Ada"}`)).on("do", reply(429, ""), echo)
	require.Equal(t, triggered, x.step(s.call("rename", 1)).Status)
	require.Equal(t, []string{"before 1"}, s.log(), "if before fails, nothing is sent")
	x.ok(s.call("rename", 2))
	x.rollback(0)
	require.Equal(t, []string{"before 1", "before 2", "do 2", "do 2", "before 2", "before 2", "undo 2"}, s.log())
	require.JSONEq(t, `{"name":"Ada"}`, s.requests("undo")[0].body)
}

func TestAValueCannotChangeWhereARequestGoes(t *testing.T) {
	w := shared(t)
	x, s := w.beginUnder(t, &pb.RollbackPolicy{OnFailure: "report"}), w.service(t)
	for _, id := range []any{"", ".", "..", nil} {
		require.Equal(t, triggered, x.step(s.call("set", id)).Status)
	}
	x.ok(s.call("set", "../undo/1?a=b#c"))
	require.Equal(t, []string{"do ../undo/1?a=b#c"}, s.log())
}
