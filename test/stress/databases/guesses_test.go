package databases

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// One write is a delete and an insert in a REPLACE, and in an update that leaves its partition.
func aRewrittenRowIsNotBroughtBackOverAnothersChange(t *testing.T, open engine) {
	const rows = "; INSERT INTO jobs VALUES (1, 'new'), (2, 'new')"
	w := start(t, with(t, open, "CREATE TABLE jobs (id int PRIMARY KEY, state text)"+rows,
		`CREATE TABLE jobs (id int, state text, PRIMARY KEY (id, state)) PARTITION BY LIST (state);
		CREATE TABLE new_jobs PARTITION OF jobs FOR VALUES IN ('new'); CREATE TABLE other_jobs PARTITION OF jobs DEFAULT`+rows), "")
	ours, theirs := "REPLACE INTO jobs VALUES (1, 'running')", "DELETE FROM jobs WHERE id = 1"
	if w.db.IsPostgres {
		ours, theirs = "UPDATE jobs SET state = 'running' WHERE id = 1", "UPDATE jobs SET state = 'done' WHERE id = 1"
		tx := w.begin(ours)
		w.app("UPDATE jobs SET state = 'new'")
		w.rollBackCleanly(tx)
	}
	tx := w.begin(ours)
	w.app(theirs)
	require.Contains(t, w.residue(tx), "jobs id=1")
	require.EqualValues(t, 1, w.restore(tx))
	require.Equal(t, "1 2", w.read("SELECT id FROM jobs WHERE state = 'new' ORDER BY id"))
}

func aTimeThatNobodyHasMovedGoesBack(t *testing.T, open engine) {
	const table = `CREATE TABLE parcels (id int PRIMARY KEY, shipped bool, note text, shipped_at timestamp, seen timestamp(0));
		INSERT INTO parcels (id, shipped) VALUES (1, false);`
	w := start(t, with(t, open, table+`
		CREATE TRIGGER ship AFTER UPDATE OF shipped ON parcels BEGIN UPDATE parcels SET shipped_at = datetime('now') WHERE id = NEW.id; END;
		CREATE TRIGGER see AFTER UPDATE ON parcels BEGIN UPDATE parcels SET seen = datetime('now', 'start of day') WHERE id = NEW.id; END`, table+`
		CREATE FUNCTION ship() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF NEW.shipped AND NOT OLD.shipped THEN NEW.shipped_at := now(); END IF; NEW.seen := date_trunc('day', now()); RETURN NEW; END $$;
		CREATE TRIGGER ship BEFORE UPDATE ON parcels FOR EACH ROW EXECUTE FUNCTION ship()`), "")
	tx := w.begin("UPDATE parcels SET shipped = true")
	w.app("UPDATE parcels SET note = 'theirs'")
	w.rollBackCleanly(tx)
	require.Equal(t, "0", w.read("SELECT count(shipped_at) FROM parcels"))
	require.Equal(t, "1", w.read("SELECT count(seen) FROM parcels"), "a coarse clock has not moved for their change")
}

func aNewColumnsValueIsNotTakenForItsDefault(t *testing.T, open engine) {
	w := start(t, open(t), "")
	tx := w.begin("INSERT INTO customers (id, email) VALUES (600, 'new')")
	w.app(map[bool]string{
		false: "ALTER TABLE customers ADD plan text DEFAULT free",
		true:  "ALTER TABLE customers ADD plan text; ALTER TABLE customers ALTER plan SET DEFAULT 'free'",
	}[w.db.IsPostgres])
	w.app("UPDATE customers SET plan = 'paid' WHERE id = 600")
	require.Contains(t, w.residue(tx), "changed 'plan'")
}

func chanceDoesNotPickOtherRowsThanThoseApproved(t *testing.T, open engine) {
	w := start(t, open(t), "approval: true")
	tx := w.begin("INSERT INTO customers (email) VALUES ('new')", `DELETE FROM lines WHERE n = 2 AND "order" IN (SELECT id FROM orders WHERE id >= 100 ORDER BY random() LIMIT 15)`)
	tx.Commit()
	require.Contains(t, w.approve(tx).Message, "it now changes other rows")
}

func aTimeThatIsCountedFromNowCanBeApproved(t *testing.T, open engine) {
	const table = "CREATE TABLE trials (id int PRIMARY KEY, ends timestamp(0), seconds bigint); INSERT INTO trials (id) VALUES (1)"
	w := start(t, with(t, open, table, table), "approval: true")
	tx := w.begin(map[bool][]string{
		false: {"UPDATE trials SET ends = datetime('now', '+30 days')", "UPDATE trials SET seconds = unixepoch() + 604800"},
		true:  {"UPDATE trials SET ends = now() + interval '30 days'", "UPDATE trials SET seconds = extract(epoch FROM now()) + 604800"},
	}[w.db.IsPostgres]...)
	tx.Commit()
	time.Sleep(1100 * time.Millisecond)
	reply := w.approve(tx)
	require.True(t, reply.Committed, reply.Message)
}

