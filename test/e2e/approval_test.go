package e2e

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (s *service) refund(id string, amount int) *pb.Step {
	return call("refund", obj{"at": s.name, "id": id, "amount": amount})
}

func (x *tx) askApproval() {
	x.t.Helper()
	reply, err := x.tryCommit()
	require.NoError(x.t, err)
	require.True(x.t, reply.AwaitingApproval && !reply.Committed)
}

func (x *tx) tryApprove(digest string) (*pb.ApproveTransactionResponse, error) {
	return x.api.ApproveTransaction(x.t.Context(), &pb.ApproveTransactionRequest{TransactionId: x.id, Digest: digest, Name: "the owner"})
}

func (x *tx) approve() *pb.ApproveTransactionResponse {
	x.t.Helper()
	reply, err := x.tryApprove(x.diff().Digest)
	require.NoError(x.t, err)
	return reply
}

func TestHeldCallsRunInOrderOnceApproved(t *testing.T) {
	w := private(t)
	s := w.service(t)
	x := w.beginWith(t, &pb.BeginTransactionRequest{Metadata: map[string]string{"goal": s.name}, Policy: &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(2))}})
	named := x.named(unique(), s.refund("large", 101))
	x.ok(s.refund("small", 100))
	require.True(t, x.send(named).Held)
	x.ok(put("note", 1), write("receipt.txt", "${steps.2.id}"), call("effect.stage", obj{"channel": "hook", "payload": s.args("mail-${steps.2.id}")}), put("refunded", "${steps.2.amount}"))
	x.fails("unresolved_reference", s.call("look", "${steps.2.id}"))
	x.askApproval()
	stale := x.diff().Digest
	s.await(t, "do", 2)
	require.Equal(t, []string{"do small", "do asked"}, s.log())
	require.Contains(t, s.requests()[1].body, "/transaction?id="+x.id)
	require.Contains(t, x.diffText(), `held "fs.write" (step 4): runs once approved, and then can be undone`+"\n"+`  with: {"contents":"${steps.2.id}"`)

	w.start()
	time.Sleep(2500 * time.Millisecond)
	require.Equal(t, "AWAITING_APPROVAL", x.state().Status)
	x.ok(put("note", 2))
	_, err := x.tryApprove(stale)
	require.Equal(t, errinfo.DiffChanged, errinfo.Of(err).Reason)
	requireCode(t, connect.CodeFailedPrecondition, errorOf(x.tryApprove(x.diff().Digest)), "does not await")
	x.askApproval()
	require.Equal(t, "absent", w.file(t, "receipt.txt"))

	digest := x.diff().Digest
	for range 2 {
		approved, err := x.tryApprove(digest)
		require.NoError(t, err)
		require.True(t, approved.Committed)
	}
	require.Equal(t, []string{"do small", "do large", "do mail-large"}, slices.DeleteFunc(s.log(), func(line string) bool { return line == "do asked" }))
	require.Equal(t, []string{"large", "101", "2"}, []string{w.file(t, "receipt.txt"), w.committed(t, "refunded"), w.committed(t, "note")})
	require.True(t, x.commit().Committed)
	require.True(t, x.send(named).Held, "a call id keeps its first reply")
	require.Regexp(t, `^user .*, as "the owner"$`, x.inspect().Approval.By)
	require.Contains(t, x.story(), "2 refund APPROVED")
}

func TestARejectionDropsTheHeldCallsAndKeepsTheRest(t *testing.T) {
	w := shared(t)
	x, s, u := w.begin(t), w.service(t), unique()
	x.ok(s.call("book", "kept"), call("effect.stage", obj{"channel": "hook.approved", "payload": s.args("mail")}), put(u, 1), s.call("book", "later"))
	x.askApproval()
	rejected, err := w.api.RejectTransaction(t.Context(), &pb.RejectTransactionRequest{TransactionId: x.id, Reason: "too much"})
	require.NoError(t, err)
	require.EqualValues(t, 2, rejected.Dropped)
	state := x.state()
	require.Equal(t, []string{"ACTIVE", "REJECTED", "too much"}, []string{state.Status, state.Approval.Event, state.Approval.Reason})
	x.askApproval()
	require.True(t, x.approve().Committed)
	require.Equal(t, []string{"do kept"}, s.log())
	require.Equal(t, "1", w.committed(t, u))
}

