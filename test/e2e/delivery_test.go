package e2e

import (
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func (x *tx) awaitDelivery() {
	x.t.Helper()
	nodetest.Await(x.t, "every effect to leave", func() bool { return len(x.inspect().Undelivered) == 0 })
}

func TestDeferredToolsAndEffectsLeaveAfterCommitInOrder(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	require.JSONEq(t, `{"staged": true}`, x.ok(s.call("notify", 1)).Raw)
	x.ok(stage("hook", s.args(2)), stage("mail", 3), s.call("notify", "${steps.2.channel}"), s.call("notify", "undone"))
	require.Zero(t, x.rollback(5).CompensationsRun)
	require.Empty(t, s.log())

	requireSame(t, &pb.CommitTransactionResponse{Committed: true, StepsCommitted: 4, EffectsDispatched: 4}, x.commit())
	x.commit()
	require.Equal(t, []string{"do 1", "do 2", "do hook"}, s.log())
	require.JSONEq(t, text(s.args(2)), s.requests()[1].body)
	require.Len(t, x.outbox(), 1)
}

func TestADeliveryThatIsSafeToRepeatGoesOnTryingAndLaterOnesWait(t *testing.T) {
	w := shared(t)
	for channel, trouble := range map[string]answer{"hook": reply(429, ""), "hook.idempotent": drop} {
		t.Run(channel, func(t *testing.T) {
			t.Parallel()
			x, s, later, key := w.begin(t), w.service(t).on("do", trouble), w.service(t), unique()
			x.ok(put(key, 1), stage(channel, s.args(1)), later.call("notify", 2), stage("mail", 3))
			first := x.commit()
			require.Zero(t, first.EffectsDispatched)
			require.Len(t, first.DispatchErrors, 3)
			require.Equal(t, "1", w.committed(t, key), "a failed delivery never undoes the commit")
			requireCode(t, connect.CodeNotFound, errorOf(x.tryRollback(0)), "COMMITTED")
			require.Empty(t, later.log())
			require.Empty(t, x.outbox())

			s.on("do", echo)
			x.awaitDelivery()
			requireSame(t, first, x.commit())
			require.Len(t, later.log(), 1)
			require.Len(t, x.outbox(), 1)
			for _, try := range s.requests() {
				require.Equal(t, s.requests()[0].key, try.key)
			}
		})
	}
}

func TestADeliveryHonoursRetryAfterBetweenRounds(t *testing.T) {
	w := shared(t)
	busy := reply(429, "")
	x, s := w.begin(t), w.service(t).on("do", busy, busy, reply(429, "", "Retry-After", "4"), echo)
	x.ok(s.call("notify", 1))
	x.commit()
	x.awaitDelivery()
	tries := s.requests()
	require.GreaterOrEqual(t, tries[3].at.Sub(tries[2].at), 4*time.Second)
}

func TestAnyOtherFailedDeliveryIsParkedForAPerson(t *testing.T) {
	w := shared(t)
	x, s := w.beginWith(t, &pb.BeginTransactionRequest{AgentId: unique()}), w.service(t).on("do", reply(400, "bad"), reply(500, ""), echo)
	x.ok(s.call("notify", 1), stage("hook", s.args(2)), s.call("notify", 3))
	committed := x.commit()
	require.Zero(t, committed.EffectsDispatched)
	require.Len(t, committed.DispatchErrors, 3)
	require.Contains(t, committed.DispatchErrors[1], "waits behind an earlier effect")
	listed, err := w.api.ListTransactions(t.Context(), &pb.ListTransactionsRequest{AgentId: x.inspect().AgentId})
	require.NoError(t, err)
	require.Equal(t, "COMMITTED", listed.Transactions[0].Status)
	require.EqualValues(t, 1, listed.Transactions[0].Parked)

	requireCode(t, connect.CodeInvalidArgument, errorOf(w.api.ResolveTransaction(t.Context(), &pb.ResolveTransactionRequest{TransactionId: x.id, Retry: true, Drop: true})))
	require.Zero(t, x.resolve(&pb.ResolveTransactionRequest{}).Resolved)
	require.EqualValues(t, 1, x.resolve(&pb.ResolveTransactionRequest{Drop: true, StepId: 1}).Resolved)
	nodetest.Await(t, "the next to be parked", func() bool { return x.inspect().Undelivered[0].Parked })
	require.EqualValues(t, 1, x.resolve(&pb.ResolveTransactionRequest{Retry: true}).Resolved)
	x.awaitDelivery()
	require.Equal(t, []string{"do 1", "do 2", "do 2", "do 3"}, s.log())
}

func TestNewsOfARefusedEffectCanBeDroppedWithIt(t *testing.T) {
	w := shared(t)
	x := w.begin(t)
	x.ok(w.service(t).on("do", reply(402, "declined")).call("notify", 1), stage("mail", "you were paid"))
	x.commit()
	require.EqualValues(t, 1, x.resolve(&pb.ResolveTransactionRequest{Drop: true, StepId: 2}).Resolved)
	require.EqualValues(t, 1, x.resolve(&pb.ResolveTransactionRequest{Drop: true}).Resolved)
	x.awaitDelivery()
	require.Empty(t, x.outbox())
}

func TestADeliveryGetsANewKeyOnlyAfterADefiniteRefusal(t *testing.T) {
	w := shared(t)
	for keys, first := range map[int]answer{2: reply(429, ""), 1: reply(500, "")} {
		x, s := w.begin(t), w.service(t).on("do", first, reply(400, "no"), echo)
		x.ok(stage("hook.idempotent", s.args(1)))
		x.commit()
		x.resolve(&pb.ResolveTransactionRequest{Retry: true})
		x.awaitDelivery()
		require.Len(t, s.keys("do"), keys)
	}
}

func TestAStagedKeyIsScopedByItsTransaction(t *testing.T) {
	w := shared(t)
	s := w.service(t)
	welcome := call("effect.stage", obj{"channel": "hook.idempotent", "payload": s.args(1), "idempotency_key": "welcome"})
	w.commitSteps(t, welcome, welcome)
	w.commitSteps(t, welcome)
	require.Len(t, s.requests(), 2)
	require.Len(t, s.keys("do"), 2)
}

func TestAnEffectThatCannotWorkIsNotStaged(t *testing.T) {
	w := shared(t)
	x := w.begin(t)
	for _, channel := range []string{"hooks", "Hook", "hok"} {
		require.Contains(t, x.fails("invalid_value", stage(channel, 1)).CleanHint, "Use 'hook'")
		x = w.begin(t)
	}
	w.begin(t).fails("missing_argument", stage("hook", obj{"id": 1}))
	w.begin(t).fails("missing_argument", call("notify", obj{"id": 1}))

	listed, err := w.api.ListTools(t.Context(), &pb.ListToolsRequest{})
	require.NoError(t, err)
	at := slices.IndexFunc(listed.Tools, func(tool *pb.Tool) bool { return tool.Name == "effect.stage" })
	require.JSONEq(t, text(listed.Channels), gjson.Get(listed.Tools[at].InputSchemaJson, "properties.channel.examples").Raw)
}

func TestDroppingADeliveryThatIsBeingRetriedLetsLaterOnesGo(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t).on("do", reply(429, ""))
	x.ok(s.call("notify", 1), stage("mail", 2))
	x.commit()
	require.EqualValues(t, 1, x.resolve(&pb.ResolveTransactionRequest{Drop: true}).Resolved)
	x.awaitDelivery()
	require.Len(t, x.outbox(), 1)
}
