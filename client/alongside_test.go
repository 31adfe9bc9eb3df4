package client_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// barrier returns a function that waits until n calls of it wait at once.
func barrier(n int32) func(context.Context) error {
	var arrived atomic.Int32
	all := make(chan struct{})
	return func(ctx context.Context) error {
		if arrived.Add(1) == n {
			close(all)
		}
		select {
		case <-all:
			return nil
		case <-ctx.Done():
			arrived.Add(-1)
			return client.Refused(ctx.Err())
		}
	}
}

type numbered struct{ N int }

func lookUp(during func(context.Context) error) client.Func[numbered, int] {
	return client.Func[numbered, int]{
		Name: "look", ReadOnly: true,
		Do: func(ctx context.Context, args numbered) (int, error) { return args.N, during(ctx) },
	}
}

func lookUps(n int) (calls []client.ModelCall) {
	for i := range n {
		calls = append(calls, client.ModelCall{ID: fmt.Sprint("call-", i), Tool: "look", Args: numbered{i}})
	}
	return calls
}

func callAll(t testing.TB, tx *client.Tx, calls ...client.ModelCall) (contents []string) {
	t.Helper()
	answers, err := tx.CallAll(t.Context(), calls)
	require.NoError(t, err)
	for i, answer := range answers {
		require.Equal(t, calls[i].ID, answer.ID)
		contents = append(contents, answer.Content())
	}
	return contents
}

// gate is a write that ends with what is sent to it, and keeps others in the queue until then.
func gate(t *testing.T, opts ...client.TxOption) (tx *client.Tx, enqueue func(func()), end func(error)) {
	ending := make(chan error)
	tx = begin(t, append(opts, client.WithTools(client.Func[struct{}, bool]{
		Name: "gate", Irreversible: true, Timeout: nodetest.Patience,
		Do: func(context.Context, struct{}) (bool, error) { return true, <-ending },
	}))...)
	var calls sync.WaitGroup
	enqueue = func(call func()) {
		before := tx.Queued()
		calls.Go(call)
		nodetest.Await(t, "the call", func() bool { return tx.Queued() > before })
	}
	enqueue(func() { _, _ = tx.Step(t.Context(), "gate", nil) })
	return tx, enqueue, func(err error) { ending <- err; calls.Wait() }
}

func TestCallAllRunsLookUpsTogetherAndOnce(t *testing.T) {
	var runs atomic.Int32
	meet := barrier(5)
	tx, err := lossy(t).Open(t.Context(), newID(), client.WithTools(lookUp(func(ctx context.Context) error { runs.Add(1); return meet(ctx) })))
	require.NoError(t, err)
	defer tx.Detach()
	assert.Equal(t, []string{
		"Step 1 succeeded: 0", "Step 2 succeeded: 1", "Step 3 succeeded: 2", "Step 4 succeeded: 3", "Step 5 succeeded: 4",
	}, callAll(t, tx, lookUps(5)...))
	assert.EqualValues(t, 5, runs.Load())
}

func TestABatchRunsLookUpsTogether(t *testing.T) {
	look := client.BatchStep{Tool: "look"}
	_, err := begin(t, client.WithTools(lookUp(barrier(3)))).Batch(t.Context(), look, look, look)
	require.NoError(t, err)
}

func TestCallsOfSeveralGoroutinesRunTogether(t *testing.T) {
	tx, enqueue, end := gate(t, client.WithTools(lookUp(barrier(5))))
	for i := range 5 {
		enqueue(func() {
			result, err := tx.Call(t.Context(), "", "look", numbered{i})
			assert.NoError(t, err)
			assert.Equal(t, fmt.Sprintf("Step %d succeeded: %d", i+2, i), result.Content())
		})
	}
	end(nil)
}

func TestASerialLookUpRunsByItself(t *testing.T) {
	var running atomic.Int32
	look := lookUp(func(context.Context) error {
		assert.EqualValues(t, 1, running.Add(1))
		time.Sleep(50 * time.Millisecond)
		running.Add(-1)
		return nil
	})
	look.Serial = true
	assert.Len(t, callAll(t, begin(t, client.WithTools(look)), lookUps(3)...), 3)
}

func TestCallAllGoesOnAfterAFailureButNotAfterARewind(t *testing.T) {
	var log ledger
	tx := begin(t, log.shop(), client.WithTools(lookUp(barrier(1))))
	contents := callAll(t, tx,
		client.ModelCall{Tool: "look"},
		client.ModelCall{Tool: ""},
		client.ModelCall{Tool: "look", Args: `{"N": `},
		client.ModelCall{Tool: "ship", Args: object{"item": "lamp"}},
		client.ModelCall{Tool: "undo_step", Args: object{"step": 2}},
		client.ModelCall{Tool: "ship", Args: object{"item": "desk"}},
	)
	assert.Equal(t, "Step 1 succeeded: 0", contents[0])
	assert.Contains(t, contents[1], "This call was not run: ")
	assert.Contains(t, contents[2], "JSON")
	assert.Contains(t, contents[5], "This call was not run: an earlier call took steps back")
	call(t, tx, "", "ship", object{"item": "sofa"})
	log.expect(t, "ship lamp", "undo lamp", "ship sofa")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := tx.CallAll(ended, lookUps(3))
	require.ErrorIs(t, err, context.Canceled)
	commit(t, tx)
}

func TestACommitWaitsForEarlierCallsAndIsRefusedIfOneFails(t *testing.T) {
	for failure, want := range map[error]string{nil: "COMMITTED", client.Refused(assert.AnError): "ACTIVE"} {
		var log ledger
		tx, enqueue, end := gate(t, client.WithTools(log.tool("a", nil)))
		enqueue(func() { _, _ = tx.Call(t.Context(), "", "a", nil) })
		var err error
		enqueue(func() { _, err = tx.Commit(t.Context()) })
		end(failure)
		assert.Equal(t, failure != nil, connect.CodeOf(err) == connect.CodeFailedPrecondition, err)
		requireStatus(t, tx.ID(), want)
		log.expect(t, "do a")
	}
}

func BenchmarkLookUpsOfOneSecond(b *testing.B) {
	look := client.WithTools(lookUp(func(context.Context) error { time.Sleep(time.Second); return nil }))
	tx, err := client.New(address).Begin(b.Context(), look)
	require.NoError(b, err)
	defer tx.Detach()
	for _, n := range []int{1, 5} {
		b.Run(fmt.Sprint("CallAll-", n), func(b *testing.B) {
			for b.Loop() {
				callAll(b, tx, lookUps(n)...)
			}
		})
	}
	b.Run("goroutines-5", func(b *testing.B) {
		for b.Loop() {
			var calls sync.WaitGroup
			for _, call := range lookUps(5) {
				calls.Go(func() {
					_, err := tx.Call(b.Context(), call.ID, call.Tool, call.Args)
					assert.NoError(b, err)
				})
			}
			calls.Wait()
		}
	})
}
