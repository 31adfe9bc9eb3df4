// Package upgrade requires that this build opens, replays and finishes what earlier builds saved.
//
// Each archive in testdata is a stopped node's data folder, with the outside
// service's ledger and the histories of the finished story. To make one, of the
// story that its name ends in ("-saga", "-repairs", "-busy") or else the general one:
//
//	go test ./test/stress/upgrade -run TestSavedData -args -save NAME [-saved-by BINARY]
package upgrade

import (
	"archive/zip"
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"
	_ "modernc.org/sqlite"

	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
	"github.com/agenttx-go/agenttx/workflows"
)

var (
	saveFlag    = flag.String("save", "", "first save a node's data as testdata/NAME.zip")
	savedByFlag = flag.String("saved-by", "", "the binary that -save runs, if not this build")
)

const ledgerFile = "ledger.json"

// A story has two halves: an earlier build told the first, and this one must finish it.
type story struct {
	begin, finish func(*testing.T, *rig.Node, *rig.Service)
}

func storyIn(path string) story {
	if strings.HasSuffix(path, "-saga.zip") {
		return story{beginSaga, finishSaga}
	}
	if strings.HasSuffix(path, "-repairs.zip") {
		return story{beginRepairs, finishRepairs}
	}
	if strings.HasSuffix(path, "-busy.zip") {
		return story{beginBusy, finishBusy}
	}
	return story{beginTransactions, finishTransactions}
}

// newNode has the embedded server, whose database is part of what is saved.
func newNode(t *testing.T, flags ...string) *rig.Node {
	node := rig.New(t, flags...)
	node.Cluster, node.TaskQueue = "", "agenttx"
	return node
}

func TestSavedData(t *testing.T) {
	t.Parallel()
	if *saveFlag != "" {
		save(t, filepath.Join("testdata", *saveFlag+".zip"))
	}
	paths, err := filepath.Glob("testdata/*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		if !inFormat1(path) {
			t.Run(filepath.Base(path)+"/replay", func(t *testing.T) { replay(t, openArchive(t, path)) })
		}
		t.Run(filepath.Base(path)+"/finish", func(t *testing.T) {
			node, service := unpack(t, path)
			node.Restart()
			storyIn(path).finish(t, node, service)
		})
	}
}

// inFormat1 reports that an archive's runs are replaced, and never replayed.
func inFormat1(path string) bool { return strings.HasPrefix(filepath.Base(path), "v1") }

func openArchive(t *testing.T, path string) *zip.ReadCloser {
	archive, err := zip.OpenReader(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = archive.Close() })
	return archive
}

func replay(t *testing.T, archive fs.FS) {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		DataConverter: workflows.Converter(), Interceptors: []interceptor.WorkerInterceptor{workflows.Interceptor()}, DisableDeadlockDetection: true,
	})
	require.NoError(t, err)
	workflows.Workflows{}.Register(replayer)
	names, err := fs.Glob(archive, "histories/*")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		encoded, err := fs.ReadFile(archive, name)
		require.NoError(t, err)
		history := &historypb.History{}
		require.NoError(t, proto.Unmarshal(encoded, history))
		started := history.Events[0].GetWorkflowExecutionStartedEventAttributes()
		assert.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(slog.New(slog.DiscardHandler), history, worker.ReplayWorkflowHistoryOptions{
			OriginalExecution: workflow.Execution{ID: started.WorkflowId, RunID: started.OriginalExecutionRunId},
		}), name)
	}
}

// unpack returns a node that has an archive's data and has not been started.
func unpack(t *testing.T, path string) (*rig.Node, *rig.Service) {
	archive := openArchive(t, path)
	var ledger []rig.Entry
	encoded, err := fs.ReadFile(archive, ledgerFile)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(encoded, &ledger))
	service := rig.NewService(t, ledger...)
	for _, checked := range []string{"jumped", "replay", "signalled-replay"} {
		service.Approve(checked)
	}
	// However old the archive is, its transactions keep their files and their details.
	node := newNode(t, service.Flag(), "--tx-idle-timeout-secs=3000000000", "--retention=800000h")
	require.NoError(t, os.CopyFS(node.DataDir, archive))
	for _, file := range archive.File {
		require.NoError(t, os.Chmod(filepath.Join(node.DataDir, file.Name), file.Mode()))
	}
	return node, service
}

