//go:build external

package scenarios

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// source returns a folder of the checkout, on whose files the test's result depends.
func source(t *testing.T, folder string) string {
	root := filepath.Join(nodetest.Root(), folder)
	require.NoError(t, nodetest.DependOn(root, "*"))
	return root
}

// shell runs programs in a folder, with more variables.
type shell struct {
	dir string
	env []string
}

func (s shell) try(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = s.dir, &stderr
	cmd.Env = append(cmd.Environ(), s.env...)
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s (.ci/sdk install gets what it needs): %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}

func (s shell) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := s.try(program, args...)
	require.NoError(t, err)
	return out
}

// testBench starts a node with a token for a language's own tests, and returns
// their variables. They can also reach it through three proxies: one with TLS, one
// that loses the first reply to each request, and one that loses their holds.
func testBench(t *testing.T) []string {
	const token = "a-token-for-the-tests"
	node := nodetest.Start(t, "--token", token)
	proxy := func() *httputil.ReverseProxy {
		return httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: node.Address})
	}
	secure := httptest.NewTLSServer(proxy())
	t.Cleanup(secure.Close)
	authority := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	lossy := httptest.NewServer(loseFirstReplies(proxy()))
	t.Cleanup(lossy.Close)
	lapsing := httptest.NewServer(loseHolds(proxy()))
	t.Cleanup(lapsing.Close)
	return []string{
		"AGENTTX_LISTEN_ADDR=" + node.Address, "AGENTTX_TOKEN=" + token,
		"TEST_TLS_URL=" + secure.URL, "TEST_TLS_CA=" + authority, "TEST_LOSSY_URL=" + lossy.URL, "TEST_LAPSING_URL=" + lapsing.URL,
	}
}

// withBody returns a copy of r whose body can be read.
func withBody(r *http.Request, body string) *http.Request {
	r = r.Clone(r.Context())
	r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	return r
}

func loseFirstReplies(next http.Handler) http.Handler {
	var seen sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if _, again := seen.LoadOrStore(r.URL.Path+string(body), true); !again {
			next.ServeHTTP(httptest.NewRecorder(), withBody(r, string(body)))
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, withBody(r, string(body)))
	})
}

// loseHolds ends each hold after a second, as a long outage would.
func loseHolds(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.HasSuffix(r.URL.Path, "/KeepHold") && !strings.Contains(string(body), "release") {
			time.Sleep(time.Second)
			next.ServeHTTP(httptest.NewRecorder(), withBody(r, strings.Replace(string(body), "{", `{"release": true,`, 1)))
		}
		next.ServeHTTP(w, withBody(r, string(body)))
	})
}

// runSnippets runs each block of a language in the package's README and in the
// project's. A text block right after one is its output.
func runSnippets(t *testing.T, sdk, language string, run func(t *testing.T, code string, env []string) string) {
	const maxLines = 15
	readmes, err := os.ReadFile(filepath.Join(sdk, "README.md"))
	require.NoError(t, err)
	if top, err := os.ReadFile(filepath.Join(nodetest.Root(), "README.md")); !os.IsNotExist(err) {
		require.NoError(t, err)
		readmes = append(readmes, top...)
	}
	blocks := regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```\n(?:\n```text\n(.*?)^```)?").FindAllStringSubmatch(string(readmes), -1)
	require.NotEmpty(t, blocks)

	node := nodetest.Start(t)
	outputs := map[string]string{}
	for _, block := range blocks {
		code, want := block[1], block[2]
		require.LessOrEqual(t, strings.Count(code, "\n"), maxLines, code)
		if _, ran := outputs[code]; !ran {
			outputs[code] = run(t, code, []string{"AGENTTX_LISTEN_ADDR=" + node.Address})
		}
		if want != "" {
			require.Equal(t, want, outputs[code], code)
		}
	}
	statuses := statusesOn(t, node)
	require.GreaterOrEqual(t, len(statuses), len(outputs))
	require.Subset(t, []string{"COMMITTED", "ROLLED_BACK"}, statuses)
}

// statusesOn returns the status of each transaction, oldest first.
func statusesOn(t *testing.T, node *nodetest.Node) (statuses []string) {
	list, err := client.New(node.Address).ListTransactions(t.Context(), &pb.ListTransactionsRequest{})
	require.NoError(t, err)
	for _, tx := range slices.Backward(list.Transactions) {
		statuses = append(statuses, tx.Status)
	}
	return statuses
}

// runExample runs an example on a new node. Its README has its output in a
// text block, where "..." stands for the rest of a line.
func runExample(t *testing.T, folder string, env, command, statuses []string) {
	dir := source(t, folder)
	readme, err := os.ReadFile(filepath.Join(dir, "README.md"))
	require.NoError(t, err)
	want := regexp.MustCompile("(?ms)^```text\n(.*?)^```").FindSubmatch(readme)
	require.NotNil(t, want)
	node := nodetest.Start(t)
	got := shell{dir, append(env, "AGENTTX_LISTEN_ADDR="+node.Address)}.run(t, command[0], command[1:]...)
	require.Regexp(t, "^"+strings.ReplaceAll(regexp.QuoteMeta(string(want[1])), `\.\.\.`, ".*")+"$", got)
	require.Equal(t, statuses, statusesOn(t, node))
}
