package production

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	temporal "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// A node's embedded server is an outside cluster to other nodes, so these tests need no other program.
func startCluster(t *testing.T, flags ...string) *nodetest.Node {
	host := nodetest.New(t, flags...)
	host.Cluster, host.TaskQueue = "", "agenttx"
	host.Restart()
	return host
}

// member returns a node of a cluster that has not been started.
func member(t *testing.T, cluster, queue string, flags ...string) *nodetest.Node {
	node := nodetest.New(t, flags...)
	node.Cluster, node.TaskQueue = cluster, queue
	return node
}

func dialTemporal(t *testing.T, address string) temporal.Client {
	c, err := temporal.Dial(temporal.Options{HostPort: address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func freeQueue(t *testing.T, cluster, queue string) {
	require.NoError(t, dialTemporal(t, cluster).TerminateWorkflow(t.Context(), "agenttx-queue:"+queue, "", "free"))
}

func TestAQueueBelongsToOneStore(t *testing.T) {
	t.Parallel()
	host := startCluster(t)
	cluster := host.TemporalAddress
	assert.Contains(t, refusal(t, member(t, cluster, "agenttx")), host.DataDir)
	listed, err := dialTemporal(t, cluster).ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{})
	require.NoError(t, err)
	assert.Empty(t, listed.Executions, "a lone node lists only its transactions")

	first, second := member(t, cluster, "q"), member(t, cluster, "q")
	first.Restart()
	first.Restart()
	first.Kill()
	said := refusal(t, second)
	for _, name := range []string{`"q"`, first.DataDir, first.Address, "temporal workflow terminate", "agenttx-queue:q"} {
		assert.Contains(t, said, name)
	}
	freeQueue(t, cluster, "q")
	second.Restart()
	assert.Contains(t, refusal(t, first), second.DataDir)

	freeQueue(t, cluster, "q")
	nodetest.Await(t, "the running node to claim its queue again", func() bool { return strings.Contains(second.Log(), "claiming the task queue again") })
	assert.Contains(t, refusal(t, first), second.DataDir)

	// A node that was cut off while its queue was given away stops.
	second.Signal(syscall.SIGSTOP)
	freeQueue(t, cluster, "q")
	first.Restart()
	second.Signal(syscall.SIGCONT)
	code, output := second.Wait()
	assert.NotZero(t, code)
	assert.Contains(t, output, first.DataDir)
}

func TestACallAtTheWrongNodeIsToldWhereToGo(t *testing.T) {
	t.Parallel()
	host := startCluster(t)
	owner := member(t, host.TemporalAddress, "east", "--advertise-addr", "east.example.com:50051")
	owner.Restart()
	dial(t, owner).open("theirs", `kv.put {"key":"a"}`)

	wrong, ctx := dial(t, host), t.Context()
	check := func(_ any, err error) {
		t.Helper()
		require.Equal(t, connect.CodeFailedPrecondition, connect.CodeOf(err), err)
		assert.ErrorContains(t, err, `"east" at east.example.com:50051`)
		var refused *connect.Error
		require.ErrorAs(t, err, &refused)
		assert.Equal(t, "east.example.com:50051", refused.Meta().Get("Agenttx-Node"))
	}
	checkAll := func() {
		check(wrong.BeginTransaction(ctx, &pb.BeginTransactionRequest{TransactionId: "theirs"}))
		check(wrong.try(ctx, "theirs", 2, `kv.put {"key":"b"}`))
		check(wrong.GetTransaction(ctx, &pb.GetTransactionRequest{TransactionId: "theirs"}))
		check(wrong.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: "theirs"}))
		check(wrong.CommitTransaction(ctx, &pb.CommitTransactionRequest{TransactionId: "theirs"}))
		check(wrong.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: "theirs"}))
	}
	checkAll()
	owner.Stop()
	checkAll()
	owner.Restart()
	assert.EqualValues(t, 1, dial(t, owner).commit("theirs").StepsCommitted)
	checkAll()
}