func TestAnApprovalThatCannotBeCarriedOutGoesBackToTheAgent(t *testing.T) {
	w := shared(t)
	x, s, u := w.begin(t), w.service(t), unique()
	s.on("do", echo, reply(422, `{"error": "amount is too large"}`), echo)
	x.ok(put(u, 1), s.refund("first", 200), s.refund("second", 900), s.call("book", "third"))
	x.askApproval()
	other := w.commitSteps(t, put(u, 5))
	returned := x.approve()
	require.Contains(t, returned.Message, "conflict")
	require.Empty(t, s.log(), other.id)

	replace := func(step uint32, with *pb.Step) {
		request := x.request(with)
		request.Replaces = step
		require.Equal(t, success, x.send(request).Status)
	}
	replace(1, put(u, 6))
	x.askApproval()
	returned = x.approve()
	require.Equal(t, []any{false, "ACTIVE", "RETURNED"}, []any{returned.Committed, returned.Status, x.state().Approval.Event})
	require.Contains(t, returned.Message, `held step 3 (refund "second") failed`)

	replace(3, s.refund("second", 90))
	x.askApproval()
	require.True(t, x.approve().Committed)
	require.Equal(t, []string{"do first", "do second", "do second", "do third"}, s.log())
}

func TestACallerSaysWhichOfItsCallsAreHeld(t *testing.T) {
	w := shared(t)
	pay := &pb.Tool{Name: "own.pay", Kind: pb.ToolKind_TOOL_KIND_IRREVERSIBLE, ApprovalAsked: true}
	agent := unique()
	h := w.beginWith(t, &pb.BeginTransactionRequest{AgentId: agent, Tools: []*pb.Tool{pay}}).hold()
	unclear := h.enqueueStep(h.request(call("own.pay", obj{})))
	require.True(t, h.serve(returns(`"yes"`)).AskApproval)
	require.Contains(t, unclear.get(t).CleanHint, "neither true nor false")
	held := h.enqueueStep(h.request(call("own.pay", obj{"amount": 500})))
	h.serve(returns("true"))
	require.True(t, held.get(t).Held)
	h.askApproval()
	_, err := w.api.KeepHold(t.Context(), &pb.KeepHoldRequest{TransactionId: h.id, Holder: h.name, Release: true})
	require.NoError(t, err)

	approval := enqueue(h.tx, w.api.ApproveTransaction, &pb.ApproveTransactionRequest{TransactionId: h.id, Digest: h.diff().Digest})
	ask := &pb.NextCallRequest{Holder: unique(), AgentId: agent, Tools: []*pb.Tool{pay}, WaitMs: 60_000}
	next, err := w.api.NextCall(t.Context(), ask)
	require.NoError(t, err)
	require.Equal(t, []any{false, `{"amount":500}`}, []any{next.Call.AskApproval, next.Call.ArgumentsJson})
	require.NoError(t, errorOf(w.api.ReportCall(t.Context(), &pb.ReportCallRequest{Holder: ask.Holder, Id: next.Call.Id})))
	require.True(t, approval.get(t).Committed)
}

func TestOnlyTheApproverTokenDecidesOnceItIsSet(t *testing.T) {
	w := private(t, "--approver-token", "for-people")
	x := w.beginUnder(t, &pb.RollbackPolicy{Approval: true})
	x.ok(put("k", 1))
	x.askApproval()
	approval := &pb.ApproveTransactionRequest{TransactionId: x.id, Digest: x.diff().Digest}
	requireCode(t, connect.CodePermissionDenied, errorOf(x.tryApprove(approval.Digest)), "--approver-token")
	requireCode(t, connect.CodePermissionDenied, errorOf(w.api.RejectTransaction(t.Context(), &pb.RejectTransactionRequest{TransactionId: x.id, Reason: "no"})))
	verdict, _ := json.Marshal(obj{"verdict": obj{"digest": approval.Digest}})
	for _, name := range []string{"approve", "commit"} {
		w.workflow(t, x.id).signal(name, json.RawMessage(verdict))
	}
	x.askApproval()

	person := client.New(w.Address, client.WithToken("for-people"))
	defer person.Close()
	approved, err := person.ApproveTransaction(t.Context(), approval)
	require.NoError(t, err)
	require.True(t, approved.Committed)
	requireCode(t, connect.CodePermissionDenied, errorOf(w.api.RevertTransaction(t.Context(), &pb.RevertTransactionRequest{TransactionId: x.id})))
}

func TestAHeldWriteGoesOverNoLaterChangeOfItsFile(t *testing.T) {
	w := shared(t)
	x, s, file := w.begin(t), w.service(t), unique()
	x.ok(s.refund("large", 101), write(file, "first"), write(file, "second"))
	x.askApproval()
	w.commitSteps(t, write(file, "theirs"))
	require.Contains(t, x.approve().Message, "would write over files that have changed since")
	require.Equal(t, []any{"theirs", 0}, []any{w.file(t, file), len(s.log())})

	require.Contains(t, x.replace(2, write(file, "theirs and first")).ReplayStopped, "Read the file again")
	x.replace(3, write(file, "theirs and second"))
	x.askApproval()
	require.True(t, x.approve().Committed)
	require.Equal(t, "theirs and second", w.file(t, file))
}

