package databases

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/dbtest"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

var (
	seed       = flag.Uint64("seed", 1, "of the random statements")
	statements = flag.Int("statements", 0, "how many of them must change rows")
	database   = flag.String("database", "", "the URL of a database to try them on, in place of the test's own. It is written to")
)

// author writes statements for any schema. Many of them break a constraint.
type author struct {
	*rand.Rand
	w       *world
	tables  []string
	columns map[string][]string
}

func newAuthor(w *world) *author {
	a := &author{Rand: rand.New(rand.NewPCG(*seed, 0)), w: w, columns: map[string][]string{}}
	for table := range w.first {
		columns, err := w.db.Columns(table)
		require.NoError(w.t, err)
		a.tables, a.columns[table] = append(a.tables, table), columns
	}
	slices.Sort(a.tables)
	return a
}

func (a *author) pick(from ...string) string { return from[a.IntN(len(from))] }

func (a *author) statement() string {
	table := a.pick(a.tables...)
	columns := a.columns[table]
	first, column := columns[0], a.pick(columns...)
	someOf := func(column string, count int) string {
		return fmt.Sprintf("(SELECT %s FROM %s ORDER BY %s LIMIT %d OFFSET %d)", column, table, first, count, a.IntN(max(len(a.w.first[table]), 4)))
	}
	where := " WHERE " + first + " IN " + someOf(first, 1+a.IntN(4))
	value := func(column string) string {
		return a.pick(someOf(column, 1), someOf(column, 1), "NULL", column+" + 1", fmt.Sprintf("%s + %d", column, 20000+a.IntN(9000)), column+" || 'x'", "5 - "+column)
	}
	switch a.IntN(10) {
	case 0, 1:
		return "DELETE FROM " + table + where
	case 2, 3, 4:
		values := slices.Clone(columns)
		for _, i := range []int{0, a.IntN(len(columns))} {
			values[i] = a.pick(value(columns[i]), fmt.Sprintf("%s + %d", columns[i], 10000+a.IntN(9000)))
		}
		insert, upsert := "INSERT", a.pick("", "", fmt.Sprintf(" ON CONFLICT (%s) DO UPDATE SET %s = excluded.%[2]s", first, column), " ON CONFLICT DO NOTHING")
		overriding := " OVERRIDING SYSTEM VALUE"
		if !a.w.db.IsPostgres {
			insert, overriding = a.pick("INSERT", "REPLACE"), ""
		}
		return fmt.Sprintf("%s INTO %s (%s)%s SELECT %s FROM %[2]s%[6]s%[7]s", insert, table, strings.Join(columns, ", "), overriding, strings.Join(values, ", "), where, upsert)
	case 5:
		other := a.pick(columns...)
		return fmt.Sprintf("UPDATE %s SET %s = %s, %s = %s%s", table, column, value(column), other, value(other), where)
	}
	return fmt.Sprintf("UPDATE %s SET %s = %s%s", table, column, value(column), where)
}

// randomStatements are undone by a rollback, by a move back to any step, and by a revert.
func randomStatements(t *testing.T, open engine, rounds, each int) {
	w := start(t, open(t), "max_rows: 1000000")
	a := newAuthor(w)
	sent, rows := 0, int64(0)
	for round := range rounds {
		tx := w.begin()
		var middle map[string][]string
		middleStep := uint32(0)
		for changed := 0; changed < each; sent++ {
			reply := tx.Try(execute(a.statement()))
			require.NotContains(t, reply.Error, "rolled back")
			if count := gjson.Get(reply.OutputJson, "rows_changed").Int(); count > 0 {
				changed, rows = changed+1, rows+count
				if changed == each/2 {
					middle, middleStep = w.dump(), tx.Next
				}
			}
		}
		require.NotEqual(t, w.first, w.dump())
		switch round % 3 {
		case 0:
			w.rollBackCleanly(tx)
		case 1:
			_, err := w.API.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: tx.ID, ToStep: &middleStep})
			require.NoError(t, err)
			require.Equal(t, middle, w.dump())
			w.rollBackCleanly(tx)
		default:
			require.True(t, tx.Commit().Committed)
			reverted := w.revert(tx)
			require.True(t, reverted.Reverted, reverted)
		}
		w.requireAsAtFirst()
	}
	t.Logf("%d statements, of which %d changed %d rows", sent, rounds*each, rows)
}

func randomOn(t *testing.T, open engine) {
	rounds, each := 6, 40
	if nodetest.Full() {
		rounds = 150
	}
	if *statements > 0 {
		rounds, each = 1, *statements
	}
	if *database != "" {
		open = func(t *testing.T) *dbtest.DB {
			db, err := dbtest.Open(*database)
			require.NoError(t, err)
			return db
		}
	}
	randomStatements(t, open, rounds, each)
}

func TestRandomStatementsOnSQLite(t *testing.T) { randomOn(t, onSQLite) }
