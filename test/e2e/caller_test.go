package e2e

import (
	"context"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func (w *world) beginWithOwnTools(t *testing.T, policy *pb.RollbackPolicy) *tx {
	return w.beginWith(t, &pb.BeginTransactionRequest{Policy: policy, Tools: []*pb.Tool{
		{Name: "own.book", Kind: pb.ToolKind_TOOL_KIND_REVERSIBLE, InputSchemaJson: `{"required": ["id"]}`},
		{Name: "own.pay", Kind: pb.ToolKind_TOOL_KIND_REVERSIBLE, Idempotent: true},
		{Name: "own.look", Kind: pb.ToolKind_TOOL_KIND_READ_ONLY, Tries: 1},
		{Name: "own.notify", Kind: pb.ToolKind_TOOL_KIND_DEFERRED},
	}})
}

// holder is a caller's process, which speaks the hold protocol by hand.
type holder struct {
	*tx
	name string
	// die breaks off its KeepHold.
	die  func()
	kept *pending[*pb.KeepHoldResponse]
}

func (x *tx) tryHold(name string, waitMillis uint32) bool {
	x.t.Helper()
	taken, err := x.api.HoldTransaction(x.t.Context(), &pb.HoldTransactionRequest{TransactionId: x.id, Holder: name, WaitMs: waitMillis})
	require.NoError(x.t, err)
	return taken.Held
}

func (x *tx) hold() *holder {
	h := &holder{tx: x, name: unique()}
	require.True(x.t, x.tryHold(h.name, 60_000))
	h.keep()
	return h
}

func (h *holder) keep() {
	ctx, die := context.WithCancel(h.t.Context())
	api := h.api
	h.die, h.kept = die, inBackground(ctx, func(ctx context.Context) (*pb.KeepHoldResponse, error) {
		return api.KeepHold(ctx, &pb.KeepHoldRequest{TransactionId: h.id, Holder: h.name})
	})
}

func (h *holder) nextCall() *pb.Call {
	h.t.Helper()
	next, err := h.api.NextCall(h.t.Context(), &pb.NextCallRequest{TransactionId: h.id, Holder: h.name, WaitMs: 60_000})
	require.NoError(h.t, err)
	require.NotNil(h.t, next.Call)
	return next.Call
}

func (h *holder) tryReport(call *pb.Call, report *pb.ReportCallRequest) error {
	report.TransactionId, report.Holder, report.Id = h.id, h.name, call.Id
	return errorOf(h.api.ReportCall(h.t.Context(), report))
}

// serve takes the next call and reports it.
func (h *holder) serve(report *pb.ReportCallRequest) *pb.Call {
	h.t.Helper()
	call := h.nextCall()
	require.NoError(h.t, h.tryReport(call, report))
	return call
}

func returns(output string) *pb.ReportCallRequest { return &pb.ReportCallRequest{OutputJson: output} }

func (h *holder) book(id any, output string) {
	h.t.Helper()
	step := h.enqueueStep(h.request(call("own.book", obj{"id": id})))
	h.serve(returns(output))
	require.Equal(h.t, success, step.get(h.t).Status)
	h.next++
}

func TestAHolderRunsDoAndUndoCalls(t *testing.T) {
	w := shared(t)
	h := w.beginWithOwnTools(t, nil).hold()
	h.fails("missing_argument", call("own.book", obj{}))
	h.ok(put("k", "c-404"))
	step := h.enqueueStep(h.request(call("own.book", obj{"id": "${steps.1.value}"})))
	do := h.nextCall()
	require.JSONEq(t, `{"id": "c-404"}`, do.ArgumentsJson)
	requireSame(t, do, h.nextCall())
	for range 2 {
		require.NoError(t, h.tryReport(do, returns(`{"n":`+bigNumber+`}`)))
	}
	require.Equal(t, `{"n":`+bigNumber+`}`, step.get(t).OutputJson)

	h.next = 3
	step = h.enqueueStep(h.request(invoice("${steps.1.value}")))
	undo := h.serve(returns(""))
	require.True(t, undo.Undo)
	require.Equal(t, []string{do.Key, do.ArgumentsJson, `{"n":` + bigNumber + `}`}, []string{undo.Key, undo.ArgumentsJson, undo.ResultJson})
	require.Equal(t, "DEPENDENCY_JUMP 1 1", move(step.get(t)))

	h.next = 1
	h.ok(call("own.notify", obj{"to": "me"}))
	commit := h.enqueueCommit()
	require.Equal(t, "own.notify", h.serve(returns("")).ToolName)
	require.EqualValues(t, 1, commit.get(t).EffectsDispatched)
	require.NoError(t, errorOf(h.kept.wait()), "the hold ends with the transaction")
}

func TestWhatAHolderReportsFollowsTheTableOfOutcomes(t *testing.T) {
	w := shared(t)
	for name, c := range map[string]struct {
		reports []*pb.ReportCallRequest
		want    pb.StepStatus
	}{
		"an error":         {[]*pb.ReportCallRequest{{Error: "no such seat"}}, triggered},
		"a timeout's text": {[]*pb.ReportCallRequest{{Error: "read tcp: i/o timeout"}}, failed},
		"marked unknown":   {[]*pb.ReportCallRequest{{Error: "no such seat", Outcome: pb.CallOutcome_CALL_OUTCOME_UNKNOWN}}, failed},
		"marked retry":     {[]*pb.ReportCallRequest{{Error: "busy", Outcome: pb.CallOutcome_CALL_OUTCOME_RETRY}, {}}, success},
		"not JSON":         {[]*pb.ReportCallRequest{{OutputJson: "{"}}, failed},
	} {
		h := w.beginWithOwnTools(t, nil).hold()
		step := h.enqueueStep(h.request(call("own.book", obj{"id": 1})))
		for _, report := range c.reports {
			h.serve(report)
		}
		require.Equal(t, c.want, step.get(t).Status, name)
	}
}

func TestBadDeclarationsAreRefused(t *testing.T) {
	w := shared(t)
	const readOnly = pb.ToolKind_TOOL_KIND_READ_ONLY
	for word, tools := range map[string][]*pb.Tool{
		"kind":   {{Name: "a"}},
		"name":   {{Kind: readOnly}},
		"twice":  {{Name: "a", Kind: readOnly}, {Name: "a", Kind: readOnly}},
		"kv.get": {{Name: "kv.get", Kind: readOnly}},
		"schema": {{Name: "a", Kind: readOnly, InputSchemaJson: `{"type": 7}`}},
	} {
		requireCode(t, connect.CodeInvalidArgument, errorOf(w.api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{Tools: tools})), word)
	}
}

