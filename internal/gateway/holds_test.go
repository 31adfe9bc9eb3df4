package gateway

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
)

// A begin that is sent again, and its HoldTransaction, can overtake the first one.
func TestALateBeginLeavesItsHolderTheHold(t *testing.T) {
	db, err := store.Open(store.Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer db.Close()
	toolbox, err := activities.NewToolbox(nil, nil, nil)
	require.NoError(t, err)
	s := New(t.Context(), Options{Activities: activities.New(t.Context(), activities.Options{Store: db, Toolbox: toolbox})})
	_, err = db.Claim(&store.Ticket{Transaction: "tx", Run: "run"}, store.Claim{})
	require.NoError(t, err)

	require.True(t, s.holdNew(t.Context(), "tx", "a"))
	require.False(t, s.holdNew(t.Context(), "tx", "a"))
	require.Equal(t, "a", s.callers().Holder("tx"))

	s.callers().Release("tx", "a")
	require.False(t, s.holdNew(t.Context(), "tx", "b"))
	require.Empty(t, s.callers().Holder("tx"))
}
