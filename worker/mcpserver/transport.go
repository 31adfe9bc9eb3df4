package mcpserver

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

const (
	// MaxMessageBytes lets the API's largest request through, also when it is sent as a string.
	MaxMessageBytes = 16 << 20
	sessionHeader   = "Mcp-Session-Id"

	// These headers are never sent. They carry values through the SDK, from a transport to a handler.
	arrivalHeader   = "Agenttx-Arrival"
	argumentsHeader = "Agenttx-Arguments"
)

// handOver puts in header what a tool call's handler needs. It moves the
// arguments there, because the SDK would scan them again at each of its layers.
func handOver(call *jsonrpc.Request, a *arrival, header http.Header) {
	header.Set(arrivalHeader, a.name)
	params := jsonval.Parse(call.Params)
	if !params.IsObject() {
		return // the SDK answers for it
	}
	var others []string
	for _, member := range params.Members() {
		if member.Name == "arguments" {
			header.Set(argumentsHeader, member.Raw())
		} else {
			others = append(others, member.Name, member.Raw())
		}
	}
	call.Params = jsonval.Object(others...)
}

// handedOver is what handOver took from a call. One in a JSON-RPC batch over HTTP does not pass through it.
func handedOver(req *mcp.CallToolRequest) (arrivalName, arguments string) {
	var header http.Header
	if req.Extra != nil {
		header = req.Extra.Header
	}
	return header.Get(arrivalHeader), cmp.Or(header.Get(argumentsHeader), string(req.Params.Arguments))
}

// Serve answers one host over a stream such as stdio, until the host closes it or ctx ends.
func (s *Server) Serve(ctx context.Context, transport mcp.Transport) error {
	return s.mcp.Run(ctx, &orderedStream{transport: transport, arrivals: &s.arrivals, session: rand.Text()})
}

// orderedStream reads past a tool call only when that call has its place in
// line, because the SDK starts the handlers in any order.
type orderedStream struct {
	mcp.Connection
	transport mcp.Transport
	arrivals  *arrivals
	session   string
	latest    *arrival
}

func (o *orderedStream) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	o.Connection, err = o.transport.Connect(ctx)
	return o, err
}

func (o *orderedStream) Read(ctx context.Context) (jsonrpc.Message, error) {
	// The SDK neither handles nor answers a request whose id is in use.
	const dropped = 5 * time.Second
	if o.latest != nil {
		select {
		case <-o.latest.placed:
		case <-time.After(dropped):
		}
	}
	message, err := o.Connection.Read(ctx)
	req, _ := message.(*jsonrpc.Request)
	o.latest = o.arrivals.see(o.session, message)
	if o.latest != nil {
		header := http.Header{}
		handOver(req, o.latest, header)
		req.Extra = &mcp.RequestExtra{Header: header}
	} else if req != nil && req.IsCall() && (req.Method == "initialize" || req.Method == "tools/list") {
		// These are answered even if the input ends right after them, as in a trial from a shell.
		o.latest = o.arrivals.add(o.session, req.ID)
	}
	return message, err
}

func (o *orderedStream) Write(ctx context.Context, message jsonrpc.Message) error {
	response, _ := message.(*jsonrpc.Response)
	if response == nil {
		return o.Connection.Write(ctx, message)
	}
	a := o.arrivals.namedOrNew(arrivalName(o.session, response.ID))
	defer o.arrivals.answered(a)
	err := o.Connection.Write(ctx, message)
	if err != nil {
		a.giveUp()
	}
	return err
}

// Handler serves streamable HTTP. It keeps no sessions, so hosts go on across
// a restart of the node. The caller guards it against other origins.
func (s *Server) Handler() http.Handler {
	sdk := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.mcp }, &mcp.StreamableHTTPOptions{
		Stateless:           true,
		MaxRequestBodyBytes: MaxMessageBytes,
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxMessageBytes))
		if connect.CodeOf(err) == connect.CodeResourceExhausted {
			http.Error(w, err.Error(), http.StatusTooManyRequests)
			return
		} else if err != nil {
			http.Error(w, fmt.Sprintf("%v; the limit is %d MiB", err, MaxMessageBytes>>20), http.StatusRequestEntityTooLarge)
			return
		}
		r = r.Clone(r.Context())
		r.Header.Del(arrivalHeader)
		r.Header.Del(argumentsHeader)

		message, _ := jsonrpc.DecodeMessage(body) // the SDK answers for a malformed one
		session := cmp.Or(r.Header.Get(sessionHeader), rand.Text())
		req, _ := message.(*jsonrpc.Request)
		if req != nil && req.Method == "initialize" {
			// It only tells whose call a cancellation means.
			w.Header().Set(sessionHeader, session)
		}
		if a := s.arrivals.see(session, message); a != nil {
			handOver(req, a, r.Header)
			body, _ = jsonrpc.EncodeMessage(req) // it has just been decoded
			defer s.arrivals.answered(a)
			defer context.AfterFunc(r.Context(), a.giveUp)()
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		sdk.ServeHTTP(w, r)
	})
}
