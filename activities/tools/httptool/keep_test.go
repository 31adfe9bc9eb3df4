package httptool_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

// stepAndUndo runs a tool's actions as a node would, until one fails. It returns their results.
func stepAndUndo(tool *tools.Tool) (results []tools.Result) {
	call := tooltest.Call("")
	run := func(phase tools.Phase, action tools.Action) tools.Result {
		call.Phase = phase
		results = append(results, tooltest.Try(action, call))
		return results[len(results)-1]
	}
	if tool.Before != nil {
		before := run(tools.PhaseBefore, tool.Before)
		if before.Outcome != tools.OK {
			return results
		}
		call.Before, call.BeforeHeaders = before.Output, before.Headers
	}
	if done := run(tools.PhaseDo, tool.Do); done.Outcome == tools.OK {
		call.Result, call.ResultHeaders = done.Output, done.Headers
		run(tools.PhaseUndo, tool.Undo)
	}
	return results
}

func serving(t *testing.T, status int, body string, header ...string) *service {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], strings.ReplaceAll(header[i+1], "$HOST", r.Host))
		}
		w.WriteHeader(status)
		io.WriteString(w, body) //nolint:errcheck
	})
}

func TestAnUndoWritesBackExactlyWhatWasRead(t *testing.T) {
	const (
		raw    = `body: "${before.text}", headers: {Content-Type: text/plain}`
		bytes  = `body: "${before.base64}", encoding: base64`
		latin1 = "; charset=ISO-8859-1"
	)
	for _, c := range []struct{ contentType, body, undo, want string }{
		{"text/plain", "", raw, ""},
		{"text/plain", " \r\n", raw, " \r\n"},
		{"text/plain", "\uFEFFone\n", raw, "\uFEFFone\n"},
		{"text/plain", "42\n", raw, "42\n"},
		{"text/plain", `{"text": "a"} `, raw, `{"text": "a"} `},
		{"text/plain" + latin1, "Zo\xeb\x81", raw, "Zo\xeb\x81"},
		{"application/json", `{"base64": "YQ==", "text": "a"} `, bytes, `{"base64": "YQ==", "text": "a"} `},
		{"application/json", "[1, 2]\n", `body: "${before.text}", headers: {Content-Type: "${before_headers.content-type}"}`, "[1, 2]\n"},
		{"text/plain", "42\n", `body: {t: "${before.text}"}`, `{"t":"42\n"}`},
		{"application/json", `{"text":"a"}`, `body: {t: "${before.text}"}`, `{"t":"a"}`},
		{"application/json" + latin1, "{\"name\":\"Zo\xeb\"}", `body: {name: "${before.name}"}`, `{"name":"Zoë"}`},
		{"application/json", "{\"id\":7,\"name\":\"Zo\xeb\"}", `body: {id: "${before.id}"}`, `{"id":7}`},
		{"image/png", "\x89PNG\x00", bytes, "\x89PNG\x00"},
		{"text/plain" + latin1, "\xeb", bytes, "\xeb"},
	} {
		s := serving(t, 200, c.body, "Content-Type", c.contentType)
		stepAndUndo(s.tool(`before: {http: {url: "$URL"}}, do: {http: {url: "$URL"}}, undo: {http: {url: "$URL", ` + c.undo + `}}`))
		require.Len(t, s.requests(), 3, "%+v", c)
		assert.Equal(t, c.want, s.requests()[2].body, "%+v", c)
	}
}

func TestAValueThatIsNotExactFailsTheStepAtOnce(t *testing.T) {
	for body, field := range map[string]string{"\x89PNG": "text", "{\"name\":\"Zo\xeb\"}": "name"} {
		s := serving(t, 200, body)
		results := stepAndUndo(s.tool(`before: {http: {url: "$URL"}}, do: {http: {url: "$URL"}}, undo: {http: {url: "$URL", body: "${before.` + field + `}"}}`))
		assert.Equal(t, tools.Refused, results[0].Outcome)
		assert.Contains(t, results[0].Hint.Text, "${before."+field+"} would not be exact")
		results = stepAndUndo(s.tool(`do: {http: {url: "$URL"}}, undo: {http: {url: "$URL", body: "${result.` + field + `}"}}`))
		assert.Equal(t, tools.Unknown, results[0].Outcome)
	}
}

