package e2e

import (
	"context"
	"crypto/rand"
	_ "embed"
	"flag"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// patience is how long anything may take on a busy machine before a test fails.
	patience = time.Minute
	// token is what the tools file reads as ${env.E2E_TOKEN}.
	token = "tok/9fQ+zX41&kLm7Wd"
	// bigNumber does not survive a float64.
	bigNumber = "9007199254740993"
)

//go:embed testdata/tools.yaml
var toolsFile string

// world is a node and the HTTP services that its tools call.
type world struct {
	*nodetest.Node
	api      agenttxv1connect.AgentTxServiceClient
	services *services
	// billing is the task queue of the activity tools.
	billing string
}

func TestMain(m *testing.M) {
	// Most tests wait on the node, so more of them can run at once than there are cores.
	_ = flag.Set("test.parallel", "8")
	m.Run()
	for _, cleanup := range slices.Backward(common.cleanups) {
		cleanup()
	}
}

var common struct {
	sync.Once
	*world
	cleanups []func()
}

// untilExit is a test whose folders and clean-ups last as long as the package's run.
type untilExit struct{ testing.TB }

func (untilExit) Cleanup(cleanup func()) { common.cleanups = append(common.cleanups, cleanup) }
func (untilExit) Failed() bool           { return false }

func (u untilExit) TempDir() string {
	dir, err := os.MkdirTemp("", "agenttx-e2e")
	require.NoError(u, err)
	u.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// shared makes a test parallel, and returns the world of all tests that leave their node running.
func shared(t *testing.T) *world {
	t.Parallel()
	common.Do(func() { common.world = newWorld(untilExit{t}) })
	require.NotNil(t, common.world, "the shared node did not start")
	return common.world
}

// private makes a test parallel, and gives it a world of its own.
func private(t *testing.T, flags ...string) *world {
	t.Parallel()
	return newWorld(t, flags...)
}

func newWorld(t testing.TB, flags ...string) *world {
	w := stoppedWorld(t, flags...)
	w.start()
	return w
}

func stoppedWorld(t testing.TB, flags ...string) *world {
	services, billing := startServices(t), unique()
	path := filepath.Join(t.TempDir(), "tools.yaml")
	text := strings.NewReplacer("SERVICES", services.URL, "BILLING", billing, "NOWHERE", "http://"+refusingAddress(t, services)).Replace(toolsFile)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))

	node := nodetest.New(t, append([]string{"--tools-file", path, "--late-try-wait", "1s"}, flags...)...)
	node.Env = append(node.Env, "E2E_TOKEN="+token)
	return &world{Node: node, services: services, billing: billing}
}

// refusingAddress is the near end of an open connection: a port that is ours, and that does not listen.
func refusingAddress(t testing.TB, services *services) string {
	conn, err := net.Dial("tcp", services.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

func cleartextHTTP2() *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &http.Client{Transport: transport, Timeout: 3 * patience}
}

// dial returns a gRPC client that, like stock ones, takes replies up to 4 MiB and sends nothing twice.
func dial(address string) agenttxv1connect.AgentTxServiceClient {
	return agenttxv1connect.NewAgentTxServiceClient(cleartextHTTP2(), "http://"+address, connect.WithGRPC(), connect.WithReadMaxBytes(4*mib))
}

// start kills the node if it runs, starts it, and connects anew.
func (w *world) start() {
	w.Restart()
	w.api = dial(w.Address)
}

// file is the contents of a file in the sandbox, or "absent".
func (w *world) file(t *testing.T, path string) string {
	t.Helper()
	contents, err := os.ReadFile(filepath.Join(w.Workspace(), path))
	if os.IsNotExist(err) {
		return "absent"
	}
	require.NoError(t, err)
	return string(contents)
}

// writeFile changes the sandbox from outside.
func (w *world) writeFile(t *testing.T, path, contents string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(w.Workspace(), path), []byte(contents), 0o600))
}

// unique is a name that no other test or run has.
func unique() string { return "u" + strings.ToLower(rand.Text()[:12]) }

// requireCode requires an error with this code, whose message has each of the words.
func requireCode(t *testing.T, code connect.Code, err error, words ...string) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, code.String(), connect.CodeOf(err).String(), "%.500s", err)
	for _, word := range words {
		require.ErrorContains(t, err, word)
	}
}

// errorOf drops the reply of a call that should fail.
func errorOf[Reply any](_ Reply, err error) error { return err }

// pending is a call in progress.
type pending[Reply any] struct {
	done  chan struct{}
	reply Reply
	err   error
}

func inBackground[Reply any](ctx context.Context, call func(context.Context) (Reply, error)) *pending[Reply] {
	p := &pending[Reply]{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.reply, p.err = call(ctx)
	}()
	return p
}

func (p *pending[Reply]) wait() (Reply, error) {
	<-p.done
	return p.reply, p.err
}

func (p *pending[Reply]) get(t *testing.T) Reply {
	t.Helper()
	require.NoError(t, errorOf(p.wait()))
	return p.reply
}

func (p *pending[Reply]) waiting() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}
