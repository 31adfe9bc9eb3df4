package client_test

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// leaveOpen takes the steps and suspends the saga.
func leaveOpen(t *testing.T, id string, steps func(*client.Saga) error) {
	t.Helper()
	err := client.New(address).Run(t.Context(), id, func(tx *client.Saga) error { return errors.Join(steps(tx), context.Canceled) })
	require.ErrorIs(t, err, client.ErrSuspended)
}

// interrupt runs the saga until action has begun, as the step after "a".
func interrupt(t *testing.T, id, name string, log *ledger, action client.Action[string]) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	action.Do = func(ctx context.Context) (string, error) {
		cancel()
		<-ctx.Done()
		return "", client.Refused(ctx.Err())
	}
	err := client.New(address).Run(ctx, id, func(tx *client.Saga) error {
		_ = log.saga("a")(tx)
		_, err := client.Step(tx, name, action)
		assert.ErrorIs(t, err, client.ErrSuspended)
		return log.saga("never")(tx)
	})
	require.ErrorIs(t, err, client.ErrSuspended)
	require.ErrorIs(t, err, context.Canceled)
}

func TestOutcomesOfAFunction(t *testing.T) {
	no := errors.New("no")
	for name, test := range map[string]struct {
		do      func(context.Context) (any, error)
		tries   int
		inDoubt bool
	}{
		"unmarked":        {func(context.Context) (any, error) { return nil, no }, 1, false},
		"empty text":      {func(context.Context) (any, error) { return nil, errors.New("") }, 1, false},
		"huge, not UTF-8": {func(context.Context) (any, error) { return nil, errors.New(strings.Repeat("\xffé", 4<<20)) }, 1, false},
		"refused":         {func(context.Context) (any, error) { return nil, client.Refused(context.DeadlineExceeded) }, 1, false},
		"retry":           {func(context.Context) (any, error) { return nil, client.Retry(no) }, 2, false},
		"unknown":         {func(context.Context) (any, error) { return nil, client.Unknown(no) }, 1, true},
		"panic":           {func(context.Context) (any, error) { panic("boom") }, 1, true},
		"timeout":         {func(ctx context.Context) (any, error) { <-ctx.Done(); return nil, no }, 1, true},
		"not JSON":        {func(context.Context) (any, error) { return math.NaN(), nil }, 1, true},
		"too large":       {func(context.Context) (any, error) { return strings.Repeat("x", 9<<20), nil }, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tries := 0
			err := client.New(address).Run(t.Context(), newID(), func(tx *client.Saga) error {
				_, err := client.Step(tx, "step", client.Action[any]{
					Tries: 2, Timeout: 2 * time.Second,
					Do:   func(ctx context.Context) (any, error) { tries++; return test.do(ctx) },
					Undo: func(context.Context, any) error { t.Error("undone without a result"); return nil },
				})
				assert.ErrorAs(t, err, new(*client.StepError))
				return nil
			})
			assert.Equal(t, test.tries, tries)
			if test.inDoubt {
				assert.ErrorAs(t, err, new(*client.ResidueError))
			} else {
				assert.NoError(t, err)
			}
		})
	}
}

func TestMistakesLeaveTheSagaOpen(t *testing.T) {
	var log ledger
	for want, body := range map[string]func(*client.Saga) error{
		`"a" is used twice`:           log.saga("a", "a"),
		`was "a" and is now "b"`:      log.saga("b"),
		`ended before step "a"`:       log.saga(),
		`needs a name`:                log.saga("a", ""),
		`nothing was undone: no disk`: func(*client.Saga) error { return errors.New("no disk") },
		`does not fit its type`: func(tx *client.Saga) error {
			_, err := client.Step(tx, "a", client.Action[int]{ReadOnly: true, Do: func(context.Context) (int, error) { return 0, nil }})
			return err
		},
		`one at a time`: func(tx *client.Saga) error {
			_ = log.saga("a")(tx)
			_, err := client.Step(tx, "outer", client.Action[string]{ReadOnly: true, Do: func(context.Context) (string, error) {
				return client.Step(tx, "inner", log.action("inner", nil))
			}})
			return err
		},
	} {
		id := newID()
		leaveOpen(t, id, new(ledger).saga("a"))
		err := client.New(address).Run(t.Context(), id, body)
		assert.ErrorIs(t, err, client.ErrSuspended)
		assert.ErrorContains(t, err, want)
	}
	log.expect(t)
}

func TestChangedCodeDoesNotSpoilAStepInProgress(t *testing.T) {
	var log ledger
	c, id, idempotent := client.New(address), newID(), log.action("b", nil)
	idempotent.Idempotent = true
	interrupt(t, id, "b", &log, idempotent)
	require.ErrorIs(t, c.Run(t.Context(), id, log.saga("a")), client.ErrChanged)
	require.ErrorIs(t, c.Run(t.Context(), id, log.saga("a", "renamed")), client.ErrChanged)
	require.NoError(t, c.Run(t.Context(), id, func(tx *client.Saga) error {
		_ = log.saga("a")(tx)
		_, _ = client.Step(tx, "b", idempotent)
		return log.saga("c")(tx)
	}))
	log.expect(t, "do a", "do b", "do c")
}

func TestFunctionThatOutlastsAnInterruptKeepsTheHoldAndItsResult(t *testing.T) {
	var log ledger
	c, id := client.New(address), newID()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	slow := log.action("a", nil)
	slow.Do = func(context.Context) (string, error) {
		cancel()
		reply, err := c.HoldTransaction(t.Context(), &pb.HoldTransactionRequest{TransactionId: id, Holder: "other", WaitMs: 1000})
		assert.NoError(t, err)
		assert.False(t, reply.GetHeld())
		return "a", nil
	}
	require.ErrorIs(t, c.Run(ctx, id, func(tx *client.Saga) error { _, err := client.Step(tx, "a", slow); return err }), client.ErrSuspended)
	require.NoError(t, c.Run(t.Context(), id, log.saga("a", "b")))
	log.expect(t, "do b")
}

