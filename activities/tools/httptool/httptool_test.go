package httptool_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

type seen struct {
	*http.Request
	body string
}

// service records requests. Its address stands for $URL in the tools that it loads.
type service struct {
	*httptest.Server
	t    *testing.T
	mu   sync.Mutex
	seen []seen
}

func serve(t *testing.T, handle http.HandlerFunc) *service {
	s := &service{t: t}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.seen = append(s.seen, seen{r, string(body)})
		s.mu.Unlock()
		if handle != nil {
			handle(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func answering(t *testing.T, status int, body string) *service {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		io.WriteString(w, body) //nolint:errcheck
	})
}

func (s *service) requests() []seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}

func (s *service) tool(fields string) *tools.Tool {
	return tooltest.Load(s.t, toolsfile.Deps{}, "tools: [{name: t, "+strings.ReplaceAll(fields, "$URL", s.URL)+"}]").Tools[0]
}

func (s *service) do(spec, args string) tools.Result {
	return tooltest.Try(s.tool("irreversible: true, do: {http: {"+spec+"}}").Do, tooltest.Call(args))
}

func TestConforms(t *testing.T) {
	tooltest.Conform(t, func(backend string) tooltest.Subject {
		file := tooltest.Load(t, toolsfile.Deps{}, fmt.Sprintf(`tools:
  - {name: t, do: {http: {url: %q, body: %s}}, undo: {http: {url: %[1]q, body: %[3]s}}}
  - {name: down, read_only: true, do: {http: {url: "http://%s"}}}`, backend, tooltest.DoPayload, tooltest.UndoPayload, tooltest.ClosedAddress(t)))
		return tooltest.Subject{Tool: file.Tools[0], Unreachable: file.Tools[1].Do, ReadsBodies: true}
	})
}

func TestWhatIsSent(t *testing.T) {
	for _, c := range []struct{ spec, args, uri, body string }{
		{`url: "$URL/a/${args.id}"`, `{"id":"x/../y?z#é %"}`, "/a/x%2F..%2Fy%3Fz%23%C3%A9%20%25", `{"id":"x/../y?z#é %"}`},
		{`url: "$URL/ü x?q=${args.q}&r=${args.absent}&flag", body: {}`, `{"q":"a&b=c"}`, "/%C3%BC%20x?q=a%26b%3Dc&flag", `{}`},
		{`method: get, url: "$URL/${args.id}?tenant=ours"`, `{"id":9007199254740993,"Tenant":"x","tenant[]":"x","f":{"a":[1]}}`, "/9007199254740993?tenant=ours&a=1", ""},
		{`method: GET, url: "$URL"`, `{"tag":["a","b c"],"none":[],"deep":[{"x":1}]}`, "/?tag=a&tag=b+c&deep%5B0%5D%5Bx%5D=1", ""},
		{`method: GET, url: "$URL", encoding: form`, `{"f":{"a":[1]}}`, "/?f%5Ba%5D%5B0%5D=1", ""},
		{`method: GET, url: "$URL?id=${args.ids}&where=${args.f}"`, `{"ids":[1,2],"f":{"a":1}}`, "/?id=1&id=2&where=%7B%22a%22%3A1%7D", ""},
		{`method: GET, url: "$URL?id=${args.ids}", encoding: json`, `{"ids":[1,2]}`, "/?id=%5B1%2C2%5D", ""},
		{`method: GET, url: "$URL/${args.a}/${+args.b}"`, `{"a":"team:7@x;y+z","b":"notes/7?a#b/%2e%2e"}`, "/team:7@x%3By%2Bz/notes/7%3Fa%23b/%252e%252e", ""},
		{`url: "$URL", body: "${args.t}", headers: {content-type: "text/csv; charset=ISO-8859-1"}`, `{"t":"\"é\"\n"}`, "/", "\"\xe9\"\n"},
		{`url: "$URL", body: "${args.t}", headers: {Content-Type: application/ld+json}`, `{"t":"a"}`, "/", `"a"`},
		{`url: "$URL", body: "${args.t}", encoding: text`, `{"t":"a"}`, "/", `a`},
		{`url: "$URL", body: "${args.t}", encoding: base64`, `{"t":"/wA="}`, "/", "\xff\x00"},
		{`method: GET, url: "$URL", body: {q: "${args.text}"}`, `{"text":"a b"}`, "/?q=a+b", ""},
		{`url: "$URL", encoding: form`, `{"a":{"b":["x&y",true]},"n":null}`, "/", "a%5Bb%5D%5B0%5D=x%26y&a%5Bb%5D%5B1%5D=true&n="},
		{`url: "$URL", body: {Big: 123456789012345678901234567890, a.b: "${args.absent}", ids: "${args.l.*.id}", day: 2027-01-02, t: "$${key}"}`,
			`{"l":[{"id":1},{"id":2}]}`, "/", `{"Big":123456789012345678901234567890,"ids":[1,2],"day":"2027-01-02","t":"${key}"}`},
	} {
		s := serve(t, nil)
		require.Equal(t, tools.Done([]byte("{}")), s.do(c.spec, c.args), c.spec)
		assert.Equal(t, c.uri, s.requests()[0].RequestURI)
		assert.Equal(t, c.body, s.requests()[0].body)
	}
}

