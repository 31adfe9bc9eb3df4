package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

// follow also checks the final state, and that each email left once.
func TestCallsToFinishAPlan(t *testing.T) {
	w := start(t)
	calls := func(steps int, trouble trouble, habit habit) int {
		cost, err := w.follow(t.Context(), steps, trouble, habit)
		require.NoError(t, err)
		require.Equal(t, trouble != hopeless, cost.committed)
		return cost.calls
	}
	for _, steps := range []int{8, 16, 32, 64} {
		require.Equal(t, steps+1, calls(steps, badValue, replays))
		require.Equal(t, steps+1, calls(steps, badValue, copiesAndUpdates))
		require.Equal(t, steps, calls(steps, one503, replays))
	}
	require.Equal(t, 13, calls(8, badValue, resends))
	require.Equal(t, 14, calls(8, badValue, restarts))
	require.Equal(t, 11, calls(8, badValue, copies))
	require.Equal(t, 39, calls(8, hopeless, replays))
}

func TestJumpsOnRandomPlans(t *testing.T) {
	w, plans := start(t), max(nodetest.Scale(2000), 60)
	s, err := w.scoreJumps(t.Context(), 0, plans, fair)
	require.NoError(t, err)
	require.GreaterOrEqual(t, 100*(s.certainRight+s.guessedRight), 95*plans, "%+v", s)
	require.Positive(t, s.certainRight)
	require.Zero(t, s.certainWrong)

	s, err = w.scoreJumps(t.Context(), 0, plans/3, invented)
	require.NoError(t, err)
	require.LessOrEqual(t, 100*s.guessedWrong, 5*plans/3, "guesses in plans that have no cause")
	require.Zero(t, s.certainWrong)
}
