//go:build unix

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	lots "math/rand/v2"
	"os/exec"
	"time"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/dbtest"
)

// bench keeps the first error, after which its figures mean nothing.
type bench struct {
	ctx context.Context
	db  *dbtest.DB
	api *client.Client
	err error
}

func (b *bench) exec(sql string, args ...any) {
	_, err := b.db.Exec(sql, args...)
	b.err = cmp.Or(b.err, err)
}

// twin starts the name of a table's copy that is left without capture.
const twin = "bare_"

// makeTables makes "plain" and "small" with only a key, and "usual" with three more indexes and a trigger that keeps a time.
func (b *bench) makeTables() {
	b.makeTable("small", *largest/1000)
	copies := []string{""}
	if b.db.IsPostgres {
		copies = append(copies, twin)
		b.exec("CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.updated_at := now(); RETURN NEW; END'")
	}
	for _, prefix := range copies {
		b.makeTable(prefix+"plain", *largest)
		usual := prefix + "usual"
		b.makeTable(usual, *largest/10)
		for _, column := range []string{"customer", "item", "updated_at"} {
			b.exec(fmt.Sprintf("CREATE INDEX %[1]s_by_%[2]s ON %[1]s (%[2]s)", usual, column))
		}
		if b.db.IsPostgres {
			b.exec(fmt.Sprintf("CREATE TRIGGER touch BEFORE UPDATE ON %s FOR EACH ROW EXECUTE FUNCTION touch()", usual))
		} else {
			b.exec("CREATE TRIGGER touch AFTER UPDATE ON usual BEGIN UPDATE usual SET updated_at = strftime('%Y-%m-%d %H:%M:%f', 'now') WHERE id = NEW.id; END")
		}
	}
	if b.db.IsPostgres {
		b.exec("VACUUM ANALYZE")
	}
}

func (b *bench) makeTable(name string, rows int) {
	b.exec(fmt.Sprintf(`CREATE TABLE %[1]s (id integer PRIMARY KEY, customer integer, item integer, amount integer, note text, updated_at timestamp);
		WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < %[2]d)
		INSERT INTO %[1]s SELECT i, i %% 599, i %% 4581, i %% 100, 'the note of row ' || i, '2020-01-01 00:00:00' FROM s`, name, rows))
}

func (b *bench) setUp(binary, toolsFile string) {
	if output, err := exec.Command(binary, "sql", "setup", "shop", "--tools-file", toolsFile).CombinedOutput(); err != nil {
		b.err = cmp.Or(b.err, fmt.Errorf("%w: %s", err, output))
	} else if b.db.IsPostgres {
		b.exec(fmt.Sprintf("DROP TRIGGER agenttx_capture ON %[1]splain; DROP TRIGGER agenttx_capture ON %[1]susual", twin))
	}
}

func update(table string, rows int) string {
	return fmt.Sprintf("UPDATE %s SET amount = amount + 1 WHERE id <= %d", table, rows)
}

func (b *bench) statements() {
	some, many := *largest/200, *largest/20
	for _, work := range []struct {
		table string
		rows  int
	}{{"usual", some}, {"usual", many}, {"plain", some}, {"plain", many}, {"small", 1}, {"plain", 1}} {
		var bare, step, undo []time.Duration
		sql := update(work.table, work.rows)
		for range *rounds {
			id := rand.Text()
			_, err := b.api.BeginTransaction(b.ctx, &pb.BeginTransactionRequest{TransactionId: id})
			b.err = cmp.Or(b.err, err)
			bare = append(bare, timed(func() { b.exec(sql) }))
			step = append(step, timed(func() {
				reply, err := b.api.ExecuteStep(b.ctx, &pb.ExecuteStepRequest{TransactionId: id, StepId: 1, ToolName: "shop.execute", ArgumentsJson: fmt.Sprintf(`{"sql":%q}`, sql)})
				b.check(err, reply.GetStatus() == pb.StepStatus_STEP_STATUS_SUCCESS, reply)
			}))
			undo = append(undo, timed(func() {
				reply, err := b.api.RollbackTransaction(b.ctx, &pb.RollbackTransactionRequest{TransactionId: id})
				b.check(err, reply.GetRolledBack(), reply)
			}))
		}
		ms := func(all []time.Duration) float64 { return median(all).Seconds() * 1000 }
		fmt.Printf("| %s | %d | %.1f ms | %.1f ms | %.1f ms | %.1f | %.1f |\n", work.table, work.rows, ms(bare), ms(step), ms(undo), ms(step)/ms(bare), ms(undo)/ms(bare))
	}
}

func (b *bench) check(err error, ok bool, reply any) {
	if err == nil && !ok {
		err = fmt.Errorf("the node answered: %v", reply)
	}
	b.err = cmp.Or(b.err, err)
}

// application times the application's own writes in turns, on a table with the trigger and on its twin without.
func (b *bench) application() {
	fmt.Printf("\n| Table | The application's | Time with capture set up / without |\n|---|---|---|\n")
	for _, table := range []string{"usual", "plain"} {
		// The steps have left the table in another state than its twin.
		b.exec(fmt.Sprintf("TRUNCATE %[1]s; INSERT INTO %[1]s TABLE %[2]s", table, twin+table))
		b.exec(fmt.Sprintf("VACUUM FULL %s, %s", table, twin+table))
		b.exec("VACUUM ANALYZE")
		for _, work := range []struct {
			name, sql string
			times     int
		}{
			{"updates of one row", "UPDATE %s SET amount = amount + 1 WHERE id = $1", 200},
			{"inserts of one row", "INSERT INTO %s (id, note) SELECT max(id) + 1, $1::int::text FROM %[1]s", 200},
			{fmt.Sprintf("update of %d rows", *largest/200), fmt.Sprintf("UPDATE %%s SET amount = amount + $1 WHERE id <= %d", *largest/200), 2},
		} {
			fmt.Printf("| %s | %s | %.3f |\n", table, work.name, b.besideTwin(table, work.sql, work.times))
		}
	}
}

// besideTwin draws lots for which goes first, since a fixed order falls in step with the machine's own rhythms.
func (b *bench) besideTwin(table, sql string, times int) float64 {
	var ratios []float64
	for i := range 3 * *rounds * times {
		took := map[string]time.Duration{}
		for _, turn := range lots.Perm(2) {
			name := []string{table, twin + table}[turn]
			took[name] = timed(func() { b.exec(fmt.Sprintf(sql, name), i%times+1) })
		}
		ratios = append(ratios, float64(took[table])/float64(took[twin+table]))
	}
	return median(ratios)
}
