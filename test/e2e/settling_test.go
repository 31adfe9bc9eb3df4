package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestARevertDoesNotTakeItsOwnLaterStepForSomebodyElse(t *testing.T) {
	w := shared(t)
	for _, later := range []string{"", "Eve"} {
		d := w.document(t)
		rename := func(name string) *pb.Step {
			return call("rename", obj{"at": d.service.name, "id": "${steps.1.id}", "name": name})
		}
		x := w.commitSteps(t, w.service(t).on("do", reply(200, `{"id":1}`)).call("look", 1), rename("Bo"), rename("Cy"), rename("Di"))
		want := "Ada"
		if later != "" {
			d.set(obj{"name": later})
			want = later
		}
		reverted := x.revert(&pb.RevertTransactionRequest{})
		require.Equal(t, later == "", reverted.Reverted, reverted.Conflicts)
		require.Equal(t, want, d.name())
	}
}

func TestARevertTellsOfADroppedEffectThatMayHaveLeft(t *testing.T) {
	w := shared(t)
	for status, want := range map[int][]string{400: nil, 500: {`step 1 (notify "mail"): it may have been sent before it was dropped`}} {
		x := w.commitSteps(t, w.service(t).on("do", reply(status, "")).call("notify", "mail"))
		x.resolve(&pb.ResolveTransactionRequest{Drop: true})
		require.Eventually(t, func() bool {
			return errorOf(w.api.RevertTransaction(t.Context(), &pb.RevertTransactionRequest{TransactionId: x.id, DryRun: true})) == nil
		}, patience, 50*time.Millisecond)
		require.Equal(t, want, x.revert(&pb.RevertTransactionRequest{}).Irreversible)
	}
}

func TestAnEffectThatIsDroppedBetweenTwoTriesIsNotSent(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	slow, answer := gate(t, reply(429, ""))
	s.on("do", reply(429, ""), slow, echo)
	x.ok(s.call("notify", "mail"))
	commit := x.enqueueCommit()
	s.await(t, "do", 2)
	require.EqualValues(t, 1, x.resolve(&pb.ResolveTransactionRequest{Drop: true}).Resolved)
	answer()
	require.True(t, commit.get(t).Committed)
	require.Len(t, s.requests("do"), 2)
}

func TestAnUndoThatIsResolvedBetweenTwoTriesIsNotSent(t *testing.T) {
	w := shared(t)
	x, d := w.begin(t), w.document(t)
	x.ok(d.change("rename", "name", "Bo"))
	slow, answer := gate(t, reply(200, `{"name":"Bo"}`))
	d.on("before", reply(403, ""), slow)
	require.False(t, x.rollback(0).RolledBack)
	d.await(t, "before", 4)
	resolved := enqueue(x, w.api.ResolveTransaction, &pb.ResolveTransactionRequest{TransactionId: x.id})
	require.Eventually(t, func() bool { return len(x.inspect().Residue) == 0 }, patience, 20*time.Millisecond)
	answer()
	require.EqualValues(t, 1, resolved.get(t).Resolved)
	x.awaitStatus("ROLLED_BACK")
	require.Empty(t, d.requests("undo"))
}

func TestARestoreOverrulesALockThatWasLostAfterAFailedUndo(t *testing.T) {
	w := private(t, "--tx-idle-timeout-secs=1")
	s, never := w.service(t).on("undo", reply(400, "")), &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))}
	x, next := w.beginUnder(t, never), w.beginUnder(t, never)
	x.ok(s.call("book.locked", 42))
	require.False(t, x.rollback(0).RolledBack)
	next.ok(lock("order:" + s.name + "/42"))
	next.commit()
	require.Contains(t, x.rollback(0).CompensationErrors[0], "--restore")
	s.on("undo", echo)
	require.EqualValues(t, 1, x.resolve(&pb.ResolveTransactionRequest{Restore: true}).Resolved)
}

func TestARestoreOverwritesNoChangeBehindAnUndoThatOnlyFailed(t *testing.T) {
	w := shared(t)
	x, d := w.begin(t), w.document(t)
	x.ok(d.change("rename", "name", "Bo"))
	d.on("undo", reply(400, ""), d.write)
	require.Contains(t, x.rollback(0).CompensationErrors[0], "its undo failed")
	d.set(obj{"name": "Eve"})
	x.resolve(&pb.ResolveTransactionRequest{Restore: true})
	require.Equal(t, "Eve", d.name())
}
