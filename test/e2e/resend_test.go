package e2e

import (
	"context"
	"fmt"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// slowStep starts a step that its service answers only when finish is called.
func (x *tx) slowStep(s *service, request *pb.ExecuteStepRequest, then answer) (step *pending[*pb.ExecuteStepResponse], finish func()) {
	held, finish := gate(x.t, then)
	earlier := len(s.requests("do"))
	s.on("do", held, echo)
	step = x.enqueueStep(request)
	s.await(x.t, "do", earlier+1)
	return step, finish
}

func TestTheLatestCallCanBeSentAgainUntilALaterOneIsAccepted(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	step := x.request(s.call("book", 1))
	first := x.send(step)
	requireSame(t, first, x.send(step))

	changed := x.request(s.call("book", 9))
	changed.StepId = 1
	requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(changed)), "expected step 2")
	x.state()
	requireSame(t, first, x.send(step))

	steps := []*pb.Step{s.call("book", 2), s.call("book", 3)}
	batch := x.batch(steps...)
	again, err := x.tryBatch(2, steps...)
	require.NoError(t, err)
	requireSame(t, batch, again)
	requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(step)), "expected step 4")

	requireSame(t, x.rollback(0), x.rollback(0))
	require.Equal(t, []string{"do 1", "do 2", "do 3", "undo 3", "undo 2", "undo 1"}, s.log())
}

func TestAFailureIsRepeatedUnlessItsStepIsAgainTheNextOne(t *testing.T) {
	w := shared(t)
	x, s := w.beginUnder(t, &pb.RollbackPolicy{MaxGlobalResets: new(uint32(0)), ReplayBudgetFactor: new(100.0)}), w.service(t)
	s.on("do", reply(400, "no"))
	x.ok(put(unique(), 1))
	second := x.request(s.call("book", "second"))
	requireSame(t, x.send(second), x.send(second))
	require.EqualValues(t, 1, x.next)

	first := x.request(s.call("book", "first"))
	first.RequestId = "r-1"
	requireSame(t, x.send(first), x.send(first))
	require.Equal(t, []string{"do second", "do first"}, s.log())

	first.RequestId = ""
	require.Equal(t, backtrack, x.send(first).Strategy)
	aborted := x.send(first)
	require.Equal(t, abort, aborted.Strategy)
	requireSame(t, aborted, x.send(first))
	require.Len(t, s.log(), 4)
}

func TestACallSentAgainJoinsTheOneInProgress(t *testing.T) {
	w := shared(t)
	for _, answer := range []answer{echo, reply(400, "no")} {
		for _, callID := range []string{"", "named"} {
			x, s := w.begin(t), w.service(t)
			request := x.request(s.call("book", 1))
			request.CallId = callID
			first, finish := x.slowStep(s, request, answer)
			second, third := x.enqueueStep(request), x.enqueueStep(request)
			require.Equal(t, "EXECUTING", x.state().Status, "a read does not wait")
			require.Equal(t, "EXECUTING", x.inspect().Status)
			require.Zero(t, x.resolve(&pb.ResolveTransactionRequest{}).Resolved)
			finish()
			requireSame(t, first.get(t), second.get(t))
			requireSame(t, first.get(t), third.get(t))
			require.Equal(t, []string{"do 1"}, s.log())
		}
	}
}

func TestAStepGoesOnWhenItsCallerHangsUp(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	held, finish := gate(t, echo)
	s.on("do", held)
	request := x.request(s.call("book", 1))
	ctx, hangUp := context.WithCancel(t.Context())
	lost := inBackground(ctx, func(ctx context.Context) (*pb.ExecuteStepResponse, error) { return w.api.ExecuteStep(ctx, request) })
	s.await(t, "do", 1)
	hangUp()
	requireCode(t, connect.CodeCanceled, errorOf(lost.wait()))
	finish()
	require.Equal(t, success, x.send(request).Status)
	require.Equal(t, []string{"do 1"}, s.log())
}

func TestACommitAndARollbackSentAgainJoinTheOneInProgress(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	held, finish := gate(t, echo)
	s.on("do", held)
	x.ok(s.call("notify", 1))
	first := x.enqueueCommit()
	s.await(t, "do", 1)
	second := x.enqueueCommit()
	finish()
	requireSame(t, first.get(t), second.get(t))
	require.EqualValues(t, 1, second.get(t).EffectsDispatched)

	x = w.begin(t)
	held, finish = gate(t, echo)
	x.ok(s.on("undo", held).call("book", 2))
	request := &pb.RollbackTransactionRequest{TransactionId: x.id}
	third := enqueue(x, w.api.RollbackTransaction, request)
	s.await(t, "undo", 1)
	fourth := enqueue(x, w.api.RollbackTransaction, request)
	require.Equal(t, "ROLLING_BACK", x.state().Status)
	require.Equal(t, "ROLLING_BACK", x.inspect().Status)
	finish()
	requireSame(t, third.get(t), fourth.get(t))
	require.Equal(t, []string{"do 1", "do 2", "undo 2"}, s.log())
}

