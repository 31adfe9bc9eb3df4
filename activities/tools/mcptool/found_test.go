package mcptool_test

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

// serveScript is a server without an SDK. Its tool prints the argument "log", and answers with the argument "reply".
func serveScript(quirk string) {
	fmt.Println("Server is up\n" + `{"level":"info","id":1}` + "\n{\n[1]")
	ready := false
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		message := jsonval.Parse(lines.Text())
		reply := func(body string) { fmt.Printf(`{"jsonrpc":"2.0","id":%s,%s}`+"\n", message.Get("id").Raw(), body) }
		switch method := message.Get("method").Text(); {
		case message.Get("id") == nil:
		case quirk == "new" && method == "initialize":
			reply(`"error":{"code":-32601,"message":"no such method"}`)
		case quirk == "new" && method == "server/discover":
			ready = true
			reply(`"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`)
		case method == "initialize":
			ready = true
			reply(`"result":{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}`)
		case !ready && quirk == "dies":
			return
		case !ready:
		case method == "tools/list":
			reply(`"result":{"tools":[{"name":"play","inputSchema":{"type":"object"},"outputSchema":{"type":"object"}}]}`)
		default:
			fmt.Print(strings.ReplaceAll(message.Get("params", "arguments", "log").Text(), "ID", message.Get("id").Raw()))
			reply(message.Get("params", "arguments", "reply").Text())
		}
	}
}

func replying(reply string) string { return string(jsonval.Object("reply", jsonval.Quote(reply))) }
func text(text string) string      { return `{"type":"text","text":` + jsonval.Quote(text) + `}` }
func blocks(all ...string) string  { return `"result":{"content":[` + strings.Join(all, ",") + `]}` }

const image = `{"type":"image","data":"AAE=","mimeType":"image/png"}`

func TestOldNewAndNoisyServers(t *testing.T) {
	for _, quirk := range []string{"dies", "ignores", "new"} {
		play := load(t, stdio("script", "QUIRK: "+quirk), "play")[0]
		for _, log := range []string{"", "saving\n", "saving...", "\x1b[0m", `got: {"jsonrpc":"2.0","id":ID,"result":{}}` + "\n", "{\n \"a\": 1\n}\n"} {
			args := jsonval.Object("log", jsonval.Quote(log), "reply", jsonval.Quote(blocks(text("saved"))))
			assert.Equal(t, tools.Done([]byte(`{"text":"saved"}`)), do(play, string(args)), "%s %q", quirk, log)
		}
	}
}

func TestAnErrorAfterTheWorkIsNoRefusal(t *testing.T) {
	play := load(t, stdio("script", ""), "play")[0]
	failed := func(words string) string { return `"result":{"isError":true,"content":[` + text(words) + `]}` }
	code := func(code int, words string) string {
		return fmt.Sprintf(`"error":{"code":%d,"message":%q}`, code, words)
	}
	for reply, want := range map[string]string{
		failed("MCP error -32602: Output validation error: id"):                      "unknown",
		failed("Error executing tool play: 1 validation error for Note"):             "unknown",
		failed("MCP error -32603: oops"):                                             "unknown",
		failed("MCP error -32001: Request timed out"):                                "late",
		failed("Error executing tool play: 1 validation error for playArguments"):    "refused",
		failed("MCP error -32602: Input validation error: output_schema, timed out"): "refused",
		failed("seat 4A is taken"):                                                   "refused",
		code(-32602, "Invalid tools/call result: content"):                           "unknown",
		code(-32603, "oops"):                                  "unknown",
		code(0, "validating tool output: id"):                 "unknown",
		code(-32000, "Connection closed"):                     "late",
		code(-32603, "Unknown tool: play"):                    "refused",
		code(-32602, "bad timeout"):                           "refused",
		code(-32601, "no such method"):                        "refused",
		`"result":{"content":"done"}`:                         "unknown",
		`"result":{"task":{"taskId":"1","status":"working"}}`: "late",
		`"result":{"resultType":"task","taskId":"1"}`:         "late",
		`"result":null`:                                       "unknown",
		`"result":{"structuredContent":{"n":NaN}}`:            "unknown",
	} {
		result := do(play, replying(reply))
		assert.EqualValues(t, strings.Replace(want, "late", "unknown", 1), result.Outcome, reply)
		assert.Equal(t, want == "late", result.Unanswered, reply)
	}
	assert.Contains(t, do(play, replying(failed("Output validation error: id is no string"))).Hint.Text, "id is no string")
	assert.Equal(t, "Internal error: disk full", do(play, replying(`"error":{"code":-32603,"message":"Internal error","data":"disk full"}`)).Error)
}

