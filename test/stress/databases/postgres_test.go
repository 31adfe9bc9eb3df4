//go:build external

package databases

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/dbtest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// onPostgres starts a server. Its databases have settings under which a row's text would not be exact.
func onPostgres(t *testing.T) (*dbtest.Server, engine) {
	server, err := dbtest.StartPostgres()
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server, func(t *testing.T) *dbtest.DB {
		db, name, err := server.New()
		require.NoError(t, err)
		fill(t, db, "postgres.sql").SetMaxIdleConns(0)
		for _, setting := range []string{"DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Kolkata'", "IntervalStyle = sql_standard", "bytea_output = escape", "synchronous_commit = off"} {
			require.NoError(t, server.Admin(name, "ALTER DATABASE "+name+" SET "+setting))
		}
		return db
	}
}

func TestScenariosOnPostgres(t *testing.T) {
	_, open := onPostgres(t)
	runScenarios(t, open)
}

func TestRandomStatementsOnPostgres(t *testing.T) {
	_, open := onPostgres(t)
	randomOn(t, open)
}

func TestKillsOnPostgres(t *testing.T) {
	server, open := onPostgres(t)
	killsLoseAndDoubleNothing(t, open, func() {
		server.Kill()
		require.NoError(t, server.Start())
	})
}

func TestNothingGetsPastCaptureOnPostgres(t *testing.T) {
	_, open := onPostgres(t)
	w := start(t, open(t), "")
	w.app(`CREATE TABLE late (n int);
		CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'TRUNCATE audit';
		CREATE FUNCTION quietly() RETURNS void LANGUAGE sql SET session_replication_role = replica AS 'DELETE FROM audit';
		CREATE FUNCTION purge() RETURNS void LANGUAGE sql AS 'DELETE FROM audit';
		CREATE PROCEDURE finish() LANGUAGE plpgsql AS 'BEGIN DELETE FROM audit; COMMIT; END'`)
	tx := w.begin()
	for sql, want := range map[string]string{
		"INSERT INTO late VALUES (1)":      "changed late without capture: a person must first run agenttx sql setup shop",
		"SELECT wipe()":                    "emptied a table",
		"SELECT * INTO copied FROM orders": "changed the schema",
		"SELECT lo_create(0)":              "large object",
		"SELECT quietly()":                 "turned off",
		"CALL finish()":                    "transaction",
		"/* /* */ SELECT */ COMMIT":        "transaction of its own",
		"SELECT set_config('agenttx.capture', NULL, true), purge(), set_config('agenttx.capture', 'on', true)": "turned off",
		"INSERT INTO agenttx_capture.writes VALUES (pg_current_xact_id(), 'audit'::regclass, '(x,1)', NULL)":   "without capture",
		"WITH x AS (SELECT purge()) UPDATE agenttx_capture.steps SET state = 'done' FROM x":                    "without capture",
	} {
		require.Contains(t, w.refused(tx, execute(sql)), want)
	}
	require.Contains(t, w.refused(tx, query("SELECT set_config('transaction_read_only', 'off', true), purge()")), "Hint")
	require.Contains(t, w.refused(tx, query("SELECT purge()")), "only reads")
	w.requireAsAtFirst()

	const odd = `"Other"."odd ""name"""`
	tx.Run(execute("SELECT set_config('search_path', 'nowhere', false)"), execute("SELECT sign_up('1@example.com'), sign_up('new')"),
		execute("UPDATE "+odd+" SET id = DEFAULT, place = 5 - place"), execute("UPDATE lines SET n = n + 5 WHERE \"order\" = 10"))
	require.EqualValues(t, 1, tx.Run(execute("INSERT INTO audit VALUES ('by a rule', 3)")).Get("rows_changed").Int())
	output := tx.Run(rig.Step("shop.execute", `{"sql":%q,"params":[1.2345678901234567890123,["a\"b",null],{"k":[1]},{"base64":"AP8="},[1,2]]}`,
		"UPDATE "+odd+" SET exact = $1, texts = $2, docb = $3, data = $4 WHERE rank = ANY ($5) RETURNING exact, texts, docb, data, flag"))
	require.Equal(t, `{"exact":1.2345678901234567890123,"texts":["a\"b",null],"docb":{"k":[1]},"data":{"base64":"AP8="},"flag":true}`, output.Get("rows.0").Raw)
	w.rollBackCleanly(tx)
	w.requireAsAtFirst()

	tx = w.begin("UPDATE " + odd + " SET place = 9 WHERE place = 1")
	w.app("UPDATE " + odd + " SET place = 1 WHERE place = 2")
	require.Contains(t, w.residue(tx), "is now in the way")
}

