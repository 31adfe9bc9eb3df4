package e2e

import (
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestAFailedUndoIsResidueUntilTheServiceRecovers(t *testing.T) {
	w := shared(t)
	x, healthy, broken := w.begin(t), w.service(t), w.service(t).on("undo", reply(503, "down"))
	kept := x.named("kept", put("k", 1))
	keptReply := x.send(kept)
	x.ok(healthy.call("set", 1), broken.call("book", 2))

	rolled := x.rollback(2)
	require.False(t, rolled.RolledBack)
	require.Len(t, rolled.CompensationErrors, 1)
	require.GreaterOrEqual(t, len(broken.requests("undo")), 3)
	require.Equal(t, []string{"undo 1"}, healthy.log("undo"), "a failed undo does not stop the others")
	require.Equal(t, "NEEDS_ATTENTION", x.state().Status)
	require.EqualValues(t, 3, x.inspect().Residue[0].StepId)
	requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(x.request(put("k", 1)))), "NEEDS_ATTENTION")
	requireCode(t, connect.CodeFailedPrecondition, errorOf(x.tryCommit()), "NEEDS_ATTENTION")
	requireSame(t, keptReply, x.send(kept))

	broken.on("undo", echo)
	x.awaitStatus("ACTIVE")
	x.ok(put("k", 2))
	require.Len(t, healthy.requests("undo"), 1)
}

func TestATransactionThatWasEndingEndsWhenItsResidueClears(t *testing.T) {
	w := shared(t)
	for how, clear := range map[string]func(*tx, *service){
		"the service recovers": func(_ *tx, s *service) { s.on("undo", echo) },
		"the thing is gone":    func(_ *tx, s *service) { s.on("undo", reply(410, "")) },
		"a person resolves it": func(x *tx, _ *service) {
			require.EqualValues(x.t, 1, x.resolve(&pb.ResolveTransactionRequest{}).Resolved)
		},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			x, s := w.begin(t), w.service(t).on("undo", reply(403, "no"))
			x.ok(s.call("book", 1))
			require.False(t, x.rollback(0).RolledBack)
			require.False(t, x.rollback(0).RolledBack)
			resumed, err := w.api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: x.id})
			require.NoError(t, err)
			requireSame(t, &pb.BeginTransactionResponse{TransactionId: x.id, Status: "NEEDS_ATTENTION", Ending: true, Resumed: true, FsRoot: w.Workspace()}, resumed)
			clear(x, s)
			x.awaitStatus("ROLLED_BACK")
			require.True(t, x.rollback(0).RolledBack)
		})
	}
}

func TestOlderUndosOfAToolWithBeforeWaitBehindAFailedOne(t *testing.T) {
	w := shared(t)
	for _, how := range []string{"recovers", "is resolved"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			x, older, newer := w.begin(t), w.service(t), w.service(t)
			older.on("before", reply(200, `{"name":"A"}`))
			newer.on("before", reply(200, `{"name":"B"}`)).on("undo", reply(500, ""))
			x.ok(older.call("rename", 1), older.call("book", 2), newer.call("rename", 3))
			require.Len(t, x.rollback(0).CompensationErrors, 2)
			require.Equal(t, []string{"undo 2"}, older.log("undo"))

			if how == "recovers" {
				newer.on("undo", echo)
			} else {
				x.resolve(&pb.ResolveTransactionRequest{})
			}
			x.awaitStatus("ROLLED_BACK")
			require.Equal(t, []string{"undo 2", "undo 1"}, older.log("undo"))
			require.Equal(t, `{"name":"A"}`, older.requests("undo")[1].body)
		})
	}
}

func TestResolveCanSettleOneStepAtATime(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	x.ok(s.call("shred", 1), s.call("shred", 2))
	require.Len(t, x.rollback(1).CompensationErrors, 2)
	partly := x.resolve(&pb.ResolveTransactionRequest{StepId: 1})
	require.Equal(t, "NEEDS_ATTENTION", partly.Status)
	require.Len(t, partly.Residue, 1)
	require.Equal(t, "ACTIVE", x.resolve(&pb.ResolveTransactionRequest{}).Status)
	require.Equal(t, "RESOLVED", x.inspect().Steps[0].Undo.GetState())
	x.ok(put("k", 1))
	require.True(t, x.rollback(0).RolledBack)
}

func TestResidueAndUndeliveredEffectsSurviveARestart(t *testing.T) {
	w := private(t)
	x, s := w.begin(t), w.service(t).on("undo", reply(500, ""))
	x.ok(s.call("book", 1))
	require.False(t, x.rollback(0).RolledBack)
	y, hook := w.begin(t), w.service(t).on("do", reply(500, ""))
	y.ok(stage("hook.idempotent", hook.args(1)))
	require.Len(t, y.commit().DispatchErrors, 1)

	w.Stop()
	w.start()
	require.Equal(t, "NEEDS_ATTENTION", x.state().Status)
	require.Len(t, y.inspect().Undelivered, 1)
	s.on("undo", echo)
	hook.on("do", echo)
	x.awaitStatus("ROLLED_BACK")
	y.awaitDelivery()
	tries := hook.requests()
	require.Equal(t, tries[0].key, tries[len(tries)-1].key)
}
