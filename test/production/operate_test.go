package production

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	temporal "go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestMetricsAndLogs(t *testing.T) {
	t.Parallel()
	air := newAirline(t)
	air.answers("/cancel", always(http.StatusBadRequest))
	air.answers("/chat", always(http.StatusBadRequest))
	node := nodetest.Start(t, "--tools-file", air.toolsFile, "--log-format", "json")
	api := dial(t, node)

	plan := json.RawMessage(`{"commit":true,"steps":[{"tool_name":"kv.put","arguments":{"key":"a"}},{"tool_name":"kv.put","arguments":{"key":"b"}}]}`)
	run, err := dialTemporal(t, node.TemporalAddress).ExecuteWorkflow(t.Context(), temporal.StartWorkflowOptions{ID: "plan", TaskQueue: node.TaskQueue}, "AgentTransaction", plan)
	require.NoError(t, err)
	require.NoError(t, run.Get(t.Context(), nil))
	api.open("parked", chat, `kv.put {"key":"c","value":"`+strings.Repeat("x", 500_000)+`"}`)
	api.commit("parked")
	api.open("stuck", "book {}")
	_, err = api.try(t.Context(), "stuck", 2, "made-up-by-a-model {}")
	require.NoError(t, err)
	_, err = api.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: "stuck"})
	require.NoError(t, err)

	scrape := func(want ...string) {
		_, metrics := fetch(t, http.DefaultClient, http.MethodGet, "http://"+node.Address+"/metrics", "")
		for _, line := range want {
			assert.Contains(t, metrics, "\nagenttx_"+line+"\n")
		}
		assert.NotContains(t, metrics, "made-up")
	}
	gauges := []string{`healthy 1`, `open_transactions 2`, `residue{waits_for="retry"} 1`, `undelivered_effects{waits_for="person"} 1`}
	scrape(append(gauges,
		`transactions_begun_total 3`,
		`transactions_ended_total{outcome="COMMITTED"} 1`,
		`steps_total{result="ok",tool="kv.put"} 3`,
		`steps_total{result="failed",tool="(other)"} 1`,
		`step_failures_total{category="unknown_tool"} 1`,
		`step_duration_seconds_count{tool="book"} 1`,
		`decisions_total{strategy="LOCAL_BACKTRACK"} 1`,
		`decisions_total{strategy="MANUAL"} 1`,
		`request_duration_seconds_count{code="ok",method="ExecuteStep"} 4`,
	)...)

	logged := map[string][]string{}
	for line := range strings.Lines(node.Log()) {
		if id := gjson.Get(line, "transaction_id").String(); id != "" {
			logged[id] = append(logged[id], gjson.Get(line, "msg").String())
		}
	}
	assert.Equal(t, []string{"transaction ended"}, logged["plan"])
	assert.Subset(t, logged["stuck"], []string{"step failed", "going back", "residue"})
	node.Restart()
	scrape(gauges...)

	air.answers("/cancel", always(http.StatusOK))
	api.awaitStatus("stuck", "ROLLED_BACK")
	scrape(`undos_total 1`, `residue{waits_for="retry"} 0`)
}

// slowBooking starts a node, and sends SIGTERM while a step's tool is running. The tool answers once it is released.
func slowBooking(t *testing.T, flags ...string) (node *nodetest.Node, air *airline, release func(), answered <-chan error) {
	air, released, result := newAirline(t), make(chan struct{}), make(chan error, 1)
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	air.answers("/book", func() int { <-released; return http.StatusOK })
	node = nodetest.Start(t, append(flags, "--tools-file", air.toolsFile)...)
	api := dial(t, node, client.WithResendFor(0))
	api.open("slow")
	go func() {
		_, err := api.try(t.Context(), "slow", 1, "book {}")
		result <- err
	}()
	nodetest.Await(t, "the tool to be called", func() bool { return air.count("/book") == 1 })
	node.Signal(syscall.SIGTERM)
	return node, air, release, result
}

func TestStoppingLetsASlowToolFinishAndAnswers(t *testing.T) {
	t.Parallel()
	node, air, release, answered := slowBooking(t)
	nodetest.Await(t, "health to be false", func() bool { return health(t, node) == http.StatusServiceUnavailable })
	_, err := dial(t, node, client.WithResendFor(0)).BeginTransaction(t.Context(), &pb.BeginTransactionRequest{})
	assert.Equal(t, connect.CodeUnavailable, connect.CodeOf(err))
	assert.Never(t, func() bool { return len(answered) > 0 }, 150*tick, tick)
	release()
	require.NoError(t, <-answered)
	code, output := node.Wait()
	require.Zero(t, code, output)
	assert.NotContains(t, output, "level=")

	node.Restart()
	assert.EqualValues(t, 1, dial(t, node).commit("slow").StepsCommitted)
	assert.Equal(t, []int{1, 0}, []int{air.count("/book"), air.count("/cancel")})
}

func TestAToolThatOutlastsTheDrainIsUndone(t *testing.T) {
	t.Parallel()
	node, air, _, answered := slowBooking(t, "--drain-timeout", "300ms")
	assert.Equal(t, connect.CodeUnavailable, connect.CodeOf(<-answered))
	code, output := node.Wait()
	require.Zero(t, code, output)
	assert.Contains(t, output, "outcome is unknown")

	node.Restart()
	nodetest.Await(t, "the undo", func() bool { return air.count("/cancel") > 0 })
	assert.Equal(t, 1, air.count("/book"))
}

func TestAFullDiskIsUnhealthy(t *testing.T) {
	t.Parallel()
	assert.Equal(t, http.StatusServiceUnavailable, health(t, nodetest.Start(t, "--min-free-disk-mb", "1000000000")))
}

func TestVersionAndCompletion(t *testing.T) {
	t.Parallel()
	info := mustRun(t, "version", "--json")
	assert.NotEmpty(t, gjson.Get(info, "version").String())
	assert.Contains(t, mustRun(t, "version"), "Temporal "+gjson.Get(info, "temporal").String()+")")
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, mustRun(t, "completion", shell), "agenttx")
	}
	assert.Contains(t, mustRun(t, "__complete", "bac"), "backup")
	assert.Contains(t, mustRun(t, "__complete", "serve", "--task-"), "--task-queue")
}
