//go:build external

package production

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// door is a request for curl, and a part of the answer that only an admitted caller gets.
type door struct {
	name, want, body string
	args             []string
}

func grpcDoor(name, want, address, method string, message ...byte) door {
	framed := append([]byte{0, 0, 0, 0, byte(len(message))}, message...)
	return door{name, want, string(framed), []string{
		"--http2-prior-knowledge", "-H", "Content-Type: application/grpc", "--data-binary", "@-", "http://" + address + "/" + method,
	}}
}

func doors(node *nodetest.Node) (api, temporal, health []door) {
	const (
		list       = "agenttx.v1.AgentTxService/ListTransactions"
		initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`
		ok         = "grpc-status: 0"
	)
	listServices := []byte{7<<3 | 2, 0}
	base := "http://" + node.Address + "/"
	post := []string{"-H", "Content-Type: application/json", "-H", "Accept: application/json, text/event-stream", "--data-binary", "@-"}
	return []door{
			{"JSON", "private-1", "{}", append([]string{base + list}, post...)},
			{"MCP", "serverInfo", initialize, append([]string{base + "mcp"}, post...)},
			{"metrics", "agenttx_", "", []string{base + "metrics"}},
			grpcDoor("gRPC", "private-1", node.Address, list),
			grpcDoor("reflection", "AgentTxService", node.Address, "grpc.reflection.v1.ServerReflection/ServerReflectionInfo", listServices...),
		}, []door{
			grpcDoor("Temporal", ok, node.TemporalAddress, "temporal.api.workflowservice.v1.WorkflowService/ListNamespaces"),
			{"web UI", "private-1", "", []string{node.UIURL + "/api/v1/namespaces/default/workflows/private-1"}},
		}, []door{
			{"API's /healthz", "serving", "", []string{base + "healthz"}},
			{"web UI's /healthz", `"OK"`, "", []string{node.UIURL + "/healthz"}},
			grpcDoor("API's health", ok, node.Address, "grpc.health.v1.Health/Check"),
			grpcDoor("Temporal's health", ok, node.TemporalAddress, "grpc.health.v1.Health/Check"),
		}
}

// visit tries doors as a user, or as this process's if that is nil. An empty refusal expects them to open.
func visit(t *testing.T, user *syscall.Credential, doors []door, refusal string, more ...string) {
	t.Helper()
	for _, door := range doors {
		curl := exec.CommandContext(t.Context(), "curl", slices.Concat([]string{"-qsSi", "--noproxy", "*"}, door.args, more)...)
		curl.Dir, curl.Stdin, curl.SysProcAttr = "/", strings.NewReader(door.body), &syscall.SysProcAttr{Credential: user}
		answer, err := curl.CombinedOutput()
		if refusal == "" {
			assert.Contains(t, string(answer), door.want, "%s: %v", door.name, err)
		} else {
			assert.Contains(t, string(answer), refusal, "%s: %v", door.name, err)
			assert.NotContains(t, string(answer), door.want, door.name)
		}
	}
}

// Only root can act as other users. Run by another, this checks that the node's own user gets in.
func TestPortsGoByTheirCallersUser(t *testing.T) {
	t.Parallel()
	const notAllowed, noToken = "--allow-user 65534", "the token is missing"
	friend, stranger := &syscall.Credential{Uid: 4242, Gid: 4242}, &syscall.Credential{Uid: 65534, Gid: 65534}
	start := func(t *testing.T, token string) (api, temporal, health []door) {
		node := nodetest.Start(t, "--ui-port", "-1", "--allow-user", "4242", "--token", token)
		dial(t, node, client.WithToken(token)).open("private-1")
		return doors(node)
	}

	t.Run("without a token", func(t *testing.T) {
		api, temporal, health := start(t, "")
		guarded := slices.Concat(api, temporal)
		visit(t, nil, guarded, "")
		if os.Geteuid() == 0 {
			visit(t, friend, guarded, "")
			visit(t, stranger, guarded, notAllowed)
			visit(t, stranger, health, "")
		}
	})
	t.Run("with a token", func(t *testing.T) {
		api, temporal, health := start(t, "t0ken")
		visit(t, nil, api, noToken)
		visit(t, nil, temporal, "")
		if os.Geteuid() == 0 {
			visit(t, friend, api, noToken)
			visit(t, stranger, api, "", "-H", "Authorization: Bearer t0ken")
			visit(t, stranger, temporal, notAllowed, "-H", "Authorization: Bearer t0ken")
			visit(t, stranger, health, "")
		}
	})
}

func TestAnUnknownAccountStopsTheStart(t *testing.T) {
	t.Parallel()
	assert.Contains(t, refusal(t, nodetest.New(t, "--allow-user", "root,no-such-account")), `found no account "no-such-account"`)
}
