package databases

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// scenarios hold on both engines.
var scenarios = map[string]func(*testing.T, engine){
	"undo":        undoSparesOthersWork,
	"conflicts":   rowsAreKeptForTheirTransaction,
	"refusals":    refusalsChangeNothing,
	"approval":    largeChangesWait,
	"always held": heldStatementsSeeEachOther,
	"as shown":    approvedValuesAreThoseShown,
	"fixed":       fixedStatements,
	"revert":      revertAndRetention,
	"times":       onlyTimesThatTriggersKeepAreSpared,
	"generated":   aGeneratedColumnNeedsNoUndo,
	"new null":    anApprovalCoversNoNewNull,
	"rewritten":   aRewrittenRowIsNotBroughtBackOverAnothersChange,
	"unmoved":     aTimeThatNobodyHasMovedGoesBack,
	"new column":  aNewColumnsValueIsNotTakenForItsDefault,
	"chance":      chanceDoesNotPickOtherRowsThanThoseApproved,
	"from now":    aTimeThatIsCountedFromNowCanBeApproved,
	"deferred":    aHeldStatementMeetsItsDeferredKeys,
}

func runScenarios(t *testing.T, open engine) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) { t.Parallel(); scenario(t, open) })
	}
}

func TestScenariosOnSQLite(t *testing.T) { runScenarios(t, onSQLite) }

func undoSparesOthersWork(t *testing.T, open engine) {
	w := start(t, open(t), "")

	tx := w.begin("DELETE FROM customers WHERE id = 1", "UPDATE customers SET id = id + 100", "INSERT INTO orders (id, customer, total) VALUES (1, 102, 3)")
	require.Equal(t, "2", w.read("SELECT count(*) FROM audit WHERE what = 'cancelled'"))
	w.rollBackCleanly(tx)
	w.requireAsAtFirst()

	t.Log("values that are unique have changed places")
	tx = w.begin("UPDATE customers SET email = 'x' WHERE id = 2", "UPDATE customers SET email = CASE id WHEN 3 THEN '2@example.com' ELSE '3@example.com' END WHERE id IN (3, 4)")
	w.rollBackCleanly(tx)
	w.requireAsAtFirst()

	t.Log("another column, and the trigger's time, stay as somebody has set them")
	tx = w.begin("UPDATE customers SET name = 'ours', id = 505 WHERE id = 5")
	time.Sleep(5 * time.Millisecond)
	w.app("UPDATE customers SET note = 'theirs' WHERE id = 505")
	stamp := w.read("SELECT updated_at FROM customers WHERE id = 505")
	w.rollBackCleanly(tx)
	require.Equal(t, "name 5 theirs", w.read("SELECT name || ' ' || note FROM customers WHERE id = 5"))
	require.Equal(t, stamp, w.read("SELECT updated_at FROM customers WHERE id = 5"))

	t.Log("the same column is residue, until a person says otherwise")
	tx = w.begin("UPDATE customers SET name = 'ours' WHERE id IN (6, 7)")
	w.app("UPDATE customers SET name = 'theirs' WHERE id IN (6, 7)")
	require.Regexp(t, "2 rows clash.*'name' in the row customers id=7", w.residue(tx))
	text, _ := w.diff(tx.ID)
	require.Regexp(t, `(?s)2 rows.*NOT UNDONE.*- \{"name":"name 7"`, text)
	require.EqualValues(t, 1, w.restore(tx))
	require.Equal(t, "name 6 name 7", w.read("SELECT name FROM customers WHERE id IN (6, 7) ORDER BY id"))

	for _, c := range []struct{ ours, theirs, want string }{
		{"INSERT INTO customers (id, email) VALUES (600, 'new')", "INSERT INTO orders (id, customer) VALUES (6000, 600)", "a row of orders now refers to the row customers id=600"},
		{"DELETE FROM orders WHERE id = 200", "DELETE FROM customers WHERE id = 20", "orders customer=20 would refer to a row of customers that is gone"},
		{"INSERT INTO customers (id, email) VALUES (601, 'newer')", "UPDATE customers SET note = 'theirs' WHERE id = 601", "changed 'note' in the row customers id=601"},
		{"DELETE FROM customers WHERE id = 21", "INSERT INTO customers (id, email) VALUES (21, 'theirs')", "made another row customers id=21"},
		{"DELETE FROM customers WHERE id = 22", "INSERT INTO customers (id, email) VALUES (622, '22@example.com')", "22@example.com"},
		{"UPDATE customers SET name = 'ours' WHERE id = 23", "DELETE FROM customers WHERE id = 23", "deleted the row customers id=23"},
		{"INSERT INTO audit VALUES ('ours', 1)", "UPDATE audit SET who = 2 WHERE what = 'ours'", "cannot be found as the step left it"},
		{"INSERT INTO customers (id, email) VALUES (602, 'newest')", "ALTER TABLE customers ADD tag text DEFAULT 'none'; UPDATE customers SET tag = 'theirs' WHERE id = 602", "changed 'tag'"},
		{"UPDATE customers SET note = 'ours' WHERE id = 24", "ALTER TABLE customers RENAME note TO remark", "the column 'note' of the row customers id=24 is gone"},
	} {
		tx = w.begin(c.ours)
		w.app(c.theirs)
		require.Contains(t, w.residue(tx), c.want)
		_, err := w.API.ResolveTransaction(t.Context(), &pb.ResolveTransactionRequest{TransactionId: tx.ID})
		require.NoError(t, err)
		w.AwaitEnd(tx.ID, "ROLLED_BACK")
	}

	t.Log("a column is added in between")
	tx = w.begin("DELETE FROM orders WHERE id = 250", "UPDATE orders SET total = 0 WHERE id = 251", "INSERT INTO orders (id, customer) VALUES (252, 25)")
	w.app("ALTER TABLE orders ADD paid int NOT NULL DEFAULT 7; UPDATE orders SET paid = 8 WHERE id = 251")
	w.rollBackCleanly(tx)
	require.Equal(t, "7 8", w.read("SELECT paid FROM orders WHERE customer = 25 AND total = 37.5 ORDER BY id"))

	t.Log("the captured rows are gone")
	tx = w.begin("UPDATE orders SET total = 0 WHERE id = 260")
	for _, flags := range [][]string{{"--remove"}, nil} {
		output, err := w.setUp(w.db.URL, flags...)
		require.NoError(t, err, output)
	}
	require.Contains(t, w.residue(tx), "no longer in the database")
}

