package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const serviceName = "agenttx.v1.AgentTxService"

// fetch sends JSON, or a GET if there is none, over HTTP/1.1. header is names and values.
func fetch(t *testing.T, url, body string, header ...string) (status int, answer string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	require.NoError(t, err)
	if body == "" {
		request.Method = http.MethodGet
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(read)
}

func (w *world) url(method string) string {
	return "http://" + w.Address + "/" + serviceName + "/" + method
}

func TestJSONOverHTTPOnTheSamePort(t *testing.T) {
	w := shared(t)
	id := unique()
	for _, c := range []struct {
		method     string
		request    obj
		status     int
		path, want string
	}{
		{"BeginTransaction", obj{"transaction_id": id}, 200, "nextStepId", "1"},
		{"ExecuteStep", obj{"transactionId": id, "stepId": 1, "toolName": "kv.list"}, 200, "status", "STEP_STATUS_SUCCESS"},
		{"ExecuteStep", obj{"transaction_id": id, "step_id": 3, "tool_name": "kv.list"}, 400, "code", "failed_precondition"},
		{"RollbackTransaction", obj{"transaction_id": id, "tostep": 1}, 400, "message", "tostep"},
		{"GetTransaction", obj{"transaction_id": id}, 200, "nextStepId", "2"},
		{"GetTransaction", obj{"transaction_id": unique()}, 404, "code", "not_found"},
		{"BeginTransaction", obj{"agent_id": strings.Repeat("x", 8*mib)}, 400, "message", "8 MiB"},
	} {
		status, answer := fetch(t, w.url(c.method), text(c.request))
		require.Equal(t, c.status, status, answer)
		require.Contains(t, gjson.Get(answer, c.path).String(), c.want)
	}
}

func TestReflectionAndHealth(t *testing.T) {
	w := shared(t)
	stream := grpcreflect.NewClient(cleartextHTTP2(), "http://"+w.Address, connect.WithGRPC()).NewStream(t.Context())
	defer stream.Close()
	names, err := stream.ListServices()
	require.NoError(t, err)
	require.Subset(t, names, []protoreflect.FullName{serviceName, "grpc.health.v1.Health"})
	for _, name := range names {
		require.NoError(t, errorOf(stream.FileContainingSymbol(name)), name)
	}

	for name, want := range map[string]string{"": "SERVING", serviceName: "SERVING", "other": "not_found"} {
		_, answer := fetch(t, "http://"+w.Address+"/grpc.health.v1.Health/Check", text(obj{"service": name}))
		require.Contains(t, answer, want)
		require.NotContains(t, answer, "NOT_SERVING")
	}
}

// Only the headers name another site: every request goes to the test's own node.
func TestAForeignHostOrOriginIsRefused(t *testing.T) {
	w := private(t, "--ui-port", "-1")
	targets := map[string]string{w.url("ListTools"): "{}", "http://" + w.Address + "/grpc.health.v1.Health/Check": "{}"}
	if w.Cluster == "" {
		targets[w.UIURL] = ""
	}
	for url, body := range targets {
		for _, c := range []struct {
			header, value string
			want          int
		}{
			{"Host", "localhost", 200}, {"Origin", "http://localhost:3000", 200},
			{"Host", "site.example", 403}, {"Host", "127.0.0.1.site.example", 403}, {"Origin", "https://site.example", 403}, {"Origin", "null", 403},
		} {
			status, _ := fetch(t, url, body, c.header, c.value)
			require.Equal(t, c.want, status, "%s %v", url, c)
		}
	}
}
