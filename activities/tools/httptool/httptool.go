// Package httptool makes tools of HTTP requests.
package httptool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// Request describes one HTTP action.
type Request struct {
	Method string
	URL    *URL
	// Headers and Body are templates.
	Headers map[string]string
	Body    json.RawMessage
	// Form sends the body as form fields instead of JSON.
	Form bool
	// Idempotent sends the call's key as Idempotency-Key.
	Idempotent bool
	// Reads promises that the request changes nothing.
	Reads    bool
	Outcomes remote.Outcomes
	Secrets  *remote.Secrets
}

// New returns the action that sends the request, once for each try.
func New(request Request) tools.Action { return request.Secrets.Guard(request.run) }

func (r Request) run(ctx context.Context, call tools.Call) tools.Result {
	scope := remote.NewScope(call, r.Secrets)
	ctx, sent := remote.Watch(ctx)
	request, err := r.build(ctx, scope, call)
	if err != nil {
		return scope.Unsent(err)
	}
	// Unlike a Client, a Transport follows no redirect and quotes no URL in its errors.
	response, err := remote.Transport.RoundTrip(request)
	if err != nil && !sent.Load() {
		return remote.NotConnected(r.URL.service, err)
	} else if err != nil {
		return remote.NoAnswer(ctx, r.URL.service, err)
	}
	defer response.Body.Close()

	usual := r.usual(response, call.Phase)
	answer := remote.Answer{Status: response.StatusCode, TooLarge: r.Method != http.MethodHead && response.ContentLength > tools.MaxResultBytes}
	if !answer.TooLarge {
		answer.Body, err = io.ReadAll(io.LimitReader(response.Body, tools.MaxResultBytes+1))
	}
	if err != nil && (usual.Outcome == tools.OK || len(r.Outcomes) > 0) {
		broken := remote.NoAnswer(ctx, r.URL.service, err)
		broken.Unanswered = false // The service has acted; only its result is lost.
		return broken
	} else if err != nil {
		answer.Body = []byte("(the answer broke off)") // perhaps in the middle of a secret
	}
	return r.Outcomes.Judge(answer, usual)
}

func (r Request) usual(response *http.Response, phase tools.Phase) tools.Result {
	result := remote.ByStatus(response)
	switch status := response.StatusCode; {
	case (status == http.StatusNotFound || status == http.StatusGone) && phase == tools.PhaseUndo && r.Method == http.MethodDelete:
		result.Outcome = tools.OK
	case status/100 == 3 && r.Reads:
		result.Outcome = tools.Refused
	}
	return result
}

func (r Request) build(ctx context.Context, scope *remote.Scope, call tools.Call) (*http.Request, error) {
	// A DELETE that lost its filter could delete everything.
	address, query, err := r.URL.resolve(scope, r.Method != http.MethodDelete)
	if err != nil {
		return nil, err
	}
	body, err := scope.Payload(r.Body)
	if err != nil {
		return nil, err
	}
	contentType := "application/json"
	if inQuery := r.Method == http.MethodGet || r.Method == http.MethodHead; body != nil && (inQuery || r.Form) {
		fields, err := r.fields(jsonval.Parse(body), inQuery && r.Body == nil)
		if err != nil {
			return nil, err
		}
		if inQuery {
			query, body = append(query, fields...), nil
		} else {
			body, contentType = []byte(strings.Join(fields, "&")), "application/x-www-form-urlencoded"
		}
	}
	if len(query) > 0 {
		address += "?" + strings.Join(query, "&")
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL is not valid") // err quotes it
	}
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	return request, r.setHeaders(request, scope, call)
}

func (r Request) fields(payload *jsonval.Value, skipThoseInURL bool) (fields []string, err error) {
	if !payload.IsObject() {
		return nil, errors.New("only a JSON object can be sent as a query or a form")
	}
	for _, member := range payload.Members() {
		if !skipThoseInURL || !r.URL.has(member.Name) {
			fields = appendFields(fields, member.Name, member.Value)
		}
	}
	return fields, nil
}

func (r Request) setHeaders(request *http.Request, scope *remote.Scope, call tools.Call) error {
	set := func(name, value string) {
		request.Header.Set(name, escapeUnless(value, func(b byte) bool { return b >= ' ' && b != 0x7f }))
	}
	set("Accept", "application/json, */*;q=0.5")
	set("User-Agent", "agenttx")
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	if r.Idempotent && call.Phase == tools.PhaseUndo {
		set("Idempotency-Key", call.UndoKey)
	} else if r.Idempotent && call.Phase != tools.PhaseBefore {
		set("Idempotency-Key", call.Key)
	}
	for name, text := range r.Headers {
		parts := template.Parse(text, remote.Roots...)
		if scope.Absent(parts) {
			continue
		}
		value, err := scope.Text(parts)
		if err != nil {
			return err
		}
		// A token that was read from a file often ends in a line break.
		set(name, strings.TrimSpace(value))
	}
	request.Host = request.Header.Get("Host")
	return nil
}