func rowsAreKeptForTheirTransaction(t *testing.T, open engine) {
	w := start(t, open(t), "")
	first := w.begin("UPDATE customers SET name = 'first' WHERE id = 1", "UPDATE customers SET name = 'again' WHERE id = 1", "INSERT INTO audit VALUES ('same', 1)")
	_, err := w.API.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: first.ID, ToStep: new(uint32(2))})
	require.NoError(t, err)
	id := w.begin("UPDATE customers SET name = 'second' WHERE id = 2", "INSERT INTO audit VALUES ('same', 1)").ID
	for range 2 {
		hint := w.refused(w.Begin(id), execute("UPDATE customers SET note = 'x' WHERE id IN (1, 3)"))
		require.Contains(t, hint, "conflict: Hint: The row customers id=1 was changed by the open transaction "+first.ID)
		require.Equal(t, "0", w.read("SELECT count(note) FROM customers"))
		w.Restart()
	}
	require.True(t, w.Begin(first.ID).Commit().Committed)
	w.Begin(id, execute("UPDATE customers SET note = 'x' WHERE id = 1"))

	w.Flags = append(w.Flags, "--tx-idle-timeout-secs", "1")
	w.Restart()
	nodetest.Await(t, "an idle transaction to yield", func() bool { return w.begin().Send(execute("UPDATE customers SET name = 'third' WHERE id = 2")) == nil })
}