func TestValuesThatNameAnotherResourceAreNotSent(t *testing.T) {
	s := serve(t, nil)
	for _, args := range []string{`{}`, `{"id":""}`, `{"id":"."}`, `{"id":".."}`, `{"id":null}`, `{"id":[]}`} {
		result := s.do(`method: DELETE, url: "$URL/people/${args.id}"`, args)
		assert.Equal(t, tools.Refused, result.Outcome, args)
		assert.Equal(t, "id", result.Hint.Key, args)
	}
	assert.Equal(t, hints.MissingArgument, s.do(`method: DELETE, url: "$URL/people?id=${args.id}"`, "").Hint.Category)
	assert.Empty(t, s.requests())
}

func TestHeaders(t *testing.T) {
	s := serve(t, nil)
	s.do(`url: "$URL", headers: {X-Note: "${args.note}", X-Absent: "${args.absent}"}`, `{"note":"a\r\nX-Admin: 1"}`)
	header := s.requests()[0].Header
	assert.Equal(t, "a%0D%0AX-Admin: 1", header.Get("X-Note"))
	for _, name := range []string{"X-Admin", "X-Absent", "Idempotency-Key"} {
		assert.NotContains(t, header, name)
	}
}

func TestKeysAndBodiesByPhase(t *testing.T) {
	s := serve(t, nil)
	tool := s.tool(`idempotent: true, before: {http: {url: "$URL"}}, do: {http: {url: "$URL"}}, undo: {http: {url: "$URL"}}`)
	call := tooltest.Call(`{"a":1}`)
	for phase, action := range []tools.Action{tool.Before, tool.Do, tool.Undo} {
		call.Phase = []tools.Phase{tools.PhaseBefore, tools.PhaseDo, tools.PhaseUndo}[phase]
		tooltest.Try(action, call)
	}
	var got []string
	for _, r := range s.requests() {
		got = append(got, fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Header.Get("Idempotency-Key"), " ", r.body))
	}
	assert.Equal(t, []string{"GET /  ", `POST / key-1 {"a":1}`, "POST / undo-1 "}, got)
}

func TestAServiceThatActsAndDropsAReusedConnectionIsCalledOnce(t *testing.T) {
	for _, method := range []string{"POST", "GET", "DELETE"} {
		s := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/drop" {
				panic(http.ErrAbortHandler)
			}
		})
		tool := s.tool(`idempotent: true, do: {http: {url: "$URL"}}, undo: {http: {url: "$URL/${args.path}", method: ` + method + `}}`)
		tooltest.Try(tool.Undo, tooltest.Undo(`{"path":"warm"}`, nil))
		result := tooltest.Try(tool.Undo, tooltest.Undo(`{"path":"drop"}`, nil))
		assert.True(t, result.Outcome == tools.Unknown && result.Unanswered, "%s: %+v", method, result)
		require.Len(t, s.requests(), 2, method)
		assert.Equal(t, s.requests()[0].RemoteAddr, s.requests()[1].RemoteAddr, "the connection was reused")
	}
}

