package toolsfile_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

func read(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	t.Setenv("AIR_TOKEN", "token-12345")
	clean := read(t, "testdata/tools.yaml")
	for _, text := range []string{
		clean,
		"\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"---\n" + strings.NewReplacer("\n", " \n\n", "true", "True", "POST", "post", "report", "Report").Replace(clean) + "---\n",
	} {
		file, err := toolsfile.Parse(tooltest.Write(t, text))
		require.NoError(t, err)
		assert.Equal(t, `{"type":"object","required":["flight"],"properties":{"Seat.No":{"maximum":9007199254740993}}}`, string(file.Tools[0].Schema.JSON))
		var got []tools.Tool
		for _, tool := range append(file.Tools, file.Channels["chat"], file.Channels["email"]) {
			require.NotNil(t, tool.Do)
			assert.Equal(t, tool.Kind == tools.Reversible, tool.Undo != nil)
			assert.Equal(t, tool.Name == "crm.rename", tool.Before != nil)
			tool.Schema, tool.Before, tool.Do, tool.Undo = nil, nil, nil, nil
			got = append(got, *tool)
		}
		assert.Equal(t, []tools.Tool{
			{Name: "flight.book", Description: "Book a seat.", Kind: tools.Reversible, Idempotent: true, Timeout: 10 * time.Second, Tries: 5, UndoNeedsResult: true, UndoSendsKey: true},
			{Name: "crm.rename", Kind: tools.Reversible, OnFailure: "report", Restores: [][]string{{"displayName"}}},
			{Name: "card.charge", Kind: tools.Reversible, UndoByKey: true, MaxArgumentBytes: 1 << 20},
			{Name: "memory.read", Kind: tools.ReadOnly},
			{Name: "chat", Kind: tools.Deferred, Tries: 2},
			{Name: "email", Kind: tools.Deferred},
		}, got)
		assert.Len(t, file.Hints, 1)
	}
}

func TestMistakes(t *testing.T) {
	t.Setenv("TOKEN", "token-12345")
	t.Setenv("BASE", "https://example.com")
	datadriven.RunTest(t, "testdata/mistakes", func(t *testing.T, d *datadriven.TestData) string {
		path := tooltest.Write(t, d.Input)
		if err := toolsfile.Check(path, []string{"kv.put"}); err != nil {
			return strings.ReplaceAll(err.Error(), path, "tools.yaml")
		}
		return "ok"
	})
}

func TestHintRulesNeedNoVariables(t *testing.T) {
	rules, err := toolsfile.HintRules("testdata/tools.yaml")
	require.NoError(t, err)
	require.Len(t, rules, 1)
	assert.Equal(t, "Seat ${value} is taken. Choose another.", rules[0].Hint)
}

func TestASlowServerIsUsedOnceItAnswers(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "slow"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "t"}, func(_ context.Context, _ *mcp.CallToolRequest, in struct{}) (*mcp.CallToolResult, struct{}, error) {
		return nil, in, nil
	})
	awake := make(chan struct{})
	endpoint := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { <-awake; return server }, nil))
	t.Cleanup(endpoint.Close)

	toolsfile.SetServerWait(t, 10*time.Millisecond)
	var log bytes.Buffer
	file := tooltest.Load(t, toolsfile.Deps{Logger: slog.New(slog.NewTextHandler(&log, nil))},
		`{mcpServers: {slow: {url: "`+endpoint.URL+`"}}, tools: [{name: t, read_only: true, do: {mcp: {server: slow, tool: t}}}]}`)
	assert.Contains(t, log.String(), "server=slow")
	assert.Equal(t, tools.Retry, tooltest.TryFor(10*time.Millisecond, file.Tools[0].Do, tooltest.Call("")).Outcome)
	close(awake)
	assert.Equal(t, tools.OK, tooltest.Try(file.Tools[0].Do, tooltest.Call("")).Outcome)
}

func TestTheExamplesAndTheManualsFilesAreValid(t *testing.T) {
	files := []string{read(t, "../../examples/mcp/memory.yaml"), read(t, "../../examples/mcp/filesystem.yaml")}
	for _, block := range regexp.MustCompile("(?s)```yaml\n((?:tools|channels|mcpServers|hints):.*?)```").FindAllStringSubmatch(read(t, "../../docs/tools.md")+read(t, "../../docs/http.md"), -1) {
		files = append(files, block[1])
	}
	require.Greater(t, len(files), 5)
	for _, text := range files {
		for _, variable := range regexp.MustCompile(`\$\{env\.(\w+)`).FindAllStringSubmatch(text, -1) {
			t.Setenv(variable[1], "value")
		}
		assert.NoError(t, toolsfile.Check(tooltest.Write(t, text), nil), text)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(strings.ReplaceAll(read(f, "testdata/tools.yaml"), "${env.AIR_TOKEN}", "x"))
	for c := range strings.SplitSeq(read(f, "testdata/mistakes"), "check\n") {
		text, _, _ := strings.Cut(c, "----")
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path := tooltest.Write(t, text)
		file, err := toolsfile.Parse(path)
		if err != nil {
			require.Contains(t, err.Error(), path)
			return
		}
		for _, tool := range file.Tools {
			require.True(t, tool.Name != "" && tool.Kind != "" && tool.Do != nil, "%+v", tool)
		}
	})
}