func TestNoContentIsDropped(t *testing.T) {
	play := load(t, stdio("script", ""), "play")[0]
	const resource, link = `{"type":"resource","resource":{"uri":"a:b","text":"x"}}`, `{"type":"resource_link","uri":"a:b","name":"b"}`
	for reply, want := range map[string]string{
		blocks():                     `{}`,
		blocks(text(" \n")):          `{"text":" \n"}`,
		blocks(text("1"), text("2")): `{"text":"1\n2","content":[` + text("1") + `,` + text("2") + `]}`,
		blocks(image, link):          `{"content":[` + image + `,` + link + `]}`,
		blocks(resource):             `{"text":"x","content":[` + resource + `]}`,
		`"result":{"structuredContent":{"n":[1]},"content":[` + text(`{ "n": [1] }`) + `]}`:                     `{"n":[1]}`,
		`"result":{"structuredContent":{"n":1},"content":[` + text("1") + `,` + text("Hi") + `,` + image + `]}`: `{"n":1,"_content":[` + text("Hi") + `,` + image + `]}`,
	} {
		assert.JSONEq(t, want, string(do(play, replying(reply)).Output), reply)
	}
}

func TestWhatAnUndoWritesBackIsExact(t *testing.T) {
	reader := func(more string) func(reply string) tools.Result {
		tool := tooltest.Load(t, toolsfile.Deps{}, fmt.Sprintf(`
mcpServers: {s: %s}
tools:
  - name: t
    before: {mcp: {server: s, tool: play, arguments: "${args}", %s}}
    do: {mcp: {server: s, tool: play}}
    undo: {mcp: {server: s, tool: play, arguments: {was: "${before.text}"}}}`, stdio("script", ""), more)).Tools[0]
		return func(reply string) tools.Result {
			call := tooltest.Call(replying(reply))
			call.Phase = tools.PhaseBefore
			return tooltest.Try(tool.Before, call)
		}
	}
	read := reader("")
	for _, exact := range []string{"", "\n", "12\n", "\uFEFF{ \"n\": 1.0 }\r\n", `"quoted"`, "null"} {
		assert.Equal(t, `{"text":`+jsonval.Quote(exact)+`}`, string(read(blocks(text(exact))).Output))
	}
	note := blocks(text(`{"text": "a"}`))
	for _, unclear := range []string{note, blocks(image), blocks(text("a"), text("b"))} {
		assert.Equal(t, tools.Refused, read(unclear).Outcome, unclear)
	}
	assert.JSONEq(t, `{"text":"{\"text\": \"a\"}"}`, string(reader("output: text")(note).Output))
	assert.JSONEq(t, `{"text":"a"}`, string(reader("output: json")(note).Output))

	narrowed := reader("output: json, unordered: true, only: {a.0.b: [3, 1, 9]}")(blocks(text(`{"a":[{"b":[3,2,1]}],"c":["y","x"]}`)))
	assert.JSONEq(t, `{"a":[{"b":[1,3]}],"c":["x","y"]}`, string(narrowed.Output))
}

func TestFaultsThatWaitingCannotCure(t *testing.T) {
	status := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", status) }
	}
	for _, c := range []struct {
		named  string
		server http.Handler
	}{
		{"credentials (HTTP 401)", status(401)},
		{"access (HTTP 403)", status(403)},
		{"no MCP endpoint", status(404)},
		{"redirects", status(307)},
		{"not MCP", status(200)},
		{"HTTP+SSE", mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return newServer("") }, nil)},
		{"HTTP+SSE", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "event: endpoint\ndata: /messages\n\n")
		})},
	} {
		result := do(load(t, overHTTP(t, c.server), "count")[0], "")
		require.Equal(t, tools.Refused, result.Outcome, "%s: %s", c.named, result.Error)
		assert.Contains(t, result.Hint.Text, c.named)
		assert.NotContains(t, result.Hint.Text, "later")
	}
	assert.Equal(t, tools.Retry, do(load(t, overHTTP(t, status(503)), "count")[0], "").Outcome)
}

func TestAPayloadIsCheckedWhenStaged(t *testing.T) {
	checker := tooltest.Load(t, toolsfile.Deps{}, `
mcpServers: {s: {command: ./not-installed}}
channels: {c: {mcp: {server: s, tool: play, arguments: {text: "Dear ${args.name}"}}}}`).Channels["c"].Do.(tools.Checker)
	assert.Nil(t, checker.Check(tooltest.Call(`{"name":"Ann"}`)))
	assert.Equal(t, "name", checker.Check(tooltest.Call(`{}`)).Key)
}