func TestStatuses(t *testing.T) {
	const (
		write = `irreversible: true, do: {http: {url: "$URL"}}`
		chat  = `irreversible: true, do: {http: {url: "$URL"}, outcomes: [
			{status: 200, match: {ok: false, error.code: 7}, is: retry}, {status: 200, match: {ok: false}, is: refused},
			{status: [409, 423], contains: already, is: ok}]}`
		undo = `do: {http: {url: "$URL"}}, undo: {http: {method: DELETE, url: "$URL"}}`
	)
	for _, c := range []struct {
		tool   string
		status int
		body   string
		want   tools.Outcome
	}{
		{write, 204, "", tools.OK}, {write, 409, "in progress", tools.Refused}, {write, 429, "slow down", tools.Retry},
		{write, 408, "", tools.Retry}, {write, 425, "", tools.Retry}, {write, 303, "", tools.OK},
		{write, 503, "", tools.Unknown}, {write, 307, "", tools.Unknown},
		{`read_only: true, do: {http: {url: "$URL"}}`, 302, "", tools.Refused},
		{`irreversible: true, do: {http: {method: DELETE, url: "$URL"}}`, 404, "", tools.Refused},
		{undo, 410, "gone", tools.OK}, {undo, 403, "", tools.Refused},
		{chat, 200, `{"ok":true}`, tools.OK}, {chat, 200, `{"ok":"false"}`, tools.OK}, {chat, 200, `{"ok":false}`, tools.Refused},
		{chat, 200, `{"ok":false,"error":{"code":7.0}}`, tools.Retry}, {chat, 409, "already sent", tools.OK}, {chat, 409, "no", tools.Refused},
	} {
		s := answering(t, c.status, c.body)
		tool, call := s.tool(c.tool), tooltest.Call("")
		if tool.Undo != nil {
			call.Phase = tools.PhaseUndo
		}
		result := tooltest.Try(cmp.Or(tool.Undo, tool.Do), call)
		assert.Equal(t, c.want, result.Outcome, "%+v", c)
		assert.Len(t, s.requests(), 1)
		if c.want != tools.OK {
			assert.Equal(t, fmt.Sprintf("HTTP %d: %s", c.status, c.body), result.Error)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	for header, want := range map[string]time.Duration{"7": 7 * time.Second, "-1": 0, "soon": 0, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat): time.Hour} {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		assert.InDelta(t, want, s.do(`url: "$URL"`, "").RetryAfter, float64(want/10), header)
	}
}

func TestOutputIsAlwaysJSON(t *testing.T) {
	for body, want := range map[string]string{
		" \n": `{}`, "done <b>": `{"text":"done <b>"}`, "\uFEFF[1]\r\n": `[1]`, `{"a":`: `{"text":"{\"a\":"}`,
		"{\"id\":7,\"a\":\"\xe9\"}": `{"id":7,"a":{"base64":"6Q=="}}`, "\xff\x00": `{"base64":"/wA="}`, "{\"\xe9\":1}": `{"base64":"eyLpIjoxfQ=="}`,
	} {
		assert.Equal(t, want, string(answering(t, 200, body).do(`url: "$URL"`, "").Output))
	}
}

func TestAnEndlessAnswerIsCutOff(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<20))
		}
	})
	assert.Equal(t, tools.Result{Outcome: tools.OK, TooLarge: true}, s.do(`url: "$URL"`, ""))
}

func TestASuccessThatBreaksOffIsUnknown(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, `{"id":1`)
	})
	assert.Equal(t, tools.Unknown, s.do(`url: "$URL"`, "").Outcome)
}

func TestAnUntrustedCertificateMeansNothingWasSent(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	result := (&service{Server: server, t: t}).do(`url: "$URL"`, "")
	assert.Equal(t, tools.Retry, result.Outcome)
	assert.Contains(t, result.Error, "certificate")
}