func TestAStoreWithOpenTransactionsStaysWhereItIs(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t).TemporalAddress
	node := member(t, cluster, "q")
	node.Restart()
	dial(t, node).open("open", `kv.put {"key":"a"}`)
	node.Stop()
	for _, elsewhere := range [][2]string{{cluster, "other"}, {"", "q"}} {
		moved := member(t, elsewhere[0], elsewhere[1], "--data-dir", node.DataDir)
		assert.Contains(t, refusal(t, moved), `whose workflows are on task queue "q" in namespace "default" at `+cluster)
	}
	node.Restart()
	dial(t, node).commit("open")
	node.Stop()

	node.TaskQueue = "other"
	node.Restart()
	dial(t, node).open("moved", `kv.get {"key":"a"}`)
}

func TestRestoreOnAnOutsideCluster(t *testing.T) {
	t.Parallel()
	air, cluster := newAirline(t), startCluster(t).TemporalAddress
	original := member(t, cluster, "q", "--tools-file", air.toolsFile)
	original.Restart()
	api := dial(t, original)
	api.open("committed-later", "book {}")
	api.open("went-on", "book {}")
	api.open("private", `kv.put {"key":"a"}`, `fs.write {"path":"a","contents":""}`)
	original.Stop()
	file := backUp(t, original)

	// Nothing has happened since the backup, so the workflows agree with this copy.
	successor := restored(t, original, file)
	successor.Restart()
	api = dial(t, successor)
	for _, id := range []string{"committed-later", "went-on"} {
		api.resolve(&pb.ResolveTransactionRequest{TransactionId: id})
	}
	api.commit("committed-later")
	api.succeed("went-on", 2, `kv.put {"key":"b"}`)
	successor.Stop()
	assert.Contains(t, refusal(t, original), "newer copy")

	late, lost := restored(t, original, file), restored(t, original, file, "--new-cluster")
	assert.Contains(t, refusal(t, late), "newer copy")
	lost.TaskQueue = "other"
	assert.Contains(t, refusal(t, lost), "whose workflows are on", "this cluster is not a new one")
	freeQueue(t, cluster, "q")
	lost.Cluster = ""
	for _, node := range []*nodetest.Node{late, lost} {
		node.Restart()
		api = dial(t, node)
		for _, id := range []string{"committed-later", "went-on", "private"} {
			nodetest.Await(t, id+" to be recovered", func() bool { return api.inspect(id).EndedAt != "" })
			api.awaitStatus(id, "NEEDS_ATTENTION")
			api.resolve(&pb.ResolveTransactionRequest{TransactionId: id})
			api.awaitStatus(id, "ROLLED_BACK")
		}
		assert.NoFileExists(t, node.Workspace()+"/a")
	}
	assert.Zero(t, air.count("/cancel"), "a booking that may have been committed is never cancelled unasked")
}

// rideOut checks a node whose cluster goes away and comes back.
func rideOut(t *testing.T, node *nodetest.Node, lose, regain func()) {
	api, id := dial(t, node), rand.Text()
	api.open(id, `kv.put {"key":"a","value":1}`)
	lose()
	time.Sleep(time.Second) // for so long a session trusts the last sign of life
	ctx, cancel := context.WithTimeout(t.Context(), patience/2)
	defer cancel()
	once := dial(t, node, client.WithResendFor(0))
	_, err := once.try(ctx, id, 2, `kv.get {"key":"a"}`)
	assert.Equal(t, connect.CodeUnavailable, connect.CodeOf(err), err)
	nodetest.Await(t, "health to be false", func() bool { return health(t, node) == http.StatusServiceUnavailable })
	_, err = once.BeginTransaction(ctx, &pb.BeginTransactionRequest{})
	assert.ErrorContains(t, err, "out of reach")
	assert.Equal(t, "ACTIVE", once.inspect(id).Status)

	regain()
	nodetest.Await(t, "health to be true", func() bool { return health(t, node) == http.StatusOK })
	assert.Contains(t, api.succeed(id, 2, `kv.get {"key":"a"}`), `"value":1`)
	assert.EqualValues(t, 2, api.commit(id).StepsCommitted)
}

