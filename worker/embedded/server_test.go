package embedded

import (
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	schema "go.temporal.io/server/schema/sqlite"
)

// failingLog fails the test with whatever is logged.
type failingLog struct{ t *testing.T }

func (l failingLog) Write(line []byte) (int, error) {
	l.t.Errorf("logged: %s", line)
	return len(line), nil
}

func quietOptions(t *testing.T) Options {
	return Options{Dir: t.TempDir(), SyncWrites: true, Logger: slog.New(slog.NewTextHandler(failingLog{t}, nil))}
}

func TestWorkflowGoesOnAfterRestartOnOtherPorts(t *testing.T) {
	options := quietOptions(t)
	options.Dir = filepath.Join(options.Dir, "a b#c%41&d=é")
	if runtime.GOOS != "windows" {
		options.Dir += "?mode=memory"
	}
	first := startNode(t, options)
	require.NoError(t, first.begin(t.Context(), "w"))
	first.requireAdd(t, "w", "regular", 2)
	assert.Empty(t, first.UIURL())
	require.FileExists(t, filepath.Join(options.Dir, DatabaseFile))
	requirePrivate(t, options.Dir)
	first.stop(t)

	oldPort, err := net.Listen("tcp", first.Address())
	require.NoError(t, err)
	defer oldPort.Close()
	options.Retention = 90 * time.Minute
	second := startNode(t, options)
	second.requireAdd(t, "w", "local", 3)
	namespace, err := second.client.WorkflowService().DescribeNamespace(t.Context(), &workflowservice.DescribeNamespaceRequest{Namespace: "default"})
	require.NoError(t, err)
	assert.Equal(t, options.Retention, namespace.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration())
	second.stop(t)

	require.NoError(t, os.RemoveAll(options.Dir))
	require.NoError(t, startNode(t, options).begin(t.Context(), "w"), "a new folder knows no old workflow")
}

func requirePrivate(t *testing.T, dir string) {
	t.Helper()
	require.NoError(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil && runtime.GOOS != "windows" {
			assert.Zero(t, info.Mode().Perm()&0o077, path)
		}
		return err
	}))
}

func TestServersInOneProcessShareNothing(t *testing.T) {
	options := quietOptions(t)
	a, b := startNode(t, options), startNode(t, quietOptions(t))
	require.NoError(t, a.begin(t.Context(), "w"))
	require.NoError(t, b.begin(t.Context(), "w"))
	a.requireAdd(t, "w", "local", 2)

	_, err := Start(t.Context(), options)
	require.ErrorContains(t, err, "is in use")
	require.ErrorContains(t, Snapshot(options.Dir, filepath.Join(t.TempDir(), "copy")), "is in use")

	a.stop(t)
	b.requireAdd(t, "w", "regular", 2)
}

func TestOnlyTwoLoopbackPortsAreOpen(t *testing.T) {
	t.Setenv("OTEL_TRACES_EXPORTER", "console")
	listening := func() (addresses []string) {
		sockets, err := self.Connections()
		require.NoError(t, err)
		for _, socket := range sockets {
			if socket.Status == "LISTEN" {
				assert.Equal(t, "127.0.0.1", socket.Laddr.IP)
				addresses = append(addresses, fmt.Sprint(socket.Laddr.IP, ":", socket.Laddr.Port))
			}
		}
		return addresses
	}
	options := quietOptions(t)
	options.UIPort = -1
	n := startNode(t, options)
	assert.ElementsMatch(t, []string{n.Address(), strings.TrimPrefix(n.UIURL(), "http://")}, listening())
	n.stop(t)
	assert.Empty(t, listening())
}

func TestTakenPortNamesItsFlag(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	port := taken.Addr().(*net.TCPAddr).Port
	dir := filepath.Join(t.TempDir(), "data")

	_, err = Start(t.Context(), Options{Dir: dir, Port: port})
	assert.ErrorContains(t, err, "--temporal-port")
	_, err = Start(t.Context(), Options{Dir: dir, UIPort: port})
	assert.ErrorContains(t, err, "--ui-port")
	assert.NoDirExists(t, dir)
}