func TestOneCallerAtATimeHoldsATransaction(t *testing.T) {
	w := shared(t)
	first := w.beginWithOwnTools(t, nil).hold()
	require.False(t, first.tryHold("second", 50))
	requireCode(t, connect.CodeFailedPrecondition, errorOf(w.api.NextCall(t.Context(), &pb.NextCallRequest{TransactionId: first.id, Holder: "second"})))
	require.NoError(t, errorOf(w.api.KeepHold(t.Context(), &pb.KeepHoldRequest{TransactionId: first.id, Holder: first.name, Release: true})))
	require.True(t, first.tryHold("second", 0))
	requireCode(t, connect.CodeFailedPrecondition, first.tryReport(&pb.Call{Id: "any"}, returns("")))
}

func TestTheCallInProgressIsUnknownWhenItsHolderDies(t *testing.T) {
	w := shared(t)
	h := w.beginWithOwnTools(t, nil).hold()
	step := h.enqueueStep(h.request(call("own.pay", obj{})))
	lost := h.nextCall()
	h.die()
	h = h.hold()
	require.Equal(t, lost.Key, h.serve(returns("")).Key, "an idempotent tool is tried again")
	require.Equal(t, success, step.get(t).Status)

	request := h.named("second", call("own.book", obj{"id": 1}))
	step = h.enqueueStep(request)
	h.nextCall()
	h.die()
	require.Equal(t, failed, step.get(t).Status)
	require.Equal(t, "connection_failure", step.get(t).ErrorCategory)
	require.True(t, step.get(t).Interrupted)

	h = h.hold()
	requireCode(t, connect.CodeFailedPrecondition, errorOf(h.try(request)), "NEEDS_ATTENTION")
	h.resolve(&pb.ResolveTransactionRequest{})
	step = h.enqueueStep(request)
	h.serve(returns(""))
	require.Equal(t, success, step.get(t).Status, "a crash is never a call id's stored reply")
}

func TestWithoutACallerCallsWaitAndUndosAreResidue(t *testing.T) {
	w := shared(t)
	x := w.beginWithOwnTools(t, nil)
	step := x.enqueueStep(x.request(call("own.look", obj{})))
	nodetest.Await(t, "the call to wait", func() bool { return x.state().Status == "EXECUTING" })
	require.True(t, step.waiting())
	h := x.hold()
	h.serve(returns(""))
	require.Equal(t, success, step.get(t).Status, "waiting did not use up its one try")
	x.next = 2
	h.book(1, `"first"`)
	h.book(2, `"second"`)
	h.die()

	require.Len(t, x.rollback(0).CompensationErrors, 2)
	require.Equal(t, "NEEDS_ATTENTION", x.state().Status)
	h = x.hold()
	require.Equal(t, `"second"`, h.serve(returns("")).ResultJson)
	require.Equal(t, `"first"`, h.serve(returns("")).ResultJson)
	x.awaitStatus("ROLLED_BACK")
}

