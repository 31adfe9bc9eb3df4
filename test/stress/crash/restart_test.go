package crash

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

func TestWorkGoesOnSoonAfterAKill(t *testing.T) {
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag())
	var slowestNew, slowestInterrupted time.Duration
	for range max(nodetest.Scale(10), 1) {
		// Each of these is cut short by the kill, and sent again after it.
		var calls []func() error
		var inFlight sync.WaitGroup
		interrupt := func(phase, tool string, call func() error) {
			gate := service.Hold(t, phase, tool)
			calls = append(calls, call)
			inFlight.Go(func() { assert.Error(t, call()) })
			gate.Wait(t)
		}
		stepping, undoing := node.Begin(""), node.Begin("", rig.Call("order", "undone"))
		delivering, idle, busy := node.Begin("", rig.Stage("webhook", "posted")), node.Begin("", rig.Put("idle", "1")), node.Begin("")
		interrupt(rig.Do, "book", func() error { return stepping.Send(rig.Call("book", "booked")) })
		interrupt(rig.Undo, "order", func() error {
			_, err := node.API.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: undoing.ID})
			return err
		})
		interrupt(rig.Deliver, "webhook", delivering.SendCommit)
		step := func(tx *rig.Tx) func() error {
			return func() error { return tx.Send(rig.Put("key", "value")) }
		}
		calls = append(calls, step(idle), step(busy))
		inFlight.Go(func() {
			for step(busy)() == nil {
			}
		})
		time.Sleep(50 * time.Millisecond)
		node.Kill()
		inFlight.Wait()
		service.Around(nil)

		started := time.Now()
		node.Restart()
		for _, call := range calls {
			inFlight.Go(func() { assert.NoError(t, call()) })
		}
		node.Begin("", rig.Put("new", "1"), rig.Write("new", "1")).Commit()
		slowestNew = max(slowestNew, time.Since(started))
		inFlight.Wait()
		slowestInterrupted = max(slowestInterrupted, time.Since(started))
	}
	rig.AtMost(t, "from the start to a new transaction's commit", slowestNew, 2*time.Second)
	rig.AtMost(t, "from the start to the last interrupted call's reply", slowestInterrupted, 10*time.Second)
}

func TestAFailedUndoSurvivesAKillAndGetsItsOwnResult(t *testing.T) {
	t.Parallel()
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag())
	// The undos name entries by id, so one with another step's result would undo the wrong one.
	node.Begin("", rig.Call("order", "committed")).Commit()
	tx := node.Begin("", rig.Call("order", "first"), rig.Call("book", "second"), rig.Call("order", "third"))
	node.Restart()

	service.Refuse(rig.Undo)
	require.Len(t, tx.Rollback().CompensationErrors, 3)
	node.Restart()
	state := node.Inspect(tx.ID)
	assert.Equal(t, "NEEDS_ATTENTION", state.Status)
	assert.Len(t, state.Residue, 3)

	service.Around(nil)
	node.AwaitEnd(tx.ID, "ROLLED_BACK")
	assert.Equal(t, []string{"committed"}, service.Standing())
}

// A person who saw no reply looks again, finds the residue gone, and leaves.
func TestAResolveThatAKillCutShortStillFreesItsTransaction(t *testing.T) {
	t.Parallel()
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag())
	all := make([]*rig.Tx, 16)
	for i := range all {
		all[i] = node.Begin("", rig.Call("print", "printed"))
		require.False(t, all[i].Rollback().RolledBack)
	}
	resolve := func(tx *rig.Tx) error {
		_, err := node.API.ResolveTransaction(t.Context(), &pb.ResolveTransactionRequest{TransactionId: tx.ID})
		return err
	}
	var resolving sync.WaitGroup
	for _, tx := range all {
		resolving.Go(func() { _ = resolve(tx) })
	}
	for len(node.Inspect(all[0].ID).Residue) > 0 {
		time.Sleep(100 * time.Microsecond)
	}
	node.Kill()
	resolving.Wait()

	node.Restart()
	for _, tx := range all {
		if len(node.Inspect(tx.ID).Residue) > 0 {
			require.NoError(t, resolve(tx))
		}
	}
	for _, tx := range all {
		node.AwaitEnd(tx.ID, "ROLLED_BACK")
	}
}
