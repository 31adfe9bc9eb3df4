package embedded

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// A connection in memory is no user's, so this needs no second account.
func TestAnUnknownCallerGetsOnlyHealth(t *testing.T) {
	pipe := newPipeEndpoint(loopbackIP + ":1")
	server := grpc.NewServer(admitToGRPC(nil)...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(pipe.listener) }()
	defer server.Stop()
	conn, err := grpc.NewClient(pipe.address, append(pipe.dialOptions, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	defer conn.Close()

	_, err = grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	assert.NoError(t, err)
	_, err = workflowservice.NewWorkflowServiceClient(conn).ListNamespaces(t.Context(), &workflowservice.ListNamespacesRequest{})
	assert.ErrorContains(t, err, "PermissionDenied")
	assert.ErrorContains(t, err, "--allow-user")

	ui := admitToUI(nil, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/": http.StatusForbidden, "/healthz/../api/v1/namespaces": http.StatusForbidden} {
		answer := httptest.NewRecorder()
		ui.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		assert.Equal(t, want, answer.Code, path)
	}
}
