// Package httptool makes tools of HTTP requests. See docs/http.md.
package httptool

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// Request describes one HTTP action.
type Request struct {
	Method string
	URL    *URL
	// Headers and Body are templates.
	Headers map[string]string
	Body    json.RawMessage
	// Encoding may be empty, and then the Content-Type header decides.
	Encoding Encoding
	// Auth, if set, gives the request its token.
	Auth *OAuth2
	// Idempotent sends the call's key as Idempotency-Key.
	Idempotent bool
	// Reads promises that the request changes nothing.
	Reads bool
	// Needs, if set, is what the tool's later actions take from the answer.
	Needs    *Needs
	Outcomes remote.Outcomes
	Secrets  *remote.Secrets
}

// New returns the action that sends the request, once for each try. It is also a tools.Checker.
func New(request Request) tools.Action {
	return request.Secrets.Checked(request.Secrets.Guard(request.run), request.check)
}

func (r Request) check(call tools.Call) tools.Result {
	// A staged call may get its keys only when it leaves.
	call.Key, call.UndoKey = cmp.Or(call.Key, "key"), cmp.Or(call.UndoKey, "key")
	scope := remote.NewScope(call, r.Secrets)
	if _, err := r.build(scope, call); err != nil {
		return scope.Unsent(err)
	}
	return tools.Result{}
}

func (r Request) run(ctx context.Context, call tools.Call) tools.Result {
	scope := remote.NewScope(call, r.Secrets)
	m, err := r.build(scope, call)
	if err != nil {
		return scope.Unsent(err)
	}
	response, failure := r.send(ctx, m)
	if r.Auth != nil && response != nil && response.StatusCode == http.StatusUnauthorized {
		// A token can be revoked before it expires, and a 401 has done nothing.
		response.Body.Close()
		r.Auth.forget(response.Request)
		response, failure = r.send(ctx, m)
	}
	if response == nil {
		return failure
	}
	defer response.Body.Close()
	return r.judge(ctx, call, m, response)
}

// send returns the answer, or else the result of a try that has none.
func (r Request) send(ctx context.Context, m *message) (*http.Response, tools.Result) {
	watched, sent := remote.Watch(ctx)
	request := m.request(watched)
	if r.Auth != nil {
		token, err := r.Auth.token(ctx)
		if err != nil {
			return nil, noToken(err)
		}
		token.SetAuthHeader(request)
	}
	// Unlike a Client, a Transport follows no redirect and quotes no URL in its errors.
	response, err := remote.Transport.RoundTrip(request)
	if err != nil && !sent.Load() {
		return nil, remote.NotConnected(r.URL.service, err)
	} else if err != nil {
		return nil, remote.NoAnswer(ctx, r.URL.service, err)
	}
	return response, tools.Result{}
}
