//go:build unix

package repository

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

// duringUndo keeps one good command, and returns the undo of a second once that has begun to put files back.
func (w *world) duringUndo() (undo *exec.Cmd, output *bytes.Buffer, want map[string]string) {
	for i := range 600 {
		w.write(fmt.Sprintf("src/%d/file", i), fmt.Sprint(i))
	}
	w.agenttx(0, "exec", "--", "sh", "-c", "echo good > work")
	want = w.tree()
	w.agenttx(0, "exec", "--", "rm", "-r", "src")
	undo, output = w.command(w.Binary, "undo"), &bytes.Buffer{}
	undo.Stdout, undo.Stderr = output, output
	require.NoError(w.t, undo.Start())
	require.Eventually(w.t, func() bool { _, err := os.Stat(w.path("src")); return err == nil }, nodetest.Patience, time.Millisecond)
	return undo, output, want
}

func TestAnUndoOutlastsItsTerminal(t *testing.T) {
	w := start(t)
	undo, output, want := w.duringUndo()
	_ = undo.Process.Signal(syscall.SIGHUP)
	require.NoError(t, undo.Wait(), output)
	require.Equal(t, want, w.tree())
	w.agenttx(0, "redo")
	require.NoDirExists(t, w.path("src"))
}

func TestAnUndoOutlastsItsNode(t *testing.T) {
	w := start(t)
	undo, output, want := w.duringUndo()
	w.Kill()
	t.Cleanup(func() { w.agenttx(0, "stop") })
	require.NoError(t, undo.Wait(), output)
	require.Equal(t, want, w.tree())
	w.agenttx(0, "redo")
	require.NoDirExists(t, w.path("src"))
}

func TestRunningAKilledUndoAgainTakesNoEarlierWork(t *testing.T) {
	w := start(t)
	undo, _, want := w.duringUndo()
	require.NoError(t, undo.Process.Kill())
	require.Error(t, undo.Wait())
	require.Contains(t, w.agenttx(3, "undo"), "was cut off")
	require.Equal(t, want, w.tree())

	w.agenttx(0, "exec", "--", "rm", "src/1/file")
	w.agenttx(0, "undo")
	require.Equal(t, want, w.tree())
}

func TestAnUndoThatChangesNothingPromisesNoRedo(t *testing.T) {
	w := start(t)
	w.agenttx(0, "exec", "--", "sh", "-c", "echo made > a")
	w.write("a", "mine\n")
	require.Contains(t, w.agenttx(0, "undo", "--keep"), "No file was changed")
}