func save(t *testing.T, path string) {
	service := rig.NewService(t)
	node := newNode(t, service.Flag())
	node.Binary = cmp.Or(*savedByFlag, node.Binary)
	node.Restart()
	storyIn(path).begin(t, node, service)

	// A killed node's write-ahead log would double the archive.
	db, err := sql.Open("sqlite", filepath.Join(node.DataDir, "temporal", "temporal.db"))
	require.NoError(t, err)
	_, err = db.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
	require.NoError(t, errors.Join(err, db.Close()))

	file, err := os.Create(path)
	require.NoError(t, err)
	defer file.Close()
	archive := zip.NewWriter(file)
	add := func(name string, contents []byte, err error) {
		require.NoError(t, err)
		entry, err := archive.Create(name)
		require.NoError(t, err)
		_, err = entry.Write(contents)
		require.NoError(t, err)
	}
	require.NoError(t, archive.AddFS(os.DirFS(node.DataDir)))
	ledger, err := json.Marshal(service.Ledger())
	add(ledgerFile, ledger, err)

	if inFormat1(path) {
		require.NoError(t, archive.Close())
		return
	}
	service.Around(nil)
	node.Restart()
	storyIn(path).finish(t, node, service)
	for i, run := range closedRuns(t, node) {
		history, err := proto.Marshal(node.History(run.Execution.WorkflowId, run.Execution.RunId))
		add(fmt.Sprintf("histories/%s-%d.binpb", run.Execution.WorkflowId, i), history, err)
	}
	require.NoError(t, archive.Close())
}

func closedRuns(t *testing.T, node *rig.Node) (runs []*workflowpb.WorkflowExecutionInfo) {
	connection := node.Temporal()
	nodetest.Await(t, "every workflow to be listed as closed", func() bool {
		list, err := connection.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{})
		require.NoError(t, err)
		runs = list.Executions
		return !slices.ContainsFunc(runs, func(run *workflowpb.WorkflowExecutionInfo) bool {
			return run.Status == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
		})
	})
	return runs
}

func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	node.Restart()
	node.Begin("open", rig.Put("key", "value"))
	node.Stop()

	// Each of these adds to a format version.
	for part, raise := range map[string]func(by int){
		"store": func(by int) {
			db, err := badger.Open(badger.DefaultOptions(filepath.Join(node.DataDir, "store")).WithLogger(nil).WithValueLogFileSize(1 << 20))
			require.NoError(t, err)
			defer db.Close()
			require.NoError(t, db.Update(func(txn *badger.Txn) error {
				item, err := txn.Get([]byte("mformat"))
				require.NoError(t, err)
				format, err := item.ValueCopy(nil)
				require.NoError(t, err)
				return txn.Set(item.KeyCopy(nil), binary.BigEndian.AppendUint64(nil, binary.BigEndian.Uint64(format)+uint64(by)))
			}))
		},
		"temporal.db": func(by int) {
			db, err := sql.Open("sqlite", filepath.Join(node.DataDir, "temporal", "temporal.db"))
			require.NoError(t, err)
			defer db.Close()
			var format int
			require.NoError(t, db.QueryRow("PRAGMA user_version").Scan(&format))
			_, err = db.Exec(fmt.Sprint("PRAGMA user_version=", format+by))
			require.NoError(t, err)
		},
	} {
		raise(1)
		ctx, cancel := context.WithTimeout(t.Context(), nodetest.Patience)
		output, err := exec.CommandContext(ctx, node.Binary, "serve", "--data-dir", node.DataDir, "--listen-addr=127.0.0.1:0", "--temporal-port=0", "--ui-port=0").CombinedOutput()
		cancel()
		require.Error(t, err)
		assert.Regexp(t, part+`.* has format \d+, and this agenttx`, string(output))
		raise(-1)
	}
	node.Restart()
	assert.EqualValues(t, 1, node.Begin("open").Commit().StepsCommitted)
}
