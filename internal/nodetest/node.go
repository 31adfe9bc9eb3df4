package nodetest

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const defaultQueue = "agenttx"

// Node is a node's process. It keeps its data folder and its ports across restarts.
type Node struct {
	// Address is the API's, and TemporalAddress and UIURL are as the node printed them.
	Address, TemporalAddress, UIURL string
	DataDir                         string
	// TaskQueue is the node's queue.
	TaskQueue string
	// Cluster is the address of an outside Temporal cluster, or empty for the embedded server.
	Cluster string
	// Binary is run in place of the one built from this checkout.
	Binary string
	// Flags and Env are added to each start.
	Flags, Env []string

	t      testing.TB
	cmd    *exec.Cmd
	output *output
	exited chan struct{}
}

// OutsideCluster is the Temporal cluster that all nodes use, or empty if each embeds its own.
func OutsideCluster() string { return os.Getenv("AGENTTX_TEST_TEMPORAL_ADDRESS") }

// New returns a node that has not been started. It is killed when the test ends.
func New(t testing.TB, flags ...string) *Node {
	n := &Node{t: t, DataDir: filepath.Join(t.TempDir(), "data"), Flags: flags, Address: "127.0.0.1:0", output: &output{}}
	n.TaskQueue = defaultQueue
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
	_, temporalPort, _ := strings.Cut(n.TemporalAddress, ":")
	if temporalPort == "" || n.Cluster != "" {
		temporalPort = "0"
	}
	if n.Binary == "" {
		n.Binary = Binary(n.t)
	}
	args := []string{"serve", "--data-dir", n.DataDir, "--listen-addr", n.Address, "--temporal-port", temporalPort, "--ui-port", "0"}
	if n.TaskQueue != defaultQueue {
		args = append(args, "--task-queue", n.TaskQueue)
	}
	if n.Cluster != "" {
		args = append(args, "--temporal-address", n.Cluster)
	}
	n.cmd = exec.Command(n.Binary, append(args, n.Flags...)...)
	n.output.begin()
	// A developer's own cluster is no place for tests.
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TEMPORAL_") })
	n.cmd.Env, n.cmd.Stdout, n.cmd.Stderr, n.cmd.WaitDelay = append(env, n.Env...), n.output, n.output, time.Second
	require.NoError(n.t, n.cmd.Start())
	cmd, exited := n.cmd, make(chan struct{})
	n.exited = exited
	go func() { _ = cmd.Wait(); close(exited) }()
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
	for deadline := time.Now().Add(2 * time.Minute); !strings.Contains(n.output.latest(), "agenttx is ready"); {
		select {
		case <-n.exited:
			n.t.Fatalf("the node exited:\n%s", n.output.latest())
		case <-time.After(2 * time.Millisecond):
			require.True(n.t, time.Now().Before(deadline), "the node did not get ready")
		}
	}
	for label, into := range map[string]*string{"API": &n.Address, "Temporal": &n.TemporalAddress, "Web UI": &n.UIURL} {
		if found := regexp.MustCompile(`(?m)^  ` + label + ` +(\S+)`).FindStringSubmatch(n.output.latest()); found != nil && *into != found[1] {
			*into = found[1]
		}
	}
}

// Kill ends the process with SIGKILL, if it runs.
func (n *Node) Kill() {
	if n.cmd != nil {
		_ = n.cmd.Process.Kill() // it may have exited
		<-n.exited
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
	require.NoError(n.t, n.cmd.Process.Signal(signal))
}

// Wait returns the exit code and the output of the latest start, once it has exited.
func (n *Node) Wait() (code int, output string) {
	n.t.Helper()
	select {
	case <-n.exited:
	case <-time.After(time.Minute):
		n.t.Fatal("the node did not stop")
	}
	return n.cmd.ProcessState.ExitCode(), n.output.latest()
}

// PID is the process's id.
func (n *Node) PID() int { return n.cmd.Process.Pid }

// Log is everything that the node has printed, over all its starts.
func (n *Node) Log() string {
	n.output.Lock()
	defer n.output.Unlock()
	return string(n.output.text)
}

// Workspace is the default sandbox of the fs tools.
func (n *Node) Workspace() string { return filepath.Join(n.DataDir, "workspace") }

// Outbox returns the lines of the default outbox file.
func (n *Node) Outbox() []string {
	text, err := os.ReadFile(filepath.Join(n.DataDir, "outbox.jsonl"))
	if !os.IsNotExist(err) {
		require.NoError(n.t, err)
	}
	return slices.Collect(strings.Lines(string(text)))
}

type output struct {
	sync.Mutex
	text  []byte
	start int
}

func (o *output) Write(p []byte) (int, error) {
	o.Lock()
	defer o.Unlock()
	o.text = append(o.text, p...)
	return len(p), nil
}

func (o *output) begin() {
	o.Lock()
	defer o.Unlock()
	o.start = len(o.text)
}

func (o *output) latest() string {
	o.Lock()
	defer o.Unlock()
	return string(o.text[o.start:])
}