func refusalsChangeNothing(t *testing.T, open engine) {
	w := start(t, open(t), "timeout: 2s")
	tx := w.begin("UPDATE orders SET total = 1 WHERE id = 10")
	w.first = w.dump()
	steps := "agenttx_steps"
	if w.db.IsPostgres {
		steps = "agenttx_capture.steps"
	}
	for _, c := range []struct {
		step *pb.Step
		want string
	}{
		{execute("DROP TABLE audit"), "changes the schema"},
		{execute("-- note\n /* SELECT */ truncate audit"), "Use DELETE"},
		{execute("COMMIT"), "transaction of its own"},
		{execute("DELETE FROM audit; DELETE FROM orders"), "several statements"},
		{execute("SET session_replication_role = replica"), "starts with SELECT"},
		{execute("PRAGMA foreign_keys = OFF"), "PRAGMA was not run"},
		{execute("DELETE FROM " + steps), "without capture"},
		{execute("DELETE FROM orders WHERE id = ${steps.1.rows_changed}"), "put it in params"},
		{execute("DELETE FROM orders WHERE id = $1"), "takes 1 params, and 0 were given"},
		{execute("DELETE FROM customers WHERE email NOT IN ($1)", []string{"1@example.com"}), "not a list"},
		{execute("SELECT setval('customers_id_seq', 1)"), "cannot be undone"},
		{rig.Step("shop.schema", `{"table":"films"}`), "no such table"},
		{query("DELETE FROM orders"), "only reads"},
		{query("WITH x AS (SELECT 1) DELETE FROM orders"), "only reads"},
		{query("SELECT 1; DELETE FROM orders"), "several statements"},
		{execute("INSERT INTO orders (id, customer) VALUES (1, 404)"), "foreign_key_violation"},
		{execute("UPDATE customers SET email = '1@example.com'"), "unique_violation"},
		{execute("UPDATE customers SET email = NULL"), "not_null_violation"},
		{execute("UPDATE orders SET total = total - 10"), "check_violation"},
		{execute("UPDATE customers SET title = 'x'"), "missing_schema_object"},
		{query("SELECT * FROM custmers"), "missing_schema_object"},
		{query("SELECT * FORM customers"), "invalid_value"},
		{execute("WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i FROM s) DELETE FROM orders WHERE id > (SELECT count(*) FROM s)"), "timeout"},
	} {
		hint := w.refused(tx, c.step)
		t.Log(hint)
		require.Contains(t, hint, c.want)
		require.EqualValues(t, 2, tx.Next)
	}
	w.requireAsAtFirst()

	const text = `'); DROP TABLE orders; -- "é" \ $2`
	output := tx.Run(execute("UPDATE customers SET note = $2 WHERE id = $1 RETURNING id, note; -- done", "${steps.1.rows_changed}", text))
	require.Equal(t, []any{int64(1), text}, []any{output.Get("rows_changed").Int(), output.Get("rows.0.note").Str})
	output = tx.Run(rig.Step("shop.execute", `{"sql":"INSERT INTO orders (id, customer) VALUES ($1, 1) RETURNING id","params":[9007199254740993]}`))
	require.Equal(t, "9007199254740993", output.Get("rows.0.id").Raw)
	output = tx.Run(query("SELECT a.id, b.id FROM orders a, orders b"))
	require.Equal(t, []any{int64(1000), true, true}, []any{output.Get("rows.#").Int(), output.Get("truncated").Bool(), output.Get("rows.0.id_2").Exists()})
	require.Contains(t, tx.Run(rig.Step("shop.schema", `{"table":"Orders"}`)).Get("rows.0.definition").Str, "REFERENCES customers")
	require.NotContains(t, tx.Run(rig.Step("shop.schema", `{}`)).Raw, "agenttx")
	require.True(t, tx.Commit().Committed)
}

func largeChangesWait(t *testing.T, open engine) {
	w := start(t, open(t), "max_rows: 20")
	tx := w.begin()
	reply := tx.Try(execute("DELETE FROM customers WHERE id BETWEEN 21 AND 24"))
	require.True(t, reply.Held, "its cascades count")
	require.Contains(t, reply.Message, "Rows that it would change: 36.")
	require.False(t, tx.Commit().Committed)
	w.requireAsAtFirst()
	w.Restart()
	text, _ := w.diff(tx.ID)
	require.Contains(t, text, "1 held call, 36 rows.")
	require.Equal(t, 36, strings.Count(text, "\nrow "))
	require.Contains(t, text, "row orders id=241 (step 1): to be deleted\n- {\"id\":241,\"customer\":24,")

	w.app("INSERT INTO orders (id, customer) VALUES (1, 22)")
	w.first = w.dump()
	require.Contains(t, w.approve(tx).Message, "it now changes other rows")
	w.requireAsAtFirst()

	_, err := w.API.ExecuteStep(t.Context(), &pb.ExecuteStepRequest{
		TransactionId: tx.ID, Replaces: 1, ToolName: "shop.execute", ArgumentsJson: execute("UPDATE customers SET name = 'all'").ArgumentsJson,
	})
	require.NoError(t, err)
	require.False(t, w.Begin(tx.ID).Commit().Committed)
	w.app("UPDATE customers SET note = 'another column' WHERE id = 3")
	require.True(t, w.approve(tx).Committed)
	require.Equal(t, "all", w.read("SELECT DISTINCT name FROM customers"))
	require.True(t, w.revert(tx).Reverted)
	require.Equal(t, "name 3 another column", w.read("SELECT name || ' ' || note FROM customers WHERE id = 3"))
}