func TestACallThatWaitsForACallerIsRefusedByAnEnding(t *testing.T) {
	w := shared(t)
	for how, c := range map[string]struct {
		idle uint32
		end  func(*tx)
	}{
		"rollback": {0, func(x *tx) { require.True(x.t, x.rollback(0).RolledBack) }},
		"signal":   {0, func(x *tx) { w.workflow(x.t, x.id).signal("rollback", nil) }},
		"cancel":   {0, func(x *tx) { w.workflow(x.t, x.id).cancel() }},
		"idle":     {3, func(*tx) {}},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			x, s := w.beginWithOwnTools(t, &pb.RollbackPolicy{IdleTimeoutSecs: &c.idle}), w.service(t)
			x.ok(s.call("book", 1))
			first, second := x.enqueueStep(x.named("first", call("own.book", obj{"id": 1}))), x.enqueueStep(x.named("second", call("own.look", obj{})))
			c.end(x)
			for _, step := range []*pending[*pb.ExecuteStepResponse]{first, second} {
				require.Contains(t, []connect.Code{connect.CodeFailedPrecondition, connect.CodeNotFound}, connect.CodeOf(errorOf(step.wait())))
			}
			x.awaitStatus("ROLLED_BACK")
			require.Equal(t, []string{"do 1", "undo 1"}, s.log())
		})
	}
}

func TestACommitBehindACallThatWasRefusedForARollbackIsRefusedToo(t *testing.T) {
	w := shared(t)
	x := w.beginWithOwnTools(t, nil)
	x.ok(put(unique(), "half a plan"))
	step, commit := x.enqueueStep(x.request(call("own.book", obj{"id": 1}))), x.enqueueCommit()
	rolled, err := x.tryRollback(0)
	requireCode(t, connect.CodeFailedPrecondition, errorOf(step.wait()))
	requireCode(t, connect.CodeFailedPrecondition, errorOf(commit.wait()))
	require.NoError(t, err)
	require.True(t, rolled.RolledBack)
}

func TestAResultReportedAfterTheNodesRestartCounts(t *testing.T) {
	w := private(t)
	h := w.beginWithOwnTools(t, nil).hold()
	request := h.request(call("own.book", obj{"id": 1}))
	h.enqueueStep(request)
	running := h.nextCall()

	w.start()
	h.keep()
	require.False(t, h.tryHold("another", 0))
	require.Equal(t, running.Id, h.serve(returns(`{"seat":7}`)).Id)
	require.Equal(t, `{"seat":7}`, h.send(request).OutputJson)
}

func TestAHoldThatIsNotKeptLapses(t *testing.T) {
	w := shared(t)
	x := w.beginWithOwnTools(t, nil)
	require.True(t, x.tryHold("careless", 0))
	x.hold()
	requireCode(t, connect.CodeFailedPrecondition, errorOf(w.api.KeepHold(t.Context(), &pb.KeepHoldRequest{TransactionId: x.id, Holder: "careless"})))
	x.commit()
	requireCode(t, connect.CodeNotFound, errorOf(w.api.HoldTransaction(t.Context(), &pb.HoldTransactionRequest{TransactionId: x.id, Holder: "late"})), "COMMITTED")
}

func TestAHolderMayReportTheLargestResult(t *testing.T) {
	w := shared(t)
	h := w.beginWithOwnTools(t, nil).hold()
	for size, want := range map[int]pb.StepStatus{8 * mib: success, 8*mib + 1: triggered} {
		request := h.named(unique(), call("declared.here", obj{}))
		request.Tool = &pb.Tool{Kind: pb.ToolKind_TOOL_KIND_READ_ONLY}
		step := h.enqueueStep(request)
		h.serve(returns(padded(size, `"%s"`)))
		require.Equal(t, want, step.get(t).Status)
	}
}

func TestAStopDoesNotWaitForAnAbsentCallerAndTheCallGoesOnAfterwards(t *testing.T) {
	w := private(t)
	w.beginWithOwnTools(t, nil).hold()
	x := w.beginWithOwnTools(t, nil)
	request := x.request(call("own.book", obj{"id": 1}))
	step := x.enqueueStep(request)
	nodetest.Await(t, "the call to wait", func() bool { return x.state().Status == "EXECUTING" })
	w.Stop()
	require.Error(t, errorOf(step.wait()))

	w.start()
	step = x.enqueueStep(request)
	x.hold().serve(returns(`{"seat":7}`))
	require.Equal(t, `{"seat":7}`, step.get(t).OutputJson)
	require.Equal(t, []string{"1 own.book COMPLETED"}, x.story())
}

func TestARollbackGetsPastACallThatWaitedForACallerBeforeARestart(t *testing.T) {
	w := private(t)
	x := w.beginWithOwnTools(t, nil)
	x.enqueueStep(x.request(call("own.book", obj{"id": 1})))
	nodetest.Await(t, "the call to wait", func() bool { return x.state().Status == "EXECUTING" })
	w.start()
	require.True(t, x.rollback(0).RolledBack)
}

func TestASecondUndoIsNotHeldUpByACallThatWaitsForACaller(t *testing.T) {
	w := shared(t)
	x, s := w.beginWithOwnTools(t, nil), w.service(t).on("do", drop)
	x.step(s.call("hold", 1))
	x.enqueueStep(x.request(call("own.book", obj{"id": 1})))
	s.await(t, "undo", 2)
}
