package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// open takes a turn with a client of its own, as another process would.
func open(t *testing.T, id string, opts ...client.TxOption) *client.Tx {
	t.Helper()
	tx, err := client.New(address).Open(t.Context(), id, opts...)
	require.NoError(t, err)
	t.Cleanup(tx.Detach)
	return tx
}

func step(t *testing.T, tx *client.Tx, tool string, args any, opts ...client.StepOption) client.Result {
	t.Helper()
	result, err := tx.Step(t.Context(), tool, args, opts...)
	require.NoError(t, err)
	return result
}

func commit(t *testing.T, tx *client.Tx) {
	t.Helper()
	_, err := tx.Commit(t.Context())
	require.NoError(t, err)
}

func TestALaterTurnUndoesWhatAnEarlierOneDid(t *testing.T) {
	var earlier, later ledger
	id := newID()
	first := open(t, id, earlier.shop())
	assert.False(t, first.Resumed())
	call(t, first, "1", "pick", customer("cus_17"))
	first.Detach()
	_, err := first.Step(t.Context(), "ship", nil)
	require.ErrorContains(t, err, "closed")

	second := open(t, id, later.shop())
	assert.True(t, second.Resumed())
	assert.True(t, call(t, second, "1", "pick", customer("cus_17")).Repeated)
	assert.EqualValues(t, 2, step(t, second, "bill", customer(client.Ref(1))).StepId)
	require.NoError(t, second.Rollback(t.Context(), ""))
	earlier.expect(t, "pick cus_17")
	later.expect(t, "bill cus_17", "undo cus_17", "undo cus_17")

	_, err = client.New(address).Open(t.Context(), id)
	assert.ErrorIs(t, err, client.ErrEnded)
	_, err = client.New(address).Open(t.Context(), "")
	assert.ErrorContains(t, err, "needs an id")
}

func TestASecondWorkerWaitsOrIsTold(t *testing.T) {
	ctx, c, id := t.Context(), client.New(address), newID()
	first := open(t, id)
	for _, wait := range []time.Duration{-1, 0, 50 * time.Millisecond} {
		_, err := c.Open(ctx, id, client.WithWait(wait))
		assert.Equal(t, &client.BusyError{TransactionID: id, Waited: wait}, err)
	}
	assert.ErrorAs(t, c.Run(ctx, id, new(ledger).saga(), client.WithWait(0)), new(*client.BusyError))

	time.AfterFunc(100*time.Millisecond, first.Detach)
	commit(t, open(t, id, client.WithWait(nodetest.Patience)))
}

func TestOnlyAPolicyGivesATurnAnIdleTimeout(t *testing.T) {
	ctx, c := t.Context(), client.New(nodetest.Start(t, "--tx-idle-timeout-secs", "1").Address)
	status := func(id string) string {
		story, err := c.Inspect(ctx, id)
		require.NoError(t, err)
		return story.Status
	}
	for _, turn := range []struct {
		id     string
		policy *pb.RollbackPolicy
	}{{"patient", &pb.RollbackPolicy{OnFailure: "report"}}, {"hasty", &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(2))}}} {
		tx, err := c.Open(ctx, turn.id, client.WithPolicy(turn.policy))
		require.NoError(t, err)
		tx.Detach()
	}
	nodetest.Await(t, "the timeout", func() bool { return status("hasty") == "ROLLED_BACK" })
	assert.Contains(t, []string{"ACTIVE", "IDLE"}, status("patient"))
}

// overtake gives tx a stale step 2.
func overtake(t *testing.T, tx *client.Tx) (key string) {
	key = newID()
	write := func(value int) {
		other := begin(t)
		step(t, other, "kv.put", item{key, value})
		commit(t, other)
	}
	write(1)
	step(t, tx, "a", nil)
	step(t, tx, "kv.get", object{"key": key})
	step(t, tx, "kv.put", item{newID(), 1})
	write(2)
	return key
}

