package e2e

import (
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func lock(name string) *pb.Step { return call("lock.take", obj{"name": name}) }

// awaitLock sends a step that has to wait for a lock.
func (x *tx) awaitLock(step *pb.Step) *pending[*pb.ExecuteStepResponse] {
	waiting := x.enqueueStep(x.request(step))
	time.Sleep(200 * time.Millisecond) // from the transaction's line to the lock's
	require.True(x.t, waiting.waiting())
	return waiting
}

func TestALockGoesRoundInOrderAndOutlivesAKill(t *testing.T) {
	w := private(t)
	holder, second, quitter, third := w.begin(t), w.begin(t), w.begin(t), w.begin(t)
	holder.ok(lock("a"), lock("a"))
	holder.rollback(1)
	w.start()

	secondWaits, quitterWaits, thirdWaits := second.awaitLock(lock("a")), quitter.awaitLock(lock("a")), third.awaitLock(lock("a"))
	require.True(t, quitter.rollback(0).RolledBack)
	requireCode(t, connect.CodeFailedPrecondition, errorOf(quitterWaits.wait()), "waiting for a lock")
	holder.commit()
	require.Equal(t, success, secondWaits.get(t).Status)
	require.True(t, thirdWaits.waiting())
	second.rollback(0)
	require.Equal(t, success, thirdWaits.get(t).Status)
}

func TestATimeoutOrADeadlockFailsOnlyItsStepAndNamesTheHolder(t *testing.T) {
	w := shared(t)
	x, y, s, u := w.begin(t), w.begin(t), w.service(t), unique()
	x.ok(s.call("book.locked", 1))
	y.ok(put(u, 1), lock(u))
	late := y.fails("conflict", s.call("book.locked", 1))
	require.Contains(t, late.CleanHint, x.id)
	require.Equal(t, "NONE 3 3", move(late))
	y.fails("missing_argument", call("book.locked", obj{"at": s.name}))

	waiting := x.awaitLock(lock(u))
	require.Regexp(t, "Deadlock.*"+x.id, y.fails("conflict", s.call("book.locked", 1)).CleanHint)
	y.rollback(0)
	require.Equal(t, success, waiting.get(t).Status)
	require.Equal(t, []string{"do 1"}, s.log())
}

func TestAnIdleHolderLosesItsLocksAndKeepsItsWork(t *testing.T) {
	w := private(t, "--tx-idle-timeout-secs=1")
	never := &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))}
	idle, next := w.beginUnder(t, never), w.beginUnder(t, never)
	idle.ok(lock("a"), put("k", 1))
	next.ok(lock("a"))
	require.EqualValues(t, 2, idle.commit().StepsCommitted)
}

func TestAddsConflictOnlyWithWhatReadsOrCannotBeAddedTo(t *testing.T) {
	w := shared(t)
	u := unique()
	add := func(amount any) *pb.Step { return call("kv.add", obj{"key": u, "amount": amount}) }
	x, y, reader, late := w.begin(t), w.begin(t), w.begin(t), w.begin(t)
	x.ok(add(0.1), add(100), add(7))
	x.rollback(3)
	y.ok(add(0.2))
	require.Equal(t, "5", reader.ok(add(5), get(u)).Get("value").Raw)
	late.ok(add(1))
	y.commit()
	x.commit()
	require.Equal(t, "100.3", w.committed(t, u))
	requireCode(t, connect.CodeAborted, errorOf(reader.tryCommit()), u)

	z := w.begin(t)
	require.Equal(t, "3", z.ok(add(9), put(u, 1), add(2), get(u)).Get("value").Raw)
	z.ok(put(u, "text"))
	z.commit()
	requireCode(t, connect.CodeAborted, errorOf(late.tryCommit()), u)
	w.begin(t).fails("invalid_value", add(1))
}

