package embedded

import (
	"context"

	"go.temporal.io/server/common/persistence"
	persistencesql "go.temporal.io/server/common/persistence/sql"
)

// storeFactory gives the history service an executionStore.
type storeFactory struct {
	persistence.DataStoreFactory
	writer *writer
}

func (f storeFactory) NewExecutionStore() (persistence.ExecutionStore, error) {
	stock, err := persistencesql.NewSQLExecutionStore(expanding{f.writer.db.stock}, f.writer.logger, f.writer.serializer)
	return executionStore{stock, f.writer}, err
}

// executionStore is Temporal's own store of workflows, with a quicker way for
// the writes that every workflow task needs.
type executionStore struct {
	persistence.ExecutionStore
	writer *writer
}

func (s executionStore) CreateWorkflowExecution(ctx context.Context, request *persistence.InternalCreateWorkflowExecutionRequest) (response *persistence.InternalCreateWorkflowExecutionResponse, err error) {
	err = s.writer.Do(ctx, func(ctx context.Context, store persistence.ExecutionStore) (err error) {
		response, err = store.CreateWorkflowExecution(ctx, request)
		return err
	})
	return response, err
}

func (s executionStore) UpdateWorkflowExecution(ctx context.Context, request *persistence.InternalUpdateWorkflowExecutionRequest) error {
	return s.writer.Do(ctx, func(ctx context.Context, store persistence.ExecutionStore) error {
		return store.UpdateWorkflowExecution(ctx, request)
	})
}