func TestAConflictAfterOpenKeepsTheWork(t *testing.T) {
	var log ledger
	tx := open(t, newID(), client.WithTools(log.tool("a", nil)))
	key := overtake(t, tx)
	_, err := tx.Commit(t.Context())
	conflict, ok := errors.AsType[*client.ConflictError](err)
	require.True(t, ok, err)
	assert.EqualValues(t, 2, conflict.StaleStep)
	assert.Contains(t, conflict.Message, key)

	step(t, tx, "kv.get", object{"key": key}, client.Replaces(conflict.StaleStep))
	commit(t, tx)
	log.expect(t, "do a")
}

func TestTransactKeepsTheWorkOnlyByPolicy(t *testing.T) {
	var log ledger
	ctx, c, id := t.Context(), client.New(address), newID()
	tools, keep := client.WithTools(log.tool("a", nil)), client.WithPolicy(&pb.RollbackPolicy{OnConflict: "keep"})
	body := func(tx *client.Tx) error { overtake(t, tx); return nil }

	conflict := c.Transact(ctx, body, tools, keep, client.WithID(id))
	require.ErrorAs(t, conflict, new(*client.ConflictError))
	requireStatus(t, id, "ACTIVE")
	log.expect(t, "do a")

	require.Equal(t, connect.CodeAborted, connect.CodeOf(c.Transact(ctx, body, tools)))
	log.expect(t, "do a", "do a", "undo a")

	// The conflict of another transaction is an error like any other.
	require.Error(t, c.Transact(ctx, func(tx *client.Tx) error { step(t, tx, "a", nil); return conflict }, tools, keep))
	log.expect(t, "do a", "do a", "undo a", "do a", "undo a")

	assert.ErrorContains(t, c.Run(ctx, newID(), log.saga("b"), keep), "never goes back")
}

func TestOneStepIsUndone(t *testing.T) {
	var log ledger
	ctx := t.Context()
	tx, err := lossy(t).Open(ctx, newID(), log.shop())
	require.NoError(t, err)
	defer tx.Detach()
	step(t, tx, "pick", customer("cus_17"))
	step(t, tx, "ship", object{"item": "lamp"})
	step(t, tx, "ship", object{"item": "desk"})
	step(t, tx, "bill", customer(client.Ref(1)))

	require.ErrorContains(t, tx.UndoStep(ctx, 0, ""), "steps count from 1")
	require.Equal(t, connect.CodeFailedPrecondition, connect.CodeOf(tx.UndoStep(ctx, 1, "")))
	require.NoError(t, tx.UndoStep(ctx, 2, "no lamp"))
	undone := call(t, tx, "x", "undo_step", object{"step": 3})
	assert.Contains(t, undone.Message, "3")
	assert.Equal(t, undone.Message, undone.Content())
	assert.EqualValues(t, 5, step(t, tx, "ship", object{"item": "sofa"}).StepId)
	commit(t, tx)
	log.expect(t, "pick cus_17", "ship lamp", "ship desk", "bill cus_17", "undo lamp", "undo desk", "ship sofa")
}

func TestAFunctionTakesItsLocks(t *testing.T) {
	var log ledger
	refund := client.WithTools(client.Func[map[string]string, bool]{
		Name: "refund", Irreversible: true, Locks: []string{"order:${args.order}"},
		Do: func(_ context.Context, args map[string]string) (bool, error) { log.add(args["by"]); return true, nil },
	})
	order, first, second := newID(), open(t, newID(), refund), open(t, newID(), refund)
	step(t, first, "refund", object{"order": order, "by": "first"})
	step(t, second, "refund", object{"order": newID(), "by": "second"})

	_, err := begin(t, client.WithTools(client.Func[struct{}, bool]{
		Name: "hasty", ReadOnly: true, Locks: []string{"order:" + order}, Timeout: 100 * time.Millisecond,
		Do: func(context.Context, struct{}) (bool, error) { log.add("hasty"); return true, nil },
	})).Step(t.Context(), "hasty", nil)
	assert.Equal(t, "conflict", requireFailure(t, err).Category)
	assert.Contains(t, requireFailure(t, err).Content(), first.ID())

	commit(t, first)
	step(t, second, "refund", object{"order": order, "by": "second"})
	log.expect(t, "first", "second", "second")
}