func TestACallIDReturnsItsFirstReplyAtAnyTime(t *testing.T) {
	w := shared(t)
	x, s := w.beginUnder(t, &pb.RollbackPolicy{OnFailure: "report"}), w.service(t)
	s.on("do", echo, reply(400, "no"), echo)
	good, bad, undone := x.named("good", s.call("book", 1)), x.named("bad", s.call("book", 2)), x.named("undone", s.call("book", 3))
	goodReply, badReply := x.send(good), x.send(bad)
	require.Equal(t, triggered, badReply.Status)
	x.send(undone)
	x.rollback(2)
	x.ok(s.call("book", 4))

	check := func() {
		requireSame(t, goodReply, x.send(good))
		requireSame(t, badReply, x.send(bad))
		requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(undone)), "undone")
		requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(x.named("good", s.call("book", 5)))), "good")
		requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(x.named("good", s.call("set", 1)))), "good")
	}
	check()
	good.StepId = 1
	check()
	require.EqualValues(t, 2, x.commit().StepsCommitted)
	check()
	require.Equal(t, []string{"do 1", "do 2", "do 3", "undo 3", "do 4"}, s.log())
}

func TestParallelCallsQueueInOrderOfArrival(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	_, finish := x.slowStep(s, x.named("1", s.call("book", 1)), echo)
	// More than the ten updates that Temporal lets a workflow have in flight.
	want := []string{"do 1"}
	var queued []*pending[*pb.ExecuteStepResponse]
	for id := 2; id <= 13; id++ {
		queued, want = append(queued, x.enqueueStep(x.named(fmt.Sprint(id), s.call("book", id)))), append(want, fmt.Sprint("do ", id))
	}
	commit := x.enqueueCommit()
	finish()
	for i, step := range queued {
		require.EqualValues(t, i+2, step.get(t).StepId)
	}
	require.EqualValues(t, 13, commit.get(t).StepsCommitted)
	require.Equal(t, want, s.log())
}

func TestCallsBehindARewindAreNotRun(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	slow, finish := x.slowStep(s, x.request(s.call("book", "fails")), reply(400, "no"))
	named := x.named("queued", s.call("book", "queued"))
	x.next = 2
	byName, byID, commit := x.enqueueStep(named), x.enqueueStep(x.request(s.call("book", "numbered"))), x.enqueueCommit()
	finish()
	require.Equal(t, "LOCAL_BACKTRACK 1 1", move(slow.get(t)))
	requireCode(t, connect.CodeFailedPrecondition, errorOf(byName.wait()))
	requireCode(t, connect.CodeFailedPrecondition, errorOf(byID.wait()), "expected step 1")
	requireCode(t, connect.CodeFailedPrecondition, errorOf(commit.wait()))
	require.Equal(t, []string{"do fails"}, s.log())

	require.Equal(t, success, x.send(named).Status, "a call that was not run can be sent again")
	require.EqualValues(t, 1, x.commit().StepsCommitted)
}

func TestAnotherStepWithTheSameIDBehindAFailureIsNotRun(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	_, finish := x.slowStep(s, x.request(s.call("book", "fails")), reply(400, "no"))
	other := x.enqueueStep(x.request(s.call("book", "other")))
	finish()
	requireCode(t, connect.CodeFailedPrecondition, errorOf(other.wait()))
	require.Equal(t, []string{"do fails"}, s.log())
}

func TestBehindAReportedFailureCallsRunButACommitIsRefused(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	_, finish := x.slowStep(s, x.named("fails", s.call("peek", 1)), reply(404, "no"))
	step, commit := x.enqueueStep(x.named("runs", s.call("book", 2))), x.enqueueCommit()
	finish()
	require.EqualValues(t, 1, step.get(t).StepId)
	requireCode(t, connect.CodeFailedPrecondition, errorOf(commit.wait()))
}

func TestARollbackWaitsForTheStepInProgressAndThenUndoesIt(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	slow, finish := x.slowStep(s, x.request(s.call("book", 1)), echo)
	rollback := enqueue(x, w.api.RollbackTransaction, &pb.RollbackTransactionRequest{TransactionId: x.id, ToStep: new(uint32(1))})
	behind := x.enqueueStep(x.named("behind", s.call("book", 2)))
	require.True(t, rollback.waiting())
	finish()
	require.Equal(t, success, slow.get(t).Status)
	require.True(t, rollback.get(t).RolledBack)
	requireCode(t, connect.CodeFailedPrecondition, errorOf(behind.wait()))
	require.Equal(t, []string{"do 1", "undo 1"}, s.log())
}

func TestBeginningOneIDManyTimesAtOnceGivesOneTransaction(t *testing.T) {
	w := shared(t)
	request := &pb.BeginTransactionRequest{TransactionId: unique(), AgentId: unique()}
	var begins []*pending[*pb.BeginTransactionResponse]
	for range 15 {
		begins = append(begins, inBackground(t.Context(), func(ctx context.Context) (*pb.BeginTransactionResponse, error) {
			return w.api.BeginTransaction(ctx, request)
		}))
	}
	for _, begin := range begins {
		require.EqualValues(t, 1, begin.get(t).NextStepId)
	}
	listed, err := w.api.ListTransactions(t.Context(), &pb.ListTransactionsRequest{AgentId: request.AgentId})
	require.NoError(t, err)
	require.Len(t, listed.Transactions, 1)
}

func TestAFailedStepSentAgainAfterARestartJoinsTheOneInProgress(t *testing.T) {
	w := private(t)
	x, s := w.begin(t), w.service(t)
	request := x.request(s.call("set", 1))
	x.slowStep(s, request, echo)
	w.start()
	require.Equal(t, "connection_failure", x.send(request).ErrorCategory)
	require.Equal(t, []string{"do 1"}, s.log("do"))
}
