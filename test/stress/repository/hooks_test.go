//go:build unix

package repository

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// host runs the hooks that connect prints, as Claude Code would.
type host struct {
	*world
	settings gjson.Result
	session  string
}

func (w *world) host(session string) *host {
	printed, err := w.command(w.Binary, "connect", "claude-code", "--hooks").Output()
	require.NoError(w.t, err)
	return &host{w, gjson.ParseBytes(printed), session}
}

// fire returns what the user is told.
func (h *host) fire(event, tool, fields string) string {
	h.t.Helper()
	input := fmt.Sprintf(`{"session_id":%q,"transcript_path":"/none.jsonl","cwd":%q,"permission_mode":"default","hook_event_name":%q%s}`, h.session, h.root, event, fields)
	group := h.settings.Get("hooks." + event + ".0")
	require.Regexp(h.t, regexp.MustCompile(group.Get("matcher").Str), tool)
	var output []byte
	var err error
	if hook := group.Get("hooks.0"); hook.Get("type").Str == "command" {
		cmd := h.command("sh", "-c", hook.Get("command").Str)
		cmd.Stdin = strings.NewReader(input)
		output, err = cmd.Output()
	} else {
		response, notSent := http.Post(hook.Get("url").Str, "application/json", strings.NewReader(input))
		require.NoError(h.t, notSent)
		defer response.Body.Close()
		require.Equal(h.t, http.StatusOK, response.StatusCode)
		output, err = io.ReadAll(response.Body)
	}
	require.NoError(h.t, err)
	require.Subset(h.t, []any{"systemMessage"}, gjson.GetBytes(output, "@keys").Value(), "%s", output)
	return gjson.GetBytes(output, "systemMessage").Str
}

func (h *host) prompt(text string) {
	require.Empty(h.t, h.fire("UserPromptSubmit", "", fmt.Sprintf(`,"prompt":%q`, text)))
}

func (h *host) stop() { require.Empty(h.t, h.fire("Stop", "", `,"stop_hook_active":false`)) }

// use fires the hook before a tool, and returns the one after it.
func (h *host) use(tool, input string) (end func(event string) string) {
	fields := fmt.Sprintf(`,"tool_name":%q,"tool_input":%s,"tool_use_id":"toolu_%s"`, tool, input, rand.Text())
	told := h.fire("PreToolUse", tool, fields)
	return func(event string) string {
		return told + h.fire(event, tool, fields+`,"tool_response":{"success":true}`)
	}
}

func (h *host) bash(script string) string {
	end := h.use("Bash", fmt.Sprintf(`{"command":%q,"description":"Do it"}`, script))
	if h.command("sh", "-c", script).Run() != nil {
		return end("PostToolUseFailure")
	}
	return end("PostToolUse")
}

func (h *host) beginWrite(name string) func(string) string {
	return h.use("Write", fmt.Sprintf(`{"file_path":%q,"content":"…"}`, h.path(name)))
}

func TestEachPromptIsUndoneAndRedone(t *testing.T) {
	w := start(t)
	w.write(".gitignore", ".env\nbuild/\n", ".env", "KEY=hunter2\n", "src/a.txt", "1\n2\n3\n4\n", "build/out", "x", "mine.txt", "mine\n")
	h, first := w.host("one"), w.tree()

	h.prompt("add a file")
	end := h.beginWrite("new/deep/b.txt")
	w.write("new/deep/b.txt", "b\n", "mine.txt", "saved meanwhile\n")
	require.Empty(t, end("PostToolUse"))
	h.stop()
	second := w.tree()
	h.prompt("only a question")
	require.Empty(t, h.bash("ls"))
	h.stop()
	h.prompt("clean up")
	require.Empty(t, h.bash("rm -r src .env; exit 1"))
	require.Contains(t, h.bash("rm -r build"), "cannot be undone: build")
	require.Contains(t, h.beginWrite("../elsewhere")("PostToolUse"), "is outside")
	delete(second, "/build")
	delete(second, "/build/out")
	third := w.tree()

	diff := w.agenttx(0, "diff")
	require.Contains(t, diff, `file ".env" (step 1): deleted`)
	require.NotContains(t, diff, "hunter2")
	require.Regexp(t, `(?s)clean up.*bring back +src/a.txt.*CANNOT +build`, w.agenttx(4, "undo"))
	require.Equal(t, second, w.tree())
	w.agenttx(0, "undo")
	require.Equal(t, []string{"(none)", "saved meanwhile\n"}, []string{w.read("new/deep/b.txt"), w.read("mine.txt")})
	require.Len(t, w.tree(), len(first)-2)
	require.Contains(t, w.agenttx(1, "undo"), "no transaction to undo")
	w.agenttx(0, "redo")
	require.Equal(t, second, w.tree())
	w.agenttx(0, "redo")
	require.Equal(t, third, w.tree())
	w.agenttx(1, "redo")
	w.agenttx(0, "undo")
	require.Equal(t, second, w.tree())
}

