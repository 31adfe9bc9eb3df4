package embedded

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"sync"

	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	persistencesql "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/resolver"
	schema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"
	"modernc.org/sqlite"
)

// Temporal's SQLite plugin keeps one connection for each data source name, and
// never closes it. So each opening puts an id of its own in that name, as a
// pragma that SQLite ignores, and the driver's hook hands it the connection.
const idPragma = "agenttx_opening"

var openDatabases sync.Map // id to *database

func init() {
	sqlite.RegisterConnectionHook(func(conn sqlite.ExecQuerierContext, dsn string) error {
		_, rest, ours := strings.Cut(dsn, idPragma+"%3D")
		if !ours {
			return nil
		}
		id, _, _ := strings.Cut(rest, "&")
		db, open := openDatabases.Load(id)
		if !open {
			return errors.New("the database is closed")
		}
		db.(*database).conn = conn.(driver.Conn)
		return nil
	})
}

// database is an open database file. All services share its one connection.
type database struct {
	id      string
	file    string
	pragmas map[string]string
	stock   sqlplugin.DB
	// conn is what stock runs on. Use it only inside a transaction of stock.
	conn driver.Conn
}

func openDatabase(options Options) (*database, error) {
	file, err := filepath.Abs(filepath.Join(options.Dir, DatabaseFile))
	if err != nil {
		return nil, err
	}
	if err := prepareFile(file); err != nil {
		return nil, err
	}

	db := &database{id: "id" + rand.Text(), file: file}
	db.pragmas = map[string]string{
		idPragma:       db.id,
		"journal_mode": "wal",
		"locking_mode": "exclusive", // no lock calls for each transaction, and no second server
		"synchronous":  "normal",
		"cache_size":   "-16384", // KiB
		"temp_store":   "memory", // nothing is written outside the data folder
	}
	if options.SyncWrites {
		db.pragmas["synchronous"] = "full"
		db.pragmas["fullfsync"] = "on" // on macOS, a plain fsync stops at the drive's cache
	}
	openDatabases.Store(db.id, db)
	db.stock, err = persistencesql.NewSQLDB(sqlplugin.DbKindMain, db.config(),
		resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil {
		openDatabases.Delete(db.id)
		return nil, fmt.Errorf("open %s: %w", file, err)
	}
	if err := db.addNamespace(options); err != nil {
		return nil, errors.Join(err, db.close())
	}
	return db, nil
}

func (db *database) config() *config.SQL {
	attributes := maps.Clone(db.pragmas)
	attributes["mode"] = "rw" // never make an empty file in place of one that was removed
	return &config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: uriPath(db.file), ConnectAttributes: attributes}
}

// addNamespace writes the namespace before the services start, so that none of
// them has to wait for its cache to learn of it.
func (db *database) addNamespace(options Options) error {
	namespace, err := schema.NewNamespaceConfig(clusterName, options.Namespace, false, nil)
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(options.Retention)
	return schema.CreateNamespaces(db.config(), namespace)
}

func (db *database) close() error {
	defer openDatabases.Delete(db.id)
	// A transaction that never ends waits for the connection's last user, and
	// keeps any straggler off it afterwards.
	if _, err := db.stock.BeginTx(context.Background()); err != nil {
		return fmt.Errorf("close %s: %w", db.file, err)
	}
	return db.conn.Close()
}
