package gateway

import (
	"context"
	"fmt"
	"net/http"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"

	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
)

// Health says why a node cannot work, or returns nil.
type Health func(context.Context) error

// Serve adds gRPC's health service, and /healthz for probes that speak only HTTP.
// They give no reason, since they are served to callers without a token.
func (h Health) Serve(mux *http.ServeMux) {
	mux.Handle(grpchealth.NewHandler(h, connect.WithReadMaxBytes(maxSmallBytes)))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if h(r.Context()) != nil {
			http.Error(w, "not serving", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "serving")
	})
}

// Check implements [grpchealth.Checker].
func (h Health) Check(ctx context.Context, req *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	if req.Service != "" && req.Service != agenttxv1connect.AgentTxServiceName {
		return nil, fail(connect.CodeNotFound, "unknown service %.128q", req.Service)
	}
	status := grpchealth.StatusServing
	if h(ctx) != nil {
		status = grpchealth.StatusNotServing
	}
	return &grpchealth.CheckResponse{Status: status}, nil
}
