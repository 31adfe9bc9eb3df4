package gateway

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"connectrpc.com/connect"
)

// LimitBodies bounds each request, and all that are in progress together, while
// they are being read. Connect's own limit answers RESOURCE_EXHAUSTED for a
// request that is too large, which would tell clients to send it again.
func (s *Service) LimitBodies(next http.Handler, limit int64) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := &limitedBody{ReadCloser: r.Body, limit: limit, all: &s.bodies}
		defer func() { body.all.Add(-body.counted) }()
		// The server must keep its own request's body, or it would take an unread rest for the next request.
		limited := r.WithContext(r.Context())
		limited.Body = body
		next.ServeHTTP(w, limited)
	})
}

type limitedBody struct {
	io.ReadCloser
	limit, read int64
	// counted is this body's part of all.
	counted int64
	all     *atomic.Int64
	refusal error
}

func (b *limitedBody) Read(p []byte) (int, error) {
	const grpcFraming = 5
	if b.refusal != nil {
		return 0, b.refusal
	}
	n, err := b.ReadCloser.Read(p)
	b.read, b.counted = b.read+int64(n), b.counted+int64(n)
	switch all := b.all.Add(int64(n)); {
	case b.read > b.limit+grpcFraming:
		b.refusal = invalid(fmt.Errorf("the request is larger than the limit of %d MiB", b.limit>>20))
	case all > maxPendingBytes && b.read > maxSmallBytes:
		// Its share goes back at once, so that the others can finish.
		b.all.Add(-b.counted)
		b.counted, b.refusal = 0, fail(connect.CodeResourceExhausted, "the node has too many large requests in progress; send this one again")
	default:
		return n, err
	}
	// An HTTP/1.1 client reads no answer until it has sent its whole request.
	_, _ = io.CopyN(io.Discard, b.ReadCloser, b.limit)
	return 0, b.refusal
}
