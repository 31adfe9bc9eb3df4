package production

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

const chat = `effect.stage {"channel":"chat","payload":{}}`

func backUp(t *testing.T, node *nodetest.Node) (file string) {
	file = filepath.Join(t.TempDir(), "backup.tar.gz")
	mustRun(t, "backup", file, "--data-dir", node.DataDir)
	return file
}

// restored returns a node like the original, on a restored folder. It has not been started.
func restored(t *testing.T, original *nodetest.Node, file string, flags ...string) *nodetest.Node {
	node := nodetest.New(t, original.Flags...)
	node.Cluster, node.TaskQueue = original.Cluster, original.TaskQueue
	mustRun(t, append([]string{"restore", file, "--data-dir", node.DataDir}, flags...)...)
	return node
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	air := newAirline(t)
	air.answers("/chat", always(http.StatusTooManyRequests))
	original := nodetest.Start(t, "--tools-file", air.toolsFile)
	api, large := dial(t, original), strings.Repeat("x", 200_000)
	api.open("done", `kv.put {"key":"a","value":[9007199254740993,"`+large+`"]}`, `fs.write {"path":"d/a.txt","contents":"kept"}`, `effect.stage {"channel":"log"}`)
	api.commit("done")
	api.open("private", `kv.put {"key":"b","value":2}`)
	api.open("outside", "book {}")
	api.open("unwanted", "book {}", `fs.write {"path":"d/a.txt","contents":"changed"}`)
	api.open("staged", chat)
	api.open("undelivered", chat)
	require.NotEmpty(t, api.commit("undelivered").DispatchErrors)

	output, err := agenttx(t, "backup", filepath.Join(t.TempDir(), "b"), "--data-dir", original.DataDir)
	require.Error(t, err)
	assert.Contains(t, output, "a node is running")
	original.Kill()
	file := filepath.Join(t.TempDir(), "backup.tar.gz")
	assert.Contains(t, mustRun(t, "backup", file, "--data-dir", original.DataDir), "Open transactions: 5.")

	air.answers("/chat", always(http.StatusOK))
	chats := air.count("/chat")
	node := restored(t, original, file)
	store, err := filepath.Glob(filepath.Join(node.DataDir, "store", "*"))
	require.NoError(t, err)
	for _, name := range store {
		info, err := os.Stat(name)
		require.NoError(t, err)
		assert.Less(t, info.Size(), int64(4<<20), "%s was sparse", name)
	}
	node.Restart()
	api = dial(t, node)
	assert.Equal(t, original.Outbox(), node.Outbox())
	assert.Contains(t, api.succeed("private", 2, `kv.get {"key":"a"}`), `[9007199254740993,"`+large+`"]`)
	api.commit("private")
	_, err = api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: "done"})
	assert.Equal(t, connect.CodeAlreadyExists, connect.CodeOf(err))

	state, err := api.GetTransaction(t.Context(), &pb.GetTransactionRequest{TransactionId: "outside"})
	require.NoError(t, err)
	assert.Equal(t, "NEEDS_ATTENTION", state.Status)
	_, err = api.try(t.Context(), "outside", 2, "book {}")
	assert.Equal(t, connect.CodeFailedPrecondition, connect.CodeOf(err))
	_, err = api.CommitTransaction(t.Context(), &pb.CommitTransactionRequest{TransactionId: "outside"})
	assert.Equal(t, connect.CodeFailedPrecondition, connect.CodeOf(err))
	api.resolve(&pb.ResolveTransactionRequest{TransactionId: "outside"})
	api.succeed("outside", 2, "book {}")
	api.commit("outside")

	api.resolve(&pb.ResolveTransactionRequest{TransactionId: "unwanted"})
	undone, err := api.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: "unwanted"})
	require.NoError(t, err)
	assert.True(t, undone.RolledBack)
	text, err := os.ReadFile(filepath.Join(node.Workspace(), "d", "a.txt"))
	require.NoError(t, err)
	assert.Equal(t, "kept", string(text))
	assert.Equal(t, []int{3, 1}, []int{air.count("/book"), air.count("/cancel")})

	assert.Zero(t, api.commit("staged").EffectsDispatched)
	for _, id := range []string{"staged", "undelivered"} {
		assert.True(t, api.inspect(id).Undelivered[0].Parked, id)
	}
	assert.Equal(t, chats, air.count("/chat"))
	api.resolve(&pb.ResolveTransactionRequest{TransactionId: "staged", Drop: true})
	api.resolve(&pb.ResolveTransactionRequest{TransactionId: "undelivered", Retry: true})
	nodetest.Await(t, "the delivery", func() bool { return len(api.inspect("undelivered").Undelivered) == 0 })
	assert.Equal(t, chats+1, air.count("/chat"))
}

// altered is an archive with some bytes of its manifest replaced by as many others.
func altered(t *testing.T, archive []byte, from, to string) (file string) {
	reader, err := gzip.NewReader(bytes.NewReader(archive))
	require.NoError(t, err)
	plain, err := io.ReadAll(reader)
	require.NoError(t, err)
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(bytes.Replace(plain, []byte(from), []byte(to), 1))
	require.NoError(t, errors.Join(err, writer.Close()))
	return save(t, "altered", packed.String())
}

func TestNothingHalfMadePassesForWhole(t *testing.T) {
	t.Parallel()
	original := nodetest.Start(t)
	original.Stop()
	whole, err := exec.Command(nodetest.Binary(t), "backup", "-", "--data-dir", original.DataDir).Output()
	require.NoError(t, err)
	file, target := save(t, "whole", string(whole)), nodetest.New(t)
	damaged := []byte(string(whole))
	damaged[len(damaged)-6] ^= 1

	for _, c := range []struct {
		want string
		args []string
	}{
		{"replaces nothing", []string{"backup", file, "--data-dir", original.DataDir}},
		{"somewhere else", []string{"backup", filepath.Join(original.Workspace(), "b"), "--data-dir", original.DataDir}},
		{"not a node's data folder", []string{"backup", file + "2", "--data-dir", target.DataDir}},
		{"is not empty", []string{"restore", file, "--data-dir", original.DataDir}},
		{"not a backup", []string{"restore", save(t, "text", "hello"), "--data-dir", target.DataDir}},
		{"has format 2", []string{"restore", altered(t, whole, `"format":1`, `"format":2`), "--data-dir", target.DataDir}},
		{"does not hold the store", []string{"restore", altered(t, whole, `"store":`, `"other":`), "--data-dir", target.DataDir}},
		{"cut short", []string{"restore", save(t, "short", string(whole[:len(whole)-1])), "--data-dir", target.DataDir}},
		{"damaged", []string{"restore", save(t, "damaged", string(damaged)), "--data-dir", target.DataDir}},
	} {
		output, err := agenttx(t, c.args...)
		require.Error(t, err, c.want)
		assert.Contains(t, output, c.want)
	}
	beside, err := os.ReadDir(filepath.Dir(file))
	require.NoError(t, err)
	assert.Len(t, beside, 1)

	killed := exec.Command(nodetest.Binary(t), "restore", "-", "--data-dir", target.DataDir)
	input, err := killed.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, killed.Start())
	_, err = input.Write(whole[:len(whole)-1])
	require.NoError(t, err)
	nodetest.Await(t, "the restore to begin", func() bool { _, err := os.Stat(filepath.Join(target.DataDir, "store")); return err == nil })
	require.NoError(t, killed.Process.Kill())
	require.Error(t, killed.Wait())
	assert.Contains(t, refusal(t, target), "did not finish")

	restored(t, original, file).Restart()
}
