package databases

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestOnlyTheLastStatementOnADatabaseIsUndoneAlone(t *testing.T) {
	w := start(t, onSQLite(t), "max_rows: 20")
	tx := w.begin("UPDATE orders SET total = 1 WHERE id = 10", "UPDATE orders SET total = 2 WHERE id = 20", "DELETE FROM lines", "UPDATE lines SET price = 0")
	undo := func(step uint32) error {
		_, err := w.API.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: tx.ID, OnlyStep: step})
		return err
	}
	for step := uint32(4); step > 1; step-- {
		require.ErrorContains(t, undo(step-1), "writes to the same database")
		require.NoError(t, undo(step))
	}
	require.NoError(t, undo(1))
	w.requireAsAtFirst()
}

func TestThePagesOfSeveralStatementsThatAreResidueJoinUp(t *testing.T) {
	w := start(t, onSQLite(t), "")
	tx := w.begin("UPDATE orders SET total = 1 WHERE customer <= 5", "UPDATE orders SET total = 2 WHERE customer BETWEEN 6 AND 9")
	w.app("UPDATE orders SET total = 77 WHERE id = 60")
	w.residue(tx)
	names := func(size uint32) (all string) {
		request := &pb.DiffTransactionRequest{TransactionId: tx.ID, PageSize: size}
		for range 30 {
			page, err := w.API.DiffTransaction(t.Context(), request)
			require.NoError(t, err)
			for _, change := range page.Changes {
				all += fmt.Sprintln(change.StepId, change.Name)
			}
			if request.PageToken = page.NextPageToken; request.PageToken == "" {
				break
			}
		}
		return all
	}
	whole := names(100)
	require.Equal(t, 20, strings.Count(whole, "\n"))
	for size := range uint32(20) {
		require.Equal(t, whole, names(size+1))
	}
}

func TestARestoreOverwritesOnlyTheChangesThatWereNamed(t *testing.T) {
	w := start(t, onSQLite(t), "")
	tx := w.begin("UPDATE orders SET total = 1 WHERE id = 10", "UPDATE orders SET total = 2 WHERE id = 20")
	w.app("UPDATE orders SET total = 9 WHERE id IN (10, 20)")
	require.NotContains(t, w.residue(tx), "id=10", "its undo only waits")
	w.restore(tx)
	require.Equal(t, "9 3", w.read("SELECT total FROM orders WHERE id IN (10, 20) ORDER BY id"))
}
