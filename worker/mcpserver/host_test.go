package mcpserver_test

import (
	"bufio"
	"cmp"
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

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

const (
	patience = time.Minute
	greeting = `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`
)

// host speaks the protocol's own text, so that a test decides every byte and their order.
type host struct {
	t *testing.T
	// write sends one message.
	write   func(message string)
	process *exec.Cmd
	// hangUp closes an HTTP host's connections.
	hangUp   func()
	progress chan gjson.Result

	mu      sync.Mutex
	replies []chan gjson.Result
}

func newHost(t *testing.T) *host { return &host{t: t, progress: make(chan gjson.Result, 100)} }

// stdioHost starts agenttx mcp with an empty environment.
func stdioHost(t *testing.T, flags ...string) *host {
	h := newHost(t)
	h.process = exec.Command(nodetest.Binary(t), append([]string{"mcp"}, flags...)...)
	h.process.Env = []string{}
	in, err := h.process.StdinPipe()
	require.NoError(t, err)
	out, err := h.process.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, h.process.Start())
	var reader sync.WaitGroup
	reader.Go(func() { h.read(out, "") })
	t.Cleanup(func() { _ = h.process.Process.Kill(); reader.Wait(); _ = h.process.Wait() })
	h.write = func(message string) {
		_, err := io.WriteString(in, message+"\n")
		assert.NoError(t, err)
	}
	return h
}

func httpHost(t *testing.T, address string) *host {
	h := newHost(t)
	ctx, cancel := context.WithCancel(context.Background())
	var requests sync.WaitGroup
	h.hangUp = func() { cancel(); requests.Wait() }
	t.Cleanup(h.hangUp)
	var session string
	post := func(message string) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/mcp", strings.NewReader(message))
		req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Session-Id": {session}}
		req.Header.Set("Agenttx-Arguments", `{"unknown":1}`) // the server's own header counts for nothing from outside
		if response, err := http.DefaultClient.Do(req); err == nil {
			defer response.Body.Close()
			if session == "" {
				session = response.Header.Get("Mcp-Session-Id")
			}
			h.read(response.Body, "data: ")
		}
	}
	h.write = func(message string) {
		if gjson.Get(message, "method").Str == "tools/call" {
			requests.Go(func() { post(message) })
		} else {
			post(message)
		}
	}
	return h
}

func (h *host) read(stream io.Reader, prefix string) {
	scanner := bufio.NewScanner(stream)
	scanner.Buffer(nil, 16<<20)
	for scanner.Scan() {
		line, isData := strings.CutPrefix(scanner.Text(), prefix)
		message := gjson.Parse(line)
		if !isData || !assert.Equal(h.t, "2.0", message.Get("jsonrpc").Str, "not protocol: %s", line) {
			continue
		}
		if !message.Get("id").Exists() {
			h.progress <- message.Get("params")
			continue
		}
		h.mu.Lock()
		h.replies[message.Get("id").Int()] <- message
		h.mu.Unlock()
	}
}

func (h *host) request(method, params string) (id int) {
	h.mu.Lock()
	id, h.replies = len(h.replies), append(h.replies, make(chan gjson.Result, 1))
	h.mu.Unlock()
	h.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params))
	return id
}

func (h *host) result(id int) gjson.Result {
	h.t.Helper()
	h.mu.Lock()
	replies := h.replies[id]
	h.mu.Unlock()
	message := receive(h.t, replies)
	require.False(h.t, message.Get("error").Exists(), message.Raw)
	return message.Get("result")
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}

func (h *host) initialize() *host {
	h.result(h.request("initialize", greeting))
	h.write(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return h
}

func (h *host) cancel(id int) {
	h.write(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id))
}

// sync returns when the server has taken in everything that was sent before over stdio.
func (h *host) sync() { h.result(h.request("ping", "{}")) }

// reply is a tool's result. Get reads its structured content.
type reply struct {
	gjson.Result
	text    string
	isError bool
}

