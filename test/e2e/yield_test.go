package e2e

import (
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestAnIdleTransactionYieldsItsFiles(t *testing.T) {
	w := private(t, "--tx-idle-timeout-secs", "2")
	staysOpen := func(t *testing.T) *tx { return w.beginUnder(t, &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))}) }
	// scene has one transaction write two files and go idle, and another write the first of them.
	scene := func(name, contents string, then func(t *testing.T, idle, other *tx, file string)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			idle, other, file := staysOpen(t), staysOpen(t), unique()
			idle.ok(write(file+"-2", "mine"), write(file, "mine"))
			idle.awaitStatus("IDLE")
			other.ok(write(file, contents))
			then(t, idle, other, file)
		})
	}

	scene("and takes them back if the other was undone", "theirs", func(t *testing.T, idle, other *tx, file string) {
		require.Contains(t, idle.careful(put("a", 1)).CleanHint, "Wait until that one ends")
		other.rollback(0)
		idle.ok(put(file, 1))
		staysOpen(t).fails("conflict", write(file, "third"))
		idle.commit()
		require.Equal(t, "mine", w.file(t, file))
	})
	scene("and meets a conflict if the other committed", "theirs", func(t *testing.T, idle, other *tx, file string) {
		other.commit()
		require.Equal(t, "conflict", idle.careful(write(file, "again")).ErrorCategory)
		requireCode(t, connect.CodeAborted, idle.commitCarefully(), "conflict", file, "Read the file again")
		require.Equal(t, []string{"theirs", "mine"}, []string{w.file(t, file), w.file(t, file+"-2")})

		batch := idle.batch(call("fs.read", obj{"path": file}), write(file, "both"))
		require.Equal(t, success, last(batch.Results).Status)
		idle.commit()
	})
	scene("also if a third came after the other", "theirs", func(t *testing.T, idle, other *tx, file string) {
		other.rollback(0)
		w.commitSteps(t, write(file, "third"))
		requireCode(t, connect.CodeAborted, idle.commitCarefully(), "conflict")
	})
	scene("and its undo spares the other's write of the same bytes", "mine", func(t *testing.T, idle, other *tx, file string) {
		other.commit()
		require.False(t, idle.rollback(0).RolledBack)
		require.Equal(t, []string{"mine", "absent"}, []string{w.file(t, file), w.file(t, file+"-2")})
	})
	scene("also after it has read that write and gone on", "mine", func(t *testing.T, idle, other *tx, file string) {
		other.commit()
		for _, why := range []string{"Read the file again", "has written the file"} {
			requireCode(t, connect.CodeFailedPrecondition, errorOf(idle.try(idle.replacement(1, put("a", 1)))), why)
			idle.ok(call("fs.read", obj{"path": file}), put(file, 1))
		}
		require.False(t, idle.rollback(0).RolledBack)
		require.Equal(t, "mine", w.file(t, file))
	})
	t.Run("and replays no write over the other's", func(t *testing.T) {
		t.Parallel()
		idle, file := staysOpen(t), unique()
		idle.ok(put("a", "cus-404"), write(file, "mine"))
		require.Equal(t, "DEPENDENCY_JUMP 1 1", move(idle.step(invoice("${steps.1.value}"))))
		idle.awaitStatus("IDLE")
		w.commitSteps(t, write(file, "theirs"))
		require.Contains(t, idle.replace(1, put("a", "cus-1")).ReplayStopped, "Read the file again")
		require.Equal(t, "theirs", w.file(t, file))
	})
	scene("and is listed as idle", "theirs", func(t *testing.T, idle, _ *tx, file string) {
		listed, err := w.api.ListTransactions(t.Context(), &pb.ListTransactionsRequest{Status: "idle"})
		require.NoError(t, err)
		require.Contains(t, listed.String(), idle.id)
		require.Equal(t, "mine", staysOpen(t).ok(call("fs.read", obj{"path": file + "-2"})).Get("contents").Str)
	})
}
