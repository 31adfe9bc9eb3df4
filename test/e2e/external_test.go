//go:build external

package e2e

import (
	"bytes"
	"context"
	"net"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// run returns a program's standard output as JSON.
func run(t *testing.T, program string, args ...string) gjson.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s %v\n%s%s", program, args, output, &stderr)
	return gjson.ParseBytes(output)
}

func TestTheStoryThroughStockClients(t *testing.T) {
	t.Parallel()
	for program, args := range map[string]func(w *world, method, request string) []string{
		"grpcurl": func(w *world, method, request string) []string {
			return []string{"-plaintext", "-d", request, w.Address, serviceName + "/" + method}
		},
		"curl": func(w *world, method, request string) []string {
			return []string{"-q", "-sS", "--fail", "--noproxy", "*", "-H", "Content-Type: application/json", "-d", request, w.url(method)}
		},
	} {
		t.Run(program, func(t *testing.T) {
			w := private(t)
			send := func(method string, request obj) gjson.Result {
				return run(t, program, args(w, method, text(request))...)
			}
			id := send("BeginTransaction", obj{}).Get("transactionId").Str
			step := func(stepID int, tool, arguments string) gjson.Result {
				return send("ExecuteStep", obj{"transaction_id": id, "step_id": stepID, "tool_name": tool, "arguments_json": arguments})
			}
			require.Equal(t, success.String(), step(1, "kv.put", `{"key":"customer","value":"c-404"}`).Get("status").Str)
			failure := step(2, "record.insert", `{"table":"invoices","id":"inv-1","fields":{"customer_id":"${steps.1.value}"},"references":{"customer_id":"customers"}}`)
			require.JSONEq(t,
				text([]any{"STEP_STATUS_ROLLBACK_TRIGGERED", "ROLLBACK_STRATEGY_DEPENDENCY_JUMP", 1, 1, "foreign_key_violation", customerHint, []string{customerHint}}),
				failure.Get("[status,strategy,rollbackToStep,nextStepId,errorCategory,cleanHint,constraints]").Raw)
			require.Equal(t, success.String(), step(1, "record.insert", `{"table":"customers","id":"c-1"}`).Get("status").Str)
			require.True(t, send("CommitTransaction", obj{"transaction_id": id}).Get("committed").Bool())

			w.Stop()
			w.start()
			id = send("BeginTransaction", obj{}).Get("transactionId").Str
			require.JSONEq(t, `{"id":"c-1"}`, step(1, "record.get", `{"table":"customers","id":"c-1"}`).Get("outputJson").Str)
			require.Equal(t, "missing_record", step(2, "kv.get", `{"key":"customer"}`).Get("errorCategory").Str)
		})
	}
}

func TestGrpcurlChecksHealth(t *testing.T) {
	w := shared(t)
	for _, name := range []string{"", serviceName} {
		answer := run(t, "grpcurl", "-plaintext", "-d", text(obj{"service": name}), w.Address, "grpc.health.v1.Health/Check")
		require.Equal(t, "SERVING", answer.Get("status").Str)
	}
}

// cli runs a `temporal workflow` command on this transaction.
func (x *tx) cli(args ...string) gjson.Result {
	x.t.Helper()
	return run(x.t, "temporal", append([]string{"workflow", "--address", x.TemporalAddress, "--workflow-id", x.id, "--output", "json"}, args...)...)
}

func (w *world) startByCLI(t *testing.T, verb string, args ...string) (*tx, gjson.Result) {
	x := &tx{world: w, t: t, id: unique()}
	return x, x.cli(append([]string{verb, "--type", "AgentTransaction", "--task-queue", w.TaskQueue}, args...)...)
}

