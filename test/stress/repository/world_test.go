//go:build unix

// Package repository tests captures, the hooks, undo and redo on real folders, through a real node.
package repository

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// world is a node and a folder.
type world struct {
	*nodetest.Node
	t    *testing.T
	api  *client.Client
	root string
}

func start(t *testing.T, flags ...string) *world {
	w := &world{Node: nodetest.Start(t, flags...), t: t}
	w.api = client.New(w.Address, client.WithResendFor(nodetest.Patience))
	t.Cleanup(w.api.Close)
	return w.another()
}

// another is a new folder on the same node.
func (w *world) another() *world {
	other := *w
	var err error
	other.root, err = filepath.EvalSymlinks(w.t.TempDir())
	require.NoError(w.t, err)
	return &other
}

func (w *world) path(name string) string { return filepath.Join(w.root, name) }

// write takes names and contents in turn.
func (w *world) write(files ...string) {
	w.t.Helper()
	for i := 0; i < len(files); i += 2 {
		require.NoError(w.t, os.MkdirAll(filepath.Dir(w.path(files[i])), 0o755))
		require.NoError(w.t, os.WriteFile(w.path(files[i]), []byte(files[i+1]), 0o644))
	}
}

func (w *world) read(name string) string {
	text, err := os.ReadFile(w.path(name))
	if err != nil {
		return "(none)"
	}
	return string(text)
}

// tree has the mode and contents of all but .git.
func (w *world) tree() map[string]string {
	tree := map[string]string{}
	require.NoError(w.t, filepath.Walk(w.root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Name() == ".git" {
			return fs.SkipDir
		}
		name := strings.TrimPrefix(path, w.root)
		contents, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			contents = w.read(name)
		}
		tree[name] = fmt.Sprintf("%s %q", info.Mode(), contents)
		return nil
	}))
	return tree
}

func (w *world) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = w.root, append(os.Environ(), "AGENTTX_LISTEN_ADDR="+w.Address, "AGENTTX_DATA_DIR="+w.DataDir, "CLAUDE_PROJECT_DIR=")
	return cmd
}

// agenttx requires an exit status, and returns what was printed.
func (w *world) agenttx(status int, args ...string) string {
	w.t.Helper()
	cmd := w.command(w.Binary, args...)
	output, _ := cmd.CombinedOutput()
	require.Equal(w.t, status, cmd.ProcessState.ExitCode(), "%s", output)
	return string(output)
}

func (w *world) sh(script string) {
	w.t.Helper()
	output, err := w.command("sh", "-ec", script).CombinedOutput()
	require.NoError(w.t, err, "%s", output)
}