func heldStatementsSeeEachOther(t *testing.T, open engine) {
	w := start(t, open(t), "approval: true\n    max_rows: 20")
	tx := w.begin("INSERT INTO customers (id, email) VALUES (77, 'new') RETURNING id", "INSERT INTO orders (id, customer) VALUES (770, 77)")
	require.Contains(t, w.refused(tx, execute("INSERT INTO orders (id, customer) VALUES (770, 77)")), "unique_violation")
	tx.Run(execute("UPDATE orders SET total = 5 WHERE customer = $1", "${steps.1.rows.0.id}"), execute("DELETE FROM orders"))
	require.False(t, tx.Commit().Committed)
	w.requireAsAtFirst()
	text, _ := w.diff(tx.ID)
	require.Contains(t, text, "row orders id=770 (step 2): to be created")
	require.Equal(t, 2, strings.Count(text, "ITS ROWS ARE NOT SHOWN"))

	require.Contains(t, w.approve(tx).Message, "which were not in the diff")
	require.Equal(t, "61", w.read("SELECT count(*) FROM orders"))
	w.rollBackCleanly(tx)
	w.requireAsAtFirst()
}

func approvedValuesAreThoseShown(t *testing.T, open engine) {
	w := start(t, open(t), "approval: true")
	for sql, meanwhile := range map[string]string{
		"INSERT INTO audit SELECT 'credit', id FROM customers WHERE referrer = 1": "UPDATE customers SET referrer = 3 - referrer WHERE id IN (10, 20)",
		"UPDATE customers SET note = name WHERE id = 5":                           "UPDATE customers SET name = 'another' WHERE id = 5",
	} {
		tx := w.begin(sql)
		tx.Commit()
		w.app(meanwhile)
		require.Contains(t, w.approve(tx).Message, "it now changes other rows")
	}
	tx := w.begin("INSERT INTO customers (email, name, note) VALUES ('new', random(), CURRENT_TIMESTAMP)", "UPDATE customers SET referrer = 1 WHERE email = 'new'")
	tx.Commit()
	time.Sleep(time.Second)
	require.True(t, w.approve(tx).Committed)
}

func fixedStatements(t *testing.T, open engine) {
	w := start(t, open(t), `
  view: {url: "${env.SHOP_URL}", read_only: true}
tools:
  - name: rename
    do: {sql: {database: shop, statement: "UPDATE customers SET name = $1 WHERE id = $2", params: ["Dr ${args.name}", "${args.id}"]}}
  - name: look
    read_only: true
    do: {sql: {database: view, statement: "SELECT name FROM customers WHERE id = $1", params: ["${args.id}"]}}`)
	tx := w.Begin("fixed", rig.Step("rename", `{"id":2,"name":"O'Neil"}`))
	require.Equal(t, "Dr O'Neil", tx.Run(rig.Step("look", `{"id":2}`)).Get("rows.0.name").Str)
	require.Contains(t, w.refused(tx, rig.Step("rename", `{"name":"x"}`)), "'id' is missing")
	w.rollBackCleanly(tx)
	require.Contains(t, w.refused(w.begin(), statement("view.execute", "DELETE FROM orders")), "can only be read")
	w.requireAsAtFirst()
}

