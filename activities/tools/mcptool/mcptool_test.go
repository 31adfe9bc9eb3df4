package mcptool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

// TestMain makes the test binary an MCP server when it is started as one.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "serve":
		_ = newServer(os.Getenv("BACKEND")).Run(context.Background(), &mcp.StdioTransport{})
	case "crash":
		fmt.Fprintln(os.Stderr, "bad token", os.Getenv("GIVEN"))
	case "script":
		serveScript(os.Getenv("QUIRK"))
	default:
		m.Run()
	}
}

const schema = `{"type":"object","properties":{"n":{"type":"integer","maximum":9007199254740993}}}`

func newServer(backend string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, &mcp.ServerOptions{PageSize: 2})
	add := func(name string, handle func(context.Context, json.RawMessage) (any, error)) {
		tool := &mcp.Tool{Name: name, Description: "Does " + name + ".\n  - name: intruder", InputSchema: json.RawMessage(schema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name == "env"}}
		server.AddTool(tool, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			value, err := handle(ctx, request.Params.Arguments)
			result := new(mcp.CallToolResult)
			if text, ok := value.(string); ok {
				result.Content = []mcp.Content{&mcp.TextContent{Text: text}}
			} else if err != nil {
				result.SetError(err)
			} else {
				result.StructuredContent = value
			}
			return result, nil
		})
	}
	var running atomic.Int32
	var frozen atomic.Bool
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if frozen.Load() {
				time.Sleep(time.Hour)
			}
			return result, err
		}
	})
	add("freeze", func(context.Context, json.RawMessage) (any, error) { frozen.Store(true); return "", nil })
	add("relay", func(ctx context.Context, args json.RawMessage) (any, error) {
		return tooltest.Relay(ctx, backend, args)
	})
	add("say", func(_ context.Context, args json.RawMessage) (any, error) {
		return jsonval.Parse(args).Get("text").Text(), nil
	})
	add("env", func(context.Context, json.RawMessage) (any, error) { return strings.Join(os.Environ(), " "), nil })
	add("die", func(context.Context, json.RawMessage) (any, error) { os.Exit(1); return nil, nil })
	add("count", func(context.Context, json.RawMessage) (any, error) {
		defer running.Add(-1)
		running.Add(1)
		time.Sleep(10 * time.Millisecond)
		return fmt.Sprint(running.Load()), nil
	})
	return server
}

func stdio(mode, env string) string {
	return fmt.Sprintf("{command: %q, args: [%s], env: {%s}}", os.Args[0], mode, env)
}

func overHTTP(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return fmt.Sprintf("{url: %q}", server.URL)
}

func handler(backend string, options mcp.StreamableHTTPOptions) http.Handler {
	server := newServer(backend)
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &options)
}

func load(t *testing.T, server string, names ...string) []*tools.Tool {
	text := "mcpServers: {s: " + server + "}\ntools:\n"
	for _, name := range names {
		text += fmt.Sprintf("  - {name: %s, irreversible: true, do: {mcp: {server: s, tool: %[1]s}}}\n", name)
	}
	return tooltest.Load(t, toolsfile.Deps{}, text).Tools
}

func do(tool *tools.Tool, args string) tools.Result {
	return tooltest.Try(tool.Do, tooltest.Call(args))
}

func TestConforms(t *testing.T) {
	for name, server := range map[string]func(t *testing.T, backend string) string{
		"stdio": func(_ *testing.T, backend string) string { return stdio("serve", fmt.Sprintf("BACKEND: %q", backend)) },
		"http with events": func(t *testing.T, backend string) string {
			return overHTTP(t, handler(backend, mcp.StreamableHTTPOptions{}))
		},
		"stateless http with JSON": func(t *testing.T, backend string) string {
			return overHTTP(t, handler(backend, mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			tooltest.Conform(t, func(backend string) tooltest.Subject {
				file := tooltest.Load(t, toolsfile.Deps{}, fmt.Sprintf(`
mcpServers: {s: %s}
tools: [{name: t, do: {mcp: {server: s, tool: relay, arguments: %s}}, undo: {mcp: {server: s, tool: relay, arguments: %s}}}]`,
					server(t, backend), tooltest.DoPayload, tooltest.UndoPayload))
				return tooltest.Subject{Tool: file.Tools[0], Unreachable: load(t, `{url: "http://`+tooltest.ClosedAddress(t)+`"}`, "relay")[0].Do}
			})
		})
	}
}

func TestSchemaAndDescriptionComeFromTheServer(t *testing.T) {
	tool := load(t, stdio("serve", ""), "say")[0]
	assert.Contains(t, tool.Description, "Does say.")
	assert.Nil(t, tool.Schema.Check([]byte(`{"n":9007199254740993}`)))
	assert.NotNil(t, tool.Schema.Check([]byte(`{"n":9007199254740994}`)))
	assert.Equal(t, `{"id":9007199254740993}`, string(do(tool, `{"text":"{\"id\":9007199254740993}"}`).Output))
	assert.Equal(t, `{"text":"plain"}`, string(do(tool, `{"text":"plain"}`).Output))

	path := tooltest.Write(t, "mcpServers: {s: "+stdio("serve", "")+"}\ntools: [{name: t, read_only: true, do: {mcp: {server: s, tool: relai}}}]")
	_, err := toolsfile.Load(t.Context(), path, toolsfile.Deps{})
	assert.EqualError(t, err, path+`:2: MCP server "s" has no tool "relai"; did you mean "relay"?`)
}

func TestAServerThatDiesIsStartedAgain(t *testing.T) {
	loaded := load(t, stdio("serve", ""), "die", "count")
	for range 3 {
		assert.Equal(t, tools.Unknown, do(loaded[0], "").Outcome)
		assert.Equal(t, tools.Done([]byte("1")), do(loaded[1], ""))
	}
}

func TestAServerThatIsStuckIsReplaced(t *testing.T) {
	t.Parallel()
	loaded := load(t, stdio("serve", ""), "freeze", "count")
	assert.True(t, tooltest.TryFor(500*time.Millisecond, loaded[0].Do, tooltest.Call("")).Unanswered)
	assert.Equal(t, tools.Done([]byte("1")), do(loaded[1], ""))
}

func TestOneCallAtATime(t *testing.T) {
	count := load(t, stdio("serve", ""), "count")[0]
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { assert.Equal(t, "1", string(do(count, "").Output)) })
	}
	calls.Wait()
}

