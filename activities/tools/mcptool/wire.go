package mcptool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// maxMessageBytes fits the largest result twice over, structured and as escaped text.
const maxMessageBytes = 8 * tools.MaxResultBytes

// exchange is what became of one request, seen from below the SDK, which
// rounds large integers and does not tell whether a request was sent.
type exchange struct {
	method   string
	sent     atomic.Bool
	response atomic.Pointer[jsonrpc.Response]
	// rejection is an HTTP answer other than 2xx.
	rejection atomic.Pointer[rejection]
}

type rejection struct {
	response *http.Response
	body     []byte
}

// reported is the JSON-RPC error in the body, or nil.
func (r *rejection) reported() *jsonrpc.Error {
	response, ok := decode(r.body).(*jsonrpc.Response)
	if !ok {
		return nil
	}
	reported, _ := errors.AsType[*jsonrpc.Error](response.Error)
	return reported
}

// turnedDown reports whether a server of MCP may have understood the request, and said no.
func (e *exchange) turnedDown() bool {
	if rejected := e.rejection.Load(); rejected != nil {
		return rejected.response.StatusCode == http.StatusBadRequest || rejected.reported() != nil
	}
	response := e.response.Load()
	return response != nil && response.Error != nil
}

type exchangeKey struct{}

// observe returns a context under which requests for method are recorded.
func observe(ctx context.Context, method string) (context.Context, *exchange) {
	e := &exchange{method: method}
	return context.WithValue(ctx, exchangeKey{}, e), e
}

// wire is a connection that fills in exchanges.
type wire struct {
	mcp.Connection
	overHTTP bool
	pending  sync.Map // of jsonrpc.ID to *exchange
}

// Connect makes an open wire an mcp.Transport.
func (w *wire) Connect(context.Context) (mcp.Connection, error) { return w, nil }

// Write returns when ctx ends, even if the server has stopped reading.
func (w *wire) Write(ctx context.Context, message jsonrpc.Message) error {
	e, _ := ctx.Value(exchangeKey{}).(*exchange)
	if request, ok := message.(*jsonrpc.Request); ok && e != nil && request.Method == e.method {
		w.pending.Store(request.ID, e)
		context.AfterFunc(ctx, func() { w.pending.Delete(request.ID) })
	} else {
		e = new(exchange)
	}
	if w.overHTTP {
		return w.Connection.Write(context.WithValue(ctx, exchangeKey{}, e), message)
	}
	written := make(chan error, 1)
	go func() { written <- w.Connection.Write(ctx, message) }()
	select {
	case err := <-written:
		e.sent.Store(err == nil || ctx.Err() != nil)
		return err
	case <-ctx.Done():
		e.sent.Store(true)
		return ctx.Err()
	}
}

// Read keeps a tool's result from the SDK, which would decode it for nothing
// and might answer a request for more input by calling again.
func (w *wire) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := w.Connection.Read(ctx)
	if response, ok := message.(*jsonrpc.Response); ok {
		if found, ok := w.pending.LoadAndDelete(response.ID); ok {
			e := found.(*exchange)
			e.response.Store(response)
			if e.method == methodCall && response.Error == nil {
				return &jsonrpc.Response{ID: response.ID, Result: json.RawMessage(`{"content":[]}`)}, nil
			}
		}
	}
	return message, err
}

// result is the raw result, or nil if none came.
func (e *exchange) result() *jsonval.Value {
	if response := e.response.Load(); response != nil && response.Error == nil {
		return jsonval.Parse(response.Result)
	}
	return nil
}

// carrier takes a wire's requests over HTTP, at most once each.
type carrier struct {
	headers map[string]string
	// greeting holds the agreed protocol version. The SDK tells that only to
	// its own connections, not to one that wraps them.
	greeting *exchange
}

// RoundTrip sends one request, and notes in its exchange how far it came.
func (c carrier) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, sent := remote.Watch(request.Context())
	request = request.Clone(ctx)
	for name, value := range c.headers {
		request.Header.Set(name, value)
	}
	if version := c.greeting.result().Get("protocolVersion"); version != nil {
		request.Header.Set("Mcp-Protocol-Version", version.Text())
	}
	response, err := remote.Transport.RoundTrip(request)
	e, _ := ctx.Value(exchangeKey{}).(*exchange)
	if e == nil || request.Method != http.MethodPost {
		e = new(exchange)
	}
	e.sent.Store(sent.Load())
	if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxMessageBytes)
	// Some legacy servers open their stream for any method, and would keep us waiting.
	if e.method == methodInitialize && namesEndpoint(response) {
		response.Body.Close()
		return nil, errLegacySSE
	}
	if response.StatusCode/100 != 2 {
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil {
			body = nil // It may end in half a secret.
		}
		e.rejection.Store(&rejection{response, body})
		response.Body = io.NopCloser(bytes.NewReader(body))
	}
	return response, nil
}
