package client_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
)

// shop's tools return and record their one argument. Only cus_17 can be billed.
func (l *ledger) shop() client.TxOption {
	type arguments = map[string]string
	tool := func(name, argument string) client.Tool {
		return client.Func[arguments, string]{
			Name: name,
			Do: func(_ context.Context, args arguments) (string, error) {
				if name == "bill" && args[argument] != "cus_17" {
					return "", fmt.Errorf("customer_id '%s' not found", args[argument])
				}
				l.add(name, args[argument])
				return args[argument], nil
			},
			Undo: func(_ context.Context, _ arguments, result string) error { l.add("undo", result); return nil },
		}
	}
	return client.WithTools(tool("pick", "customer_id"), tool("ship", "item"), tool("bill", "customer_id"))
}

func customer(id string) object { return object{"customer_id": id} }

func redo(id string, updateCopies bool) object {
	return object{"step": 1, "tool": "pick", "arguments": customer(id), "update_copies": updateCopies}
}

func call(t *testing.T, tx *client.Tx, id, tool string, args any) client.Result {
	t.Helper()
	result, err := tx.Call(t.Context(), id, tool, args)
	require.NoError(t, err)
	return result
}

// slip picks a wrong customer, which shows at step 3.
func slip(t *testing.T, tx *client.Tx, billed string) *client.StepError {
	call(t, tx, "1", "pick", customer("cus_71"))
	call(t, tx, "2", "ship", `{"item": "lamp"}`)
	_, err := tx.Call(t.Context(), "3", "bill", customer(billed))
	return requireFailure(t, err)
}

func TestGuessIsOfferedAndRedoStepTakesItUp(t *testing.T) {
	var log ledger
	tx := begin(t, log.shop())
	failed := slip(t, tx, "cus_71")
	assert.True(t, failed.Reply.CauseIsGuess)
	assert.EqualValues(t, 1, failed.Reply.Offer.GetReplaces())
	assert.Contains(t, failed.Content(), "redo_step")
	log.expect(t, "pick cus_71", "ship lamp")

	assert.Equal(t, []string{
		`Step 1 succeeded: "cus_17"`,
		`Step 2 (ship "lamp") was replayed: "lamp"`,
		`Step 3 (bill "cus_17") was replayed: "cus_17"`,
	}, strings.Split(call(t, tx, "4", "redo_step", redo("cus_17", true)).Content(), "\n")[:3])
	log.expect(t, "pick cus_71", "ship lamp", "undo lamp", "undo cus_71", "pick cus_17", "ship lamp", "bill cus_17")
}

func TestProgramReplacesAStep(t *testing.T) {
	var log ledger
	ctx, tx := t.Context(), begin(t, log.shop())
	_, err := tx.Batch(ctx,
		client.BatchStep{Tool: "pick", Args: customer("cus_71")},
		client.BatchStep{Tool: "bill", Args: customer(client.Ref(1))},
	)
	require.EqualValues(t, 2, requireFailure(t, err).Reply.NextStepId)
	_, err = tx.Step(ctx, "bill", customer("cus_71"))
	require.EqualValues(t, 2, requireFailure(t, err).Reply.NextStepId)

	_, err = tx.Step(ctx, "pick", customer("cus_17"), client.Replaces(1), client.UpdateCopies())
	require.NoError(t, err)
	next, err := tx.Step(ctx, "ship", `{"item": "lamp"}`)
	require.NoError(t, err)
	assert.EqualValues(t, 3, next.StepId)
	log.expect(t, "pick cus_71", "undo cus_71", "pick cus_17", "bill cus_17", "ship lamp")
}