func TestToolsThatOverlapAreUndoneOnceEach(t *testing.T) {
	w := start(t)
	w.write("a", "0\n", "b", "0\n")
	h, other, first := w.host("one"), w.host("two"), w.tree()
	h.prompt("ours")
	endBash := h.use("Bash", `{"command":"make"}`)
	other.prompt("theirs")
	w.write("a", "1\n")
	endWrite, endOthers := h.beginWrite("a"), other.beginWrite("b")
	w.write("a", "2\n", "b", "theirs\n")
	require.Empty(t, endWrite("PostToolUse")+endOthers("PostToolUse"))
	w.write("a", "3\n")
	w.Restart()
	require.Empty(t, endBash("PostToolUse"))

	list, err := w.api.ListTransactions(t.Context(), &pb.ListTransactionsRequest{Metadata: map[string]string{"session": "one"}})
	require.NoError(t, err)
	w.agenttx(0, "rollback", list.Transactions[0].TransactionId)
	require.Equal(t, "0\ntheirs\n", w.read("a")+w.read("b"))
	w.agenttx(0, "undo")
	require.Equal(t, first, w.tree())
}

func TestWhatFollowsACommandThatNeverEndedIsNotUndoneOnAGuess(t *testing.T) {
	w := start(t)
	w.write("a", "0\n", "b", "0\n")
	h := w.host("one")
	h.prompt("first")
	require.Empty(t, h.bash("echo 1 > a"))
	h.use("Bash", `{"command":"refused"}`)
	w.write("b", "an hour of my own work\n")
	h.prompt("second")
	require.Contains(t, w.agenttx(0, "list"), "COMMITTED")
	require.Regexp(t, "CLASH +b: its command was never seen to end", w.agenttx(3, "undo"))
	w.agenttx(0, "undo", "--keep")
	require.Equal(t, "0\nan hour of my own work\n", w.read("a")+w.read("b"))
}

func TestAClashIsOverwrittenOnlyByForceAndComesBackWithRedo(t *testing.T) {
	w := start(t)
	for _, open := range []bool{true, false} {
		w = w.another()
		w.write("a", "0\n", "b", "0\n")
		w.agenttx(7, "exec", "--id", fmt.Sprint(open), "--", "sh", "-c", "echo 1 > a; exit 7")
		w.agenttx(0, "exec", "--id", fmt.Sprint(open), "--", "sh", "-c", "echo 2 > a; echo 2 > b")
		if !open {
			w.agenttx(0, "commit", "false")
		}
		w.write("a", "mine\n")
		require.Regexp(t, "CLASH +a: the same part", w.agenttx(3, "undo"))
		require.Equal(t, "mine\n2\n", w.read("a")+w.read("b"))
		w.agenttx(0, "undo", "--force")
		require.Equal(t, "0\n0\n", w.read("a")+w.read("b"))
		w.agenttx(0, "redo")
		require.Equal(t, "mine\n2\n", w.read("a")+w.read("b"))
	}
	require.Contains(t, w.agenttx(125, "exec", "--id", "true", "--", "rm", "a"), "was not run")
	require.Contains(t, w.agenttx(125, "exec", "--retention", "1h", "--", "rm", "a"), "--retention")
	require.FileExists(t, w.path("a"))
}

func TestAFolderThatIsNoLongerIgnoredIsNotTakenForNew(t *testing.T) {
	w := start(t)
	w.write(".gitignore", "deps/\n", "deps/lib/x", "x", "src/y", "y")
	first := w.tree()
	for _, script := range []string{"rm .gitignore", "echo src >> .gitignore", `rm -rf "$PWD/src" .gitignore`} {
		w.agenttx(0, "exec", "--", "sh", "-c", script)
		w.agenttx(0, "undo")
		require.Equal(t, first, w.tree(), script)
	}
}

func TestContentsOutlastRetentionWhileAnotherTransactionNeedsThem(t *testing.T) {
	w := start(t, "--retention", "1s")
	w.write("a", "needed")
	w.agenttx(0, "exec", "--id", "open", "--", "rm", "a")
	other := w.another()
	other.write("a", "needed")
	other.agenttx(0, "exec", "--id", "done", "--", "rm", "a")
	other.agenttx(0, "commit", "done")
	nodetest.Await(t, "the details to go", func() bool {
		story, err := w.api.InspectTransaction(t.Context(), &pb.InspectTransactionRequest{TransactionId: "done"})
		return err == nil && story.DetailsRemoved
	})
	time.Sleep(2 * time.Second)
	w.Restart()
	w.agenttx(0, "rollback", "open")
	require.Equal(t, "needed", w.read("a"))
}

func TestAnAgentCanUndoTheTurnBefore(t *testing.T) {
	w := start(t)
	w.write("a", "a")
	h := w.host("one")
	h.prompt("remove it")
	require.Empty(t, h.bash("rm a"))
	h.stop()
	h.prompt("undo that")
	require.Empty(t, h.bash(w.Binary+" undo"))
	require.Equal(t, "a", w.read("a"))

	h.world = w.another()
	require.Contains(t, h.bash("touch elsewhere"), "only what it did in "+w.root)
}

func TestWhatIsMovedOutOfAnIgnoredPlaceIsNeitherRemovedNorShown(t *testing.T) {
	w := start(t)
	w.write(".gitignore", "dist/\n.env\n", "dist/k", "the only copy", ".env", "hunter2")
	w.agenttx(0, "exec", "--", "sh", "-c", "mv dist out; mv .env env.bak")
	require.NotContains(t, w.agenttx(0, "diff"), "hunter2")
	require.Regexp(t, "CLASH +out/k", w.agenttx(3, "undo"))
	w.agenttx(4, "undo", "--keep")
	require.Equal(t, "the only copy, hunter2", w.read("out/k")+", "+w.read(".env"))
}
