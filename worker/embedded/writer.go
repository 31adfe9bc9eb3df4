package embedded

import (
	"context"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/persistence"
	"go.temporal.io/server/common/persistence/serialization"
	persistencesql "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"

	"github.com/agenttx-go/agenttx/internal/groupcommit"
)

// change is one write of a workflow.
type change func(context.Context, persistence.ExecutionStore) error

// writer commits workflows' changes in groups. Temporal's own store syncs twice
// for each change, once for the events and once for the state.
type writer struct {
	*groupcommit.Writer[change]
	db         *database
	logger     log.Logger
	serializer serialization.Serializer
}

func newWriter(db *database, logger log.Logger) *writer {
	w := &writer{db: db, logger: logger, serializer: serialization.NewSerializer()}
	w.Writer = groupcommit.New(w.commit)
	return w
}

// commit is a [groupcommit.Commit]. After an error that leaves the outcome open, Temporal checks it.
func (w *writer) commit(group []change) (rolledBack bool, err error) {
	ctx := context.Background() // no caller may cancel the others' writes
	tx, err := w.db.stock.BeginTx(ctx)
	if err != nil {
		return false, serviceerror.NewUnavailablef("begin a transaction: %v", err)
	}
	defer func() { _ = tx.Rollback() }() // it fails only where the transaction has ended already
	store, err := persistencesql.NewSQLExecutionStore(sharedTx{tx, w.db.stock}, w.logger, w.serializer)
	for i := 0; err == nil && i < len(group); i++ {
		err = group[i](ctx, store)
	}
	if err != nil {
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
