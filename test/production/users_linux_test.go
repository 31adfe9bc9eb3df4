package production

import (
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

const grpcContent = "application/grpc"

// door is a request, and a part of the answer that only an admitted caller gets.
type door struct{ want, method, url, content, body string }

func getDoor(want, url string) door { return door{want, http.MethodGet, url, "", ""} }

func grpcDoor(want, url string, message ...byte) door {
	return door{want, http.MethodPost, url, grpcContent, string(append([]byte{0, 0, 0, 0, byte(len(message))}, message...))}
}

func doors(node *nodetest.Node) (api, temporal, health []door) {
	const (
		list       = "/agenttx.v1.AgentTxService/ListTransactions"
		check      = "/grpc.health.v1.Health/Check"
		initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`
		serving    = "\x02\x08\x01"
	)
	listServices := []byte{7<<3 | 2, 0}
	apiURL, temporalURL := "http://"+node.Address, "http://"+node.TemporalAddress
	api = []door{
		{"private-1", http.MethodPost, apiURL + list, "application/json", "{}"},
		{"serverInfo", http.MethodPost, apiURL + "/mcp", "application/json", initialize},
		getDoor("agenttx_", apiURL+"/metrics"),
		grpcDoor("private-1", apiURL+list),
		grpcDoor("AgentTxService", apiURL+"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", listServices...),
	}
	temporal = []door{
		grpcDoor("default", temporalURL+"/temporal.api.workflowservice.v1.WorkflowService/ListNamespaces"),
		getDoor("private-1", node.UIURL+"/api/v1/namespaces/default/workflows/private-1"),
	}
	health = []door{
		getDoor("serving", apiURL+"/healthz"), getDoor(`"OK"`, node.UIURL+"/healthz"),
		grpcDoor(serving, apiURL+check), grpcDoor(serving, temporalURL+check),
	}
	return api, temporal, health
}

// visitor connects from sockets that belong to a user.
type visitor struct {
	user  int
	token string
}

func (v visitor) knock(t *testing.T, d door) string {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		var chown error
		err := raw.Control(func(fd uintptr) { chown = syscall.Fchown(int(fd), v.user, -1) })
		return errors.Join(err, chown)
	}}
	transport := &http.Transport{DialContext: dialer.DialContext, Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(d.content == grpcContent)
	transport.Protocols.SetHTTP1(d.content != grpcContent)
	defer transport.CloseIdleConnections()

	request, err := http.NewRequestWithContext(t.Context(), d.method, d.url, strings.NewReader(d.body))
	require.NoError(t, err)
	request.Header = http.Header{"Content-Type": {d.content}, "Accept": {"application/json, text/event-stream"}}
	if v.token != "" {
		request.Header.Set("Authorization", "Bearer "+v.token)
	}
	response, err := transport.RoundTrip(request)
	require.NoError(t, err, d.url)
	defer response.Body.Close()
	answer, err := httputil.DumpResponse(response, true)
	require.NoError(t, err, d.url)
	return string(answer) + response.Trailer.Get("Grpc-Message")
}

func (v visitor) enters(t *testing.T, doors []door) {
	t.Helper()
	for _, d := range doors {
		assert.Contains(t, v.knock(t, d), d.want, d.url)
	}
}

func (v visitor) isRefused(t *testing.T, doors []door, reason string) {
	t.Helper()
	for _, d := range doors {
		answer := v.knock(t, d)
		assert.Contains(t, answer, reason, d.url)
		assert.NotContains(t, answer, d.want, d.url)
	}
}

// Only root can give a socket to another user. Run by another, this checks that the node's own user gets in.
func TestPortsGoByTheirCallersUser(t *testing.T) {
	t.Parallel()
	const notAllowed, noToken = "--allow-user 4343", "the token is missing"
	owner, friend, stranger := visitor{user: os.Geteuid()}, visitor{user: 4242}, visitor{user: 4343}
	start := func(t *testing.T, token string) (api, temporal, health []door) {
		node := nodetest.Start(t, "--ui-port", "-1", "--allow-user", "4242", "--token", token)
		dial(t, node, client.WithToken(token)).open("private-1")
		return doors(node)
	}

	t.Run("without a token", func(t *testing.T) {
		api, temporal, health := start(t, "")
		guarded := slices.Concat(api, temporal)
		owner.enters(t, guarded)
		if os.Geteuid() == 0 {
			friend.enters(t, guarded)
			stranger.isRefused(t, guarded, notAllowed)
			stranger.enters(t, health)
		}
	})
	t.Run("with a token", func(t *testing.T) {
		api, temporal, health := start(t, "t0ken")
		owner.isRefused(t, api, noToken)
		owner.enters(t, temporal)
		if os.Geteuid() == 0 {
			friend.isRefused(t, api, noToken)
			stranger.enters(t, health)
			stranger.token = "t0ken"
			stranger.enters(t, api)
			stranger.isRefused(t, temporal, notAllowed)
		}
	})
}

func TestAnUnknownAccountStopsTheStart(t *testing.T) {
	t.Parallel()
	assert.Contains(t, refusal(t, nodetest.New(t, "--allow-user", "root,no-such-account")), `found no account "no-such-account"`)
}
