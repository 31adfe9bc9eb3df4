package rig

import (
	"encoding/json"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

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
	nodetest.Await(n.t, id+" to be "+status, func() bool { return n.Inspect(id).Status == status })
}

// AwaitEnd waits until a transaction has ended in a way, with nothing left to undo or deliver.
func (n *Node) AwaitEnd(id, outcome string) {
	n.t.Helper()
	n.AwaitStatus(id, outcome)
	nodetest.Await(n.t, id+" to have nothing left", func() bool {
		state := n.Inspect(id)
		return len(state.Residue)+len(state.Undelivered) == 0
	})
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