func TestFormatIsChecked(t *testing.T) {
	require.Equal(t, "0.11 0.1", schema.Version+" "+schema.VisibilityVersion,
		"Temporal's schema has changed: raise formatVersion and migrate older files")

	dir := t.TempDir()
	file := filepath.Join(dir, DatabaseFile)
	require.NoError(t, os.WriteFile(file+".draft", []byte("half a schema, left by a crash"), 0o600))
	require.NoError(t, prepareFile(file))
	assert.NoFileExists(t, file+".draft")

	require.NoError(t, withFile(file, func(db *sql.DB) error {
		_, err := db.Exec("PRAGMA user_version=3")
		return err
	}))
	_, err := Start(t.Context(), Options{Dir: dir})
	assert.ErrorContains(t, err, "use a newer agenttx")

	for _, content := range []string{"", strings.Repeat("not a database", 100)} {
		require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
		_, err = Start(t.Context(), Options{Dir: dir})
		assert.ErrorContains(t, err, "restore a backup")
	}
}

func TestUI(t *testing.T) {
	options := quietOptions(t)
	options.UIPort, options.Namespace = -1, "shop"
	n := startNode(t, options)
	require.NoError(t, n.begin(t.Context(), "w"))

	const workflow = "/api/v1/namespaces/shop/workflows/w"
	for _, c := range []struct {
		method, path, host, origin string
		status                     int
		body                       string
	}{
		{http.MethodGet, "/", "", "", http.StatusOK, "<html"},
		{http.MethodGet, "/api/v1/settings", "", "", http.StatusOK, `"DisableNewsFetch":true`},
		{http.MethodGet, "/api/v1/releases", "", "", http.StatusOK, `{}`},
		{http.MethodGet, workflow + "/history", "localhost", "", http.StatusOK, "EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_COMPLETED"},
		{http.MethodGet, workflow, "example.com", "", http.StatusForbidden, "Host"},
		{http.MethodGet, workflow, "", "https://example.com", http.StatusForbidden, "Origin"},
		{http.MethodPost, workflow + "/terminate", "", "http://localhost:1", http.StatusBadRequest, "csrf"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), c.method, n.UIURL()+c.path, nil)
		require.NoError(t, err)
		request.Host = c.host
		if c.origin != "" {
			request.Header.Set("Origin", c.origin)
		}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, c.status, response.StatusCode, "%+v", c)
		assert.Contains(t, string(body), c.body)
	}
}

func TestAnOlderDatabaseGainsKeywordsAtStart(t *testing.T) {
	options := quietOptions(t)
	for _, keywords := range [][]string{nil, {"Colour"}, {"Size", "Colour"}} {
		options.Keywords = keywords
		node := startNode(t, options)
		for _, keyword := range keywords {
			_, err := node.client.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: keyword + " = 'x'"})
			require.NoError(t, err)
		}
		namespace, err := node.client.WorkflowService().DescribeNamespace(t.Context(), &workflowservice.DescribeNamespaceRequest{Namespace: "default"})
		require.NoError(t, err)
		if len(keywords) == 2 {
			assert.Equal(t, map[string]string{"Keyword01": "Colour", "Keyword02": "Size"}, namespace.Config.CustomSearchAttributeAliases)
		}
		node.stop(t)
	}
}

func TestTheUIIsNotToldToLogInForWhatIsTurnedOff(t *testing.T) {
	options := quietOptions(t)
	options.UIPort = -1
	node := startNode(t, options)
	for path, want := range map[string]int{"batch-operations": http.StatusOK, "batch-operations/job": http.StatusNotImplemented} {
		response, err := http.Get(node.UIURL() + "/api/v1/namespaces/default/" + path)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, want, response.StatusCode, path)
	}
}
