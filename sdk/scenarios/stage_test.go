package scenarios

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// patience bounds a wait that only a fault would use up.
var patience = max(4*time.Minute, time.Duration(nodetest.Scale(3600))*time.Second)

// actors gives the command of each language's actor.
var actors = map[string]func(t *testing.T) []string{
	"go": func(t *testing.T) []string {
		program := filepath.Join(t.TempDir(), "goactor.exe")
		out, err := exec.Command("go", "build", "-o", program, "./goactor").CombinedOutput()
		require.NoError(t, err, "%s", out)
		return []string{program}
	},
}

// stage is one scenario's transaction and the actors that play it.
type stage struct {
	*testing.T
	node    *nodetest.Node
	address string // where the actors find the node
	client  *client.Client
	command []string
	id      string
	gate    string
}

// actor is one run of an actor, with a ledger of its own.
type actor struct {
	t      *testing.T
	cmd    *exec.Cmd
	ledger string
	stderr bytes.Buffer
	exited chan struct{}
}

func (s *stage) start(plan Plan) *actor {
	a := &actor{t: s.T, ledger: filepath.Join(s.TempDir(), "ledger"), exited: make(chan struct{})}
	require.NoError(s, os.WriteFile(a.ledger, nil, 0o600))
	plan.Address, plan.ID, plan.Ledger, plan.Gate = s.address, s.id, a.ledger, s.gate
	input, err := json.Marshal(plan)
	require.NoError(s, err)
	a.cmd = exec.Command(s.command[0], s.command[1:]...)
	a.cmd.Stdin, a.cmd.Stderr = bytes.NewReader(input), &a.stderr
	require.NoError(s, a.cmd.Start())
	go func() {
		_ = a.cmd.Wait()
		close(a.exited)
	}()
	s.Cleanup(a.kill)
	return a
}

// countRequests puts a proxy before the node. The result tells how often the actors have called a method.
func (s *stage) countRequests() func(method string) int {
	var mu sync.Mutex
	counts := map[string]int{}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: s.node.Address})
			mu.Lock()
			defer mu.Unlock()
			counts[path.Base(r.In.URL.Path)]++
		},
		ErrorLog: log.New(io.Discard, "", 0),
	})
	s.Cleanup(proxy.Close)
	s.address = proxy.URL
	return func(method string) int {
		mu.Lock()
		defer mu.Unlock()
		return counts[method]
	}
}

func (s *stage) openGate() { require.NoError(s, os.WriteFile(s.gate, nil, 0o600)) }

// expect checks the transaction's status, and each step's name and state.
func (s *stage) expect(status string, steps ...string) {
	s.Helper()
	story, err := s.client.Inspect(s.Context(), s.id)
	require.NoError(s, err)
	var got []string
	for _, step := range story.Steps {
		got = append(got, fmt.Sprint(step.ToolName, " ", step.State))
	}
	require.Equal(s, steps, got)
	require.Equal(s, status, story.Status)
}

func (a *actor) kill() {
	_ = a.cmd.Process.Kill()
	<-a.exited
}

// events returns the ledger's lines, and apart from them the key of each do and undo.
func (a *actor) events() (lines []string, keys map[string]string) {
	text, err := os.ReadFile(a.ledger)
	require.NoError(a.t, err)
	keys = map[string]string{}
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if len(words) == 4 {
			keys[words[0]+" "+words[1]] = words[3]
			words = words[:3]
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines, keys
}

func (a *actor) key(event string) string {
	_, keys := a.events()
	require.NotEmpty(a.t, keys[event], "the key of %q", event)
	return keys[event]
}

// reaches waits for a line in the ledger.
func (a *actor) reaches(line string) *actor {
	a.t.Helper()
	timeout := time.After(patience)
	for exited := false; ; {
		lines, _ := a.events()
		if slices.Contains(lines, line) {
			return a
		}
		if exited {
			a.t.Fatalf("the actor did not reach %q; its last events are %q\n%s", line, lines[max(len(lines)-20, 0):], &a.stderr)
		}
		select {
		case <-a.exited:
			exited = true
		case <-timeout:
			a.kill()
		case <-time.After(10*time.Millisecond + time.Duration(len(lines))*5*time.Microsecond):
		}
	}
}

// ends waits for the actor to exit, and checks its whole ledger after "start".
func (a *actor) ends(want ...string) *actor {
	a.t.Helper()
	defer time.AfterFunc(patience, a.kill).Stop()
	<-a.exited
	lines, _ := a.events()
	require.Equal(a.t, append([]string{"start"}, want...), lines, "%s", &a.stderr)
	return a
}

// says checks the error that an actor ended with.
func (a *actor) says(parts ...string) {
	a.t.Helper()
	for _, part := range parts {
		require.Contains(a.t, a.stderr.String(), part)
	}
}
