package databases

import (
	"testing"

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
