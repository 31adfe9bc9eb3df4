package e2e

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestAStartThatCannotSucceedPrintsOneLineThatSaysWhatToDo(t *testing.T) {
	w := shared(t)
	taken := w.services.Listener.Addr().String()
	_, takenPort, _ := net.SplitHostPort(taken)
	badTools := filepath.Join(t.TempDir(), "tools.yaml")
	require.NoError(t, os.WriteFile(badTools, []byte("tools: []\n\nchanels: {}\n"), 0o600))

	for _, c := range []struct{ flag, value, want string }{
		{"--listen-addr", taken, "--listen-addr"},
		{"--temporal-port", takenPort, "--temporal-port"},
		{"--ui-port", takenPort, "--ui-port"},
		{"--data-dir", w.DataDir, "in use by another agenttx"},
		{"--data-dir", badTools, "--data-dir"},
		{"--fs-root", badTools, "--fs-root"},
		{"--outbox-path", t.TempDir(), "--outbox-path"},
		{"--max-local-depth", "17", "max-local-depth"},
		{"--log-format", "xml", "log-format"},
		{"--task-queue", strings.Repeat("q", 242), "the limit is 241"},
		{"--tools-file", badTools, "tools.yaml:3"},
	} {
		t.Run(c.flag, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			// Server flags alone run a node, as serve does.
			cmd := exec.CommandContext(ctx, nodetest.Binary(t),
				"--data-dir", t.TempDir(), "--listen-addr", "127.0.0.1:0", "--temporal-port", "0", "--ui-port", "0", c.flag, c.value)
			output, _ := cmd.CombinedOutput()
			require.Positive(t, cmd.ProcessState.ExitCode(), "%s", output)
			require.Regexp(t, "^[^\n]+\n$", string(output))
			require.Contains(t, string(output), c.want)
		})
	}
}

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
