package e2e

import (
	"fmt"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// sagaStep runs a step that declares its own tool. Its report goes with the request for the next call.
func (h *holder) sagaStep() {
	h.t.Helper()
	name := fmt.Sprint("step-", h.next)
	request := h.named(name, call(name, obj{}))
	request.Tool = &pb.Tool{Kind: pb.ToolKind_TOOL_KIND_READ_ONLY}
	step := h.enqueueStep(request)
	report := &pb.ReportCallRequest{Id: h.nextCall().Id, OutputJson: text(name)}
	next, err := h.api.NextCall(h.t.Context(), &pb.NextCallRequest{TransactionId: h.id, Holder: h.name, Report: report})
	require.NoError(h.t, err)
	require.Nil(h.t, next.Call, "the report is taken before the next call is looked for")
	require.Equal(h.t, text(name), step.get(h.t).OutputJson)
	h.next++
}

func TestWhatComesThroughTemporalEndsASagasSharedActivity(t *testing.T) {
	w := shared(t)
	for name, interrupt := range map[string]func(*flow, *holder){
		"an update": func(f *flow, h *holder) {
			require.EqualValues(t, h.next+1, f.update("step", plain(put("k", 1))).Get("next_step_id").Int())
			h.commit()
		},
		"a signal":       func(f *flow, _ *holder) { f.signal("commit", nil); f.requireEnds("COMMITTED") },
		"a cancellation": func(f *flow, h *holder) { f.cancel(); h.awaitStatus("ROLLED_BACK") },
	} {
		h := w.begin(t).hold()
		f := w.workflow(t, h.id)
		// On a slow machine the activity may end by itself, and then a later step starts another.
		for h.next < 8 || !f.query().Get("back_to_back").Bool() {
			h.sagaStep()
		}
		steps := len(h.inspect().Steps)
		interrupt(f, h)
		require.Contains(t, f.history(), "stop taking steps", name)
		require.GreaterOrEqual(t, len(h.inspect().Steps), steps, name)
	}
}

func TestOnlyANewTransactionIsHeldFromItsBegin(t *testing.T) {
	w, id := shared(t), unique()
	begin := func(holder string) bool {
		begun, err := w.api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: id, Holder: holder})
		require.NoError(t, err)
		return begun.Held
	}
	require.True(t, begin("first"))
	h := &holder{tx: w.beginWith(t, &pb.BeginTransactionRequest{TransactionId: id}), name: "first"}
	h.keep()
	h.sagaStep()
	require.False(t, h.tryHold("second", 0))

	_, err := w.api.KeepHold(t.Context(), &pb.KeepHoldRequest{TransactionId: id, Holder: "first", Release: true})
	require.NoError(t, err)
	require.False(t, begin("second"), "it must read the steps that the first one took")
	require.True(t, h.tryHold("third", 0))
}

// A step that came as a signal may be waiting for a caller, and only HoldTransaction wakes it.
func TestABeginThatResumesTakesNoHold(t *testing.T) {
	x := shared(t).begin(t)
	begun, err := x.api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: x.id, Holder: "late"})
	require.NoError(t, err)
	require.False(t, begun.Held)
}

// The shared activity hears of a terminate only at its next heartbeat.
func TestNoIrreversibleStepRunsAfterASagaIsTerminated(t *testing.T) {
	w := shared(t)
	h := w.begin(t).hold()
	f := w.workflow(t, h.id)
	for h.next < 8 || !f.query().Get("back_to_back").Bool() {
		h.sagaStep()
	}
	require.NoError(t, f.client.TerminateWorkflow(f.ctx(), h.id, "", "test"))
	request := h.named("print", call("print", obj{}))
	request.Tool = &pb.Tool{Kind: pb.ToolKind_TOOL_KIND_IRREVERSIBLE, TimeoutMs: 100, Tries: 1}
	requireCode(t, connect.CodeNotFound, errorOf(h.try(request)))
	require.NotContains(t, text(h.story()), "print")
}