func TestARoleWithFewPrivilegesOnPostgres(t *testing.T) {
	server, open := onPostgres(t)
	db := open(t)
	owner := db.URL
	address, err := url.Parse(owner)
	require.NoError(t, err)
	name := address.User.Username()
	require.NoError(t, server.Admin(name, "CREATE ROLE agent LOGIN PASSWORD '"+dbtest.Password+"'", "GRANT SELECT, INSERT, UPDATE, DELETE ON customers, orders TO agent"))
	w := start(t, db, "")
	w.Env = []string{"SHOP_URL=" + server.URL("agent", name)}
	w.Restart()
	rename := execute("UPDATE customers SET name = 'ours' WHERE id = 1")
	require.Contains(t, w.refused(w.begin(), rename), "not set up for the node's role")

	output, err := w.setUp(owner, "--role", "agent")
	require.Error(t, err)
	_, grant, _ := strings.Cut(output, "a superuser has run: ")
	require.Contains(t, w.refused(w.begin(), rename), "could not undo it")
	script, err := w.setUp(server.URL("agent", name), "--print")
	require.NoError(t, err)
	require.Contains(t, script, strings.TrimSpace(grant))
	require.NoError(t, server.Admin(name, script))

	tx := w.Begin("few", rename)
	w.app("ALTER FUNCTION note() SECURITY DEFINER")
	require.Contains(t, w.refused(tx, execute("DELETE FROM customers WHERE id = 25")), "the node's role lacks SELECT on audit")
	w.rollBackCleanly(tx)
	w.requireAsAtFirst()

	require.NoError(t, server.Admin(name, "ALTER ROLE agent PASSWORD 'another'", "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'agent'"))
	reply := w.begin().Try(rename)
	require.Equal(t, "authentication", reply.ErrorCategory)
	printed, err := w.setUp(strings.Replace(owner, "@", "%zz@", 1))
	require.Error(t, err)
	require.NotContains(t, reply.String()+w.Log()+printed+output+script, dbtest.Password)

	output, err = w.setUp(owner, "--remove")
	require.NoError(t, err, output)
	require.Empty(t, w.read("SELECT tgname::text FROM pg_trigger WHERE tgname LIKE 'agenttx%' UNION SELECT nspname::text FROM pg_namespace WHERE nspname LIKE 'agenttx%'"))
}

func TestAURLForAPoolerOnPostgres(t *testing.T) {
	_, open := onPostgres(t)
	w := start(t, open(t), "")
	for _, mode := range []string{"simple_protocol", "exec"} {
		address, err := url.Parse(w.db.URL)
		require.NoError(t, err)
		address.RawQuery = strings.TrimPrefix(address.RawQuery+"&default_query_exec_mode="+mode, "&")
		w.Env = []string{"SHOP_URL=" + address.String()}
		w.Restart()
		w.rollBackCleanly(w.begin("DELETE FROM customers WHERE id = 1"))
		w.requireAsAtFirst()
	}
}

func TestConstraintsStayDeferredBehindAHeldStatementOnPostgres(t *testing.T) {
	_, open := onPostgres(t)
	db := open(t)
	_, err := db.Exec(`CREATE TABLE parents (id int PRIMARY KEY); CREATE TABLE children (parent int REFERENCES parents INITIALLY DEFERRED);
		CREATE FUNCTION child_first() RETURNS void LANGUAGE plpgsql AS 'BEGIN INSERT INTO children VALUES (1); INSERT INTO parents VALUES (1); END'`)
	require.NoError(t, err)
	w := start(t, db, "approval: true")
	tx := w.begin("INSERT INTO parents VALUES (9)", "SELECT child_first()")
	require.Contains(t, w.refused(tx, execute("INSERT INTO children VALUES (404)")), "foreign_key_violation")
	require.False(t, tx.Commit().Committed)
	require.True(t, w.approve(tx).Committed)
}

func TestSetUpAfterATableHasBecomeAPartitionOnPostgres(t *testing.T) {
	_, open := onPostgres(t)
	w := start(t, with(t, open, "", "CREATE TABLE old_events (n int)"), "")
	w.app("CREATE TABLE events (n int) PARTITION BY RANGE (n); ALTER TABLE events ATTACH PARTITION old_events FOR VALUES FROM (0) TO (10)")
	output, err := w.setUp(w.db.URL)
	require.NoError(t, err, output)
	w.app("CREATE TABLE new_events PARTITION OF events DEFAULT")
	tx := w.begin()
	require.EqualValues(t, 2, tx.Run(execute("INSERT INTO events VALUES (1), (11)")).Get("rows_changed").Int())
	w.rollBackCleanly(tx)
	w.requireAsAtFirst()
	output, err = w.setUp(w.db.URL, "--remove")
	require.NoError(t, err, output)
}

func TestBytesAndListsReachDomainsAndArraysOnPostgres(t *testing.T) {
	_, open := onPostgres(t)
	w := start(t, with(t, open, "", "CREATE DOMAIN hash AS bytea; CREATE DOMAIN doc AS jsonb; CREATE TABLE files (sum hash, tags doc, parts bytea[], moods mood[])"), "")
	data := map[string]string{"base64": "AP8="}
	output := w.begin().Run(execute("INSERT INTO files VALUES ($1, $2, $3, $4) RETURNING *", data, []any{}, []any{data}, []string{"sad"}))
	require.Equal(t, `{"sum":{"base64":"AP8="},"tags":[],"parts":[{"base64":"AP8="}],"moods":"{sad}"}`, output.Get("rows.0").Raw)
}
