//go:build unix

package repository

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUndoKeepsWorkDoneAfterARefusedCommand(t *testing.T) {
	w := start(t)
	w.write("a", "0\n", "b", "0\n", "c", "0\n")
	h := w.host("one")
	h.prompt("first")
	h.use("Bash", `{"command":"refused"}`)
	w.write("b", "mine\n", "c", "mine\n")
	require.Empty(t, h.bash("echo 1 > a; echo more >> c"))
	h.stop()
	w.agenttx(3, "undo")
	w.agenttx(0, "undo", "--keep")
	require.Equal(t, "0\nmine\nmine\nmore\n", w.read("a")+w.read("b")+w.read("c"))
}
