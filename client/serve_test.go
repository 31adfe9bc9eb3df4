package client_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// serve returns a function that stops the server and waits for it.
func serve(t *testing.T, c *client.Client, opts ...client.TxOption) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var server sync.WaitGroup
	server.Go(func() { assert.NoError(t, c.Serve(ctx, opts...)) })
	stop = func() { cancel(); server.Wait() }
	t.Cleanup(stop)
	return stop
}

func deferred(do func(context.Context) error) client.Tool {
	return client.Func[struct{}, bool]{
		Name: "refund", Deferred: true, Timeout: nodetest.Patience,
		Do: func(ctx context.Context, _ struct{}) (bool, error) { return true, do(ctx) },
	}
}

var errOutage = client.Retry(errors.New("the bank is down"))

// leaveRefund commits a refund during an outage, and goes away.
func leaveRefund(t *testing.T, c *client.Client) (id string) {
	tx, err := c.Open(t.Context(), newID(), client.WithAgent(t.Name()), client.WithTools(deferred(func(context.Context) error { return errOutage })))
	require.NoError(t, err)
	defer tx.Detach()
	step(t, tx, "refund", nil)
	_, err = tx.Commit(t.Context())
	require.ErrorAs(t, err, new(*client.UndeliveredError))
	return tx.ID()
}

func leaveStep(t *testing.T, c *client.Client, agent string) (id string) {
	tx, err := c.Open(t.Context(), newID(), client.WithAgent(agent), client.WithTools(new(ledger).reprice()))
	require.NoError(t, err)
	defer tx.Detach()
	step(t, tx, "reprice", nil)
	return tx.ID()
}

func rollBack(t *testing.T, c *client.Client, id string) (undone bool) {
	reply, err := c.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: id})
	require.NoError(t, err)
	return reply.RolledBack
}

func settled(t *testing.T, c *client.Client, id, status string) bool {
	story, err := c.Inspect(t.Context(), id)
	require.NoError(t, err)
	return story.Status == status && len(story.Residue)+len(story.Undelivered) == 0
}

func awaitSettled(t *testing.T, c *client.Client, id, status string) {
	t.Helper()
	nodetest.Await(t, status, func() bool { return settled(t, c, id, status) })
}

func TestServeAloneUndoesAndDeliversAcrossARestart(t *testing.T) {
	node := nodetest.New(t)
	node.Address = nodetest.FreeAddress(t)
	var undos, refunds ledger
	var bankIsUp atomic.Bool
	var triesWhileDown atomic.Int32
	// It starts before the node, and by itself would send nothing again.
	serve(t, client.New(node.Address, client.WithResendFor(0)), client.WithTools(undos.reprice(), deferred(func(context.Context) error {
		if !bankIsUp.Load() {
			triesWhileDown.Add(1)
			return errOutage
		}
		refunds.add("refund")
		return nil
	})))
	node.Restart()
	c := client.New(node.Address)
	before, after, refund := leaveStep(t, c, ""), leaveStep(t, c, ""), leaveRefund(t, c)

	rollBack(t, c, before)
	awaitSettled(t, c, before, "ROLLED_BACK")
	undos.expect(t, "restore 2 [old-1 old-2]")
	nodetest.Await(t, "a try by the server", func() bool { return triesWhileDown.Load() > 0 })

	// A kill in the middle of a try would leave it in doubt.
	node.Stop()
	node.Restart()
	bankIsUp.Store(true)
	awaitSettled(t, c, refund, "COMMITTED")

	node.Restart()
	rollBack(t, c, after)
	awaitSettled(t, c, after, "ROLLED_BACK")
	undos.expect(t, "restore 2 [old-1 old-2]", "restore 2 [old-1 old-2]")
	refunds.expect(t, "refund")
}

func TestAServedCallOutlastsAKillOfTheNode(t *testing.T) {
	node := nodetest.Start(t)
	c := client.New(node.Address)
	id := leaveRefund(t, c)
	var log ledger
	started, restarted := make(chan bool, 10), make(chan struct{})
	serve(t, c, client.WithTools(deferred(func(context.Context) error { started <- true; <-restarted; log.add("refund"); return nil })))
	<-started
	node.Restart()
	close(restarted)
	nodetest.Await(t, "the delivery", func() bool {
		story, err := c.Inspect(t.Context(), id)
		require.NoError(t, err)
		for _, effect := range story.Undelivered {
			require.False(t, effect.Parked, effect.Error)
		}
		return len(story.Undelivered) == 0
	})
	log.expect(t, "refund")
}

func TestServeRunsCallsSideBySideAndOnceThoughRepliesAreLost(t *testing.T) {
	c := client.New(address)
	ids := []string{leaveRefund(t, c), leaveRefund(t, c), leaveRefund(t, c)}
	var log ledger
	meet := barrier(3)
	serve(t, lossy(t), client.WithAgent(t.Name()), client.WithTools(deferred(func(ctx context.Context) error { log.add("refund"); return meet(ctx) })))
	for _, id := range ids {
		awaitSettled(t, c, id, "COMMITTED")
	}
	log.expect(t, "refund", "refund", "refund")
}

func TestAStoppedServerFinishesItsCallAndTakesNoOther(t *testing.T) {
	c := client.New(address)
	refund, late := leaveRefund(t, c), leaveStep(t, c, t.Name())
	var log ledger
	started, finish := make(chan struct{}), make(chan struct{})
	stop := serve(t, c, client.WithAgent(t.Name()), client.WithTools(log.reprice(), deferred(func(ctx context.Context) error {
		close(started)
		<-finish
		return ctx.Err()
	})))
	<-started
	go stop()
	time.Sleep(4 * time.Second) // longer than the node waits for a server that does not ask
	assert.False(t, rollBack(t, c, late))
	close(finish)
	stop()
	awaitSettled(t, c, refund, "COMMITTED")
	log.expect(t)
}

func TestServeKeepsToItsAgent(t *testing.T) {
	var log ledger
	c := client.New(address)
	serve(t, c, client.WithAgent(t.Name()), client.WithTools(log.reprice()))
	mine, theirs := leaveStep(t, c, t.Name()), leaveStep(t, c, "another")
	rollBack(t, c, mine)
	awaitSettled(t, c, mine, "ROLLED_BACK")
	assert.False(t, rollBack(t, c, theirs))
	log.expect(t, "restore 2 [old-1 old-2]")
}

func TestATurnWithoutAFunctionLeavesItsUndoToAServer(t *testing.T) {
	var log ledger
	c := client.New(address)
	id := leaveStep(t, c, t.Name())
	tx := open(t, id)
	require.ErrorAs(t, tx.Rollback(t.Context(), ""), new(*client.ResidueError))
	tx.Detach()
	serve(t, c, client.WithAgent(t.Name()), client.WithTools(log.reprice()))
	awaitSettled(t, c, id, "ROLLED_BACK")
	log.expect(t, "restore 2 [old-1 old-2]")
}

func TestServeSaysWhyItCannot(t *testing.T) {
	ctx, c, tools := t.Context(), client.New(address), client.WithTools(new(ledger).reprice())
	assert.ErrorContains(t, c.Serve(ctx, client.WithTools(lookUp(nil))), "nothing to serve")
	assert.ErrorContains(t, c.Serve(ctx, tools, client.WithID("one")), "only by agent")
	guarded := nodetest.Start(t, "--token", "correct-horse-9")
	assert.Equal(t, connect.CodeUnauthenticated, connect.CodeOf(client.New(guarded.Address).Serve(ctx, tools)))
}
