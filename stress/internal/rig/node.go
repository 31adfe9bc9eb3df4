package rig

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/internal/nodetest"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Patience is how long a test waits for what must happen. It is far more than
// anything needs, so that a busy machine fails no test.
const Patience = 3 * time.Minute

// Node is a node's process with a client that sends each call once.
type Node struct {
	*nodetest.Node
	API *client.Client
	t   testing.TB
}

// New returns a node that has not been started.
func New(t testing.TB, flags ...string) *Node { return &Node{Node: nodetest.New(t, flags...), t: t} }

// Start returns a node that is ready.
func Start(t testing.TB, flags ...string) *Node {
	t.Helper()
	n := New(t, flags...)
	n.Restart()
	return n
}

// Relaunch kills the node and starts it without waiting. It takes new ports,
// since another program may have taken the old ones.
func (n *Node) Relaunch() {
	n.t.Helper()
	n.Kill()
	n.Address, n.TemporalAddress = "127.0.0.1:0", ""
	n.Launch()
}

// Restart is Relaunch, and then waits for the node and connects to it.
func (n *Node) Restart() {
	n.t.Helper()
	n.Relaunch()
	n.WaitReady()
	n.API = client.New(n.Address, client.WithResendFor(0))
	n.t.Cleanup(n.API.Close)
}

// Step makes a step from a tool and a format for its arguments.
func Step(tool, format string, args ...any) *pb.Step {
	return &pb.Step{ToolName: tool, ArgumentsJson: fmt.Sprintf(format, args...)}
}

// Put is a kv.put of a string.
func Put(key, value string) *pb.Step { return Step("kv.put", `{"key":%q,"value":%q}`, key, value) }

// Write is an fs.write.
func Write(path, contents string) *pb.Step {
	return Step("fs.write", `{"path":%q,"contents":%q}`, path, contents)
}

// Call is a step of one of the service's tools.
func Call(tool, tag string) *pb.Step { return Step(tool, `{"tag":%q}`, tag) }

// Stage is an effect.stage.
func Stage(channel, tag string) *pb.Step {
	return Step("effect.stage", `{"channel":%q,"payload":{"tag":%q}}`, channel, tag)
}

// Tx is a transaction whose calls must succeed.
type Tx struct {
	ID   string
	Next uint32
	node *Node
}

// Begin begins or resumes a transaction, and runs any steps.
func (n *Node) Begin(id string, steps ...*pb.Step) *Tx {
	n.t.Helper()
	reply, err := n.API.BeginTransaction(n.t.Context(), &pb.BeginTransactionRequest{
		TransactionId: id, Policy: &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))},
	})
	require.NoError(n.t, err)
	tx := &Tx{ID: reply.TransactionId, Next: reply.NextStepId, node: n}
	if len(steps) > 0 {
		tx.Run(steps...)
	}
	return tx
}

// Request is the batch that would run steps next.
func (tx *Tx) Request(steps ...*pb.Step) *pb.ExecuteStepsRequest {
	return &pb.ExecuteStepsRequest{TransactionId: tx.ID, StepId: tx.Next, Steps: steps}
}

// Try runs steps and returns the last one's reply, which may be a failure.
func (tx *Tx) Try(steps ...*pb.Step) *pb.ExecuteStepResponse {
	tx.node.t.Helper()
	reply, err := tx.node.API.ExecuteSteps(tx.node.t.Context(), tx.Request(steps...))
	require.NoError(tx.node.t, err)
	tx.Next = reply.NextStepId
	return reply.Results[len(reply.Results)-1]
}

// Run runs steps that must succeed, and returns the last one's output.
func (tx *Tx) Run(steps ...*pb.Step) gjson.Result {
	tx.node.t.Helper()
	last := tx.Try(steps...)
	require.Equal(tx.node.t, pb.StepStatus_STEP_STATUS_SUCCESS, last.Status, last.Message)
	return gjson.Parse(last.OutputJson)
}

