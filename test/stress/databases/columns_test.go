package databases

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func onlyTimesThatTriggersKeepAreSpared(t *testing.T, open engine) {
	db := open(t)
	triggers := `CREATE TRIGGER touch_invoice AFTER INSERT ON payments BEGIN UPDATE invoices SET paid_at = strftime('%Y-%m-%d %H:%M:%f', 'now') WHERE id = NEW.invoice; END;
		CREATE TRIGGER sent AFTER UPDATE ON invoices WHEN NEW.state = 'sent' BEGIN INSERT INTO audit VALUES (datetime('now'), NEW.id); END`
	if db.IsPostgres {
		triggers = `CREATE FUNCTION touch_invoice() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE public.invoices i SET paid_at = now() WHERE id = NEW.invoice; RETURN NULL; END';
			CREATE TRIGGER touch_invoice AFTER INSERT ON payments FOR EACH ROW EXECUTE FUNCTION touch_invoice()`
	}
	_, err := db.Exec(`CREATE TABLE invoices (id int PRIMARY KEY, state text, paid_at timestamp); INSERT INTO invoices VALUES (1, 'new', NULL);
		CREATE TABLE payments (id int PRIMARY KEY, invoice int, paid_at timestamp); ` + triggers)
	require.NoError(t, err)
	w := start(t, db, "")

	t.Run("another table's trigger keeps it", func(t *testing.T) {
		tx := w.begin("INSERT INTO payments VALUES (1, 1, NULL)")
		time.Sleep(5 * time.Millisecond)
		w.app("INSERT INTO payments VALUES (2, 1, NULL)")
		require.Empty(t, tx.Rollback().CompensationErrors)
	})
	t.Run("its trigger keeps another table's", func(t *testing.T) {
		tx := w.begin("INSERT INTO payments VALUES (3, 404, NULL)")
		w.app("UPDATE payments SET paid_at = '2020-02-02' WHERE id = 3")
		require.NotEmpty(t, tx.Rollback().CompensationErrors)
	})
	t.Run("a trigger only tests it", func(t *testing.T) {
		tx := w.begin("INSERT INTO invoices VALUES (2, 'new', NULL)")
		w.app("UPDATE invoices SET state = 'theirs' WHERE id = 2")
		require.NotEmpty(t, tx.Rollback().CompensationErrors)
	})
}

func aGeneratedColumnNeedsNoUndo(t *testing.T, open engine) {
	w := start(t, open(t), "")
	tx := w.begin(`UPDATE lines SET quantity = 9 WHERE "order" = 10 AND n = 1`)
	w.app(`UPDATE lines SET quantity = 1, price = 7 WHERE "order" = 10 AND n = 1`)
	w.first = w.dump()
	w.rollBackCleanly(tx)
	w.requireAsAtFirst()
}

func anApprovalCoversNoNewNull(t *testing.T, open engine) {
	w := start(t, open(t), "approval: true")
	w.app("UPDATE customers SET note = 'agreed' WHERE id = 1")
	tx := w.begin("UPDATE customers SET name = 'ours', note = 'agreed' WHERE id = 1")
	require.False(t, tx.Commit().Committed)
	w.app("UPDATE customers SET note = NULL WHERE id = 1")
	require.Contains(t, w.approve(tx).Message, "it now changes other rows")
}

func TestAChildWithoutATypeKeepsItsParentOnSQLite(t *testing.T) {
	w := start(t, onSQLite(t), "")
	w.app("CREATE TABLE visits (customer REFERENCES customers)")
	tx := w.begin("INSERT INTO customers (id, email) VALUES (600, 'new')")
	w.app("INSERT INTO visits VALUES ('600')")
	require.Contains(t, w.residue(tx), "a row of visits now refers")
}
