package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// sagaRequest is for a step that declares its own tool, and whose call comes in the reply.
func (h *holder) sagaRequest(kind pb.ToolKind) *pb.ExecuteStepRequest {
	name := fmt.Sprint("step-", h.next)
	request := h.request(call(name, obj{}))
	request.CallId, request.RequestId, request.Holder, request.Tool = name, unique(), h.name, &pb.Tool{Kind: kind}
	return request
}

func (h *holder) sagaStep() {
	h.t.Helper()
	request := h.sagaRequest(pb.ToolKind_TOOL_KIND_REVERSIBLE)
	given, err := h.try(request)
	require.NoError(h.t, err)
	request.Report = &pb.ReportCallRequest{Id: given.Call.Id, OutputJson: text(request.CallId)}
	require.Equal(h.t, text(request.CallId), h.send(request).OutputJson)
}

func TestAStepsCallComesAgainUntilItIsReported(t *testing.T) {
	h := shared(t).begin(t).hold()
	request := h.sagaRequest(pb.ToolKind_TOOL_KIND_REVERSIBLE)
	first := h.send(request)
	requireSame(t, first, h.send(request))
	require.Equal(t, first.Call.Id, h.nextCall().Id)
	request.Report = &pb.ReportCallRequest{Id: first.Call.Id, OutputJson: "7"}
	reply := h.send(request)
	require.Equal(t, "7", reply.OutputJson)
	requireSame(t, reply, h.send(request))
	require.Len(t, h.story(), 1)
}

func TestASagasStepsShareAnActivityAndStillTakeWhatComesThroughTemporal(t *testing.T) {
	w := shared(t)
	for _, interrupt := range []func(*flow, *holder){
		func(f *flow, h *holder) {
			require.EqualValues(t, h.next+1, f.update("step", plain(put("k", 1))).Get("next_step_id").Int())
			h.commit()
		},
		func(f *flow, _ *holder) { f.signal("commit", nil); f.requireEnds("COMMITTED") },
		func(f *flow, h *holder) { f.cancel(); require.True(t, h.nextCall().Undo) },
	} {
		h := w.begin(t).hold()
		f := w.workflow(t, h.id)
		for h.next <= 20 {
			h.sagaStep()
		}
		require.EqualValues(t, 21, f.query().Get("next_step_id").Int())
		require.Less(t, len(f.activities(false)), 10)
		interrupt(f, h)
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

func TestABeginThatResumesTakesNoHold(t *testing.T) {
	x := shared(t).begin(t)
	begun, err := x.api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: x.id, Holder: "late"})
	require.NoError(t, err)
	require.False(t, begun.Held)
}

func TestNoIrreversibleStepRunsAfterASagaIsTerminated(t *testing.T) {
	w := shared(t)
	h := w.begin(t).hold()
	f := w.workflow(t, h.id)
	for h.next < 8 {
		h.sagaStep()
	}
	require.NoError(t, f.client.TerminateWorkflow(f.ctx(), h.id, "", "test"))
	request := h.sagaRequest(pb.ToolKind_TOOL_KIND_IRREVERSIBLE)
	request.Holder = ""
	step := h.enqueueStep(request)
	for range 7 {
		require.True(t, h.serve(returns("")).Undo)
	}
	requireCode(t, connect.CodeNotFound, errorOf(step.wait()))
	require.Len(t, h.story(), 7)
}

func TestNoStepRunsASecondAfterATerminate(t *testing.T) {
	w := shared(t)
	x := w.begin(t)
	x.ok(put("k", 1))
	f := w.workflow(t, x.id)
	nodetest.Await(t, "the step's row", func() bool { return slices.Contains(f.activities(true), "kv.put") })
	require.NoError(t, f.client.TerminateWorkflow(f.ctx(), x.id, "", "test"))
	time.Sleep(time.Second)
	requireCode(t, connect.CodeNotFound, errorOf(x.try(x.request(put("k", 2)))), "terminated")
}

func TestEachStepOfAnAgentThatPausesIsARowOfItsOwn(t *testing.T) {
	w := shared(t)
	x, s, key := w.begin(t), w.service(t), unique()
	f, want := w.workflow(t, x.id), []string{"begin"}
	for _, step := range []*pb.Step{put(key, 1), s.call("look", 1), s.call("book", 1), get(key)} {
		x.ok(step)
		want = append(want, step.ToolName)
		nodetest.Await(t, "the step's row", func() bool { return len(f.activities(true)) >= len(want) })
	}
	x.batch(slices.Repeat([]*pb.Step{put(key, 2)}, 30)...)
	x.rollback(3)
	x.commit()
	f.requireEnds("COMMITTED")
	require.Equal(t, append(want, "kv.put and 29 more", "roll back to step 3", "undo book", "commit"), f.activities(true))
}

func TestACallThatASlowReplyBringsAgainDoesNotRunAgain(t *testing.T) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: shared(t).Address})
	running, late := make(chan struct{}), make(chan struct{})
	var once sync.Once
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "NextCall") {
			proxy.ServeHTTP(w, r)
			return
		}
		<-running
		proxy.ServeHTTP(w, r)
		once.Do(func() { <-late })
	}))
	defer server.Close()

	var ran []string
	require.NoError(t, client.New(server.URL).Run(t.Context(), unique(), func(tx *client.Saga) error {
		for _, name := range []string{"first", "second"} {
			do := func(context.Context) (int, error) {
				if ran = append(ran, name); len(ran) == 1 {
					close(running)
					time.Sleep(100 * time.Millisecond)
				}
				return 1, nil
			}
			if _, err := client.Step(tx, name, client.Action[int]{Do: do, Undo: func(context.Context, int) error { return nil }}); err != nil {
				return err
			}
		}
		close(late)
		time.Sleep(300 * time.Millisecond)
		return nil
	}))
	require.Equal(t, []string{"first", "second"}, ran)
}