func TestAConflictThatKeepsTheWorkIsMendedByReplacingTheStaleStep(t *testing.T) {
	w := shared(t)
	s, u := w.service(t), unique()
	set := func(value int) {
		other := w.begin(t)
		other.ok(put(u, value))
		other.commit()
	}
	set(100)
	x := w.beginUnder(t, &pb.RollbackPolicy{OnConflict: "keep"})
	x.ok(s.call("book", "kept-1"), get(u), put(u+"seen", "${steps.2.value}"), put(u, 90))
	set(5)
	_, err := x.tryCommit()
	requireCode(t, connect.CodeFailedPrecondition, err, "nothing was undone", "step 2 (kv.get")
	require.Equal(t, errinfo.Info{Reason: errinfo.StaleStep, StaleStep: 2}, errinfo.Of(err))

	again := x.request(get(u))
	again.Replaces = 2
	require.Contains(t, x.send(again).ReplayStopped, "step 4", "90 was worked out from 100")
	x.ok(put(u, -5))
	x.commit()
	require.Equal(t, []string{"5", "-5"}, []string{w.committed(t, u+"seen"), w.committed(t, u)})
	require.Equal(t, []string{"do kept-1"}, s.log())

	y := w.beginUnder(t, &pb.RollbackPolicy{OnConflict: "abort"})
	y.ok(get(u))
	set(1)
	requireCode(t, connect.CodeAborted, errorOf(w.api.CommitTransaction(t.Context(), &pb.CommitTransactionRequest{TransactionId: y.id, KeepWork: true})))
}

func TestNoUndoOverwritesWhatWasDoneUnderItsLock(t *testing.T) {
	w := private(t, "--tx-idle-timeout-secs=1")
	s, never := w.service(t), &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))}
	idle, next := w.beginUnder(t, never), w.beginUnder(t, never)
	idle.ok(s.call("book.locked", 42), s.call("book.locked", "Kept"), s.call("book.locked", "kept"))
	requireCode(t, connect.CodeFailedPrecondition, errorOf(idle.tryUndoOnly(2)), "wrote under the same lock")
	next.ok(lock("ORDER:" + s.name + "/42"))
	next.commit()

	requireCode(t, connect.CodeFailedPrecondition, errorOf(idle.tryUndoOnly(1)), "has had its lock")
	require.Contains(t, idle.rollback(0).CompensationErrors[0], "has had its lock")
	require.Equal(t, []string{"undo kept", "undo Kept"}, s.log()[3:])
	require.True(t, idle.inspect().Residue[0].NeedsPerson, "a client would wait for it")
	idle.resolve(&pb.ResolveTransactionRequest{Restore: true})
	require.Equal(t, []string{"undo 42"}, s.log()[5:])
}

func TestAReplayStopsAtAWriteThatCameAfterTheOthersCommit(t *testing.T) {
	w := shared(t)
	u := unique()
	x, first, other := w.beginUnder(t, &pb.RollbackPolicy{OnConflict: "keep"}), w.begin(t), w.begin(t)
	first.ok(put(u, 0))
	first.commit()
	x.ok(get(u))
	other.ok(put(u, 5))
	other.commit()
	x.ok(put(u, 1))
	requireCode(t, connect.CodeFailedPrecondition, errorOf(x.tryCommit()), "step 1 (kv.get")

	readAgain := func() *pb.ExecuteStepResponse {
		again := x.named(unique(), get(u))
		again.Replaces = 1
		return x.send(again)
	}
	require.Contains(t, readAgain().ReplayStopped, "step 2", "1 was worked out from 0")
	x.ok(put(u, 6))
	require.Empty(t, readAgain().ReplayStopped, "6 was worked out from the other's 5")
	x.commit()
	require.Equal(t, "6", w.committed(t, u))
}

func TestALockFromAStepThatFailedForTheNextOutlivesAKill(t *testing.T) {
	w := private(t)
	x, other := w.begin(t), w.begin(t)
	other.ok(lock("b"))
	both := x.request(call("own.move", obj{}))
	both.Tool = &pb.Tool{Kind: pb.ToolKind_TOOL_KIND_READ_ONLY, Locks: []string{"a", "b"}, TimeoutMs: 200}
	require.Equal(t, "conflict", x.send(both).ErrorCategory)
	x.ok(lock("a"))
	w.start()

	waiting := other.awaitLock(lock("a"))
	x.commit()
	require.Equal(t, success, waiting.get(t).Status)
}
