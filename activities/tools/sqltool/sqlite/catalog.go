package sqlite

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

// catalog is the schema at one version. Names are in lower case.
type catalog struct {
	version string
	tables  map[string]*rows.Table
	// kinds has "table", "view", "virtual" or "shadow".
	kinds map[string]string
}

// detail is a table's rows.Table.Detail.
type detail struct {
	// at has the place of each column in the hook's numbering, or -1 for the rowid.
	at     []int32
	isReal []bool
	// untyped are the columns that convert no value.
	untyped []string
	// place are the columns that find a row: its rowid, or in a table without one its key.
	place []string
	// skipsKeys is AUTOINCREMENT, which does not use a deleted row's key again.
	keyIsRowid, skipsKeys bool
}

func (t *tx) Table(name string) (*rows.Table, error) {
	return t.catalog.tables[strings.ToLower(name)], nil
}

func (c *conn) loadCatalog() error {
	version, err := c.exec("PRAGMA schema_version")
	if err != nil || version[0][0] == c.catalog.version {
		return err
	}
	listed, err := c.exec(`SELECT name, type, wr FROM pragma_table_list WHERE schema = 'main'`)
	if err != nil {
		return err
	}
	next := catalog{version[0][0], map[string]*rows.Table{}, map[string]string{}}
	for _, entry := range listed {
		name := strings.ToLower(entry[0])
		next.kinds[name] = entry[1]
		if entry[1] != "table" || strings.HasPrefix(name, "sqlite_") || name == stepsTable {
			continue
		}
		table, err := c.describe(entry[0], entry[2] == "0")
		if err != nil {
			return err
		} else if table != nil {
			next.tables[name] = table
		}
	}
	for _, table := range next.tables {
		if err := c.link(table, next.tables); err != nil {
			return err
		}
	}
	c.catalog = next
	return nil
}

// describe is nil for a table whose columns hide each name of its rowid.
func (c *conn) describe(name string, hasRowid bool) (*rows.Table, error) {
	const virtual, stored = "2", "3"
	facts, err := c.exec(`SELECT (SELECT group_concat(sql, ';') FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE),
		(SELECT count(*) FROM pragma_index_list($1) WHERE origin = 'pk'),
		(SELECT group_concat(sql, ';') FROM sqlite_schema WHERE type = 'trigger' AND instr(lower(sql), lower($1))),
		(SELECT group_concat(sql, ';') FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE AND replace(sql, char(10), ' ') LIKE '% update %on %begin%' AND sql NOT LIKE '%update of%'),
		(SELECT sql LIKE '%autoincrement%' FROM sqlite_schema WHERE type = 'table' AND name = $1)`, name)
	if err != nil {
		return nil, err
	}
	columns, err := c.exec(`SELECT name, upper(type), pk, hidden, dflt_value FROM pragma_table_xinfo($1) ORDER BY cid`, name)
	if err != nil {
		return nil, err
	}
	stamps, touched, d := rows.Stamps(facts[0][0], facts[0][2], name), rows.Stamps(facts[0][3], "", name), &detail{}
	table, order := &rows.Table{Name: name, Label: name, Whole: name, Detail: d}, map[int]int{}
	rowids := []string{"rowid", "_rowid_", "oid"}
	for i, column := range columns {
		rowids = slices.DeleteFunc(rowids, func(rowid string) bool { return strings.EqualFold(rowid, column[0]) })
		if column[3] == virtual {
			continue
		} else if column[2] != "0" {
			order[len(table.Columns)], _ = strconv.Atoi(column[2])
			table.Key = append(table.Key, len(table.Columns))
		}
		lower := strings.ToLower(column[0])
		table.Columns = append(table.Columns, rows.Column{Name: column[0], Derived: column[3] == stored, Stamp: stamps[lower] && column[2] == "0", Touched: touched[lower]})
		if added := &table.Columns[len(table.Columns)-1]; column[4] != "" {
			if value, err := c.exec("SELECT " + column[4]); err == nil {
				added.Default = value[0][0]
			}
		}
		d.at, d.isReal = append(d.at, int32(i)), append(d.isReal, hasRealAffinity(column[1]))
		if column[1] == "" || column[1] == "ANY" || strings.Contains(column[1], "BLOB") {
			d.untyped = append(d.untyped, column[0])
		}
	}
	slices.SortFunc(table.Key, func(a, b int) int { return order[a] - order[b] })
	// A key without an index of its own is the rowid.
	d.keyIsRowid, d.skipsKeys = hasRowid && table.Key != nil && facts[0][1] == "0", facts[0][4] == "1"
	if !hasRowid || d.keyIsRowid {
		d.place = names(rows.Pick(table.Columns, table.Key))
	} else if len(rowids) == 0 {
		return nil, nil
	} else {
		table.Columns = append(table.Columns, rows.Column{Name: rowids[0], Hidden: true, Fixed: true})
		d.at, d.isReal, d.place = append(d.at, -1), append(d.isReal, false), rowids[:1]
	}
	return table, nil
}