func TestTheNodeWaitsForItsClusterAndRidesOutItsLoss(t *testing.T) {
	t.Parallel()
	host := startCluster(t)
	host.Kill()
	node := member(t, host.TemporalAddress, "q")
	node.Address = nodetest.FreeAddress(t)
	node.Launch()
	nodetest.Await(t, "health to be false", func() bool { return health(t, node) == http.StatusServiceUnavailable })
	_, err := dial(t, node, client.WithResendFor(0)).BeginTransaction(t.Context(), &pb.BeginTransactionRequest{})
	assert.ErrorContains(t, err, "waits for Temporal")
	host.Restart()
	node.WaitReady()

	rideOut(t, node, host.Kill, host.Restart)
	// A cluster that hangs closes no connection.
	rideOut(t, node, func() { host.Signal(syscall.SIGSTOP) }, func() { host.Signal(syscall.SIGCONT) })
	host.Kill()
	node.Stop()
}

// guardCluster puts mutual TLS and an API key in front of a cluster.
func guardCluster(t *testing.T, cluster string, cert certificate, apiKey string) (address string) {
	return proxy(t, cluster, func(ctx context.Context, _ string, call func() error) error {
		if sent := metadata.ValueFromIncomingContext(ctx, "authorization"); len(sent) != 1 || sent[0] != "Bearer "+apiKey {
			return status.Error(codes.PermissionDenied, "Request unauthorized.")
		}
		return call()
	}, grpc.Creds(credentials.NewTLS(cert.config)))
}

// proxy passes a cluster's calls through around.
func proxy(t *testing.T, cluster string, around func(ctx context.Context, method string, call func() error) error, options ...grpc.ServerOption) (address string) {
	conn, err := grpc.NewClient(cluster, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	server := grpc.NewServer(append(options, grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		// An empty message keeps the fields that it does not know.
		var request, reply emptypb.Empty
		method, _ := grpc.MethodFromServerStream(stream)
		if err := stream.RecvMsg(&request); err != nil {
			return err
		} else if err := around(stream.Context(), method, func() error { return conn.Invoke(stream.Context(), method, &request, &reply) }); err != nil {
			return err
		}
		return stream.SendMsg(&reply)
	}))...)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go server.Serve(listener) //nolint:errcheck // It ends with the test.
	t.Cleanup(func() { server.Stop(); _ = conn.Close() })
	return listener.Addr().String()
}

func TestProfilesMutualTLSAndAPIKeys(t *testing.T) {
	t.Parallel()
	cert := newCertificate(t)
	address := guardCluster(t, startCluster(t, "--namespace", "orders").TemporalAddress, cert, "right-k3y")
	profiles := "TEMPORAL_CONFIG_FILE=" + save(t, "temporal.toml", fmt.Sprintf(`
[profile.prod]
address = %q
namespace = "orders"
api_key = "right-k3y"
[profile.prod.tls]
client_cert_path = %q
client_key_path = %q
server_ca_cert_path = %[2]q
`, address, cert.certFile, cert.keyFile))
	byProfile, byVariables := member(t, "", "a", "--temporal-profile", "prod"), member(t, "", "b")
	byProfile.Env = []string{profiles}
	byVariables.Env = []string{
		"TEMPORAL_ADDRESS=" + address, "TEMPORAL_NAMESPACE=orders", "TEMPORAL_API_KEY=right-k3y",
		"TEMPORAL_TLS_CLIENT_CERT_PATH=" + cert.certFile, "TEMPORAL_TLS_CLIENT_KEY_PATH=" + cert.keyFile, "TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + cert.certFile,
	}
	for _, node := range []*nodetest.Node{byProfile, byVariables} {
		node.Restart()
		assert.Equal(t, address, node.TemporalAddress)
		dial(t, node).open(node.TaskQueue, `kv.put {"key":"a"}`)
		dial(t, node).commit(node.TaskQueue)
		assert.NotContains(t, node.Log(), "k3y")
	}

	wrongKey := member(t, "", "c")
	wrongKey.Env = []string{profiles, "TEMPORAL_PROFILE=prod", "TEMPORAL_API_KEY=wrong"}
	assert.Contains(t, refusal(t, wrongKey), "check TEMPORAL_API_KEY")
	assert.Contains(t, refusal(t, member(t, "", "c", "--temporal-profile", "no-such-profile")), "no-such-profile")
}

