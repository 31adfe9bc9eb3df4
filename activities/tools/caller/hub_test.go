package caller

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
)

// holding returns a hub in which "a" holds "tx", and the function that kills it.
func holding(t *testing.T) (*Hub, context.CancelFunc) {
	hub := &Hub{}
	require.True(t, hub.Take(t.Context(), "tx", "a"))
	alive, die := context.WithCancel(t.Context())
	go func() { _ = hub.Keep(alive, "tx", "a") }()
	synctest.Wait()
	return hub, die
}

func offerCall(t *testing.T, run func(context.Context, tools.Call) tools.Result) <-chan tools.Result {
	result := make(chan tools.Result, 1)
	go func() { result <- run(t.Context(), tools.Call{Transaction: "tx", Holder: "a", ID: "try-1"}) }()
	synctest.Wait()
	return result
}

func TestAHoldLastsAsLongAsItIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, die := holding(t)
		patience, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.False(t, hub.Take(patience, "tx", "b"))

		die()
		died := time.Now()
		require.True(t, hub.Take(t.Context(), "tx", "b"))
		require.Equal(t, reconnectGrace, time.Since(died))
		require.ErrorIs(t, hub.Report("tx", "a", "try-1", tools.Result{}), ErrNotHolder)
	})
}

func TestACallComesAgainUntilItIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, _ := holding(t)
		result := offerCall(t, hub.Run)
		require.NoError(t, hub.Report("tx", "a", "an older try", tools.Result{Outcome: tools.Refused}))
		for range 2 {
			call, err := hub.Next(t.Context(), "tx", "a", nil)
			require.NoError(t, err)
			require.Equal(t, "try-1", call.Id)
		}
		require.NoError(t, hub.Report("tx", "a", "try-1", tools.Done(nil)))
		require.Equal(t, tools.OK, (<-result).Outcome)
	})
}

func TestAHoldersDeathIsUnknownOnlyIfItMayHaveBegunTheCall(t *testing.T) {
	for name, want := range map[string]tools.Outcome{"not taken": tools.Retry, "taken": tools.Unknown, "from before a restart": tools.Unknown} {
		synctest.Test(t, func(t *testing.T) {
			hub, die := holding(t)
			run := hub.Run
			if name == "from before a restart" {
				run = hub.Rejoin
			}
			result := offerCall(t, run)
			if name == "taken" {
				_, err := hub.Next(t.Context(), "tx", "a", nil)
				require.NoError(t, err)
			}
			die()
			got := <-result
			require.Equal(t, want, got.Outcome, name)
			require.True(t, got.Interrupted)
		})
	}
}

func TestAHoldThatAStopEndsIsNotReportedAsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, _ := holding(t)
		hub.Drain()
		offerCall(t, hub.Run) // the holder does not ask for it, so the hold ends a second later, while Keep waits
		require.ErrorIs(t, hub.Keep(t.Context(), "tx", "a"), ErrNotHolder)
	})
}
