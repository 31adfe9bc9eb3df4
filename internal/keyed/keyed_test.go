package keyed

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestTurnsComeInOrderAndLeaveNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks[[]int]
		first := locks.Join("k")
		require.NoError(t, first.Wait(t.Context()))
		impatient, giveUp := context.WithCancel(t.Context())
		for i, ctx := range []context.Context{t.Context(), impatient, t.Context(), t.Context()} {
			place := locks.Join("k")
			require.Equal(t, i+1, place.Ahead)
			go func() {
				defer place.Leave()
				if place.Wait(ctx) == nil {
					*place.State = append(*place.State, i)
				}
			}()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		require.False(t, locks.Busy("other"))

		first.Leave()
		synctest.Wait()
		require.Equal(t, []int{0, 2, 3}, *first.State)
		require.False(t, locks.Busy("k"))
	})
}