func TestAnOutageIsNotAnAgentsIdleTime(t *testing.T) {
	t.Parallel()
	const idle = 6 * time.Second
	host := startCluster(t)
	node := member(t, host.TemporalAddress, "q", fmt.Sprint("--tx-idle-timeout-secs=", idle.Seconds()))
	node.Restart()
	api := dial(t, node)
	api.open("waiting", `kv.put {"key":"a"}`)
	host.Kill()
	time.Sleep(idle)
	back := time.Now()
	host.Restart()
	api.awaitStatus("waiting", "ROLLED_BACK")
	ended, err := time.Parse(time.RFC3339, api.inspect("waiting").EndedAt)
	require.NoError(t, err)
	assert.Greater(t, ended.Sub(back), idle)
}

func TestAStepThatIsSignalledDuringItsBeginFindsTheHolder(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t).TemporalAddress
	var slow atomic.Bool
	started, answer := make(chan struct{}), make(chan struct{})
	node := member(t, proxy(t, cluster, func(_ context.Context, method string, call func() error) error {
		err := call()
		if strings.HasSuffix(method, "/StartWorkflowExecution") && slow.CompareAndSwap(true, false) {
			close(started)
			<-answer
		}
		return err
	}), "q")
	node.Restart()
	api, ctx := dial(t, node), t.Context()
	slow.Store(true)
	go func() {
		defer close(answer)
		<-started
		step := map[string]any{"tool_name": "own", "tool": map[string]any{"name": "own", "kind": pb.ToolKind_TOOL_KIND_READ_ONLY}}
		assert.NoError(t, dialTemporal(t, cluster).SignalWorkflow(ctx, "raced", "", "step", step))
		for ctx.Err() == nil {
			if listed, _ := api.ListTransactions(ctx, &pb.ListTransactionsRequest{Status: "executing"}); len(listed.GetTransactions()) > 0 {
				return
			}
			time.Sleep(tick)
		}
	}()
	begun, err := api.BeginTransaction(ctx, &pb.BeginTransactionRequest{TransactionId: "raced", Holder: "me"})
	require.NoError(t, err)
	if !begun.Held {
		_, err = api.HoldTransaction(ctx, &pb.HoldTransactionRequest{TransactionId: "raced", Holder: "me"})
		require.NoError(t, err)
	}
	next, err := api.NextCall(ctx, &pb.NextCallRequest{TransactionId: "raced", Holder: "me", WaitMs: 60_000})
	require.NoError(t, err)
	assert.Equal(t, "own", next.Call.GetToolName())
}

func TestHealthIsFalseWhileTasksDoNotArrive(t *testing.T) {
	t.Parallel()
	var withheld atomic.Bool
	node := member(t, proxy(t, startCluster(t).TemporalAddress, func(_ context.Context, method string, call func() error) error {
		err := call()
		if withheld.Load() && strings.HasSuffix(method, "/PollWorkflowTaskQueue") {
			return status.Error(codes.DeadlineExceeded, "no task")
		}
		return err
	}), "queue")
	node.Restart()
	require.Equal(t, http.StatusOK, health(t, node))
	withheld.Store(true)
	nodetest.Await(t, "health to be false", func() bool { return health(t, node) == http.StatusServiceUnavailable })
	withheld.Store(false)
	nodetest.Await(t, "health to be true", func() bool { return health(t, node) == http.StatusOK })
}
