package gateway

import (
	"math"
	"net/http"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"connectrpc.com/grpcreflect"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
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
	mux.Handle(path, s.LimitBodies(api, txn.MaxRequestBytes))
	mux.Handle(agenttxv1connect.AgentTxServiceReportCallProcedure, s.LimitBodies(api, maxReportBytes))

	small := connect.WithReadMaxBytes(maxSmallBytes)
	reflector := grpcreflect.NewStaticReflector(agenttxv1connect.AgentTxServiceName, grpchealth.HealthV1ServiceName)
	mux.Handle(grpcreflect.NewHandlerV1(reflector, small))
	mux.Handle(grpcreflect.NewHandlerV1Alpha(reflector, small))
	return mux
}