func hasRealAffinity(declared string) bool {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(declared, part) })
	}
	return !has("INT", "CHAR", "CLOB", "TEXT", "BLOB") && has("REAL", "FLOA", "DOUB") //nolint:misspell // SQLite looks for these letters.
}

func names(columns []rows.Column) (all []string) {
	for _, column := range columns {
		all = append(all, column.Name)
	}
	return all
}

func (c *conn) link(child *rows.Table, tables map[string]*rows.Table) error {
	parts, err := c.exec(`SELECT seq, "table", "from", "to" FROM pragma_foreign_key_list($1) ORDER BY id, seq`, child.Name)
	for len(parts) > 0 {
		length := 1 + slices.IndexFunc(parts[1:], func(part []string) bool { return part[0] == "0" })
		key := parts[:cmp.Or(length, len(parts))]
		parts = parts[len(key):]
		parent := tables[strings.ToLower(key[0][1])]
		if parent == nil || key[0][3] == "" && len(parent.Key) != len(key) {
			continue // SQLite refuses to write such a table
		}
		// Programs that leave foreign keys off may have left orphans.
		link := rows.Link{Child: side(child), Parent: side(parent), Unchecked: true}
		for i, part := range key {
			if part[3] == "" {
				part[3] = parent.Columns[parent.Key[i]].Name
			}
			link.Child.Columns, link.Parent.Columns = append(link.Child.Columns, spelt(child, part[2])), append(link.Parent.Columns, spelt(parent, part[3]))
		}
		for i, column := range link.Parent.Columns {
			link.Child.Untyped = link.Child.Untyped || isUntyped(child, link.Child.Columns[i]) && !isUntyped(parent, column)
			link.Parent.Collations = append(link.Parent.Collations, c.collation(parent.Name, column))
		}
		link.Child.Collations = link.Parent.Collations
		link.Name = parent.Name + " " + strings.Join(link.Child.Columns, " ")
		child.Parents, parent.Children = append(child.Parents, link), append(parent.Children, link)
	}
	return err
}

func (c *conn) collation(table, column string) string {
	code := c.with(table, func(table uintptr) int32 {
		return c.with(column, func(column uintptr) int32 {
			return lib.Xsqlite3_table_column_metadata(c.tls, c.db, 0, table, column, 0, c.out, 0, 0, 0)
		})
	})
	if code != lib.SQLITE_OK {
		return "BINARY"
	}
	return libc.GoString(libc.AtomicLoadPUintptr(c.out))
}

func isUntyped(table *rows.Table, column string) bool {
	return slices.Contains(table.Detail.(*detail).untyped, column)
}

func side(table *rows.Table) rows.Side {
	return rows.Side{From: rows.Quote(table.Name), Label: table.Label}
}

// spelt is a column's name in the case that its table gives it.
func spelt(table *rows.Table, name string) string {
	for _, column := range table.Columns {
		if strings.EqualFold(column.Name, name) {
			return column.Name
		}
	}
	return name
}
