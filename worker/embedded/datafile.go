package embedded

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	schema "go.temporal.io/server/schema/sqlite"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// DatabaseFile is the name of the database in [Options.Dir]. To restore a
// [Snapshot], put it in an empty folder under this name.
const DatabaseFile = "temporal.db"

// formatVersion is kept in the file as SQLite's user_version. Temporal neither
// checks nor migrates a SQLite schema, so raise this when its schema changes.
// Format 2 is format 1 in which rows may be compressed.
const formatVersion = 2

// Snapshot copies the database of the stopped server in dir to destFile, with
// whatever a crash left in the write-ahead log.
func Snapshot(dir, destFile string) error {
	file := filepath.Join(dir, DatabaseFile)
	if _, err := os.Stat(file); err != nil {
		return fmt.Errorf("there is no Temporal database to copy: %w", err)
	}
	if err := checkFormat(file); err != nil {
		return err
	}
	err := writeAtomically(destFile, func(draft string) error {
		return withFile(file, func(db *sql.DB) error {
			_, err := db.Exec("VACUUM INTO ?", "file:"+uriPath(draft))
			return err
		})
	})
	if err != nil {
		return fmt.Errorf("copy Temporal's database to %s: %w", destFile, err)
	}
	return nil
}

// prepareFile makes the database if it is missing, and checks its format.
func prepareFile(file string) error {
	_, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		err = createFile(file)
	}
	if err != nil {
		return fmt.Errorf("make Temporal's database: %w", err)
	}
	return checkFormat(file)
}

func createFile(file string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	// SQLite would apply the log of a removed database to the new one.
	if err := os.RemoveAll(file + "-wal"); err != nil {
		return err
	}
	return writeAtomically(file, func(draft string) error {
		return withFile(draft, func(db *sql.DB) error {
			_, err := db.Exec(fmt.Sprintf("PRAGMA auto_vacuum=incremental; PRAGMA journal_mode=off; PRAGMA synchronous=off; PRAGMA user_version=%d", formatVersion))
			if err != nil {
				return err
			}
			return schema.SetupSchemaOnDB(schemaWriter{db: db})
		})
	})
}

// schemaWriter is as much of an AdminDB as Temporal's schema needs. A real one
// would keep the draft open for the life of the process.
type schemaWriter struct {
	sqlplugin.AdminDB
	db *sql.DB
}

// Temporal indexes its list of workflows in some sixty ways, and keeping them all
// costs more than running a short workflow. Other searches work without an index.
var (
	visibilityIndex = regexp.MustCompile(`^CREATE INDEX (\w+)\s+ON executions_visibility\b`)
	keptIndexes     = []string{"default_idx", "by_workflow_id", "by_status"}
)

func (w schemaWriter) Exec(statement string, args ...any) error {
	if index := visibilityIndex.FindStringSubmatch(statement); index != nil && !slices.Contains(keptIndexes, index[1]) {
		return nil
	}
	_, err := w.db.Exec(statement, args...)
	return err
}

func checkFormat(file string) error {
	var version int
	err := withFile(file, func(db *sql.DB) error { return db.QueryRow("PRAGMA user_version").Scan(&version) })
	var sqliteErr *sqlite.Error
	switch {
	case errors.As(err, &sqliteErr) && sqliteErr.Code()&0xff == sqlite3.SQLITE_BUSY:
		return fmt.Errorf("%s is in use: stop the node that has it, or choose another --data-dir", file)
	case err != nil:
		return fmt.Errorf("cannot read %s (%w): restore a backup, or choose another --data-dir", file, err)
	case version > formatVersion:
		return fmt.Errorf("%s has format %d, and this agenttx reads up to %d: use a newer agenttx, or another --data-dir", file, version, formatVersion)
	case version < 1:
		return fmt.Errorf("%s is not a database that agenttx made: restore a backup, or choose another --data-dir", file)
	}
	return nil
}

// writeAtomically has fill write an empty, private draft, which then becomes
// file. A crash leaves no half of a file under its real name.
func writeAtomically(file string, fill func(draft string) error) error {
	draft, err := filepath.Abs(file + ".draft")
	if err != nil {
		return err
	}
	handle, err := os.OpenFile(draft, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	if err := errors.Join(fill(draft), handle.Sync(), handle.Close()); err != nil {
		return err
	}
	return os.Rename(draft, file)
}

// withFile calls use with a connection of its own to an existing file.
func withFile(file string, use func(*sql.DB) error) error {
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", "file:"+uriPath(file)+"?mode=rw")
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1)
	return errors.Join(use(db), db.Close())
}

// uriPath writes an absolute path for a file: URI, where ?, # and % have meanings.
func uriPath(file string) string {
	path := "/" + strings.TrimPrefix(filepath.ToSlash(file), "/")
	return "//" + (&url.URL{Path: path}).EscapedPath()
}
