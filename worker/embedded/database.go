package embedded

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"reflect"

	"github.com/jmoiron/sqlx"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	persistencesql "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/resolver"
	schema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"
)

// database is an open database file. All services share its one connection.
type database struct {
	file string
	// id is this opening's name in Temporal's SQLite plugin, which keeps one pool for each name.
	id   string
	pool *sql.DB
	// stock is the plugin's view of pool.
	stock sqlplugin.DB
}

func openDatabase(options Options) (*database, error) {
	file, err := filepath.Abs(filepath.Join(options.Dir, DatabaseFile))
	if err != nil {
		return nil, err
	}
	if err := prepareFile(file); err != nil {
		return nil, err
	}
	db := &database{file: file, id: "id" + rand.Text(), pool: sql.OpenDB(connector(dataSource(file, options.SyncWrites)))}
	db.pool.SetMaxOpenConns(1)
	if err = db.lendPool(); err == nil {
		_, err = db.pool.Exec(fmt.Sprintf("PRAGMA user_version=%d", formatVersion))
		err = errors.Join(err, db.addNamespace(options), db.resumeClock())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", file, err), db.pool.Close())
	}
	return db, nil
}

func dataSource(file string, syncWrites bool) string {
	pragmas := []string{
		"journal_mode=wal",
		"locking_mode=exclusive", // no lock calls for each transaction, and no second server
		"cache_size=-16384",      // KiB
		"journal_size_limit=8388608",
		"temp_store=memory", // nothing is written outside the data folder
	}
	if syncWrites {
		// On macOS, a plain fsync stops at the drive's cache.
		pragmas = append(pragmas, "synchronous=full", "fullfsync=on")
	} else {
		pragmas = append(pragmas, "synchronous=normal")
	}
	// The mode never makes an empty file in place of one that was removed, and the time format is the plugin's.
	return "file:" + uriPath(file) + "?" + url.Values{"mode": {"rw"}, "_time_format": {"sqlite"}, "_pragma": pragmas}.Encode()
}

// lendPool puts our pool in the place of the one that the plugin opens for this
// id. The plugin takes no pool or driver from outside, and never closes its own.
func (db *database) lendPool() (err error) {
	db.stock, err = persistencesql.NewSQLDB(sqlplugin.DbKindMain, db.config(),
		resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil {
		return err
	}
	field := reflect.ValueOf(db.stock).Elem().FieldByName("db")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*sqlx.DB]() {
		return errors.New("this version of Temporal's SQLite plugin keeps its pool elsewhere")
	}
	shared := (*sqlx.DB)(field.UnsafePointer())
	err, shared.DB = shared.Close(), db.pool
	return err
}

// config names an empty database, which lendPool replaces. SQLite ignores the pragma.
func (db *database) config() *config.SQL {
	return &config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: ":memory:", ConnectAttributes: map[string]string{"agenttx_opening": db.id}}
}

// addNamespace writes the namespace before the services start, so that none of
// them has to wait for its cache to learn of it.
func (db *database) addNamespace(options Options) error {
	namespace, err := schema.NewNamespaceConfig(clusterName, options.Namespace, false, nil)
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(options.Retention)
	if err := schema.CreateNamespaces(db.config(), namespace); err != nil {
		return err
	}
	return db.addKeywords(options.Namespace, options.Keywords)
}

func (db *database) close() error {
	// Close would not wait for the connection's last user.
	last, err := db.pool.Conn(context.Background())
	if err = errors.Join(err, db.pool.Close()); err != nil {
		return fmt.Errorf("close %s: %w", db.file, err)
	}
	return last.Close()
}
