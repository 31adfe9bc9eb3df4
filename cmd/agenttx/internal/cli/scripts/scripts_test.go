// Package scripts tests the commands on the real binary. It imports none of
// them, so that it need not link a Temporal server.
package scripts

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestScripts(t *testing.T) {
	binary := nodetest.Binary(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			service := newService(env.T().(testing.TB))
			env.Values["t"], env.Values["service"] = env.T(), service
			env.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("ROOT", nodetest.Root())
			env.Setenv("SERVICE", service.URL)
			// Until a script starts a node, it dials a port where nothing listens any more.
			gone := httptest.NewServer(nil)
			gone.Close()
			env.Setenv("AGENTTX_LISTEN_ADDR", gone.Listener.Addr().String())
			env.Setenv("HOSTILE", "a\x1b[2J\n\u202eb")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "node": startNode, "service": useService, "step": sendStep, "manual": saveFromManual,
			"capture": capture, "keys": writeKeysPlan,
		},
	})
}

// exits CODE ARGS... runs agenttx, and requires that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec("agenttx", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit status is %d", code)
	}
}

// capture NAME PATTERN sets a variable to the pattern's group in the last command's output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	found := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if found == nil {
		ts.Fatalf("the output has no %s", args[1])
	}
	ts.Setenv(args[0], found[1])
}

// keys N FILE writes a plan that puts so many keys.
func writeKeysPlan(ts *testscript.TestScript, _ bool, args []string) {
	count, err := strconv.Atoi(args[0])
	ts.Check(err)
	plan := []byte("steps:\n")
	for i := range count {
		plan = fmt.Appendf(plan, "  - {tool_name: kv.put, arguments: {key: k%d, value: 1}}\n", i)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), plan, 0o600))
}

// node FLAGS... starts a node for the commands that follow.
func startNode(ts *testscript.TestScript, _ bool, flags []string) {
	node := nodetest.New(ts.Value("t").(testing.TB), flags...)
	node.Env = []string{"SERVICE=" + ts.Getenv("SERVICE")}
	node.Restart()
	ts.Setenv("AGENTTX_LISTEN_ADDR", node.Address)
	ts.Setenv("DATA", node.DataDir)
}

// step ID TOOL ARGUMENTS sends a step as an agent would, and begins the transaction if need be.
func sendStep(ts *testscript.TestScript, fails bool, args []string) {
	ctx := ts.Value("t").(testing.TB).Context()
	tx, err := client.New(ts.Getenv("AGENTTX_LISTEN_ADDR")).Begin(ctx, client.WithID(args[0]))
	ts.Check(err)
	if _, err := tx.Step(ctx, args[1], args[2], client.TextReferences()); (err != nil) != fails {
		ts.Fatalf("the step's error is %v", err)
	}
}

// manual PAGE FILE saves the block that a page of docs/ tells its reader to save as FILE.
func saveFromManual(ts *testscript.TestScript, _ bool, args []string) {
	page := strings.ReplaceAll(ts.ReadFile(filepath.Join(nodetest.Root(), "docs", args[0])), "\r", "")
	block := regexp.MustCompile("(?s)Save this as `" + args[1] + "`.*?```yaml\n(.*?)```").FindStringSubmatch(page)
	if block == nil {
		ts.Fatalf("the page has no such block")
	}
	text := strings.ReplaceAll(block[1], "http://127.0.0.1:8080", ts.Getenv("SERVICE"))
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(text), 0o600))
}

// service answers {"id": 7} to anything, and keeps a log of its requests.
type service struct {
	*httptest.Server
	mu       sync.Mutex
	log      strings.Builder
	refusing string
}

func newService(t testing.TB) *service {
	s := &service{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(&s.log, strings.TrimSpace(r.Method+" "+r.URL.Path+" "+string(body)))
		if r.Method == s.refusing {
			http.Error(w, "not now\x1b[2J\n\u202e", http.StatusForbidden)
			return
		}
		fmt.Fprint(w, `{"id": 7}`)
	}))
	t.Cleanup(s.Close)
	return s
}

// "service refuses METHOD" makes it answer 403 to that method only, and "service log" prints and clears its log.
func useService(ts *testscript.TestScript, _ bool, args []string) {
	s := ts.Value("service").(*service)
	s.mu.Lock()
	defer s.mu.Unlock()
	if args[0] == "refuses" {
		s.refusing = args[1]
		return
	}
	fmt.Fprint(ts.Stdout(), s.log.String())
	s.log.Reset()
}