func TestAHeldCallThatMayHaveRunIsNotApprovedAgainUnawares(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t).on("do", reply(500, "{}"))
	x.ok(s.refund("large", 101))
	x.askApproval()
	seen := x.diff().Digest
	require.False(t, x.approve().Committed)
	x.resolve(&pb.ResolveTransactionRequest{})
	x.askApproval()
	require.Equal(t, errinfo.DiffChanged, errinfo.Of(errorOf(x.tryApprove(seen))).Reason)
	require.Contains(t, x.diffText(), "MAY HAVE RUN")
}

func TestApprovalIsNotSilentlyLeftOutOfAResumedPolicy(t *testing.T) {
	w := shared(t)
	again := &pb.BeginTransactionRequest{TransactionId: w.begin(t).id, Policy: &pb.RollbackPolicy{Approval: true}}
	requireCode(t, connect.CodeFailedPrecondition, errorOf(w.api.BeginTransaction(t.Context(), again)), "begun without approval")
}

func TestNoHeldCallRunsOnceAnotherHasWrittenTheTransactionsFile(t *testing.T) {
	w := private(t, "--tx-idle-timeout-secs", "1")
	s := w.service(t)
	patient := &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))}
	x := w.beginUnder(t, patient)
	x.ok(write("a.txt", "draft"), s.refund("large", 500), write("b.txt", "final"))
	x.askApproval()
	time.Sleep(1500 * time.Millisecond)
	other := w.beginUnder(t, patient)
	other.ok(write("a.txt", "theirs"))
	other.commit()
	require.Contains(t, x.approve().Message, "wrote its file")
	require.NotContains(t, s.log(), "do large")
	require.Equal(t, "theirs", w.file(t, "a.txt"))
}

func TestAHeldWriteGoesOverNoChangeMadeWhileEarlierCallsRun(t *testing.T) {
	w := shared(t)
	slow, finish := gate(t, echo)
	x, s, file := w.begin(t), w.service(t).on("do", slow), unique()
	x.ok(s.refund("large", 101), write(file, "ours"))
	x.askApproval()
	approval := enqueue(x, w.api.ApproveTransaction, &pb.ApproveTransactionRequest{TransactionId: x.id, Digest: x.diff().Digest})
	s.await(t, "do", 1)
	w.writeFile(t, file, "theirs")
	finish()
	require.Contains(t, approval.get(t).Message, "would write over files that have changed since")
	require.Equal(t, "theirs", w.file(t, file))
}

func TestHeldWritesDoNotTakeEachOtherForSomebodyElse(t *testing.T) {
	w := shared(t)
	a, b, c := unique(), unique(), unique()
	x, s, read := w.begin(t), w.service(t), call("fs.read", obj{"path": a})
	w.writeFile(t, a, "0")
	w.writeFile(t, c, "0")
	x.ok(s.refund(c, 101), read, write(a, "1"), read, read, write(a, "2"), call("fs.move", obj{"path": a, "to": b}), write(b, "3"), write(a, "4"),
		call("fs.delete", obj{"path": a}), write(a, "5"), write("${steps.1.id}", "6"))
	x.askApproval()
	require.Equal(t, "It is approved and committed.", x.approve().Message)
	require.Equal(t, "536", w.file(t, a)+w.file(t, b)+w.file(t, c))
}

func TestAWriteThatRefersToAHeldCallGoesOverNoChangeThatItsAgentHasNotSeen(t *testing.T) {
	w := shared(t)
	x, file := w.begin(t), unique()
	x.ok(write(file, "ours"), w.service(t).refund("large", 101))
	w.writeFile(t, file, "theirs")
	x.fails("conflict", write(file, "ours, and ${steps.2.id}"))
}

func TestGoingBackUndoesACommandThatRanBeforeAnEarlierHeldCall(t *testing.T) {
	w := shared(t)
	x, s, file := w.begin(t), w.service(t).on("do", echo, reply(422, "{}")), unique()
	x.ok(s.refund("first", 101))
	x.capture(file, "built")
	x.ok(s.refund("second", 101))
	x.askApproval()
	require.False(t, x.approve().Committed)
	require.True(t, x.rollback(2).RolledBack)
	require.Equal(t, []any{"absent", []string{"do first", "do second"}}, []any{w.file(t, file), s.log()})
}

func TestAHeldCallIsShownThoughItsReferenceLeadsNowhere(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	x.ok(s.refund("first", 101), s.refund("${steps.1.no_such_field}", 900))
	x.askApproval()
	require.False(t, x.approve().Committed)
	require.Contains(t, x.diffText(), `"amount":900`)
}

func TestAReplayAfterAConflictStopsAtAHeldWriteOfTheStore(t *testing.T) {
	w := shared(t)
	x, u := w.begin(t), unique()
	w.commitSteps(t, put(u, 500))
	x.ok(get(u), w.service(t).refund("large", 101), put(u+"receipt", "${steps.2.id}"), put(u, 399))
	x.askApproval()
	w.commitSteps(t, put(u, 900))
	require.Contains(t, x.approve().Message, "Replace step 1")
	require.Contains(t, x.replace(1, get(u)).ReplayStopped, "step 4")
}
