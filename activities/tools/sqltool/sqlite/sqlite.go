// Package sqlite captures and restores the rows of a SQLite database, through its pre-update hook.
package sqlite

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/puddle/v2"
	"modernc.org/libc"
	_ "modernc.org/sqlite" // It sets the library up.
	lib "modernc.org/sqlite/lib"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

const stepsTable = "agenttx_steps"

var dialect = rows.Dialect{
	Name:   "SQLite",
	Steps:  stepsTable,
	InList: "IN (SELECT value FROM json_each($1))",
	Remove: "DROP TABLE IF EXISTS " + stepsTable + ";\n",
	Schema: `SELECT name, sql || coalesce((SELECT group_concat(';' || char(10) || sql, '') FROM sqlite_schema
			WHERE tbl_name = t.name AND type = 'index' AND sql LIKE 'CREATE UNIQUE%'), '') AS definition
		FROM sqlite_schema t WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' AND name <> '` + stepsTable + `'
			AND ($1 IS NULL OR name = $1 COLLATE NOCASE) ORDER BY name`,
}

// Database is a rows.Engine.
type Database struct{ readers, writer *puddle.Pool[*conn] }

// New opens nothing yet, and never makes the file.
func New(path string) *Database {
	pool := func(size int32, setUp string) *puddle.Pool[*conn] {
		made, _ := puddle.NewPool(&puddle.Config[*conn]{ // only a size of 0 fails
			Constructor: func(ctx context.Context) (*conn, error) { return open(ctx, path, setUp) },
			Destructor:  (*conn).close,
			MaxSize:     size,
		})
		return made
	}
	// EXTRA also syncs the removal of a rollback journal, which is what commits.
	return &Database{readers: pool(4, "PRAGMA query_only = ON"), writer: pool(1, "PRAGMA synchronous = EXTRA")}
}

// Dialect is SQLite's.
func (*Database) Dialect() rows.Dialect { return dialect }

// Close waits for the work in progress.
func (d *Database) Close() {
	d.readers.Close()
	d.writer.Close()
}