func TestRefusedCallsAreForTheModel(t *testing.T) {
	var log ledger
	tx := begin(t, log.shop())
	call(t, tx, "1", "pick", customer("cus_71"))
	call(t, tx, "2", "ship", `{"item": "lamp"}`)
	_, err := tx.Call(t.Context(), "3", "", nil)
	assert.Contains(t, requireFailure(t, err).Content(), "This call was not run: ")
	_, err = tx.Call(t.Context(), "4", "redo_step", redo("cus_17", false))
	assert.Regexp(t, `(?s)^This call was not run: .*ship "lamp"`, requireFailure(t, err).Content())
	log.expect(t, "pick cus_71", "ship lamp")
	assert.Len(t, call(t, tx, "5", "redo_step", redo("cus_17", false)).Replayed, 1)
}

func TestUnfinishedRepairIsNotCommitted(t *testing.T) {
	ctx, tx := t.Context(), begin(t, new(ledger).shop())
	_ = slip(t, tx, "cus_71")
	stopped := call(t, tx, "4", "redo_step", redo("cus_17", false))
	assert.Contains(t, stopped.ReplayStopped, "cus_71")
	_, err := tx.Commit(ctx)
	require.Equal(t, connect.CodeFailedPrecondition, connect.CodeOf(err))

	require.NoError(t, tx.RollbackTo(ctx, stopped.NextStepId, "no bill is needed"))
	committed, err := tx.Commit(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 2, committed.StepsCommitted)
}

func TestFailureInAReplayKeepsTheOutputOfTheRepair(t *testing.T) {
	tx := begin(t, new(ledger).shop())
	assert.False(t, slip(t, tx, client.Ref(1)).Reply.CauseIsGuess)
	_, err := tx.Call(t.Context(), "4", "redo_step", redo("cus_72", false))
	assert.Regexp(t, `^Step 1 succeeded: "cus_72"\nStep 2 \(ship "lamp"\) was replayed: "lamp"\nStep 3 `, requireFailure(t, err).Content())
}

func TestAnyIDRunsOnceThoughRepliesAreLost(t *testing.T) {
	var log ledger
	tx, err := lossy(t).Begin(t.Context(), log.shop())
	require.NoError(t, err)
	defer tx.Close()
	var contents []string
	for i, id := range []string{"a", "a", "a", "", "", "\xff" + strings.Repeat("s", 900)} {
		contents = append(contents, call(t, tx, id, "ship", object{"item": "xxyzzz"[i : i+1]}).Content())
	}
	log.expect(t, "ship x", "ship y", "ship z", "ship z", "ship z")
	assert.Equal(t, `Step 1 succeeded: "x"`, contents[0])
	assert.Regexp(t, `^Step 1 returned earlier: "x"\n`, contents[1])
}

func TestLargeOutputOfARepairIsFoundThoughItsReplayFails(t *testing.T) {
	ctx, tx := t.Context(), begin(t, new(ledger).shop(), client.WithTools(client.Func[struct{}, string]{
		Name: "large", ReadOnly: true,
		Do: func(context.Context, struct{}) (string, error) { return strings.Repeat("a", 5<<20), nil },
	}))
	_ = slip(t, tx, "nobody")
	_, err := tx.Call(ctx, "4", "large", nil, client.Replaces(2))
	assert.Equal(t, 5<<20, strings.Count(requireFailure(t, err).Reply.OutputJson, "a"))
}

func TestModelHasOnlyTheGivenTools(t *testing.T) {
	names := func(tx *client.Tx) (names []string) {
		tools, err := tx.Tools(t.Context())
		require.NoError(t, err)
		for _, tool := range tools {
			names = append(names, tool.Name)
		}
		return slices.Sorted(slices.Values(names))
	}
	assert.Contains(t, names(begin(t)), "kv_put")
	assert.Empty(t, names(begin(t, client.WithTools())))

	tx := begin(t, client.WithTools(client.NodeTool("kv.list")), new(ledger).shop())
	assert.Equal(t, []string{"bill", "kv_list", "pick", "redo_step", "ship", "undo_step"}, names(tx))
	call(t, tx, "1", "kv_list", "null")
	_, err := tx.Call(t.Context(), "2", "kv.put", item{"k", 1})
	assert.Equal(t, "unknown_tool", requireFailure(t, err).Category)
	assert.Equal(t, "mine", put(t, tx, "mine"))
}
