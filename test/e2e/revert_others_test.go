package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestAnAdditionIsRevertedBeneathOthersButNotBeneathARecount(t *testing.T) {
	w := shared(t)
	u := unique()
	add := func(amount int) *tx { return w.commitSteps(t, call("kv.add", obj{"key": u, "amount": amount})) }
	first, second := add(5), add(7)
	require.True(t, first.revert(&pb.RevertTransactionRequest{}).Reverted)
	require.Equal(t, "7", w.committed(t, u))
	w.commitSteps(t, put(u, 0))
	add(1)
	require.Len(t, second.revert(&pb.RevertTransactionRequest{}).Conflicts, 1)
	require.Equal(t, "1", w.committed(t, u))
}

func TestARevertSparesWhatSomebodyWroteBetweenTwoSteps(t *testing.T) {
	w := shared(t)
	x, file := w.begin(t), unique()
	x.ok(write(file, "one"))
	require.NoError(t, os.WriteFile(filepath.Join(w.Workspace(), file), []byte("one, and theirs"), 0o600))
	x.ok(call("fs.read", obj{"path": file}), call("fs.edit", obj{"path": file, "old": "one", "new": "two"}))
	x.commit()
	require.Contains(t, x.revert(&pb.RevertTransactionRequest{}).Conflicts[0], "has been changed since")
	require.Equal(t, "two, and theirs", w.file(t, file))
}
