package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
)

func begin(t *testing.T, opts ...client.TxOption) *client.Tx {
	tx, err := client.New(address).Begin(t.Context(), opts...)
	require.NoError(t, err)
	t.Cleanup(tx.Close)
	return tx
}

func TestParallelCallsQueue(t *testing.T) {
	var log ledger
	tx := begin(t, client.WithTools(log.tool("a", nil)))
	var calls sync.WaitGroup
	for i := range 8 {
		calls.Go(func() {
			_, err := tx.Call(t.Context(), fmt.Sprint("call-", i%4), "a", nil)
			assert.NoError(t, err)
		})
	}
	calls.Wait()
	log.expect(t, "do a", "do a", "do a", "do a")

	results, err := tx.Batch(t.Context(), client.BatchStep{Tool: "a"}, client.BatchStep{Tool: "no.such"})
	assert.Equal(t, "unknown_tool", requireFailure(t, err).Category)
	require.Len(t, results, 1)
	assert.EqualValues(t, 5, results[0].StepId)
}

func TestRollbacks(t *testing.T) {
	var log ledger
	ctx, tx := t.Context(), begin(t, client.WithTools(log.tool("a", nil), log.tool("b", nil)))
	_, err := tx.Batch(ctx, client.BatchStep{Tool: "a"}, client.BatchStep{Tool: "b"})
	require.NoError(t, err)
	require.Error(t, tx.RollbackTo(ctx, 0, ""))
	require.NoError(t, tx.RollbackTo(ctx, 2, ""))
	again, err := tx.Step(ctx, "b", nil)
	require.NoError(t, err)
	assert.EqualValues(t, 2, again.StepId)

	require.NoError(t, tx.Rollback(ctx, "first"))
	require.NoError(t, tx.Rollback(ctx, "second"))
	log.expect(t, "do a", "do b", "undo b", "do b", "undo b", "undo a")
}

func TestTransactUndoesAfterCancelAndPanic(t *testing.T) {
	var log ledger
	c, tools := client.New(address), client.WithTools(log.tool("a", nil))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	assert.PanicsWithValue(t, "boom", func() {
		_ = c.Transact(ctx, func(tx *client.Tx) error { _, _ = tx.Step(ctx, "a", nil); panic("boom") }, tools)
	})
	err := c.Transact(ctx, func(tx *client.Tx) error { _, err := tx.Step(ctx, "a", nil); cancel(); return err }, tools)
	assert.ErrorIs(t, err, context.Canceled)
	log.expect(t, "do a", "undo a", "do a", "undo a")
}

func TestDeferredFunctionRunsAfterCommit(t *testing.T) {
	var log ledger
	mail := log.tool("mail", nil)
	mail.Undo, mail.Deferred = nil, true
	tx := begin(t, client.WithTools(mail))
	_, err := tx.Step(t.Context(), "mail", nil)
	require.NoError(t, err)
	log.expect(t)
	committed, err := tx.Commit(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 1, committed.EffectsDispatched)
	log.expect(t, "do mail")
}

func TestArgumentsKeepTheirDigitsOrAreExplained(t *testing.T) {
	type arguments struct {
		Any   any
		Count int
	}
	ctx, tx := t.Context(), begin(t, client.WithTools(client.Func[arguments, any]{
		Name: "echo", ReadOnly: true,
		Do: func(_ context.Context, args arguments) (any, error) { return args.Any, nil },
	}))
	result, err := tx.Step(ctx, "echo", arguments{Any: int64(9007199254740993)})
	require.NoError(t, err)
	var got any
	require.NoError(t, result.Decode(&got))
	assert.Equal(t, json.Number("9007199254740993"), got)

	_, err = tx.Step(ctx, "echo", `{"Count": "three"}`, client.ReportOnly())
	assert.Contains(t, requireFailure(t, err).Text, "Count")
	_, err = tx.Step(ctx, "echo", json.RawMessage(`{"Count": `), client.ReportOnly())
	assert.Equal(t, "malformed_json", requireFailure(t, err).Category)
}

func TestLargeOutputComesWhole(t *testing.T) {
	large := strings.Repeat("é", 5<<19)
	tx := begin(t, client.WithTools(client.Func[struct{}, string]{
		Name: "large", ReadOnly: true,
		Do: func(context.Context, struct{}) (string, error) { return large, nil },
	}))
	result, err := tx.Step(t.Context(), "large", nil)
	require.NoError(t, err)
	var got string
	require.NoError(t, result.Decode(&got))
	assert.True(t, got == large, "got %d bytes", len(got))
}

func TestToolNeedsOneKind(t *testing.T) {
	for want, spoil := range map[string]func(*client.Func[struct{}, string]){
		"no Do":                  func(f *client.Func[struct{}, string]) { f.Do = nil },
		"how it is taken back":   func(f *client.Func[struct{}, string]) { f.Undo = nil },
		"more than one":          func(f *client.Func[struct{}, string]) { f.ReadOnly = true },
		"UndoByKey and no Undo":  func(f *client.Func[struct{}, string]) { f.Undo, f.Irreversible, f.UndoByKey = nil, true, true },
		"has a negative Timeout": func(f *client.Func[struct{}, string]) { f.Timeout = -1 },
	} {
		tool := new(ledger).tool("a", errors.New("not run"))
		spoil(&tool)
		_, err := client.New(address).Begin(t.Context(), client.WithTools(tool))
		assert.ErrorContains(t, err, want)
	}
}
