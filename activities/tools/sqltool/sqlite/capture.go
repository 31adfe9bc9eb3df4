package sqlite

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

// capture is what the callbacks have seen of the statement in progress.
type capture struct {
	writes map[*rows.Table][]rows.Change
	bytes  int
	// refusal is the first reason why the statement cannot stand.
	refusal *rows.Error
	// table is that of the latest write, by the name that SQLite gave for it.
	name  uintptr
	table *rows.Table
	row   []byte
}

func (t *tx) Capture(statement rows.Statement) (*rows.Captured, error) {
	seen := &capture{writes: map[*rows.Table][]rows.Change{}}
	t.capture = seen
	// The hook must be there first, or a DELETE without WHERE is compiled to skip it.
	lib.Xsqlite3_preupdate_hook(t.tls, t.db, callback(beforeWrite), t.db)
	lib.Xsqlite3_set_authorizer(t.tls, t.db, callback(mayWrite), t.db)
	defer func() {
		lib.Xsqlite3_preupdate_hook(t.tls, t.db, 0, 0)
		lib.Xsqlite3_set_authorizer(t.tls, t.db, 0, 0)
		t.capture = nil
	}()

	// SQLite copies a whole table as it is stored, and the hook then misses the defaults of added columns. A WITH stops that.
	if verb, _ := dialect.Verb(statement.SQL); verb == "INSERT" || verb == "REPLACE" {
		statement.SQL = "WITH agenttx_unused AS (SELECT 1) " + statement.SQL
	}
	captured := &rows.Captured{Writes: seen.writes, Numbered: map[string]bool{}}
	s, err := t.prepareStrictly(statement.SQL)
	if err == nil {
		defer s.finalize()
		captured.Output, err = s.output(statement, true)
	}
	if seen.refusal != nil {
		return nil, seen.refusal
	} else if len(seen.writes) > 0 {
		captured.Affected = int(lib.Xsqlite3_changes64(t.tls, t.db))
	}
	// A trial never gets to the commit, which is where SQLite would say so.
	lib.Xsqlite3_db_status(t.tls, t.db, lib.SQLITE_DBSTATUS_DEFERRED_FKS, t.out, t.out+8, 0)
	if err == nil && libc.AtomicLoadPInt32(t.out) != 0 {
		return nil, &rows.Error{Text: "SQLite: FOREIGN KEY constraint failed"}
	}
	for table, writes := range seen.writes {
		captured.Numbered[table.Name] = err == nil && t.gotNextKeys(table, writes)
	}
	return captured, err
}

// gotNextKeys reports that the rows which were inserted have the keys that SQLite would choose.
func (t *tx) gotNextKeys(table *rows.Table, writes []rows.Change) bool {
	first := slices.IndexFunc(writes, func(write rows.Change) bool { return write.Before == "" })
	if first < 0 || !table.Detail.(*detail).keyIsRowid {
		return false
	}
	var others int64
	for _, write := range writes[first+1:] {
		if write.Before == "" {
			others++
		}
	}
	found, _ := t.exec(fmt.Sprintf(`SELECT 1 WHERE (SELECT max(%[1]s) FROM %[2]s) = %[3]s + %[4]d AND (%[3]s = 1 + coalesce((SELECT max(%[1]s) FROM %[2]s WHERE %[1]s < %[3]s), 0) OR %[5]t)`,
		rows.Quote(table.Columns[table.Key[0]].Name), rows.Quote(table.Name), writes[first].After.Values()[table.Key[0]].Data(), others, table.Detail.(*detail).skipsKeys))
	return found != nil
}

// mayWrite is asked about each table while a statement and its triggers are compiled.
func mayWrite(_ *libc.TLS, db uintptr, action int32, table, _, _, _ uintptr) int32 {
	if action != lib.SQLITE_INSERT && action != lib.SQLITE_UPDATE && action != lib.SQLITE_DELETE {
		return lib.SQLITE_OK
	}
	c, name := connOf(db), strings.ToLower(libc.GoString(table))
	// A virtual table that is only read asks about the schema and its shadow tables, which no statement can write.
	if kind := c.catalog.kinds[name]; c.catalog.tables[name] != nil || kind == "view" || kind == "shadow" || name == "sqlite_master" {
		return lib.SQLITE_OK
	}
	c.refuse(name)
	return lib.SQLITE_DENY
}

func (c *conn) refuse(table string) {
	why := "it is no ordinary table of the database"
	if c.catalog.kinds[table] == "virtual" {
		why = "it is a virtual table"
	}
	c.capture.refusal = cmp.Or(c.capture.refusal, rows.Uncaptured(table, why))
}

func beforeWrite(_ *libc.TLS, db, _ uintptr, operation int32, _, name uintptr, oldRowid, newRowid int64) {
	c := connOf(db)
	seen := c.capture
	if name != seen.name {
		seen.name, seen.table = name, c.catalog.tables[strings.ToLower(libc.GoString(name))]
	}
	if seen.table == nil {
		c.refuse(libc.GoString(name))
	}
	if seen.refusal != nil {
		return
	}
	var change rows.Change
	if operation != lib.SQLITE_INSERT {
		change.Before = c.image(lib.Xsqlite3_preupdate_old, oldRowid)
	}
	if operation != lib.SQLITE_DELETE {
		change.After = c.image(lib.Xsqlite3_preupdate_new, newRowid)
	}
	seen.writes[seen.table] = append(seen.writes[seen.table], change)
	seen.bytes += len(change.Before) + len(change.After)
	if seen.bytes > rows.MaxCapturedBytes {
		seen.refusal = rows.ErrTooLarge
	}
}

func (c *conn) image(read func(*libc.TLS, uintptr, int32, uintptr) int32, rowid int64) rows.Row {
	seen := c.capture
	d := seen.table.Detail.(*detail)
	seen.row = seen.row[:0]
	for i, at := range d.at {
		if at < 0 {
			seen.row = rows.AppendValue(seen.row, rows.Number, strconv.FormatInt(rowid, 10))
		} else if read(c.tls, c.db, at, c.out) == lib.SQLITE_OK {
			seen.row = c.appendValue(seen.row, libc.AtomicLoadPUintptr(c.out), d.isReal[i])
		} else {
			seen.refusal = rows.Uncaptured(seen.table.Label, "a value could not be read")
		}
	}
	return rows.Row(seen.row)
}
