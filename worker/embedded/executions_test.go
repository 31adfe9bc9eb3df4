package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"uuid"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	persistencespb "go.temporal.io/server/api/persistence/v1"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/persistence"
)

func TestAGroupWithAFailedWriteLeavesNothing(t *testing.T) {
	db, err := openDatabase(Options{Dir: t.TempDir(), Namespace: "default", SyncWrites: true})
	require.NoError(t, err)
	w := newWriter(db, log.NewNoopLogger())

	appending := func(node int64, outcome error) change {
		return func(ctx context.Context, store persistence.ExecutionStore) error {
			require.NoError(t, store.AppendHistoryNodes(ctx, &persistence.InternalAppendHistoryNodesRequest{
				BranchInfo: &persistencespb.HistoryBranch{TreeId: uuid.New().String(), BranchId: uuid.New().String()},
				Node: persistence.InternalHistoryNode{
					NodeID: node,
					Events: &commonpb.DataBlob{Data: []byte("events"), EncodingType: enumspb.ENCODING_TYPE_PROTO3},
				},
			}))
			return outcome
		}
	}
	failure := errors.New("condition failed")
	rolledBack, err := w.commit([]change{appending(3, nil), appending(1, failure)})
	assert.True(t, rolledBack)
	assert.Equal(t, failure, err)
	require.Panics(t, func() { _, _ = w.commit([]change{appending(4, nil), nil}) })
	require.Zero(t, db.pool.Stats().InUse, "Temporal recovers, and all of it needs this connection")
	_, err = w.commit([]change{appending(0, nil), appending(2, nil)})
	require.NoError(t, err)

	require.NoError(t, db.close())
	var stored string
	require.NoError(t, withFile(db.file, func(db *sql.DB) error {
		return db.QueryRow("SELECT group_concat(node_id ORDER BY node_id) FROM history_node").Scan(&stored)
	}))
	assert.Equal(t, "0,2", stored)
}

func TestSyncWritesSyncsEveryCommit(t *testing.T) {
	const normal, full = 1, 2
	for sync, want := range map[bool]int64{false: normal, true: full} {
		db, err := openDatabase(Options{Dir: t.TempDir(), Namespace: "default", SyncWrites: sync})
		require.NoError(t, err)
		var got int64
		require.NoError(t, errors.Join(db.pool.QueryRow("PRAGMA synchronous").Scan(&got), db.close()))
		assert.Equal(t, want, got)
	}
}

func TestStatementsStillWorkAfterTheirCacheHasFilled(t *testing.T) {
	db, err := openDatabase(Options{Dir: t.TempDir(), Namespace: "default"})
	require.NoError(t, err)
	for i := range 3 * maxStatements {
		var fresh, repeated int
		require.NoError(t, db.pool.QueryRow(fmt.Sprint("SELECT ? + ", i), 1).Scan(&fresh))
		require.NoError(t, db.pool.QueryRow("SELECT ?", i).Scan(&repeated))
		require.Equal(t, []int{i + 1, i}, []int{fresh, repeated})
	}
	conn, err := db.pool.Conn(t.Context())
	require.NoError(t, err)
	kept := 0
	require.NoError(t, errors.Join(conn.Raw(func(c any) error { kept = len(c.(*preparing).statements); return nil }), conn.Close()))
	require.Positive(t, kept)
	require.LessOrEqual(t, kept, maxStatements)
	require.NoError(t, db.close())
	require.NoError(t, checkFormat(db.file), "a statement that is left open keeps the file locked")
}