func acquire(ctx context.Context, pool *puddle.Pool[*conn]) (*conn, func(), error) {
	held, err := pool.Acquire(ctx)
	for err == nil && held.Value().hasMoved() {
		held.Destroy()
		held, err = pool.Acquire(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	held.Value().ctx = ctx
	return held.Value(), held.Release, nil
}

// Query runs a statement on a connection that cannot write.
func (d *Database) Query(ctx context.Context, statement rows.Statement) (*rows.Output, error) {
	verb, rest := dialect.Verb(statement.SQL)
	for verb == "EXPLAIN" || verb == "QUERY" || verb == "PLAN" {
		verb, rest = dialect.Verb(rest)
	}
	if verb == "PRAGMA" {
		return nil, rows.Refuse(hints.InvalidValue, "sql", "A pragma acts even when it is only explained. Read one as a table, such as pragma_table_info('orders').")
	}
	c, release, err := acquire(ctx, d.readers)
	if err != nil {
		return nil, err
	}
	defer release()
	s, err := c.prepareStrictly(statement.SQL)
	if err != nil {
		return nil, err
	}
	defer s.finalize()
	if verb, _ := dialect.Verb(statement.SQL); verb != "EXPLAIN" && lib.Xsqlite3_stmt_readonly(s.tls, s.handle) == 0 {
		return nil, rows.Refuse(hints.PermissionDenied, "sql", "%s", rows.OnlyReads)
	}
	return s.output(statement, false)
}

// Read selects from the table of steps.
func (d *Database) Read(ctx context.Context, sql string, args ...any) ([][]string, error) {
	c, release, err := acquire(ctx, d.readers)
	if err != nil {
		return nil, err
	}
	defer release()
	if found, err := c.exec("SELECT 1 FROM sqlite_schema WHERE name = $1", stepsTable); found == nil {
		return nil, err
	}
	return c.exec(sql, args...)
}

type tx struct {
	*conn
	release func()
}

// Begin takes the database's one lock for writing.
func (d *Database) Begin(ctx context.Context, undo bool) (rows.Tx, error) {
	c, release, err := acquire(ctx, d.writer)
	if err != nil {
		return nil, err
	}
	c.configure(lib.SQLITE_DBCONFIG_ENABLE_FKEY, !undo)
	c.configure(lib.SQLITE_DBCONFIG_ENABLE_TRIGGER, !undo)
	t := &tx{c, release}
	for _, sql := range []string{
		// The large columns are last, so that the others are read without them.
		"CREATE TABLE IF NOT EXISTS " + stepsTable + " (key TEXT PRIMARY KEY, store TEXT, transaction_id TEXT, at INTEGER, state TEXT, output TEXT, changes BLOB)",
		"CREATE INDEX IF NOT EXISTS " + stepsTable + "_at ON " + stepsTable + " (at)",
		"BEGIN IMMEDIATE",
	} {
		if _, err := c.exec(sql); err != nil {
			t.Close()
			return nil, err
		}
	}
	if err := c.loadCatalog(); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Remove drops the table of steps.
func (d *Database) Remove(ctx context.Context) error {
	c, release, err := acquire(ctx, d.writer)
	if err == nil {
		defer release()
		_, err = c.exec(dialect.Remove)
	}
	return err
}

func (t *tx) Exec(sql string, args ...any) ([][]string, error) { return t.exec(sql, args...) }

func (t *tx) Commit() error {
	_, err := t.exec("COMMIT")
	// Only a refusal leaves the transaction open. After a fault of the disk, the commit may be there.
	if err != nil && lib.Xsqlite3_get_autocommit(t.tls, t.db) != 0 {
		return fmt.Errorf("commit: %s", err.Error())
	}
	return err
}

func (t *tx) Close() {
	if t.conn == nil {
		return
	}
	t.ctx = context.Background()
	if lib.Xsqlite3_get_autocommit(t.tls, t.db) == 0 {
		_, _ = t.exec("ROLLBACK") // if it fails, so does the next BEGIN
	}
	t.conn = nil
	t.release()
}

// output runs a user's statement. One that writes must run to its end.
func (s *statement) output(statement rows.Statement, toEnd bool) (*rows.Output, error) {
	values, err := s.params(statement)
	if err != nil {
		return nil, err
	}
	var names []string
	for i := range lib.Xsqlite3_column_count(s.tls, s.handle) {
		names = append(names, libc.GoString(lib.Xsqlite3_column_name(s.tls, s.handle, i)))
	}
	output := rows.NewOutput(names)
	return output, s.run(values, func(row []rows.Value) bool {
		output.Add(func(i int) string { return row[i].JSON() })
		return toEnd || !output.Truncated
	})
}

// params gives $2 the second value, where SQLite would number it by its first appearance.
func (s *statement) params(statement rows.Statement) (values []rows.Value, err error) {
	var places []int
	takes := 0
	for i := range lib.Xsqlite3_bind_parameter_count(s.tls, s.handle) {
		name := libc.GoString(lib.Xsqlite3_bind_parameter_name(s.tls, s.handle, i+1))
		if strings.Contains(name, "::") { // SQLite reads that as part of the name
			return nil, rows.Refuse(hints.InvalidValue, "sql", "Nothing was run: SQLite has no cast like %.32s. Leave it out, or write CAST($1 AS type).", name)
		}
		number, err := strconv.Atoi(strings.TrimLeft(name, "$:@"))
		if err != nil || number < 1 {
			number = int(i + 1)
		}
		places, takes = append(places, number-1), max(takes, number)
	}
	if err := statement.CheckParams(takes); err != nil {
		return nil, err
	}
	for _, param := range rows.Pick(statement.Params, places) {
		values = append(values, valueOf(param))
	}
	return values, nil
}

func valueOf(param *jsonval.Value) rows.Value {
	if data, ok := rows.BytesOf(param); ok {
		return rows.Bytes.Of(string(data))
	}
	switch raw := param.Raw(); {
	case param.IsNull():
		return ""
	case raw == "true":
		return rows.Number.Of("1")
	case raw == "false":
		return rows.Number.Of("0")
	case param.IsNumber() && fits(raw):
		return rows.Number.Of(raw)
	}
	return rows.Text.Of(param.Text())
}

// fits reports that SQLite holds a number without loss. Any other goes as text, which a numeric column converts.
func fits(number string) bool {
	if !strings.ContainsAny(number, ".eE") {
		_, err := strconv.ParseInt(number, 10, 64)
		return err == nil
	}
	digits := func(text string) string {
		mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
		return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
	}
	f, err := strconv.ParseFloat(number, 64)
	return err == nil && digits(number) == digits(strconv.FormatFloat(f, 'e', -1, 64))
}
