package gateway

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
)

// justBegun returns a service whose transaction "tx" has had a change since it was claimed.
func justBegun(t *testing.T, change func(*store.Tx)) *Service {
	db, err := store.Open(store.Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	ticket := &store.Ticket{Transaction: "tx", Run: "run"}
	_, err = db.Claim(ticket, store.Claim{})
	require.NoError(t, err)
	require.NoError(t, db.Apply(ticket, func(tx *store.Tx) error { change(tx); return nil }))
	toolbox, err := activities.NewToolbox(nil, nil, nil)
	require.NoError(t, err)
	return New(t.Context(), Options{Activities: activities.New(t.Context(), activities.Options{Store: db, Toolbox: toolbox})})
}

func TestABeginTakesNoHoldOnWhatWasUsedMeanwhile(t *testing.T) {
	waiting := justBegun(t, func(*store.Tx) {})
	defer waiting.lines.Join("tx").Leave()
	for name, s := range map[string]*Service{
		"a call waits": waiting,
		"held before":  justBegun(t, func(tx *store.Tx) { tx.SetHolder("b") }),
		"rolled back":  justBegun(t, func(tx *store.Tx) { tx.Settle(store.RolledBack, "") }),
		"has a step":   justBegun(t, func(tx *store.Tx) { tx.AppendStep(&record.Entry{Step: 1, Call: &record.Call{}}, tx.NewView()) }),
	} {
		require.False(t, s.holdNew(t.Context(), "tx", "a"), name)
		require.Empty(t, s.callers().Holder("tx"), name)
	}
}

// A begin that is sent again, and its HoldTransaction, can overtake the first one.
func TestALateBeginLeavesItsHolderTheHold(t *testing.T) {
	s := justBegun(t, func(*store.Tx) {})
	require.True(t, s.holdNew(t.Context(), "tx", "a"))
	require.False(t, s.holdNew(t.Context(), "tx", "a"))
	require.Equal(t, "a", s.callers().Holder("tx"))
}