func TestLostHoldStopsTheFunction(t *testing.T) {
	var delayed atomic.Bool
	c := through(t, func(method string, w http.ResponseWriter, pass func(http.ResponseWriter)) {
		if method == "KeepHold" && delayed.CompareAndSwap(false, true) {
			// Kept from the node for longer than it waits for the first one.
			time.Sleep(3500 * time.Millisecond)
		}
		pass(w)
	})
	t.Parallel()
	id := newID()
	err := c.Run(t.Context(), id, func(tx *client.Saga) error {
		_, _ = client.Step(tx, "a", client.Action[int]{ReadOnly: true, Do: func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}})
		return nil
	})
	require.ErrorIs(t, err, client.ErrHoldLost)

	var log ledger
	require.NoError(t, c.Run(t.Context(), id, log.saga("a")))
	log.expect(t, "do a")
}

func TestInterruptedStepIsUndoneByItsKey(t *testing.T) {
	t.Parallel()
	var log ledger
	id, byKey := newID(), log.action("b", nil)
	byKey.UndoByKey = true
	interrupt(t, id, "b", &log, byKey)

	var undos atomic.Int32
	byKey.Undo = func(ctx context.Context, result string) error {
		assert.Empty(t, result)
		assert.NotEmpty(t, client.Key(ctx))
		assert.NotEqual(t, client.Key(ctx), client.UndoKey(ctx))
		undos.Add(1)
		return nil
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	full := nodetest.Full()
	err := client.New(address).Run(ctx, id, func(tx *client.Saga) error {
		_ = log.saga("a")(tx)
		_, err := client.Step(tx, "b", byKey)
		assert.EqualValues(t, 1, undos.Load())
		if !full {
			time.AfterFunc(time.Second, cancel)
		}
		return err
	})
	log.expect(t, "do a", "do b")
	if full {
		require.NoError(t, err)
		require.EqualValues(t, 2, undos.Load())
	} else {
		require.ErrorIs(t, err, context.Canceled, "it must wait a minute for the second undo")
	}
}

func TestFailedUndoIsTriedAgainByTheNextRun(t *testing.T) {
	var log ledger
	c, id, stuck := client.New(address), newID(), log.action("b", nil)
	body := func(tx *client.Saga) error {
		_ = log.saga("a")(tx)
		_, _ = client.Step(tx, "b", stuck)
		return errors.New("out of stock")
	}
	stuck.Undo = func(context.Context, string) error { return errors.New("the service is down") }
	err := c.Run(t.Context(), id, body)
	require.ErrorIs(t, err, client.ErrSuspended)
	require.ErrorAs(t, err, new(*client.ResidueError))
	require.ErrorContains(t, err, "the service is down")

	stuck = log.action("b", nil)
	err = c.Run(t.Context(), id, body)
	require.ErrorIs(t, err, client.ErrRolledBack)
	require.ErrorContains(t, err, "out of stock")
	log.expect(t, "do a", "do b", "undo a", "undo b")
}

func TestRollbackFromOutside(t *testing.T) {
	c := client.New(address)
	rollBack := func(id string, step uint32) {
		_, err := c.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: id, ToStep: &step, Reason: "called off"})
		require.NoError(t, err)
	}
	t.Run("while nobody runs it", func(t *testing.T) {
		var log ledger
		id := newID()
		leaveOpen(t, id, log.saga("a", "b"))
		rollBack(id, 0)
		err := c.Run(t.Context(), id, log.saga("a", "b", "c"))
		require.ErrorIs(t, err, client.ErrRolledBack)
		require.ErrorContains(t, err, "called off")
		log.expect(t, "do a", "do b", "undo b", "undo a")
	})
	t.Run("while it runs", func(t *testing.T) {
		var log ledger
		err := c.Run(t.Context(), newID(), func(tx *client.Saga) error {
			_ = log.saga("a")(tx)
			rollBack(tx.ID(), 0)
			return log.saga("b")(tx)
		})
		require.ErrorIs(t, err, client.ErrRolledBack)
		log.expect(t, "do a", "undo a")
	})
	t.Run("in part", func(t *testing.T) {
		var log ledger
		id := newID()
		require.ErrorIs(t, c.Run(t.Context(), id, func(tx *client.Saga) error {
			_ = log.saga("a", "b")(tx)
			rollBack(id, 2)
			return nil
		}), client.ErrSuspended)
		require.ErrorContains(t, c.Run(t.Context(), id, log.saga("a", "b")), "agenttx rollback")
		requireStatus(t, id, "ACTIVE")
	})
}

func TestLargeResultIsStoredAndUndone(t *testing.T) {
	large, undone := strings.Repeat("é", 5<<19), false
	body := func(tx *client.Saga) error {
		got, err := client.Step(tx, "large", client.Action[string]{
			Do:   func(context.Context) (string, error) { return large, nil },
			Undo: func(_ context.Context, result string) error { undone = result == large; return nil },
		})
		assert.True(t, got == large, "got %d bytes and %v", len(got), err)
		return errors.New("undo it")
	}
	id := newID()
	leaveOpen(t, id, body)
	require.ErrorIs(t, client.New(address).Run(t.Context(), id, body), client.ErrRolledBack)
	assert.True(t, undone)
}
