// Package dbtest makes databases for tests and benchmarks, and reaches them as an application would.
package dbtest

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver
	_ "modernc.org/sqlite"             // the driver
)

// DB is a database.
type DB struct {
	*sql.DB
	// URL is for a tools file.
	URL        string
	IsPostgres bool
}

// Open takes a URL as a tools file has it.
func Open(url string) (*DB, error) {
	path, isSQLite := strings.CutPrefix(url, "sqlite:")
	driver, source := "pgx", url
	if isSQLite {
		driver, source = "sqlite", "file:"+path+"?_pragma=foreign_keys(1)&_pragma=busy_timeout(60000)"
	}
	db, err := sql.Open(driver, source)
	return &DB{db, url, !isSQLite}, err
}

// Texts returns a query's one column.
func (db *DB) Texts(query string, args ...any) (texts []string, err error) {
	rows, err := db.Query(query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var text sql.NullString
		if err := rows.Scan(&text); err != nil {
			return nil, err
		}
		texts = append(texts, text.String)
	}
	return texts, rows.Err()
}

// Tables are the user's own, quoted.
func (db *DB) Tables() ([]string, error) {
	if db.IsPostgres {
		return db.Texts(`SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text !~ '^(pg_|information_schema|agenttx)' ORDER BY 1`)
	}
	return db.Texts(`SELECT format('"%w"', name) FROM pragma_table_list WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name <> 'agenttx_steps' ORDER BY 1`)
}

// Columns are those of a table that can be written, quoted.
func (db *DB) Columns(table string) ([]string, error) {
	if db.IsPostgres {
		return db.Texts(`SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum`, table)
	}
	return db.Texts(`SELECT format('"%w"', name) FROM pragma_table_info($1)`, strings.ReplaceAll(table[1:len(table)-1], `""`, `"`))
}

// Dump has the exact text of every row, sorted, by table.
func (db *DB) Dump() (map[string][]string, error) {
	tables, err := db.Tables()
	dump := map[string][]string{}
	for _, table := range tables {
		query := "SELECT t::text FROM ONLY " + table + " t"
		if !db.IsPostgres {
			columns, err := db.Columns(table)
			if err != nil {
				return nil, err
			}
			for i, column := range columns {
				columns[i] = fmt.Sprintf("quote(%s) || iif(instr(%[1]s, char(0)), hex(%[1]s), '')", column)
			}
			query = "SELECT " + strings.Join(columns, " || ',' || ") + " FROM " + table
		}
		if dump[table], err = db.Texts(query); err != nil {
			return nil, err
		}
		slices.Sort(dump[table])
	}
	return dump, err
}
