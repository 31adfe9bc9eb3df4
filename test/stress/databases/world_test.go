// Package databases tests agents' statements through a real node, on SQLite and on PostgreSQL.
package databases

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/difftext"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/dbtest"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// engine makes a database with the tables of testdata.
type engine func(t *testing.T) *dbtest.DB

func onSQLite(t *testing.T) *dbtest.DB {
	db, err := dbtest.Open("sqlite:" + filepath.Join(t.TempDir(), "shop.db"))
	require.NoError(t, err)
	return fill(t, db, "sqlite.sql")
}

func fill(t *testing.T, db *dbtest.DB, script string) *dbtest.DB {
	t.Cleanup(func() { _ = db.Close() })
	text, err := os.ReadFile(filepath.Join("testdata", script))
	require.NoError(t, err)
	_, err = db.Exec(string(text))
	require.NoError(t, err)
	return db
}

// with makes a database that has more tables.
func with(t *testing.T, open engine, sqlite, postgres string) *dbtest.DB {
	db := open(t)
	_, err := db.Exec(map[bool]string{false: sqlite, true: postgres}[db.IsPostgres])
	require.NoError(t, err)
	return db
}

// world is a node whose database is called shop.
type world struct {
	*rig.Node
	t         *testing.T
	db        *dbtest.DB
	toolsFile string
	first     map[string][]string
}

// start takes the rest of the tools file, which begins among the database's keys.
func start(t *testing.T, db *dbtest.DB, rest string, flags ...string) *world {
	w := &world{t: t, db: db, toolsFile: filepath.Join(t.TempDir(), "tools.yaml")}
	require.NoError(t, os.WriteFile(w.toolsFile, []byte("databases:\n  shop:\n    url: ${env.SHOP_URL}\n    "+rest+"\n"), 0o600))
	output, err := w.setUp(db.URL)
	require.NoError(t, err, output)
	w.Node = rig.New(t, append(flags, "--tools-file", w.toolsFile)...)
	w.Env = []string{"SHOP_URL=" + db.URL}
	w.Restart()
	w.first = w.dump()
	return w
}

func (w *world) setUp(url string, flags ...string) (output string, err error) {
	cmd := exec.Command(nodetest.Binary(w.t), append([]string{"sql", "setup", "shop", "--tools-file", w.toolsFile}, flags...)...)
	cmd.Env = append(os.Environ(), "SHOP_URL="+url)
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

func statement(tool, sql string, params ...any) *pb.Step {
	args, _ := json.Marshal(map[string]any{"sql": sql, "params": append([]any{}, params...)})
	return &pb.Step{ToolName: tool, ArgumentsJson: string(args)}
}

func execute(sql string, params ...any) *pb.Step { return statement("shop.execute", sql, params...) }
func query(sql string, params ...any) *pb.Step   { return statement("shop.query", sql, params...) }

func (w *world) begin(statements ...string) *rig.Tx {
	w.t.Helper()
	tx := w.Begin(rand.Text())
	for _, sql := range statements {
		tx.Run(execute(sql))
	}
	return tx
}

// app runs statements as the user's own application.
func (w *world) app(statements string) {
	w.t.Helper()
	_, err := w.db.Exec(statements)
	require.NoError(w.t, err)
}

// read joins the values of a query's one column.
func (w *world) read(query string) string {
	w.t.Helper()
	texts, err := w.db.Texts(query)
	require.NoError(w.t, err)
	return strings.Join(texts, " ")
}

func (w *world) dump() map[string][]string {
	w.t.Helper()
	dump, err := w.db.Dump()
	require.NoError(w.t, err)
	return dump
}

func (w *world) requireAsAtFirst() {
	w.t.Helper()
	for table, rows := range w.dump() {
		require.Equal(w.t, w.first[table], rows, table)
	}
}

func (w *world) rollBackCleanly(tx *rig.Tx) {
	w.t.Helper()
	require.Empty(w.t, tx.Rollback().CompensationErrors)
}

// residue rolls back, requires that no table has changed by that, and says why.
func (w *world) residue(tx *rig.Tx) string {
	w.t.Helper()
	before := w.dump()
	left := tx.Rollback().CompensationErrors
	require.NotEmpty(w.t, left)
	require.Equal(w.t, before, w.dump())
	return fmt.Sprint(left)
}

func (w *world) restore(tx *rig.Tx) uint32 {
	w.t.Helper()
	reply, err := w.API.ResolveTransaction(w.t.Context(), &pb.ResolveTransactionRequest{TransactionId: tx.ID, Restore: true})
	require.NoError(w.t, err)
	return reply.Resolved
}

// refused requires that a step fails, and returns its category and hint.
func (w *world) refused(tx *rig.Tx, step *pb.Step) string {
	w.t.Helper()
	reply := tx.Try(step)
	require.NotEqual(w.t, pb.StepStatus_STEP_STATUS_SUCCESS, reply.Status, step.ArgumentsJson)
	return reply.ErrorCategory + ": " + reply.CleanHint
}

// diff reads all the pages, which are small.
func (w *world) diff(id string) (text, digest string) {
	w.t.Helper()
	for token := ""; ; {
		page, err := w.API.DiffTransaction(w.t.Context(), &pb.DiffTransactionRequest{TransactionId: id, PageSize: 7, PageToken: token})
		require.NoError(w.t, err)
		if token == "" {
			text = difftext.Summary(page) + "\n"
		}
		for _, change := range page.Changes {
			text += strings.Join(append([]string{difftext.Heading(change)}, difftext.Lines(change)...), "\n") + "\n"
		}
		if token = page.NextPageToken; token == "" {
			return text, page.Digest
		}
	}
}

func (w *world) approve(tx *rig.Tx) *pb.ApproveTransactionResponse {
	w.t.Helper()
	_, digest := w.diff(tx.ID)
	reply, err := w.API.ApproveTransaction(w.t.Context(), &pb.ApproveTransactionRequest{TransactionId: tx.ID, Digest: digest})
	require.NoError(w.t, err)
	return reply
}

func (w *world) revert(tx *rig.Tx) *pb.RevertTransactionResponse {
	w.t.Helper()
	reply, err := w.API.RevertTransaction(w.t.Context(), &pb.RevertTransactionRequest{TransactionId: tx.ID})
	require.NoError(w.t, err)
	return reply
}
