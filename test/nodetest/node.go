package nodetest

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/servers"
)

const defaultQueue = "agenttx"

// Node is a node's process. It keeps its data folder and its ports across restarts.
type Node struct {
	servers.Addresses
	DataDir string
	// TaskQueue is the node's queue.
	TaskQueue string
	// Cluster is the address of an outside Temporal cluster, or empty for the embedded server.
	Cluster string
	// Binary is run in place of the one built from this checkout.
	Binary string
	// Flags and Env are added to each start.
	Flags, Env []string

	t testing.TB
	// log is the file with the output of every start.
	log     string
	process *servers.Process
}

// OutsideCluster is the Temporal cluster that all nodes use, or empty if each embeds its own.
func OutsideCluster() string { return os.Getenv("AGENTTX_TEST_TEMPORAL_ADDRESS") }

// New returns a node that has not been started. It is killed when the test ends.
func New(t testing.TB, flags ...string) *Node {
	n := &Node{t: t, DataDir: filepath.Join(t.TempDir(), "data"), log: filepath.Join(t.TempDir(), "log"), Flags: flags}
	n.Address, n.TaskQueue = "127.0.0.1:0", defaultQueue
	if OutsideCluster() != "" {
		n.Join(OutsideCluster())
	}
	t.Cleanup(func() {
		n.Kill()
		if t.Failed() {
			log := n.Log()
			t.Logf("the node's output:\n%s", log[max(len(log)-8<<10, 0):])
		}
	})
	return n
}

// Join puts the node on an outside cluster, with a task queue of its own.
func (n *Node) Join(cluster string) { n.Cluster, n.TaskQueue = cluster, "agenttx-"+rand.Text() }

// Start runs a node on free ports, without the web UI, and waits until it is ready.
func Start(t testing.TB, flags ...string) *Node {
	t.Helper()
	n := New(t, flags...)
	n.Restart()
	return n
}

// Launch starts the process and does not wait for it.
func (n *Node) Launch() {
	n.t.Helper()
	if n.Binary == "" {
		n.Binary = Binary(n.t)
	}
	args := []string{"--listen-addr", n.Address}
	if n.TaskQueue != defaultQueue {
		args = append(args, "--task-queue", n.TaskQueue)
	}
	if n.Cluster != "" {
		args = append(args, "--temporal-address", n.Cluster)
	} else if _, port, _ := strings.Cut(n.TemporalAddress, ":"); port != "" {
		args = append(args, "--temporal-port", port)
	}
	cmd := servers.Serve(n.Binary, n.DataDir, append(args, n.Flags...)...)
	cmd.Env = append(cmd.Env, n.Env...)
	process, err := servers.Launch(cmd, n.log)
	require.NoError(n.t, err)
	n.process = process
}

// Restart kills the process if it runs, starts it, and waits until it is ready.
func (n *Node) Restart() {
	n.t.Helper()
	n.Kill()
	n.Launch()
	n.WaitReady()
}

// WaitReady waits for a launched node to print its addresses.
func (n *Node) WaitReady() {
	n.t.Helper()
	require.NoError(n.t, n.process.Await(context.Background(), n.Read))
}

// Kill ends the process with SIGKILL, if it runs.
func (n *Node) Kill() {
	if n.process != nil {
		n.process.Kill()
	}
}

// Stop ends the process with SIGTERM, and requires a clean exit.
func (n *Node) Stop() {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	code, output := n.Wait()
	require.Zero(n.t, code, output)
}

// Signal sends a signal to the process.
func (n *Node) Signal(signal os.Signal) {
	n.t.Helper()
	require.NoError(n.t, n.process.Process.Signal(signal))
}

// Wait returns the exit code and the output of the latest start, once it has exited.
func (n *Node) Wait() (code int, output string) {
	n.t.Helper()
	select {
	case <-n.process.Exited:
	case <-time.After(time.Minute):
		n.t.Fatal("the node did not stop")
	}
	printed, err := n.process.Printed()
	require.NoError(n.t, err)
	return n.process.ProcessState.ExitCode(), string(printed)
}

// PID is the process's id.
func (n *Node) PID() int { return n.process.Process.Pid }

// Log is everything that the node has printed, over all its starts.
func (n *Node) Log() string { return n.contents(n.log) }

// Workspace is the default sandbox of the fs tools.
func (n *Node) Workspace() string { return filepath.Join(n.DataDir, "workspace") }

// Outbox returns the lines of the default outbox file.
func (n *Node) Outbox() []string {
	return slices.Collect(strings.Lines(n.contents(filepath.Join(n.DataDir, "outbox.jsonl"))))
}

// contents is empty for a file that does not exist yet.
func (n *Node) contents(path string) string {
	text, err := os.ReadFile(path)
	if !os.IsNotExist(err) {
		require.NoError(n.t, err)
	}
	return string(text)
}
