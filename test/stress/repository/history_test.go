//go:build unix

package repository

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUndoKeepsToItsOwnRepository(t *testing.T) {
	outer := start(t)
	outer.write(".git/HEAD", "", ".gitignore", "trees/\n", "a", "0\n", "trees/one/.git", "", "trees/one/a", "0\n")
	inner := *outer
	inner.root = outer.path("trees/one")
	inner.agenttx(0, "exec", "--", "sh", "-c", "echo 1 > a")
	require.Contains(t, outer.agenttx(1, "undo"), "no transaction to undo")
	outer.agenttx(0, "exec", "--", "sh", "-c", "echo 1 > a")
	inner.agenttx(0, "undo")
	require.Equal(t, "1\n0\n", outer.read("a")+inner.read("a"))
}

func TestUndoGetsPastWhatWasNotCaptured(t *testing.T) {
	w := start(t)
	w.write(".gitignore", "build/\n", "a", "0\n", "build/out", "x")
	w.agenttx(0, "exec", "--", "rm", "a")
	w.agenttx(0, "exec", "--", "rm", "-r", "build")
	require.Contains(t, w.agenttx(4, "undo"), "CANNOT")
	w.agenttx(0, "undo")
	require.Equal(t, "0\n", w.read("a"))
}

func TestUndoKeepsWorkDoneAfterARefusedCommand(t *testing.T) {
	w := start(t)
	w.write("a", "0\n", "b", "0\n", "c", "0\n")
	h := w.host("one")
	h.prompt("first")
	h.use("Bash", `{"command":"refused"}`)
	w.write("b", "mine\n", "c", "mine\n")
	require.Empty(t, h.bash("echo 1 > a; echo more >> c"))
	h.stop()
	w.agenttx(3, "undo")
	w.agenttx(0, "undo", "--keep")
	require.Equal(t, "0\nmine\nmine\nmore\n", w.read("a")+w.read("b")+w.read("c"))
}

func TestARevertDoesNotClaimTheFilesThatWereKept(t *testing.T) {
	w := start(t)
	w.write("a", "0\n", "b", "0\n")
	w.agenttx(0, "exec", "--id", "both", "--", "sh", "-c", "echo 1 > a; echo 1 > b")
	w.agenttx(0, "commit", "both")
	w.write("b", "mine\n")
	w.agenttx(0, "undo", "--keep")
	require.Contains(t, w.agenttx(0, "revert", "both"), "except for residue")
}

func TestADiffAndARevertTellOfWhatWasNotCaptured(t *testing.T) {
	w := start(t)
	w.write(".gitignore", "build/\n", "a", "0\n", "build/out", "x")
	w.agenttx(0, "exec", "--id", "clean", "--", "rm", "-r", "a", "build")
	require.Contains(t, w.agenttx(0, "diff", "clean"), `file "build"`)
	w.agenttx(0, "commit", "clean")
	require.Contains(t, w.agenttx(3, "revert", "clean"), `build" was not captured`)
	require.Contains(t, w.agenttx(0, "revert", "clean", "--partial"), "except for what cannot be taken back")
	require.Equal(t, "0\n", w.read("a"))
}

func TestAFileThatEndsAsItBeganMayHaveHeldOtherWork(t *testing.T) {
	w := start(t)
	steps := func(id, first, mine, second string) {
		w.agenttx(0, "exec", "--id", id, "--", "sh", "-c", first)
		w.sh(mine)
		w.agenttx(0, "exec", "--id", id, "--", "sh", "-c", second)
		w.agenttx(0, "commit", id)
	}
	w.sh("seq 3 > a; echo dist > .gitignore; mkdir dist; echo only > dist/k")
	steps("reset", "echo 'one\n2\n3' > a", "echo mine >> a", "seq 3 > a")
	w.agenttx(0, "undo")
	require.Equal(t, "1\n2\n3\nmine\n", w.read("a"))

	steps("renamed", "echo 1 > f", "echo mine >> f", "mv f g")
	require.Contains(t, w.agenttx(3, "revert", "renamed"), `file "f"`)
	steps("moved twice", "mv dist out", "true", "mv out last")
	require.Contains(t, w.agenttx(3, "revert", "moved twice", "--partial"), "the only copy")
}

func TestAFileThatIsKeptIsNotHalfUndone(t *testing.T) {
	w := start(t)
	for _, id := range []string{"open", "committed", "resolved"} {
		w = w.another()
		w.write("a", "1\n2\n3\n")
		w.agenttx(0, "exec", "--id", id, "--", "sh", "-c", "echo 'one\n2\n3' > a; touch b")
		w.agenttx(0, "exec", "--id", id, "--", "sh", "-c", "echo 'one\n2\nthree' > a")
		if id == "committed" {
			w.agenttx(0, "commit", id)
		}
		w.write("a", "one\n2\nmine\n")
		if id == "resolved" {
			w.agenttx(4, "rollback", id)
			w.agenttx(0, "resolve", id)
		} else {
			w.agenttx(0, "undo", "--keep")
		}
		require.Equal(t, "one\n2\nmine\n(none)", w.read("a")+w.read("b"))
	}
}

func TestNoUndoRemovesAFileThatWasMovedInFromOutside(t *testing.T) {
	w := start(t)
	outside := w.another()
	outside.write("new", "precious\n", "over", "precious too\n")
	outside.sh("touch -t 202001010000 new over")
	w.write("over", "0\n", "kept", "1\n")
	w.sh("touch -t 202001010000 kept")
	w.agenttx(0, "exec", "--id", "fetch", "--", "sh", "-c", `mv "$0/new" "$0/over" . && cp -p kept copy && echo 2 > made`, outside.root)
	require.Contains(t, w.agenttx(4, "rollback", "fetch"), "the only copy")
	require.Equal(t, "precious\nprecious too\n(none)(none)", w.read("new")+w.read("over")+w.read("copy")+w.read("made"))
}

func TestADiffLeavesOutWhatAPersonChangedBetweenTwoSteps(t *testing.T) {
	w := start(t)
	w.write(".gitignore", ".env\n", ".env", "KEY=hidden\n")
	w.sh("seq 30 > a")
	w.agenttx(0, "exec", "--id", "t", "--", "sh", "-c", "sed -i s/^5$/five/ a; mv .env env.old")
	w.sh("sed -i s/^20$/mine/ a")
	w.agenttx(0, "exec", "--id", "t", "--", "sh", "-c", "sed -i s/^9$/nine/ a; echo more >> env.old")
	diff := w.agenttx(0, "diff")
	require.Regexp(t, `(?s)3 files.*\+five.*\+nine`, diff)
	require.NotRegexp(t, "mine|hidden", diff)
	w.agenttx(0, "commit", "t")
	w.agenttx(0, "revert", "t")
	require.Regexp(t, `(?s)\n5\n.*\n9\n.*\nmine\n`, w.read("a"))
}
