package client_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
)

type repriced = client.Kept[int, []string]

func (l *ledger) reprice() client.Func[struct{}, repriced] {
	return client.Func[struct{}, repriced]{
		Name: "reprice",
		Do: func(context.Context, struct{}) (repriced, error) {
			l.add("reprice")
			return repriced{Shown: 2, ForUndo: []string{"old-1", "old-2"}}, nil
		},
		Undo: func(_ context.Context, _ struct{}, r repriced) error {
			l.add("restore", r.Shown, r.ForUndo)
			return nil
		},
	}
}

func TestOnlyTheUndoGetsWhatIsKeptForIt(t *testing.T) {
	var log ledger
	tx := begin(t, client.WithTools(log.reprice()))
	assert.Equal(t, "Step 1 succeeded: 2", call(t, tx, "1", "reprice", nil).Content())
	require.NoError(t, tx.Rollback(t.Context(), ""))
	log.expect(t, "reprice", "restore 2 [old-1 old-2]")
	story, err := client.New(address).Inspect(t.Context(), tx.ID())
	require.NoError(t, err)
	assert.NotContains(t, story.String(), "old-1")
}

func TestASagaSeesTheSameOfAKeptInEveryRun(t *testing.T) {
	var log ledger
	id, tool := newID(), log.reprice()
	run := func(end error) error {
		return client.New(address).Run(t.Context(), id, func(tx *client.Saga) error {
			result, err := client.Step(tx, "reprice", client.Action[repriced]{
				Do:   func(ctx context.Context) (repriced, error) { return tool.Do(ctx, struct{}{}) },
				Undo: func(ctx context.Context, r repriced) error { return tool.Undo(ctx, struct{}{}, r) },
			})
			require.NoError(t, err)
			assert.Equal(t, repriced{Shown: 2}, result)
			return end
		})
	}
	require.ErrorIs(t, run(context.Canceled), client.ErrSuspended)
	require.ErrorIs(t, run(errors.New("no")), client.ErrRolledBack)
	log.expect(t, "reprice", "restore 2 [old-1 old-2]")
}

func TestAnUndoIsNotRunWithoutWhatItKeeps(t *testing.T) {
	var log ledger
	id := newID()
	earlier := open(t, id, client.WithTools(client.Func[struct{}, object]{
		Name: "reprice",
		Do:   func(context.Context, struct{}) (object, error) { return object{"rows": 2}, nil },
		Undo: func(context.Context, struct{}, object) error { return nil },
	}))
	step(t, earlier, "reprice", nil)
	earlier.Detach()
	assert.ErrorContains(t, open(t, id, client.WithTools(log.reprice())).Rollback(t.Context(), ""), "before its function returned a Kept")
	log.expect(t)

	_, err := client.New(address).Begin(t.Context(), client.WithTools(client.Func[struct{}, *repriced]{
		Name: "pointer", ReadOnly: true, Do: func(context.Context, struct{}) (*repriced, error) { return &repriced{}, nil },
	}))
	assert.ErrorContains(t, err, "pointer to a Kept")
}

func TestAToolIsCalledDirectlyWithAKey(t *testing.T) {
	assert.Equal(t, "k-1", client.Key(client.ContextWithKey(t.Context(), "k-1")))
	one, another := client.ContextWithKey(t.Context(), ""), client.ContextWithKey(t.Context(), "")
	keys := map[string]bool{"": true}
	for _, key := range []string{client.Key(one), client.Key(one), client.UndoKey(one), client.Key(another)} {
		keys[key] = true
	}
	assert.Len(t, keys, 4)
}