func TestTheTemporalCLIAlone(t *testing.T) {
	w := shared(t)
	key := unique()
	x, _ := w.startByCLI(t, "start")
	x.cli("signal", "--name", "step", "--input", text(plain(put(key, 1))))
	x.cli("signal", "--name", "step", "--input", `{"tool_name": "kv.put", "arguments": {"key": "`+key+`", "value": `+bigNumber+`}}`)
	updated := x.cli("update", "execute", "--name", "step", "--input", text(plain(get(key), "step_id", 3)))
	require.Equal(t, success.String(), updated.Get("result.status").Str, updated.Raw)
	require.EqualValues(t, 4, x.cli("query", "--name", "state").Get("queryResult.0.next_step_id").Int())
	require.True(t, x.cli("update", "execute", "--name", "commit").Get("result.committed").Bool())
	require.Equal(t, bigNumber, w.committed(t, key))

	_, result := w.startByCLI(t, "execute", "--input", text(obj{"steps": []obj{plain(put(key, "plan"))}, "commit": true}))
	require.Equal(t, "COMMITTED", result.Get("result.status").Str, result.Raw)
	require.Equal(t, `"plan"`, w.committed(t, key))

	x, _ = w.startByCLI(t, "start")
	x.cli("update", "execute", "--name", "step", "--input", text(plain(write(key, "x"))))
	require.Equal(t, "x", w.file(t, key))
	x.cli("cancel")
	x.awaitStatus("ROLLED_BACK")
	require.Equal(t, "absent", w.file(t, key))
}

// startCluster runs Temporal's development server, which outlives a node's worker.
func startCluster(t *testing.T) (address string) {
	address = nodetest.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	server := exec.CommandContext(t.Context(), "temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	nodetest.Await(t, "the cluster", func() bool {
		return exec.CommandContext(t.Context(), "temporal", "workflow", "count", "--address", address).Run() == nil
	})
	return address
}

func TestAnOutsideClusterListsStatusesOnceItHasTheAttributes(t *testing.T) {
	t.Parallel()
	w := stoppedWorld(t)
	w.Join(startCluster(t))
	w.start()
	require.Contains(t, w.Log(), "AgentTxStatus")
	x := w.beginWith(t, &pb.BeginTransactionRequest{AgentId: "early", Policy: &pb.RollbackPolicy{Approval: true}})
	x.ok(put("k", 1))
	x.askApproval()
	f := w.workflow(t, x.id)
	f.awaitDetails("AWAITING_APPROVAL")
	require.Empty(t, f.upserts())

	for _, name := range []string{"AgentTxStatus", "AgentTxAgent"} {
		create := exec.CommandContext(t.Context(), "temporal", "operator", "search-attribute", "create", "--address", w.Cluster, "--name", name, "--type", "Keyword")
		require.NoError(t, create.Run())
	}
	nodetest.Await(t, "the cluster to know them", func() bool {
		return exec.CommandContext(t.Context(), "temporal", "workflow", "count", "--address", w.Cluster, "--query", "AgentTxStatus = '' AND AgentTxAgent = ''").Run() == nil
	})
	w.start()
	require.True(t, x.approve().Committed)
	f.awaitListed("AgentTxStatus = 'COMMITTED' AND AgentTxAgent = 'early'")
}

func TestSignalsSentWhileTheWorkerIsStoppedTakeEffectInOrder(t *testing.T) {
	t.Parallel()
	w := stoppedWorld(t)
	if w.Cluster == "" {
		w.Join(startCluster(t))
	}
	w.start()
	s := w.service(t)
	begun, _ := w.startByCLI(t, "start")
	begun.cli("update", "execute", "--name", "step", "--input", text(plain(s.call("book", 1))))
	w.Stop()

	begun.cli("signal", "--name", "step", "--input", text(plain(s.call("book", 2))))
	begun.cli("signal", "--name", "rollback")
	begun.cli("signal", "--name", "commit")
	fresh, _ := w.startByCLI(t, "start")
	fresh.cli("signal", "--name", "steps", "--input", text(obj{"steps": []obj{plain(put("k", "kept")), plain(put("k", "undone"))}}))
	fresh.cli("signal", "--name", "rollback", "--input", `{"to_step": 2}`)
	fresh.cli("signal", "--name", "step", "--input", text(plain(put("k", "${steps.1.value}!"))))
	fresh.cli("signal", "--name", "commit")
	fresh.cli("signal", "--name", "rollback")

	w.start()
	require.Equal(t, "ROLLED_BACK", begun.cli("result").Get("result.status").Str)
	require.Equal(t, []string{"do 1", "do 2", "undo 2", "undo 1"}, s.log())
	require.Equal(t, "COMMITTED", fresh.cli("result").Get("result.status").Str)
	require.Equal(t, `"kept!"`, w.committed(t, "k"))
}
