package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestUndoRestoresBytesAndModeAndRemovesFolders(t *testing.T) {
	w := shared(t)
	x, dir := w.begin(t), unique()
	root := filepath.Join(w.Workspace(), dir)
	require.NoError(t, os.Mkdir(root, 0o700))
	w.writeFile(t, dir+"/script", "one \xff two")
	require.NoError(t, os.Chmod(filepath.Join(root, "script"), 0o751))

	x.ok(write(dir+"/script", "three"), call("fs.edit", obj{"path": dir + "/script", "old": "three", "new": "four"}), write(dir+"/a/b/new", "x"))
	require.Equal(t, "four", w.file(t, dir+"/script"), "a write is made at once")
	x.ok(call("fs.delete", obj{"path": dir + "/script"}))
	requireSame(t, &pb.RollbackTransactionResponse{RolledBack: true, CompensationsRun: 4}, x.rollback(0))

	require.Equal(t, "one \xff two", w.file(t, dir+"/script"))
	left, err := os.ReadDir(root)
	require.NoError(t, err)
	require.Len(t, left, 1)
	info, err := left[0].Info()
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o751), info.Mode())
}

func TestAPathOutOfTheSandboxIsAFailedStep(t *testing.T) {
	w := shared(t)
	outside, link := t.TempDir(), unique()
	require.NoError(t, os.Symlink(outside, filepath.Join(w.Workspace(), link)))
	for _, path := range []string{filepath.Join(outside, "file"), "../" + link, link + "/file"} {
		w.begin(t).fails("permission_denied", write(path, "x"))
		w.begin(t).fails("permission_denied", call("fs.read", obj{"path": path}))
	}
	require.NoFileExists(t, filepath.Join(outside, "file"))
	require.NoFileExists(t, filepath.Join(w.DataDir, link))
}

func TestAWrittenFileIsRefusedToOthersUntilItsTransactionEnds(t *testing.T) {
	w := shared(t)
	for how, end := range map[string]func(*tx){
		"commit":   func(x *tx) { x.commit() },
		"rollback": func(x *tx) { x.rollback(0) },
		"commit with a parked delivery": func(x *tx) {
			x.ok(w.service(t).on("do", reply(400, "no")).call("notify", 1))
			require.Len(t, x.commit().DispatchErrors, 1)
		},
	} {
		owner, other, path := w.begin(t), w.beginUnder(t, &pb.RollbackPolicy{OnFailure: "report"}), unique()
		owner.ok(write(path, "mine"))
		other.fails("conflict", write("./"+path, "theirs"))
		other.fails("conflict", call("fs.delete", obj{"path": path}))
		other.fails("conflict", call("fs.read", obj{"path": path}))
		require.Equal(t, "mine", w.file(t, path))
		end(owner)
		require.Equal(t, success, other.step(write(path, "theirs")).Status, how)
	}
}

func TestAFileChangedFromOutsideIsResidueThatAPersonSettles(t *testing.T) {
	w := shared(t)
	x, path := w.begin(t), unique()
	w.writeFile(t, path, "original")
	x.ok(write(path, "first"), write(path+"-other", "x"), write(path, "second"))
	w.writeFile(t, path, "edited by hand")

	rolled := x.rollback(1)
	require.False(t, rolled.RolledBack)
	require.Len(t, rolled.CompensationErrors, 2, "the older undo of the same file waits")
	require.Equal(t, "edited by hand", w.file(t, path))
	require.Equal(t, "absent", w.file(t, path+"-other"))
	require.Equal(t, "NEEDS_ATTENTION", x.state().Status)

	resolved := x.resolve(&pb.ResolveTransactionRequest{Restore: true})
	require.Empty(t, resolved.Residue)
	require.Equal(t, "original", w.file(t, path))
	x.ok(write(path, "third"))

	w.writeFile(t, path, "edited again")
	require.False(t, x.rollback(0).RolledBack)
	require.Equal(t, "ROLLED_BACK", x.resolve(&pb.ResolveTransactionRequest{}).Status)
	require.Equal(t, "edited again", w.file(t, path))
	requireCode(t, connect.CodeNotFound, errorOf(x.tryState()), "ROLLED_BACK")
	w.begin(t).ok(write(path, "free again"))
}

func TestAFileThatWasNotWrittenStaysFree(t *testing.T) {
	w := shared(t)
	path := unique()
	w.writeFile(t, path, "text")
	w.begin(t).fails("invalid_value", call("fs.edit", obj{"path": path, "old": "absent", "new": "x"}))
	w.begin(t).ok(call("fs.read", obj{"path": path}))
	w.begin(t).ok(write(path, "theirs"))
}

func TestAWrittenFileIsRefusedUnderAnyOfItsNames(t *testing.T) {
	w := shared(t)
	owner, dir := w.begin(t), unique()
	require.NoError(t, os.Mkdir(filepath.Join(w.Workspace(), dir), 0o700))
	require.NoError(t, os.Symlink(dir, filepath.Join(w.Workspace(), dir+"-link")))
	w.writeFile(t, dir+"/file", "original")
	owner.ok(call("fs.delete", obj{"path": dir + "/file"}))
	for _, path := range []string{dir + "-link/file", dir + "//file", dir + "/file/inside"} {
		w.begin(t).fails("conflict", write(path, "theirs"))
	}
	require.True(t, owner.rollback(0).RolledBack)
	require.Equal(t, "original", w.file(t, dir+"/file"))
}
