// Package nodetest runs the real agenttx binary for tests, which then need not link a Temporal server.
package nodetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/servers"
)

// Full reports whether large scenarios run at their full size.
func Full() bool { return os.Getenv("AGENTTX_FULL") != "" }

// Scale is n if Full, and a hundredth of it otherwise.
func Scale(n int) int {
	if Full() {
		return n
	}
	return max(n/100, 1)
}

// Patience is how long a test waits for what must happen. It is far more than
// anything needs, so that a busy machine fails no test.
const Patience = 3 * time.Minute

// Await polls until a condition holds.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// Root is the repository's top folder.
func Root() string { return servers.Root() }

// Binary is the path of agenttx, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := servers.Binary("")
	require.NoError(t, err)
	// Each time, since go test does not see what TestMain looks at.
	require.NoError(t, DependOn(Root(), "*.go"))
	return path
}

// DependOn looks at the source files below dir whose names match pattern, since
// go test keeps a result until a file that the test has looked at changes.
func DependOn(dir, pattern string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && (name[0] == '.' || slices.Contains([]string{"node_modules", "__pycache__", "build", "dist"}, name)) {
			return filepath.SkipDir
		}
		matches, err := filepath.Match(pattern, name)
		if matches {
			_, err = os.Stat(path)
		}
		return err
	})
}

// FreeAddress is a loopback host and port that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := servers.FreeAddress()
	require.NoError(t, err)
	return address
}
