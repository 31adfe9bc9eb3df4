package e2e

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// These tests are about what a session must get through to its workflow.

func TestTenWaitingUpdatesDoNotKeepTheWakeOut(t *testing.T) {
	w := shared(t)
	held, finish := gate(t, echo)
	s := w.service(t).on("do", held, echo)
	f := w.startWorkflow(t, obj{"steps": []obj{plain(s.call("look", 1))}})
	s.await(t, "do", 1)
	var replies []func() error
	for i := range 10 {
		reply := f.sendUpdate("step", plain(put(unique(), i)))
		replies = append(replies, func() error { return errorOf(reply()) })
	}
	finish()
	for _, reply := range replies {
		require.NoError(t, reply())
	}
}

func TestLargeRepliesToUpdatesAllArrive(t *testing.T) {
	w, key := shared(t), unique()
	w.commitSteps(t, put(key, strings.Repeat("x", 250*kib)))
	f, finish := w.busy(t, w.service(t), echo)
	var replies []func() error
	for range 9 {
		reply := f.sendUpdate("steps", obj{"steps": []obj{plain(get(key)), plain(get(key))}})
		replies = append(replies, func() error { return errorOf(reply()) })
	}
	finish()
	for _, reply := range replies {
		require.NoError(t, reply())
	}
}

func TestACancellationDuringALookUpOutlivesACrash(t *testing.T) {
	w := private(t)
	s, slow := w.service(t), w.service(t).on("do", hang)
	x := w.begin(t)
	x.ok(s.call("book", 1), put("k", 1))
	f := w.workflow(t, x.id)
	f.awaitActivity("kv.put")
	x.enqueueStep(x.request(slow.call("look", 1)))
	slow.await(t, "do", 1)
	f.cancel()
	f.awaitActivity("cancel")
	w.start()
	s.await(t, "undo", 1)
}

func TestAPlanThatAStopInterruptedGoesOnByItself(t *testing.T) {
	w := private(t, "--drain-timeout", "9s")
	held, finish := gate(t, echo)
	s, slow := w.service(t), w.service(t).on("do", held)
	f := w.startWorkflow(t, obj{"commit": true, "steps": []obj{plain(s.call("book", 1)), plain(slow.call("look", 1)), plain(s.call("book", 2))}})
	slow.await(t, "do", 1)
	_, finishOther := w.busy(t, w.service(t), echo)
	w.Signal(syscall.SIGTERM)
	time.Sleep(3500 * time.Millisecond) // until the node begins no more tools
	finish()
	f.awaitActivity(slow.call("look", 1).ToolName)
	finishOther()
	_, _ = w.Wait()
	w.start()
	s.await(t, "do", 2)
}

func TestTheIdleClockStopsWhenTheAwaitedCallerComes(t *testing.T) {
	w := shared(t)
	x := w.beginWithOwnTools(t, &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(2))})
	step := x.enqueueStep(x.request(call("own.look", obj{"id": 1})))
	h := x.hold()
	offered := h.nextCall()
	time.Sleep(4 * time.Second)
	require.Less(t, len(w.workflow(t, x.id).activities(true)), 6)
	require.NoError(t, h.tryReport(offered, returns("1")))
	_, err := step.wait()
	require.NoError(t, err)
}

func TestACommitSignalDoesNotGoAheadWithoutAStepWhoseSenderLeft(t *testing.T) {
	w := shared(t)
	f, finish := w.busy(t, w.service(t), echo)
	ctx, leave := context.WithTimeout(t.Context(), 2*time.Second)
	defer leave()
	left := make(chan error)
	go func() { left <- errorOf(f.api.ExecuteStep(ctx, f.request(put(unique(), 1)))) }()
	time.Sleep(500 * time.Millisecond)
	f.signal("commit", nil)
	require.Error(t, <-left)
	time.Sleep(200 * time.Millisecond)
	finish()
	nodetest.Await(t, "the commit to be refused", func() bool { return len(f.query().Get("refused_signals").Array()) == 1 })
}

func (f *flow) awaitActivity(name string) {
	nodetest.Await(f.t, name+" in the history", func() bool { return slices.Contains(f.activities(true), name) })
}
