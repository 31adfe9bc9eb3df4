package production

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

const (
	patience = time.Minute
	tick     = 20 * time.Millisecond
)

// agent drives a node, and fails the test on any error.
type agent struct {
	*client.Client
	t *testing.T
}

func dial(t *testing.T, node *nodetest.Node, options ...client.Option) agent {
	c := client.New(node.Address, options...)
	t.Cleanup(c.Close)
	return agent{c, t}
}

// open begins a transaction, and runs steps that are each a tool's name, a space and its arguments.
func (a agent) open(id string, steps ...string) {
	a.t.Helper()
	_, err := a.BeginTransaction(a.t.Context(), &pb.BeginTransactionRequest{TransactionId: id})
	require.NoError(a.t, err)
	for i, step := range steps {
		a.succeed(id, i+1, step)
	}
}

func (a agent) try(ctx context.Context, id string, number int, step string) (*pb.ExecuteStepResponse, error) {
	tool, arguments, _ := strings.Cut(step, " ")
	return a.ExecuteStep(ctx, &pb.ExecuteStepRequest{TransactionId: id, StepId: uint32(number), ToolName: tool, ArgumentsJson: arguments})
}

func (a agent) succeed(id string, number int, step string) (output string) {
	a.t.Helper()
	reply, err := a.try(a.t.Context(), id, number, step)
	require.NoError(a.t, err)
	require.Equal(a.t, pb.StepStatus_STEP_STATUS_SUCCESS, reply.Status, reply.Message)
	return reply.OutputJson
}

func (a agent) commit(id string) *pb.CommitTransactionResponse {
	a.t.Helper()
	reply, err := a.CommitTransaction(a.t.Context(), &pb.CommitTransactionRequest{TransactionId: id})
	require.NoError(a.t, err)
	require.True(a.t, reply.Committed)
	return reply
}

func (a agent) inspect(id string) *pb.InspectTransactionResponse {
	a.t.Helper()
	reply, err := a.InspectTransaction(a.t.Context(), &pb.InspectTransactionRequest{TransactionId: id})
	require.NoError(a.t, err)
	return reply
}

func (a agent) resolve(decision *pb.ResolveTransactionRequest) {
	a.t.Helper()
	_, err := a.ResolveTransaction(a.t.Context(), decision)
	require.NoError(a.t, err)
}

func (a agent) awaitStatus(id, status string) {
	a.t.Helper()
	nodetest.Await(a.t, id+" to be "+status, func() bool { return a.inspect(id).Status == status })
}

// airline is a service with a tool, book, and a channel, chat.
type airline struct {
	toolsFile string
	mu        sync.Mutex
	seen      []string
	// answer gives the status of a request, and may take its time.
	answer func(path string) int
}

func newAirline(t *testing.T) *airline {
	a := &airline{answer: func(string) int { return http.StatusOK }}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		answer := a.answer
		a.seen = append(a.seen, r.URL.Path)
		a.mu.Unlock()
		w.WriteHeader(answer(r.URL.Path))
	}))
	t.Cleanup(server.Close)
	a.toolsFile = save(t, "tools.yaml", fmt.Sprintf(`
tools:
  - name: book
    do:   {http: {method: POST, url: "%[1]s/book"}}
    undo: {http: {method: POST, url: "%[1]s/cancel"}}
channels:
  chat: {http: {method: POST, url: "%[1]s/chat"}}
`, server.URL))
	return a
}

// answers sets the status of the requests for one path.
func (a *airline) answers(path string, status func() int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	others := a.answer
	a.answer = func(asked string) int {
		if asked == path {
			return status()
		}
		return others(asked)
	}
}

func always(status int) func() int { return func() int { return status } }

func (a *airline) count(path string) (n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, seen := range a.seen {
		if seen == path {
			n++
		}
	}
	return n
}

func save(t *testing.T, name, text string) string {
	file := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

// agenttx runs a command, and returns what it printed.
func agenttx(t *testing.T, args ...string) (string, error) {
	output, err := exec.CommandContext(t.Context(), nodetest.Binary(t), args...).CombinedOutput()
	return string(output), err
}

func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	output, err := agenttx(t, args...)
	require.NoError(t, err, output)
	return output
}

// refusal starts a node that must not come up, and returns what it said.
func refusal(t *testing.T, node *nodetest.Node) string {
	t.Helper()
	node.Launch()
	code, output := node.Wait()
	require.NotZero(t, code, output)
	return output
}

// fetch returns the status and body of a request, or 0 if it got no answer. headers are names and values.
func fetch(t *testing.T, with *http.Client, method, url, body string, headers ...string) (int, string) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, bytes.NewBufferString(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := with.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func health(t *testing.T, node *nodetest.Node) int {
	status, _ := fetch(t, http.DefaultClient, http.MethodGet, "http://"+node.Address+"/healthz", "")
	return status
}