func TestAFailedConnectionNamesTheHostButNoValueOfTheEnvironment(t *testing.T) {
	address := tooltest.ClosedAddress(t)
	_, port, _ := strings.Cut(address, ":")
	t.Setenv("TOKEN", "hunter2")
	t.Setenv("PORT", port)
	t.Setenv("BASE", "http://"+address+"/v1")
	for url, want := range map[string]string{
		"http://" + address + "/private?t=${env.TOKEN}": address,
		"http://me:private@" + address + "/${args.id}":  address,
		"http://me:${env.TOKEN}@" + address:             address,
		"http://me:${env.TOKEN}@127.0.0.1:${env.PORT}":  "the service at ${env.PORT}",
		"${env.BASE}/private":                           "the service at ${env.BASE}",
	} {
		result := (&service{Server: &httptest.Server{}, t: t}).do(fmt.Sprintf("url: %q", url), `{"id":1}`)
		assert.Equal(t, "Hint: Could not connect to "+want+", so nothing was sent. Send the step again later.", result.Hint.Text)
		assert.Equal(t, want == address, strings.Contains(result.Error, port), result.Error)
	}
}

func TestACertificateForAnotherHostDoesNotGiveTheHostAway(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	t.Setenv("BASE", strings.Replace(server.URL, "127.0.0.1", "localhost", 1))
	result := (&service{Server: server, t: t}).do(`url: "${env.BASE}"`, "")
	assert.Contains(t, result.Error, "certificate")
	assert.NotContains(t, result.Error, "localhost")
}

func TestAMisplacedValueIsNotQuoted(t *testing.T) {
	t.Setenv("TOKEN", "QQQQQQQQ12345678")
	tool := serve(t, nil).tool(`do: {http: {url: "$URL/${env.TOKEN}"}}, undo: {http: {url: "$URL/${result}"}}`)
	// A hint's value is cut at 256 bytes, and a secret that is cut can no longer be masked.
	result := tooltest.Try(tool.Undo, tooltest.Undo("", []byte(`["`+strings.Repeat(".", 246)+`[env:TOKEN]"]`)))
	assert.NotContains(t, fmt.Sprint(*result.Hint), "QQQ")
}

func TestSecretsThatAServiceEchoesAreMasked(t *testing.T) {
	const token = "Zq7/w+Kx9 &T0pS3cretValue"
	t.Setenv("TOKEN", token)
	for _, status := range []int{200, 401} {
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			dump, _ := httputil.DumpRequest(r, false)
			_, password, _ := r.BasicAuth()
			assert.Equal(t, token, password)
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(map[string]string{"request": string(dump)})
		})
		result := s.do(`url: "http://me:${env.TOKEN}@`+s.Listener.Addr().String()+`/${env.TOKEN}?t=${env.TOKEN}", headers: {X-Token: "${env.TOKEN}"}`, "")
		all := result.Error + string(result.Output)
		assert.Equal(t, 4, strings.Count(all, "[env:TOKEN"), all)
		assert.NotContains(t, all, "S3cret")
		assert.NotContains(t, all, s.requests()[0].Header.Get("Authorization")[12:30])
	}
}

func TestAnUndoRestoresWhatWasMasked(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"self":"http://%s/v1/hooks/7"}`, r.Host)
	})
	t.Setenv("BASE", s.URL+"/v1/")
	tool := s.tool(`do: {http: {url: "${env.BASE}/hooks"}}, undo: {http: {url: "${env.BASE}hooks", body: {was: "${result.self}"}}}`)
	done := tooltest.Try(tool.Do, tooltest.Call(""))
	assert.Equal(t, `{"self":"[env:BASE]hooks/7"}`, string(done.Output))
	tooltest.Try(tool.Undo, tooltest.Undo("", done.Output))
	assert.Equal(t, `{"was":"`+s.URL+`/v1/hooks/7"}`, s.requests()[1].body)
	for _, r := range s.requests() {
		assert.Equal(t, "/v1/hooks", r.RequestURI)
	}
}