// Commit commits.
func (tx *Tx) Commit() *pb.CommitTransactionResponse {
	tx.node.t.Helper()
	reply, err := tx.node.API.CommitTransaction(tx.node.t.Context(), &pb.CommitTransactionRequest{TransactionId: tx.ID})
	require.NoError(tx.node.t, err)
	return reply
}

// Rollback undoes everything. The reply may list residue.
func (tx *Tx) Rollback() *pb.RollbackTransactionResponse {
	tx.node.t.Helper()
	reply, err := tx.node.API.RollbackTransaction(tx.node.t.Context(), &pb.RollbackTransactionRequest{TransactionId: tx.ID})
	require.NoError(tx.node.t, err)
	return reply
}

// Inspect returns a transaction's state and its first step.
func (n *Node) Inspect(id string) *pb.InspectTransactionResponse {
	n.t.Helper()
	reply, err := n.API.InspectTransaction(n.t.Context(), &pb.InspectTransactionRequest{TransactionId: id, PageSize: 1})
	require.NoError(n.t, err)
	return reply
}

// AwaitStatus waits until a transaction has a status.
func (n *Node) AwaitStatus(id, status string) {
	n.t.Helper()
	Await(n.t, id+" to be "+status, func() bool { return n.Inspect(id).Status == status })
}

// AwaitEnd waits until a transaction has ended in a way, with nothing left to undo or deliver.
func (n *Node) AwaitEnd(id, outcome string) {
	n.t.Helper()
	n.AwaitStatus(id, outcome)
	Await(n.t, id+" to have nothing left", func() bool {
		state := n.Inspect(id)
		return len(state.Residue)+len(state.Undelivered) == 0
	})
}

// Await polls until a condition holds.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// EachKey visits the committed keys that have a prefix.
func (n *Node) EachKey(prefix string, visit func(key, value string)) {
	n.t.Helper()
	tx := n.Begin("")
	for after, more := "null", true; more; {
		page := tx.Run(Step("kv.list", `{"prefix":%q,"after":%s,"limit":1000}`, prefix, after))
		for _, item := range page.Get("items").Array() {
			visit(item.Get("key").String(), item.Get("value").String())
		}
		after, more = page.Get("next_after").Raw, page.Get("more").Bool()
	}
	tx.Rollback()
}

// Keys returns every committed key and its value.
func (n *Node) Keys() map[string]string {
	n.t.Helper()
	keys := map[string]string{}
	n.EachKey("", func(key, value string) { keys[key] = value })
	return keys
}

// Files returns the sandbox's files with their contents, and its folders with a slash after their names.
func (n *Node) Files() map[string]string {
	n.t.Helper()
	files, root := map[string]string{}, os.DirFS(n.Workspace())
	require.NoError(n.t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		} else if entry.IsDir() {
			files[path+"/"] = ""
			return nil
		}
		contents, err := fs.ReadFile(root, path)
		files[path] = string(contents)
		return err
	}))
	return files
}

// OutboxTags lists the tags of the outbox's lines, in order.
func (n *Node) OutboxTags() (tags []string) {
	n.t.Helper()
	for _, line := range n.Outbox() {
		require.True(n.t, json.Valid([]byte(line)), "a torn line in the outbox: %s", line)
		tags = append(tags, gjson.Get(line, "payload.tag").String())
	}
	return tags
}

// StoreDir is Badger's folder.
func (n *Node) StoreDir() string { return filepath.Join(n.DataDir, "store") }

// MemoryMB is the node's resident memory, with the pages of files that it has mapped.
func (n *Node) MemoryMB() int {
	n.t.Helper()
	memory, err := (&process.Process{Pid: int32(n.PID())}).MemoryInfo()
	require.NoError(n.t, err)
	return int(memory.RSS / 1e6)
}

// AtMost logs a figure and, at full size, requires it to be within its limit.
// At the small size the machine may be busy with other tests.
func AtMost[N time.Duration | int | float64](t testing.TB, what string, figure, limit N) {
	t.Helper()
	t.Logf("%s: %v (limit %v)", what, figure, limit)
	if nodetest.Full() && figure > limit {
		t.Errorf("%s is over its limit", what)
	}
}
