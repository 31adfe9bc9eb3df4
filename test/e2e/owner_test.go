package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestAStepThatItsWorkflowHadNotHeardOfIsCommittedAndRecorded(t *testing.T) {
	w := private(t)
	x := w.begin(t)
	x.ok(put("k", "acknowledged"))
	w.start()
	f := w.workflow(t, x.id)
	nodetest.Await(t, "the lost wake to be repeated", func() bool { return slices.Contains(f.activities(true), "kv.put") })
	x.ok(put("last", "too"))
	w.start()
	require.EqualValues(t, 2, x.commit().StepsCommitted)
	require.Equal(t, `"too"`, w.committed(t, "last"))
	w.workflow(t, x.id).requireEnds("COMMITTED")
}

func TestSignalsBehindASlowToolDoNotFillTheHistory(t *testing.T) {
	w := private(t, "--step-timeout-ms=600000")
	signals, key := max(nodetest.Scale(600), 60), unique()
	f, finish := w.busy(t, w.service(t), echo)
	first := f.runID()
	for i := range signals {
		f.signal("step", plain(put(key, i), "raw_context", strings.Repeat("x", 100*kib)))
	}
	f.signal("commit", nil)
	nodetest.Await(t, "a new run while the tool is at work", func() bool { return f.runID() != first })
	finish()
	f.requireEnds("COMMITTED")
	require.EqualValues(t, signals+1, f.commit().StepsCommitted)
	require.Equal(t, text(signals-1), w.committed(t, key))
}

func TestACommitDoesNotOvertakeASignal(t *testing.T) {
	w := shared(t)
	for range 10 {
		f := w.workflow(t, w.begin(t).id)
		f.signal("step", plain(put(unique(), 1)))
		require.EqualValues(t, 1, f.commit().StepsCommitted)
	}
}

func TestALaterCommitSignalOvertakesNoCallThatWaitsInLine(t *testing.T) {
	w := shared(t)
	for name, wait := range map[string]func(*flow){
		"a rollback": func(f *flow) {
			enqueue(f.tx, w.api.RollbackTransaction, &pb.RollbackTransactionRequest{TransactionId: f.id})
		},
		"a step that is ahead": func(f *flow) { f.next = 3; f.enqueueStep(f.request(put(unique(), 1))) },
	} {
		held, finish := gate(t, echo)
		f, s := w.workflow(t, w.begin(t).id), w.service(t).on("do", held)
		f.signal("step", plain(s.call("book", 1)))
		s.await(t, "do", 1)
		wait(f)
		time.Sleep(2 * time.Second) // for the wake, which cannot be seen from outside
		f.signal("commit", nil)
		time.Sleep(200 * time.Millisecond)
		finish()
		require.True(t, f.rollback(0).RolledBack, name)
	}
}

func TestAListFindsATransactionThatIsCommitting(t *testing.T) {
	w := shared(t)
	held, finish := gate(t, echo)
	agent, s := unique(), w.service(t).on("do", held)
	x := w.beginWith(t, &pb.BeginTransactionRequest{AgentId: agent})
	x.ok(s.call("notify", 1))
	commit := x.enqueueCommit()
	s.await(t, "do", 1)
	count := func() int {
		listed, err := w.api.ListTransactions(t.Context(), &pb.ListTransactionsRequest{AgentId: agent, Status: "committing"})
		require.NoError(t, err)
		return len(listed.Transactions)
	}
	require.Equal(t, 1, count())
	finish()
	commit.get(t)
	require.Zero(t, count())
}

func TestACallWhoseCallerHasDiedTakesNoPlace(t *testing.T) {
	w := private(t, "--max-pending-calls=2")
	for range 5 {
		var x *tx
		nodetest.Await(t, "a place", func() bool {
			begun, err := w.api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{})
			x = &tx{world: w, t: t, id: begun.GetTransactionId(), next: 1}
			return connect.CodeOf(err) != connect.CodeResourceExhausted
		})
		request := x.request(call("own", obj{}))
		request.Tool = &pb.Tool{Kind: pb.ToolKind_TOOL_KIND_REVERSIBLE}
		ctx, die := context.WithCancel(t.Context())
		inBackground(ctx, func(ctx context.Context) (*pb.ExecuteStepResponse, error) { return w.api.ExecuteStep(ctx, request) })
		x.awaitStatus("EXECUTING")
		die()
	}
	w.begin(t).ok(put("k", 1))
}

func TestAStopDoesNotWaitForAHolderThatCannotStart(t *testing.T) {
	w := private(t, "--drain-timeout=5m", "--step-timeout-ms=600000")
	first := w.beginWithOwnTools(t, nil).hold()
	request := first.request(call("own.pay", obj{}))
	first.enqueueStep(request)
	first.nextCall()
	// The second takes the hold when the first dies, and never asks for a call.
	first.die()
	second := first.hold()
	w.Stop()

	w.start()
	second.keep()
	step := second.enqueueStep(request)
	second.serve(returns("7"))
	require.Equal(t, "7", step.get(t).OutputJson)
}

func TestToolsThatWaitWriteNextToNothing(t *testing.T) {
	w := private(t, "--step-timeout-ms=600000")
	tools := nodetest.Scale(1000)
	held, _ := gate(t, echo)
	s := w.service(t).on("do", held)
	for range tools {
		x := w.begin(t)
		inBackground(t.Context(), func(context.Context) (*pb.ExecuteStepResponse, error) { return x.try(x.request(s.call("book", 1))) })
	}
	s.await(t, "do", tools)
	node := &process.Process{Pid: int32(w.PID())}
	used := func() (bytes uint64, seconds float64) {
		written, err := node.IOCounters()
		require.NoError(t, err)
		cpu, err := node.Times()
		require.NoError(t, err)
		return written.DiskWriteBytes, cpu.User + cpu.System
	}
	nodetest.Await(t, "three seconds with under 100 KiB written", func() bool {
		bytes, seconds := used()
		time.Sleep(3 * time.Second)
		moreBytes, moreSeconds := used()
		t.Logf("%d tools: %d bytes a second, and %.2f of a core", tools, (moreBytes-bytes)/3, (moreSeconds-seconds)/3)
		return moreBytes-bytes < 100*kib
	})
}
