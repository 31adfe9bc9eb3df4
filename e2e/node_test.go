package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestOpenTransactionsGoOnAfterACleanStop(t *testing.T) {
	w := private(t, "--log-format", "json")
	committed, s := w.begin(t), w.service(t)
	committed.ok(put("done", 1), stage("mail", 1))
	commitReply := committed.commit()
	x := w.begin(t)
	x.fails("unknown_tool", call("no.such.tool", nil))
	x.ok(put("open", "c-404"), write("file", "x"))
	latest := x.request(s.call("book", 1))
	latestReply, before := x.send(latest), x.state()

	// A stop lets a step in progress finish.
	y, slow := w.begin(t), w.service(t)
	interrupted := y.request(slow.call("book", 2))
	_, finish := y.slowStep(slow, interrupted, echo)
	time.AfterFunc(300*time.Millisecond, finish)
	w.Stop()
	w.start()

	requireSame(t, before, x.state())
	requireSame(t, latestReply, x.send(latest))
	requireSame(t, commitReply, committed.commit())
	require.Equal(t, success, y.send(interrupted).Status)
	require.Equal(t, []string{"do 2"}, slow.log())
	y.fails("conflict", write("file", "y"))
	require.Equal(t, "DEPENDENCY_JUMP 1 1", move(x.step(invoice("${steps.1.value}"))))
	require.Equal(t, []string{"do 1", "undo 1"}, s.log())
	require.Equal(t, "absent", w.file(t, "file"))
	require.Equal(t, "1", w.committed(t, "done"))
	require.Len(t, w.Outbox(), 1)

	info, err := os.Stat(w.DataDir)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	for line := range strings.Lines(w.Log()) {
		require.True(t, json.Valid([]byte(line)) || strings.HasPrefix(line, "  ") || strings.HasPrefix(line, "agenttx is ready"), line)
		require.NotContains(t, line, `"ERROR"`)
	}
}

func TestTheNodesSettingsAreTheDefaultsOfItsTransactions(t *testing.T) {
	dir := t.TempDir()
	w := private(t, "--max-local-depth", "0", "--max-global-resets", "0", "--compensation-retries", "1", "--step-timeout-ms", "2000",
		"--fs-root", filepath.Join(dir, "files"), "--outbox-path", filepath.Join(dir, "sent"))
	require.Equal(t, "ABORT 0 0", move(w.begin(t).step(get("missing"))))
	require.Equal(t, "GLOBAL_RESET 0 1", move(w.beginUnder(t, &pb.RollbackPolicy{MaxGlobalResets: new(uint32(1))}).step(get("missing"))))
	w.begin(t).fails("timeout", w.service(t).on("do", hang).call("book", 1))

	x := w.begin(t)
	x.ok(w.service(t).on("undo", reply(500, ""), echo).call("book", 1))
	require.False(t, x.rollback(0).RolledBack)

	w.commitSteps(t, write("a", "x"), stage("mail", 1))
	require.FileExists(t, filepath.Join(dir, "files", "a"))
	require.FileExists(t, filepath.Join(dir, "sent"))
}
