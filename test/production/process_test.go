//go:build external || compose

package production

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// background runs a program until stop, or the end of the test, sends it a signal.
func background(t *testing.T, cmd *exec.Cmd, signal os.Signal) (stop func()) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	stop = sync.OnceFunc(func() { _, _, _ = cmd.Process.Signal(signal), cmd.Wait(), log.Close() })
	t.Cleanup(func() {
		if stop(); t.Failed() {
			output, _ := os.ReadFile(log.Name())
			t.Logf("%s:\n%s", cmd.Path, output[max(len(output)-2<<10, 0):])
		}
	})
	return stop
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, text)
	return string(text)
}
