package e2e

import (
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// idlePlan starts with its first step, so that a busy machine cannot make it idle before then.
func (w *world) idlePlan(t *testing.T, idleSecs int, step *pb.Step) *flow {
	return w.startWorkflow(t, obj{"policy": obj{"idle_timeout_secs": idleSecs}, "steps": []obj{plain(step)}})
}

// requireIdlesOut waits for the idle timeout, which may come no sooner than earliest.
func (x *tx) requireIdlesOut(earliest time.Time) {
	x.t.Helper()
	x.awaitStatus("ROLLED_BACK")
	requireCode(x.t, connect.CodeNotFound, errorOf(x.tryCommit()), "ROLLED_BACK", "idle")
	ended, err := time.Parse(time.RFC3339, x.inspect().EndedAt)
	require.NoError(x.t, err)
	require.GreaterOrEqual(x.t, ended.Sub(earliest), -time.Millisecond)
}

func TestTheIdleClockStartsAgainAfterEachCall(t *testing.T) {
	w := shared(t)
	s := w.service(t)
	f := w.idlePlan(t, 3, s.call("book", 1))
	s.await(t, "do", 1)
	time.Sleep(500 * time.Millisecond)
	sent := time.Now()
	f.signal("step", plain(s.call("book", 2)))
	f.requireIdlesOut(sent.Add(3 * time.Second))
	require.Equal(t, []string{"do 1", "do 2", "undo 2", "undo 1"}, s.log())
}

func TestTheIdleClockStandsStillDuringACall(t *testing.T) {
	w := shared(t)
	held, finish := gate(t, echo)
	s := w.service(t).on("do", held)
	f := w.idlePlan(t, 1, s.call("book", 1))
	s.await(t, "do", 1)
	time.Sleep(1500 * time.Millisecond)
	finished := time.Now()
	finish()
	f.requireIdlesOut(finished.Add(time.Second))
}

func TestTheIdleClockStandsStillInNeedsAttention(t *testing.T) {
	w := shared(t)
	f := w.idlePlan(t, 1, w.service(t).on("do", reply(500, "")).call("book", 1))
	f.awaitStatus("NEEDS_ATTENTION")
	time.Sleep(1500 * time.Millisecond)
	resolved := time.Now()
	f.resolve(&pb.ResolveTransactionRequest{})
	f.requireIdlesOut(resolved.Add(time.Second))
}

func TestTheIdleClockStartsAgainWithTheNode(t *testing.T) {
	w := private(t, "--tx-idle-timeout-secs", "3")
	never := w.beginUnder(t, &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))})
	x := w.begin(t)
	w.Kill()
	time.Sleep(3 * time.Second)
	started := time.Now()
	w.start()
	x.requireIdlesOut(started.Add(3 * time.Second))
	never.commit()
}
