package folder

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The store's answer can wait for a write that asks the keeper for changes.
func TestTidyLetsChangesBeReadWhileItAsksAboutATransaction(t *testing.T) {
	s := newScene(t, "a", "0\n")
	s.begin("step")
	require.NoError(t, s.Tidy(time.Time{}, func(string) (open, kept bool) {
		require.True(t, s.mu.TryLock())
		s.mu.Unlock()
		return true, true
	}))
}