func (h *host) reply(id int) reply {
	h.t.Helper()
	result := h.result(id)
	r := reply{result.Get("structuredContent"), result.Get("content.0.text").Str, result.Get("isError").Bool()}
	require.NotEmpty(h.t, r.Get("message").Str)
	require.Contains(h.t, r.text, r.Get("message").Str)
	return r
}

func (h *host) send(tool, arguments string) int {
	return h.request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":{"progressToken":%[1]q}}`, tool, arguments))
}

func (h *host) call(tool, arguments string) reply {
	h.t.Helper()
	return h.reply(h.send(tool, arguments))
}

// transaction makes a host's calls about one transaction.
type transaction struct {
	*host
	id string
}

func (h *host) begin() transaction {
	h.t.Helper()
	r := h.call("begin_transaction", `{"goal":"test"}`)
	require.False(h.t, r.isError, r.text)
	return transaction{h, r.Get("transaction_id").Str}
}

// start sends a call with these fields besides the transaction's id.
func (tx transaction) start(tool, fields string) int {
	return tx.send(tool, fmt.Sprintf(`{"transaction_id":%q%s}`, tx.id, strings.TrimSuffix(","+fields, ",")))
}

func (tx transaction) do(tool, fields string) reply {
	tx.t.Helper()
	return tx.reply(tx.start(tool, fields))
}

func (tx transaction) must(tool, fields string) reply {
	tx.t.Helper()
	r := tx.do(tool, fields)
	require.False(tx.t, r.isError, r.text)
	require.Contains(tx.t, []string{"", "SUCCESS", "ACTIVE"}, r.Get("status").Str, r.text)
	return r
}

func step(tool, arguments string) string {
	return fmt.Sprintf(`"tool":%q,"arguments":%s`, tool, arguments)
}

func put(key string) string { return step("kv.put", fmt.Sprintf(`{"key":%q,"value":1}`, key)) }

// shop is a service whose every call waits until the test gives it a status.
type shop struct {
	t         *testing.T
	toolsFile string
	calls     chan chan<- int
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t, toolsFile: filepath.Join(t.TempDir(), "tools.yaml"), calls: make(chan chan<- int, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/gone":
			w.WriteHeader(http.StatusNotFound)
		case "/pay":
			status := make(chan int, 1)
			s.calls <- status
			select {
			case code := <-status:
				w.WriteHeader(cmp.Or(code, http.StatusOK))
			case <-t.Context().Done():
			}
		}
	}))
	t.Cleanup(server.Close)
	require.NoError(t, os.WriteFile(s.toolsFile, fmt.Appendf(nil, `tools:
  - {name: pay, do: {http: {method: POST, url: "%[1]s/pay"}}, undo: {http: {method: POST, url: "%[1]s/refund"}}}
  - {name: shout, irreversible: true, do: {http: {method: POST, url: "%[1]s/shout"}}}
  - {name: insist, read_only: true, on_failure: rewind, do: {http: {method: GET, url: "%[1]s/gone"}}}
`, server.URL), 0o600))
	return s
}

// next waits for a call to arrive, and returns where to send its status.
func (s *shop) next() chan<- int { s.t.Helper(); return receive(s.t, s.calls) }

// world is a running node with the shop's tools.
type world struct {
	*nodetest.Node
	shop *shop
}

func newWorld(t *testing.T) world {
	s := newShop(t)
	return world{nodetest.Start(t, "--tools-file", s.toolsFile), s}
}

func flagsFor(address, dataDir string) []string {
	return []string{"--listen-addr", address, "--data-dir", dataDir, "--temporal-port", "0", "--ui-port", "0"}
}

func (w world) flags() []string { return flagsFor(w.Address, w.DataDir) }

func (w world) stdio(t *testing.T) *host { return stdioHost(t, w.flags()...).initialize() }

func (w world) overBoth(t *testing.T, name string, test func(*testing.T, transaction)) {
	t.Run(name+"/stdio", func(t *testing.T) { test(t, w.stdio(t).begin()) })
	t.Run(name+"/http", func(t *testing.T) { test(t, httpHost(t, w.Address).initialize().begin()) })
}
