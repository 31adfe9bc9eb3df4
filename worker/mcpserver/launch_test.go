package mcpserver_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// site is a place where no node runs yet.
type site struct {
	t       *testing.T
	dataDir string
	flags   []string
}

func newSite(t *testing.T) *site {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	s := &site{t: t, dataDir: filepath.Join(t.TempDir(), "my data")}
	s.flags = flagsFor(listener.Addr().String(), s.dataDir)
	t.Cleanup(s.killNode)
	return s
}

// started lists the process ids of the nodes that were started here.
func (s *site) started() (pids []int) {
	log, _ := os.ReadFile(filepath.Join(s.dataDir, config.LogFile))
	for _, found := range regexp.MustCompile(`as process (\d+)`).FindAllSubmatch(log, -1) {
		pid, _ := strconv.Atoi(string(found[1]))
		pids = append(pids, pid)
	}
	return pids
}

func (s *site) killNode() {
	stopped := func() bool {
		lock := flock.New(filepath.Join(s.dataDir, config.LockFile))
		defer lock.Close()
		free, _ := lock.TryLock()
		return free
	}
	if pids := s.started(); len(pids) > 0 && !stopped() {
		process, err := os.FindProcess(pids[len(pids)-1])
		require.NoError(s.t, err)
		require.NoError(s.t, process.Kill())
		require.Eventually(s.t, stopped, patience, 10*time.Millisecond)
	}
}

func TestCopiesShareOneNode(t *testing.T) {
	s := newSite(t)
	// While this is held no node can start, so neither copy has waited for one to initialize.
	require.NoError(t, os.Mkdir(s.dataDir, 0o700))
	starting := flock.New(filepath.Join(s.dataDir, config.StartLockFile))
	require.NoError(t, starting.Lock())
	nodetest.Binary(t)
	began := time.Now()
	one, two := stdioHost(t, s.flags...), stdioHost(t, s.flags...)
	one.initialize()
	two.initialize()
	t.Log("both answered initialize after", time.Since(began))
	require.Empty(t, s.started())
	require.NoError(t, starting.Close())

	tx := one.begin()
	tx.must("run_step", put("a"))
	require.NoError(t, one.process.Process.Kill())
	tx.host = two
	tx.must("run_step", put("b"))
	require.NoError(t, two.process.Process.Kill())

	tx.host = stdioHost(t, s.flags...).initialize()
	assert.EqualValues(t, 2, tx.must("commit_transaction", "").Get("steps_committed").Int())
	assert.Len(t, s.started(), 1, "the node outlives whichever copy started it")
}

func TestNodeIsStartedAgain(t *testing.T) {
	s := newSite(t)
	tx := stdioHost(t, append(s.flags, "--token", "a-token-that-is-long-enough")...).initialize().begin()
	tx.must("run_step", put("a"))
	s.killNode()
	assert.Contains(t, tx.must("run_step", step("kv.get", `{"key":"a"}`)).text, "Step 2 (kv.get) succeeded")
	assert.Len(t, s.started(), 2)
	assert.Contains(t, stdioHost(t, s.flags...).initialize().call("list_tools", "{}").text, "AGENTTX_TOKEN")
}

func TestNodeDiesInACall(t *testing.T) {
	s, shop := newSite(t), newShop(t)
	tx := stdioHost(t, append(s.flags, "--tools-file", shop.toolsFile)...).initialize().begin()
	id := tx.start("run_step", pay)
	shop.next()
	s.killNode()
	r := tx.reply(id)
	assert.Equal(t, "connection_failure", r.Get("error_category").Str, r.text)
	assert.Empty(t, shop.calls, "it was paid twice")
}

func TestModelIsToldWhyNoNodeStarts(t *testing.T) {
	s := newSite(t)
	toolsFile := filepath.Join(t.TempDir(), "late.yaml")
	h := stdioHost(t, append(s.flags, "--tools-file", toolsFile)...).initialize()
	r := h.call("begin_transaction", "{}")
	assert.True(t, r.isError)
	assert.Contains(t, r.text, "late.yaml")

	require.NoError(t, os.Rename(newShop(t).toolsFile, toolsFile))
	h.begin()
}

func TestConnectPrintsACommandThatWorks(t *testing.T) {
	s := newSite(t)
	connect := exec.Command(nodetest.Binary(t), "connect", "cursor", "--listen-addr", s.flags[1], "--data-dir", filepath.Base(s.dataDir), "--token", "a-token-that-is-long-enough")
	connect.Dir, connect.Env = filepath.Dir(s.dataDir), []string{"AGENTTX_TEMPORAL_PORT=0", "AGENTTX_UI_PORT=0"}
	printed, err := connect.Output()
	require.NoError(t, err)
	assert.NotContains(t, string(printed), "a-token")

	entry := gjson.GetBytes(printed, "mcpServers.agenttx")
	assert.True(t, filepath.IsAbs(entry.Get("command").Str))
	var args []string
	for _, arg := range entry.Get("args").Array() {
		args = append(args, arg.Str)
	}
	require.Equal(t, "mcp", args[0])
	require.Subset(t, args, []string{"--temporal-port=0", "--ui-port=0"})
	require.Regexp(t, `--data-dir=\S.*[/\\]my data`, strings.Join(args, " "))
	stdioHost(t, args[1:]...).initialize().begin()
	assert.Len(t, s.started(), 1)
}
