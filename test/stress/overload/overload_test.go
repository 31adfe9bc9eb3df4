// Package overload gives a node more calls than it takes, and too little disk.
package overload

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	temporal "go.temporal.io/sdk/client"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

func requireNoNewWork(t *testing.T, node *rig.Node, open *rig.Tx, says string) {
	t.Helper()
	began := time.Now()
	_, err := node.API.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{})
	for _, err := range []error{err, open.Send(rig.Call("order", "refused")), open.SendCommit()} {
		require.Equal(t, connect.CodeResourceExhausted, connect.CodeOf(err), err)
		require.ErrorContains(t, err, says)
	}
	rig.AtMost(t, "three refusals", time.Since(began), 100*time.Millisecond)
}

func TestAFullNodeRefusesWorkAndStillRollsBack(t *testing.T) {
	t.Parallel()
	const limit = 8
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag(), fmt.Sprint("--max-pending-calls=", limit), "--step-timeout-ms=600000")
	undone, kept := node.Begin("", rig.Call("order", "undone")), node.Begin("")

	var slow sync.WaitGroup
	gate := service.Hold(t, rig.Do, "book")
	for range limit {
		tx := node.Begin("")
		slow.Go(func() { assert.NoError(t, tx.Send(rig.Call("book", "slow"))) })
		gate.Wait(t)
	}
	requireNoNewWork(t, node, kept, "calls in progress")
	assert.Equal(t, "ACTIVE", node.Inspect(kept.ID).Status)
	assert.True(t, node.Begin(undone.ID).Rollback().RolledBack)
	assert.NotContains(t, service.Standing(), "undone")

	gate.Open()
	slow.Wait()
	assert.NotContains(t, service.Tags(), "refused")
	kept.Run(rig.Put("key", "value"))
	assert.EqualValues(t, 1, kept.Commit().StepsCommitted)
}

func TestOneTransactionsQueueIsBounded(t *testing.T) {
	t.Parallel()
	const sent, queue = 280, 256
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag(), "--step-timeout-ms=600000")
	tx, gate := node.Begin(""), service.Hold(t, rig.Do, "book")

	var calls sync.WaitGroup
	var refused atomic.Int32
	calls.Go(func() { assert.NoError(t, tx.Send(rig.Call("book", "slow"))) })
	gate.Wait(t)
	for i := 1; i < sent; i++ {
		calls.Go(func() {
			step := rig.Put(fmt.Sprint(i), "value")
			_, err := node.API.ExecuteStep(t.Context(), &pb.ExecuteStepRequest{
				TransactionId: tx.ID, CallId: fmt.Sprint(i), ToolName: step.ToolName, ArgumentsJson: step.ArgumentsJson,
			})
			if err != nil && assert.Equal(t, connect.CodeResourceExhausted, connect.CodeOf(err), err) {
				refused.Add(1)
			}
		})
	}
	nodetest.Await(t, "the calls past the queue to be refused", func() bool { return refused.Load() >= sent-queue })
	node.Begin("", rig.Stage("outbox", "others go on")).Commit()

	gate.Open()
	calls.Wait()
	assert.EqualValues(t, queue, tx.Commit().StepsCommitted)
	assert.Len(t, node.Keys(), queue-1)
}

func TestAgentsThatSendAgainAllGetThroughAFlood(t *testing.T) {
	t.Parallel()
	agents := max(nodetest.Scale(3000), 60)
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag(), fmt.Sprint("--max-pending-calls=", agents/3))
	var refusals atomic.Int64
	insist := func(call func() error) {
		err := call()
		for ; connect.CodeOf(err) == connect.CodeResourceExhausted; err = call() {
			refusals.Add(1)
			time.Sleep(time.Duration(agents) * time.Millisecond)
		}
		assert.NoError(t, err)
	}
	all := make([]*rig.Tx, agents)
	for i := range all {
		all[i] = node.Begin("")
	}
	began := time.Now()
	peak := node.PeakMemoryMB(func() {
		var working sync.WaitGroup
		for _, tx := range all {
			working.Go(func() {
				insist(func() error { return tx.Send(rig.Call("order", tx.ID), rig.Stage("outbox", tx.ID)) })
				insist(tx.SendCommit)
			})
		}
		working.Wait()
	})
	t.Logf("%d agents took %v, with %d refusals and at most %d MB resident", agents, time.Since(began), refusals.Load(), peak)
	assert.Equal(t, agents, len(service.Ledger()))
	assert.ElementsMatch(t, service.Standing(), node.OutboxTags())
}

func TestALowDiskRefusesWorkAndStillRollsBack(t *testing.T) {
	t.Parallel()
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag())
	undone, kept := node.Begin("", rig.Call("order", "undone"), rig.Write("file", "text")), node.Begin("", rig.Put("key", "value"))

	// No disk has this much free.
	roomy := node.Flags
	node.Flags = append(roomy, "--min-free-disk-mb=1000000000")
	node.Restart()
	requireNoNewWork(t, node, kept, "disk")
	update, err := node.Temporal().UpdateWorkflow(t.Context(), temporal.UpdateWorkflowOptions{
		WorkflowID: kept.ID, UpdateName: "step", WaitForStage: temporal.WorkflowUpdateStageCompleted,
		Args: []any{map[string]any{"step_id": kept.Next, "tool_name": "kv.list"}},
	})
	require.NoError(t, err)
	assert.ErrorContains(t, update.Get(t.Context(), nil), "RESOURCE_EXHAUSTED")

	assert.True(t, node.Begin(undone.ID).Rollback().RolledBack)
	assert.Equal(t, []string{"undone"}, service.Tags())
	assert.Empty(t, service.Standing())
	assert.Empty(t, node.Files())

	node.Flags = roomy
	node.Restart()
	assert.EqualValues(t, 1, kept.Commit().StepsCommitted)
	assert.Equal(t, map[string]string{"key": "value"}, node.Keys())
}

func TestAFloodOfLargeRequestsTakesBoundedMemory(t *testing.T) {
	agents := max(nodetest.Scale(200), 30) // enough for some to be refused
	node := rig.Start(t)
	steps := slices.Repeat([]*pb.Step{rig.Put("key", strings.Repeat("x", 1_000_000))}, 7)
	all := make([]*rig.Tx, agents)
	for i := range all {
		all[i] = node.Begin("")
	}
	var served atomic.Int32
	peak := node.PeakMemoryMB(func() {
		var working sync.WaitGroup
		for _, tx := range all {
			working.Go(func() {
				if err := tx.Send(steps...); err == nil {
					served.Add(1)
				} else {
					assert.Equal(t, connect.CodeResourceExhausted, connect.CodeOf(err), err)
				}
			})
		}
		working.Wait()
	})
	assert.NotZero(t, served.Load())
	rig.AtMost(t, fmt.Sprintf("MB resident for %d requests of 7 MB, of which %d were served", agents, served.Load()), peak, 2500)
}
