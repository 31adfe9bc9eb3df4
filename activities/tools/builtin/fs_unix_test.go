//go:build unix

package builtin

import (
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
)

func (n *node) symlink(name, target string) { require.NoError(n.t, os.Symlink(target, n.path(name))) }

// everyFileTool is a call of each tool that takes one file.
func (n *node) everyFileTool(name string) []*step {
	return []*step{
		n.step("fs.write", writeArgs, name, "new"),
		n.step("fs.edit", `{"path":%s,"old":"x","new":"y"}`, name),
		n.step("fs.read", `{"path":%s}`, name),
		n.step("fs.delete", `{"path":%s}`, name),
	}
}

// linkedNode has a file beside its sandbox, and links that lead in, out and round.
func linkedNode(t *testing.T) *node {
	n := newNode(t, t.TempDir())
	n.plant("../beside", "x", 0o600)
	n.plant("d/e/f", "x", 0o600)
	n.symlink("up", "..")
	n.symlink("out", "../beside")
	n.symlink("dangling-out", "../new")
	n.symlink("absolute", n.path("../beside"))
	n.symlink("loop", "loop")
	n.symlink("to-e", "d/e")
	n.symlink("d/to-f", "../to-e/f")
	return n
}

func TestPathsOutOfTheSandboxAreRefused(t *testing.T) {
	n := linkedNode(t)
	earlier := n.tree()
	for _, name := range []string{n.path("../beside"), n.root + "/../beside", "../beside", "new/../../beside", "../sandbox/d/e/f", "up/beside", "out", "dangling-out", "absolute"} {
		for _, s := range append(n.everyFileTool(name), n.step("fs.list", `{"path":%s}`, name)) {
			if s.tool.Name == "fs.delete" && !strings.Contains(name, "/") {
				continue // the link itself is inside
			}
			result := s.run()
			require.Equal(t, tools.Refused, result.Outcome, name)
			require.Contains(t, result.Error, "leads out of the sandbox")
		}
	}
	require.Equal(t, earlier, n.tree())
}

func TestOnlyRegularFilesAreUsed(t *testing.T) {
	n := linkedNode(t)
	require.NoError(t, syscall.Mkfifo(n.path("fifo"), 0o600))
	earlier := n.tree()
	for name, why := range map[string]string{
		"fifo": "not a regular file", "fifo/f": "file as a folder", "d/e/f/g": "file as a folder", "loop": "too many symbolic links",
		"d": "is a folder", ".": "is a folder", "new/": "is a folder", "a\x00b": "not allowed",
		"new/" + strings.Repeat("x", 256): "too long", strings.Repeat("a/", 600) + "f": "longer than",
	} {
		for _, s := range n.everyFileTool(name) {
			if s.tool.Name != "fs.delete" || name != "d" && name != "." && name != "loop" {
				n.refused(s.run(), "invalid_value path", why)
			}
		}
	}
	n.refused(n.step("fs.list", `{"path":"fifo"}`).run(), "invalid_value path", "file as a folder")
	require.Equal(t, earlier, n.tree())
}

func TestEveryNameOfAFileIsOneLane(t *testing.T) {
	n := linkedNode(t)
	for _, name := range []string{"d/e/f", "./d//e/f", "new/../d/e/f", "to-e/f", "to-e/../e/f", "d/to-f", n.path("d/e/f")} {
		for _, s := range n.everyFileTool(name) {
			require.Equal(t, "d/e/f", s.tool.Lane(tools.Call{Args: s.call.Args}), name)
		}
	}
}

func TestLinksAreFollowedAndKept(t *testing.T) {
	n := linkedNode(t)
	earlier := n.tree()
	s := n.step("fs.write", writeArgs, "d/to-f", "new")
	n.ok(s.run())
	require.Equal(t, "-rw------- new", n.tree()["d/e/f"])
	require.Equal(t, earlier["d/to-f"], n.tree()["d/to-f"])

	// The undo belongs to the file that was written, wherever the link leads by then.
	require.NoError(t, os.Remove(n.path("d/to-f")))
	n.symlink("d/to-f", "elsewhere")
	require.Equal(t, "d/e/f", s.tool.Lane(s.call))
	n.ok(s.undo())
	require.Equal(t, earlier, n.tree())
}

func TestUndoSeesOtherKindsOfOutsideChange(t *testing.T) {
	for name, change := range map[string]func(*node) error{
		"removed": func(n *node) error { return os.RemoveAll(n.path("d")) },
		"folder is now a link": func(n *node) error {
			defer n.symlink("d", "moved")
			return os.Rename(n.path("d"), n.path("moved"))
		},
	} {
		n := newNode(t, t.TempDir())
		n.plant("d/f", "first", 0o640)
		s := n.step("fs.write", writeArgs, "d/f", "ours")
		n.ok(s.run())
		require.NoError(t, change(n))
		changed := n.tree()
		n.refused(s.undo(), "conflict path", "changed from outside")
		require.Equal(t, changed, n.tree(), name)
	}
}

func TestUndoKeepsAModeThatWasSetSince(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.plant("f", "first", 0o640)
	s := n.step("fs.write", writeArgs, "f", "ours")
	n.ok(s.run())
	require.NoError(t, os.Chmod(n.path("f"), 0o400))
	n.ok(s.undo())
	require.Equal(t, "-r-------- first", n.tree()["f"])
}

func TestSetuidFileIsNotReplaced(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.plant("f", "x", 0o700|fs.ModeSetuid)
	n.refused(n.step("fs.write", writeArgs, "f", "y").run(), "permission_denied path", "setuid")
}
