package httptool

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// message is a request with its templates put in.
type message struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
	// payload is what the body, or the query, was made of.
	payload *jsonval.Value
	// keyed means that the service can tell a repeat from a new request.
	keyed bool
}

func (m *message) request(ctx context.Context) *http.Request {
	request := &http.Request{Method: m.method, URL: m.url, Header: m.header.Clone(), Host: m.header.Get("Host")}
	if len(m.body) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(m.body)), nil }
		request.Body, _ = request.GetBody()
		request.ContentLength = int64(len(m.body))
	}
	if user := m.url.User; user != nil && m.header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	return request.WithContext(ctx)
}

func (r Request) build(scope *remote.Scope, call tools.Call) (*message, error) {
	address, query, err := r.address(scope)
	if err != nil {
		return nil, err
	}
	payload, err := scope.Payload(r.Body)
	if err != nil {
		return nil, err
	}
	m := &message{method: r.Method, payload: jsonval.Parse(payload)}
	if m.header, err = r.header(scope, call); err != nil {
		return nil, err
	}
	switch {
	case m.payload == nil:
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		query, err = r.appendQuery(query, m.payload)
	default:
		err = r.setBody(m, scope)
	}
	if err != nil {
		return nil, err
	}
	if len(query) > 0 {
		address += "?" + strings.Join(query, "&")
	}
	if m.url, err = url.Parse(address); err != nil {
		return nil, errors.New("the URL is not valid") // err quotes it
	}
	m.keyed = scope.Keyed() || m.header.Get("Idempotency-Key") != ""
	return m, nil
}

func (r Request) header(scope *remote.Scope, call tools.Call) (http.Header, error) {
	header := http.Header{}
	set := func(name, value string) {
		header.Set(name, escapeUnless(value, func(b byte) bool { return b >= ' ' && b != 0x7f }))
	}
	set("Accept", "application/json, */*;q=0.5")
	set("User-Agent", "agenttx")
	if r.Needs.wantsUncoded() {
		set("Accept-Encoding", "identity")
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
			return nil, err
		}
		// A token that was read from a file often ends in a line break.
		set(name, strings.TrimSpace(value))
	}
	return header, nil
}