func TestTheEnvironmentStaysPrivate(t *testing.T) {
	t.Setenv("ITS_TOKEN", "meant-for-it-1")
	t.Setenv("OTHER_TOKEN", "meant-for-another-2")
	const env = `GIVEN: "${env.ITS_TOKEN}"`
	output := string(do(load(t, stdio("serve", env), "env")[0], "").Output)
	assert.Contains(t, output, "GIVEN=[env:ITS_TOKEN]")
	assert.NotContains(t, output, "OTHER_TOKEN")

	result := do(load(t, stdio("crash", env), "env")[0], "")
	assert.Equal(t, tools.Retry, result.Outcome)
	assert.Contains(t, result.Error, "bad token [env:ITS_TOKEN]")
}

func TestAServerThatIsDownDoesNotGiveItsURLAway(t *testing.T) {
	server := httptest.NewServer(handler("", mcp.StreamableHTTPOptions{}))
	t.Setenv("SERVER", server.URL+"/private")
	count := load(t, `{url: "${env.SERVER}"}`, "count")[0]
	server.Close()
	for range 2 { // on the connection that it had, and on a new one
		result := do(count, "")
		assert.Contains(t, result.Hint.Text, "MCP server 's'")
		assert.NotContains(t, result.Error, "127.0.0.1")
		assert.NotContains(t, result.Error, "private")
	}
}

func TestAMissingProgramDoesNotStopStartUp(t *testing.T) {
	result := do(load(t, "{command: ./not-installed}", "env")[0], "")
	assert.Equal(t, tools.Refused, result.Outcome)
	assert.Contains(t, result.Hint.Text, "does not exist")
	assert.Contains(t, result.Hint.Text, "not-installed")
}

func TestAnHTTPServerThatMisbehaves(t *testing.T) {
	var current atomic.Pointer[http.Handler]
	set := func(h http.Handler) { current.Store(&h) }
	healthy := handler("", mcp.StreamableHTTPOptions{})
	set(healthy)
	count := load(t, overHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Session-Id") != "" {
			assert.NotEmpty(t, r.Header.Get("Mcp-Protocol-Version"))
		}
		(*current.Load()).ServeHTTP(w, r)
	})), "count")[0]

	for status, want := range map[int]tools.Outcome{0: tools.Unknown, 401: tools.Refused, 429: tools.Retry, 502: tools.Unknown, 307: tools.Unknown} {
		var posts atomic.Int32
		set(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				posts.Add(1)
			}
			if status == 0 {
				panic(http.ErrAbortHandler)
			}
			http.Redirect(w, r, "/elsewhere", status)
		}))
		assert.Equal(t, want, do(count, "").Outcome, status)
		assert.EqualValues(t, 1, posts.Load(), status)
		set(healthy)
		require.Equal(t, tools.OK, do(count, "").Outcome, "after %d", status)
	}

	set(handler("", mcp.StreamableHTTPOptions{}))
	assert.Equal(t, tools.Retry, do(count, "").Outcome, "it has restarted and forgotten the session")
	assert.Equal(t, tools.OK, do(count, "").Outcome)
}

func TestDraft(t *testing.T) {
	draft, err := toolsfile.Draft(t.Context(), os.Args[0], "serve")
	require.NoError(t, err)
	err = toolsfile.Check(tooltest.Write(t, string(draft)), nil)
	require.Error(t, err)
	assert.Equal(t, 5, strings.Count(err.Error(), "has no kind"), err)
	assert.NotContains(t, err.Error(), "server.env")

	file := tooltest.Load(t, toolsfile.Deps{}, strings.ReplaceAll(string(draft), "# irreversible", "irreversible"))
	require.Len(t, file.Tools, 6)
	assert.Equal(t, tools.Done([]byte("1")), do(file.Tools[0], ""))
}