func TestOnlyTheHeadersInUseAreKept(t *testing.T) {
	s := serving(t, 200, "", "ETag", `"v1"`, "X-Id", "7", "Set-Cookie", "a=b")
	tool := s.tool(`before: {http: {url: "$URL"}}, do: {http: {url: "$URL", headers: {If-Match: "${before_headers.etag}"}}}, undo: {http: {url: "$URL/a/${result_headers.X-ID}"}}`)
	results := stepAndUndo(tool)
	assert.True(t, tool.UndoNeedsResult)
	assert.Equal(t, `{"etag":"\"v1\""}`, string(results[0].Headers))
	assert.Equal(t, `{"x-id":"7"}`, string(results[1].Headers))
	assert.Equal(t, `"v1"`, s.requests()[1].Header.Get("If-Match"))
	assert.Equal(t, "/a/7", s.requests()[2].RequestURI)
}

func TestAnUndoGoesToTheLocationOnlyOnItsOwnOrigin(t *testing.T) {
	const whole = "${result_headers.Location}"
	other := serve(t, nil)
	for _, c := range []struct{ url, location, want string }{
		{whole, "/v1/users/a%2Fb?v=2", "/v1/users/a%2Fb?v=2"},
		{whole, "users/7", "/v1/users/7"},
		{whole + "/cancel?why=undo", "http://$HOST/v1/users/7/", "/v1/users/7/cancel?why=undo"},
		{"$URL" + whole, "/v1/users/7", "/v1/users/7"},
		{"${env.BASE}/" + whole, "http://$HOST/v1/users/7", "/v1/users/7"},
		{whole, other.URL + "/v1/users/7", ""},
		{whole, strings.TrimPrefix(other.URL, "http:") + "/v1/users/7", ""},
		{whole, "/v1/users/", ""}, {whole, "/", ""}, {whole, "", ""},
	} {
		s := serving(t, 201, "", "Location", c.location)
		t.Setenv("BASE", s.URL+"/v1")
		results := stepAndUndo(s.tool(`do: {http: {url: "${env.BASE}/users"}}, undo: {http: {method: DELETE, url: "` + c.url + `"}}`))
		if c.want == "" {
			assert.Equal(t, tools.Refused, results[1].Outcome, "%+v", c)
			assert.Len(t, s.requests(), 1)
		} else if assert.Len(t, s.requests(), 2, "%+v", c) {
			assert.Equal(t, c.want, s.requests()[1].RequestURI)
		}
	}
	assert.Empty(t, other.requests())
}

func TestAnIDInLocationReachesTheOutput(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{201, "", `{"location":"/users/u%209","location_id":"u 9"}`},
		{303, "See other", `{"text":"See other","location":"/users/u%209","location_id":"u 9"}`},
		{202, `{"location":"Oslo"}`, `{"location":"Oslo","location_id":"u 9"}`},
		{201, `{"id":"u 9"}`, `{"id":"u 9"}`}, {201, `[1]`, `[1]`}, {200, "", `{}`},
	} {
		assert.Equal(t, c.want, string(serving(t, c.status, c.body, "Location", "/users/u%209").do(`url: "$URL"`, "").Output))
	}
}

func TestADoCannotSendASecretBack(t *testing.T) {
	t.Setenv("TOKEN", "token-12345")
	s := serving(t, 200, `{"a":"token-12345"}`)
	results := stepAndUndo(s.tool(`before: {http: {url: "$URL/${env.TOKEN}"}}, do: {http: {url: "$URL", body: "${before.a}"}}, undo: {http: {url: "$URL"}}`))
	assert.Contains(t, results[1].Hint.Text, "${before.a} holds a hidden value from the environment, which only an undo may send back")
	assert.Len(t, s.requests(), 1)
}
