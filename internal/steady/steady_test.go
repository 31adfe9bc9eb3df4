package steady

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestItGoesOnAfterAStepBackAndIsCaughtUpWith(t *testing.T) {
	var c clock
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	require.Equal(t, noon, c.read(noon, 0))

	stepped := func(elapsed time.Duration) time.Time { return c.read(noon.Add(elapsed-time.Hour), elapsed) }
	require.Equal(t, noon.Add(9*time.Second), stepped(10*time.Second))
	require.Equal(t, noon.Add(9*time.Hour), stepped(10*time.Hour))
	require.Equal(t, noon.Add(10*time.Hour), stepped(11*time.Hour))
	require.Zero(t, c.jumped)
	require.Equal(t, noon.Add(24*time.Hour), c.read(noon.Add(24*time.Hour), 11*time.Hour), "a step forward is followed")
	require.Equal(t, noon.Add(24*time.Hour), c.jumped)
}