func aHeldStatementMeetsItsDeferredKeys(t *testing.T, open engine) {
	const table = "CREATE TABLE visits (customer int REFERENCES customers DEFERRABLE INITIALLY DEFERRED); INSERT INTO visits VALUES (30)"
	w := start(t, with(t, open, table, table), "approval: true")
	require.Contains(t, w.refused(w.begin(), execute("DELETE FROM customers WHERE id = 30")), "foreign_key_violation")
}

func TestOnlyAKeyThatSQLiteChoseMayDifferAfterApproval(t *testing.T) {
	const tables = "CREATE TABLE banned (customer INTEGER PRIMARY KEY); CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT)"
	w := start(t, with(t, onSQLite, tables, ""), "approval: true")
	tx := w.begin("INSERT INTO banned SELECT id FROM customers WHERE name = 'name 7'")
	tx.Commit()
	w.app("UPDATE customers SET name = iif(id = 7, 'other', 'name 7') WHERE id IN (7, 8)")
	require.Contains(t, w.approve(tx).Message, "it now changes other rows")

	w.app("DELETE FROM customers WHERE id = 30")
	tx = w.begin("INSERT INTO notes (body) VALUES ('a'), ('b')", "INSERT INTO notes (body) VALUES ('c')", "INSERT INTO customers (email) VALUES ('ours')")
	tx.Commit()
	w.app("INSERT INTO notes (body) VALUES ('theirs'); INSERT INTO customers (email) VALUES ('theirs')")
	require.True(t, w.approve(tx).Committed)
}

func TestSQLiteDoesNotTakeACastForAnotherParam(t *testing.T) {
	w := start(t, onSQLite(t), "")
	tx := w.begin()
	require.Contains(t, w.refused(tx, execute("UPDATE orders SET total = $2::numeric WHERE id = $1::int", 10, 20)), "CAST")
	require.Equal(t, `{"a":2,"b":1}`, tx.Run(query("SELECT :2 AS a, :1 AS b", 1, 2)).Get("rows.0").Raw)
}

func TestSQLiteDoesNotTakeAMisspeltColumnForText(t *testing.T) {
	w := start(t, with(t, onSQLite, `CREATE TRIGGER old_style AFTER DELETE ON tags BEGIN INSERT INTO audit VALUES ("untagged", 1); END`, ""), "")
	tx := w.begin("DELETE FROM tags")
	require.Contains(t, w.refused(tx, execute(`DELETE FROM orders WHERE "cancelledAt" IS NOT NULL`)), "missing_schema_object")
	require.Contains(t, w.refused(tx, query(`SELECT "emial" FROM customers`)), "emial")
}

func TestACopyOfRowsFromBeforeANewColumnOnSQLite(t *testing.T) {
	w := start(t, with(t, onSQLite, `CREATE TABLE live (id INTEGER PRIMARY KEY, a TEXT); INSERT INTO live VALUES (1, 'x'); ALTER TABLE live ADD b TEXT DEFAULT 'new';
		CREATE TABLE archive (id INTEGER PRIMARY KEY, a TEXT, b TEXT DEFAULT 'new')`, ""), "")
	tx := w.begin("INSERT INTO archive SELECT * FROM live")
	text, _ := w.diff(tx.ID)
	require.Contains(t, text, `"b":"new"`)
	w.rollBackCleanly(tx)
	w.requireAsAtFirst()
}

func TestTheWaitForTheClockExcusesNoOtherValue(t *testing.T) {
	w := start(t, with(t, onSQLite, "CREATE TABLE trials (customer int, ends text)", ""), "approval: true\n  hasty: {url: '${env.SHOP_URL}', approval: true, timeout: 900ms}")
	const grant = "INSERT INTO trials SELECT id, datetime('now', '+30 days') FROM customers WHERE name = 'name 7'"
	require.True(t, w.begin().Try(statement("hasty.execute", grant)).Held)

	tx, renamed := w.begin(), make(chan error)
	time.AfterFunc(600*time.Millisecond, func() {
		_, err := w.db.Exec("UPDATE customers SET name = iif(id = 7, 'other', 'name 7') WHERE id IN (7, 8)")
		renamed <- err
	})
	tx.Run(execute(grant))
	require.NoError(t, <-renamed)
	tx.Commit()
	if text, _ := w.diff(tx.ID); strings.Contains(text, "customer=7") { // unless the machine was slow
		require.Contains(t, w.approve(tx).Message, "it now changes other rows")
	}
}
