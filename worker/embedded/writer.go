package embedded

import (
	"context"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/persistence"
	"go.temporal.io/server/common/persistence/serialization"
	persistencesql "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
)

// maxGroup is the most writes that share one transaction.
const maxGroup = 64

// writer commits workflows' changes in groups. Temporal's own store syncs twice
// for each change, once for the events and once for the state. Here all changes
// that wait together share one transaction, and so one sync. None is answered
// before its transaction is committed.
type writer struct {
	db         *database
	logger     log.Logger
	serializer serialization.Serializer
	writes     chan *write
	stopping   chan struct{}
}

type write struct {
	apply  func(context.Context, persistence.ExecutionStore) error
	result chan error
}

func startWriter(db *database, logger log.Logger) *writer {
	w := &writer{db, logger, serialization.NewSerializer(), make(chan *write), make(chan struct{})}
	go w.run()
	return w
}

func (w *writer) stop() { close(w.stopping) }

// do returns once apply's changes are committed, or it is known that they failed.
func (w *writer) do(ctx context.Context, apply func(context.Context, persistence.ExecutionStore) error) error {
	change := &write{apply, make(chan error, 1)}
	select {
	case w.writes <- change:
		return <-change.result
	case <-ctx.Done():
		return ctx.Err()
	case <-w.stopping:
		return serviceerror.NewUnavailable("Temporal is stopping")
	}
}

func (w *writer) run() {
	for {
		select {
		case first := <-w.writes:
			w.settle(w.gather(first))
		case <-w.stopping:
			return
		}
	}
}

// gather adds the writes that are waiting already. It waits for none.
func (w *writer) gather(first *write) []*write {
	group := []*write{first}
	for len(group) < maxGroup {
		select {
		case next := <-w.writes:
			group = append(group, next)
		default:
			return group
		}
	}
	return group
}

func (w *writer) settle(group []*write) {
	rolledBack, err := w.commit(group)
	if rolledBack && len(group) > 1 {
		// One write's failure is no answer for the others.
		for i := range group {
			w.settle(group[i : i+1])
		}
		return
	}
	for _, change := range group {
		change.result <- err
	}
}

// commit applies all of group or none. rolledBack says that err is one write's
// own; any other error leaves the outcome open, which Temporal then checks.
func (w *writer) commit(group []*write) (rolledBack bool, err error) {
	ctx := context.Background() // no caller may cancel the others' writes
	tx, err := w.db.stock.BeginTx(ctx)
	if err != nil {
		return false, serviceerror.NewUnavailablef("begin a transaction: %v", err)
	}
	store, err := persistencesql.NewSQLExecutionStore(sharedTx{tx, w.db.stock}, w.logger, w.serializer)
	for i := 0; err == nil && i < len(group); i++ {
		err = group[i].apply(ctx, store)
	}
	if err != nil {
		_ = tx.Rollback() // it fails only where SQLite has rolled back by itself
		return true, err
	}
	if err := tx.Commit(); err != nil {
		return false, serviceerror.NewUnavailablef("commit a transaction: %v", err)
	}
	return false, nil
}

// sharedTx passes for a database, and for each transaction begun on it, while
// it runs every statement in one real transaction.
type sharedTx struct {
	sqlplugin.TableCRUD
	describer
}

type describer interface {
	sqlplugin.GenericDB
	IsDupEntryError(error) bool
}

func (s sharedTx) BeginTx(context.Context) (sqlplugin.Tx, error) { return s, nil }
func (sharedTx) Commit() error                                   { return nil }
func (sharedTx) Rollback() error                                 { return nil }
