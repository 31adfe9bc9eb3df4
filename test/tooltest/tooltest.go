// Package tooltest holds the conformance suite that every kind of tool passes,
// and helpers for tests that start from a tools file.
package tooltest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/config/toolsfile"
)

// Write saves text as a tools file and returns its path.
func Write(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "tools.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Load loads text as a tools file, which is closed when the test ends.
func Load(t testing.TB, deps toolsfile.Deps, text string) *toolsfile.File {
	t.Helper()
	file, err := toolsfile.Load(t.Context(), Write(t, text), deps)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	return file
}

// Call is a do with these arguments, the key "key-1" and the undo key "undo-1".
func Call(args string) tools.Call {
	return tools.Call{Phase: tools.PhaseDo, ID: rand.Text(), Key: "key-1", UndoKey: "undo-1", Args: json.RawMessage(cmp.Or(args, "{}"))}
}

// Undo is the undo of Call(args), which had this result.
func Undo(args string, result json.RawMessage) tools.Call {
	call := Call(args)
	call.Phase, call.Result = tools.PhaseUndo, result
	return call
}

// Try makes one try, with time to spare.
func Try(action tools.Action, call tools.Call) tools.Result {
	return TryFor(20*time.Second, action, call)
}

// TryFor makes one try with a timeout.
func TryFor(timeout time.Duration, action tools.Action, call tools.Call) tools.Result {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return action.Run(ctx, call).For(call)
}

// ClosedAddress is a loopback address that the test has just stopped listening on.
func ClosedAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}
