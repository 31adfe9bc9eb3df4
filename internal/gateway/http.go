package gateway

import (
	"fmt"
	"io"
	"math"
	"net/http"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
	"github.com/agenttx-go/agenttx/workflows"
)

const (
	// maxReportBytes lets the largest result through, also when JSON escapes it.
	maxReportBytes = 2*tools.MaxResultBytes + 1<<20
	// maxSmallBytes is for reflection and health.
	maxSmallBytes = 64 << 10
)

// Routes serves the API as gRPC and as Connect's JSON, with reflection.
func (s *Service) Routes(options ...connect.HandlerOption) *http.ServeMux {
	mux := http.NewServeMux()
	path, api := agenttxv1connect.NewAgentTxServiceHandler(s, append(options,
		codecs(),
		connect.WithCompressMinBytes(math.MaxInt),
		// This bounds what a compressed request may grow to.
		connect.WithReadMaxBytes(maxReportBytes),
	)...)
	mux.Handle(path, limitRequests(api, workflows.MaxRequestBytes))
	mux.Handle(agenttxv1connect.AgentTxServiceReportCallProcedure, limitRequests(api, maxReportBytes))

	small := connect.WithReadMaxBytes(maxSmallBytes)
	reflector := grpcreflect.NewStaticReflector(agenttxv1connect.AgentTxServiceName, grpchealth.HealthV1ServiceName)
	mux.Handle(grpcreflect.NewHandlerV1(reflector, small))
	mux.Handle(grpcreflect.NewHandlerV1Alpha(reflector, small))
	return mux
}

// limitRequests refuses a large request as an invalid one. Connect's own limit
// answers RESOURCE_EXHAUSTED, which tells clients to send it again.
func limitRequests(next http.Handler, limit int64) http.Handler {
	const grpcFraming = 5
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = &limitedBody{r.Body, limit + grpcFraming, limit}
		next.ServeHTTP(w, r)
	})
}

type limitedBody struct {
	io.ReadCloser
	left, limit int64
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.left -= int64(n); b.left < 0 {
		return 0, invalid(fmt.Errorf("the request is larger than the limit of %d MiB", b.limit>>20))
	}
	return n, err
}
