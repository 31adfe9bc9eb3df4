package mcptool_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

func failingWith(argument, words string) string {
	reply := `"result":{"isError":true,"content":[` + text(words) + `]}`
	return string(jsonval.Object("title", jsonval.Quote(argument), "reply", jsonval.Quote(reply)))
}

func TestWordsFromTheArgumentsDoNotDecideTheOutcome(t *testing.T) {
	play := load(t, stdio("script", ""), "play")[0]
	for _, argument := range []string{"Timeout 504", "HTTP 503", "HTTP 429", "connection reset by peer", "output schema", `the "big" Timeout 504`} {
		for _, form := range []string{"Entity with name %s not found", "no note called %q", "%s is taken", "Bad title: %s"} {
			words := fmt.Sprintf(form, argument)
			result := do(play, failingWith(argument, words))
			assert.Equal(t, "refused "+words, string(result.Outcome)+" "+result.Error)
			plain := (*hints.Explainer)(nil).Explain(fmt.Sprintf(form, "Ann"))
			if result.Hint == nil {
				result.Hint = new((*hints.Explainer)(nil).Explain(result.Error))
			}
			assert.Equal(t, plain.Category, result.Hint.Category, words)
			assert.NotContains(t, result.Hint.Text, "xArg")
		}
	}
	hint := do(play, failingWith("Timeout 504", "Entity with name Timeout 504 not found")).Hint
	assert.Contains(t, hint.Text, "Timeout 504")
}

func TestAServersOwnWordsCountEvenIfAnArgumentHasThem(t *testing.T) {
	play := load(t, stdio("script", ""), "play")[0]
	for _, c := range [][2]string{
		{"HTTP 503", "HTTP 503"},
		{"HTTP 503", "upstream returned HTTP 503"},
		{"HTTP 503", "could not save 'HTTP 503': HTTP 503"},
		{"HTTP 503", "could not save HTTP 503: the request timed out"},
		{"timed out", "Request timed out"},
		{"timeout", "read timeout"},
		{"503", "HTTP 503: backend not found"},
		{"out", "Request timed out"},
	} {
		assert.Equal(t, tools.Unknown, do(play, failingWith(c[0], c[1])).Outcome, c[1])
	}
}

func TestAnEchoDoesNotFitAnOverride(t *testing.T) {
	play := tooltest.Load(t, toolsfile.Deps{}, "mcpServers: {s: "+stdio("script", "")+"}\n"+
		"tools: [{name: t, irreversible: true, do: {mcp: {server: s, tool: play}, outcomes: [{contains: all done, is: ok}]}}]").Tools[0]
	assert.Equal(t, tools.Refused, do(play, failingWith("all done", "no note called 'all done'")).Outcome)
	assert.Equal(t, tools.OK, do(play, failingWith("a", "that is all done")).Outcome)
}

func TestAnInternalErrorAboutASessionMayHaveRun(t *testing.T) {
	server := handler("", mcp.StreamableHTTPOptions{})
	say := load(t, overHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if message := jsonval.Parse(body); message.Get("method").Text() == "tools/call" {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32603,"message":"the database session broke"}}`, message.Get("id").Raw())
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		server.ServeHTTP(w, r)
	})), "say")[0]
	require.Equal(t, tools.Unknown, do(say, "").Outcome)
}