func revertAndRetention(t *testing.T, open engine) {
	w := start(t, open(t), "")
	tx := w.begin("UPDATE orders SET total = 1 WHERE id = 10", "UPDATE orders SET total = 2 WHERE id IN (10, 11)", "UPDATE orders SET total = 3 WHERE id = 20")
	require.True(t, tx.Commit().Committed)
	w.app("UPDATE orders SET total = 9 WHERE id = 11")
	require.Equal(t, []string{"step 2 (shop.execute) cannot be undone: someone else has since changed 'total' in the row orders id=11"}, w.revert(tx).Conflicts)
	require.Equal(t, "2 9 3", w.read("SELECT total FROM orders WHERE id <= 20 ORDER BY id"))
	w.app("UPDATE orders SET total = 2 WHERE id = 11")
	other := w.begin("UPDATE orders SET total = 3 WHERE id = 20")
	require.Contains(t, w.revert(tx).Conflicts[0], "changed by the open transaction")
	w.rollBackCleanly(other)
	reverted := w.revert(tx)
	require.True(t, reverted.Reverted)
	w.requireAsAtFirst()
	text, _ := w.diff(reverted.RevertId)
	require.Contains(t, text, "row orders id=11 (step 2): changed\n- {\"total\":2}\n+ {\"total\":1.5}")

	id := w.begin("DELETE FROM orders WHERE id = 10").ID
	w.Flags = append(w.Flags, "--retention", "2s")
	w.Restart()
	steps := map[bool]string{false: "agenttx_steps", true: "agenttx_capture.steps"}[w.db.IsPostgres]
	nodetest.Await(t, "captured rows to go", func() bool { return w.read("SELECT transaction_id FROM "+steps) == id })
	w.rollBackCleanly(w.Begin(id))
	w.requireAsAtFirst()
}

func TestWhatIsParticularToSQLite(t *testing.T) {
	w := start(t, onSQLite(t), "")
	w.app(`CREATE VIRTUAL TABLE search USING fts5(text); CREATE TRIGGER indexed AFTER INSERT ON tags BEGIN INSERT INTO search VALUES (NEW.tag); END;
		CREATE VIEW emails AS SELECT id, email FROM customers;
		CREATE TRIGGER through INSTEAD OF UPDATE ON emails BEGIN UPDATE customers SET email = NEW.email WHERE id = OLD.id; END;
		PRAGMA foreign_keys = OFF; INSERT INTO orders (id, customer) VALUES (1, 404); PRAGMA foreign_keys = ON`)
	tx := w.begin()
	require.Contains(t, w.refused(tx, execute("INSERT INTO tags VALUES ('a', 'new')")), "changed search without capture: it is a virtual table")
	require.Contains(t, w.refused(tx, execute("UPDATE sqlite_sequence SET seq = 0")), "without capture")
	require.Contains(t, w.refused(tx, query("EXPLAIN PRAGMA query_only = OFF")), "pragma acts")
	w.first = w.dump()
	rowids := w.read("SELECT rowid FROM audit")
	require.EqualValues(t, 1, tx.Run(execute("UPDATE emails SET email = ? WHERE id IN (SELECT value FROM json_each(?))", "x", []int{3})).Get("rows_changed").Int())
	tx.Run(execute("DELETE FROM orders WHERE customer NOT IN (SELECT id FROM customers)"), execute("DELETE FROM audit"))
	w.rollBackCleanly(tx)
	w.requireAsAtFirst()
	require.Equal(t, rowids, w.read("SELECT rowid FROM audit"))

	tx = w.begin("UPDATE audit SET what = 'ours' WHERE who = 9", `INSERT INTO "odd ""name""" (code) VALUES ('z')`)
	w.app("DELETE FROM audit WHERE who = 1; VACUUM; UPDATE tags SET code = 'Z' WHERE code = 'b'")
	require.Contains(t, w.residue(tx), "a row of tags now refers")
	w.app("UPDATE tags SET code = 'b' WHERE code = 'Z'")
	w.rollBackCleanly(tx)
	require.Equal(t, "ordered", w.read("SELECT DISTINCT what FROM audit"))
}

func TestAnUndoDoesNotCountOnAnOpenTransaction(t *testing.T) {
	w := start(t, onSQLite(t), "", "--tx-idle-timeout-secs", "2")
	first := w.begin("INSERT INTO customers (id, email) VALUES (600, 'new')")
	var second *rig.Tx
	nodetest.Await(t, "an idle transaction to yield", func() bool {
		second = w.begin()
		return second.Send(execute("DELETE FROM customers WHERE id = 600")) == nil
	})
	require.Contains(t, w.residue(first), "changed by the open transaction "+second.ID)
	w.rollBackCleanly(second)
	w.AwaitEnd(first.ID, "ROLLED_BACK")
	w.requireAsAtFirst()
}
