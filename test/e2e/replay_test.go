package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// insist replaces a step whatever that undoes and repeats.
func (x *tx) insist(step uint32, with *pb.Step) *pb.ExecuteStepResponse {
	x.t.Helper()
	reply, err := x.try(x.replacement(step, with))
	if errinfo.Of(err).Reason == errinfo.NotOffered {
		return x.replace(step, with)
	}
	require.NoError(x.t, err)
	x.next = reply.NextStepId
	return reply
}

func TestAReplayDoesNotWriteOverAChangeToItsFile(t *testing.T) {
	const original = "a\nb\nc\nd\ne\nf\ng\n"
	agents := strings.Replace(original, "a", "agent", 1)
	w := shared(t)
	for _, sort := range []string{"written", "edited first", "held", "refused"} {
		t.Run(sort, func(t *testing.T) {
			x, s, path := w.begin(t), w.service(t), unique()
			first := put(unique(), 1)
			if sort == "held" {
				first = s.refund("large", 101)
			}
			change := func() { w.writeFile(t, path, strings.Replace(w.file(t, path), "g\n", "person\n", 1)) }
			w.writeFile(t, path, original)
			x.ok(first, call("fs.read", obj{"path": path}))
			if sort == "edited first" {
				x.ok(call("fs.edit", obj{"path": path, "old": "a", "new": "first"}))
			}
			if sort == "refused" {
				change()
				require.Equal(t, "conflict", x.careful(write(path, agents)).ErrorCategory)
			} else {
				x.ok(write(path, agents))
				change()
			}
			require.Contains(t, x.insist(1, first).ReplayStopped, "Read the file again")
			require.Contains(t, w.file(t, path), "person")

			require.Equal(t, success, x.replace(x.next, write(path, "agent and person")).Status)
		})
	}

	t.Run("but over the transaction's own", func(t *testing.T) {
		x, path := w.begin(t), unique()
		w.writeFile(t, path, original)
		x.ok(put(unique(), 1), write(path, "draft"), call("fs.edit", obj{"path": path, "old": "draft", "new": "edited"}), write(path, "final"), call("fs.delete", obj{"path": path}))
		for range 2 {
			require.Len(t, x.insist(1, put(unique(), 2)).Replayed, 4)
		}
	})
}

func TestAFailedWriteIsReplayedOverWhatItWasSentFor(t *testing.T) {
	w := shared(t)
	const reference = "${steps.2.value.text}"
	wrong, right := obj{"txt": "final"}, obj{"text": "final"}

	t.Run("which an earlier repair wrote", func(t *testing.T) {
		x, path := w.begin(t), unique()
		x.ok(write(path, "draft"))
		x.replace(1, write(path, "better"))
		x.ok(put(unique(), wrong))
		require.NotEqual(t, success, x.careful(write(path, reference)).Status)
		require.NotEqual(t, success, x.replace(2, put(unique(), wrong)).Status)
		require.Empty(t, x.replace(2, put(unique(), right)).ReplayStopped)
		require.Equal(t, "final", w.file(t, path))
	})

	for _, changed := range []string{"before it", "before a later read", "before it failed in a replay"} {
		t.Run("and not over a change "+changed, func(t *testing.T) {
			x, path := w.begin(t), unique()
			read := call("fs.read", obj{"path": path})
			w.writeFile(t, path, "original")
			x.ok(put(unique(), 1), put(unique(), wrong))
			switch changed {
			case "before it":
				x.ok(read)
				w.writeFile(t, path, "person")
				x.careful(write(path, reference))
			case "before a later read":
				x.ok(read)
				x.careful(write(path, reference))
				w.writeFile(t, path, "person")
				x.ok(read)
			default:
				x.replace(2, put(unique(), right))
				x.ok(write(path, reference))
				require.NotEqual(t, success, x.insist(2, put(unique(), wrong)).Status)
				w.writeFile(t, path, "person")
			}
			require.Contains(t, x.insist(2, put(unique(), right)).ReplayStopped, "Read the file again")
			require.Equal(t, "person", w.file(t, path))
		})
	}
}

func TestAReplayDoesNotDeleteWhatHasComeIntoAFolder(t *testing.T) {
	w := shared(t)
	remove := func(dir string) *pb.Step { return call("fs.delete", obj{"path": dir, "recursive": true}) }
	create := func(t *testing.T, dir, name string) {
		require.NoError(t, os.MkdirAll(filepath.Join(w.Workspace(), dir), 0o755))
		w.writeFile(t, dir+"/"+name, "work")
	}
	for _, by := range []string{"a person", "a person, where there was no folder", "the repair", "the repair, over a file"} {
		t.Run("by "+by, func(t *testing.T) {
			x, dir, repair, name := w.begin(t), unique(), put(unique(), 2), "new"
			if by != "a person, where there was no folder" {
				create(t, dir, "old")
			}
			x.ok(put(unique(), 1), remove(dir))
			switch by {
			case "the repair":
				repair = write(dir+"/new", "changed")
			case "the repair, over a file":
				repair, name = write(dir+"/old", "changed"), "old"
			default:
				create(t, dir, name)
			}
			require.Contains(t, x.insist(1, repair).ReplayStopped, dir+"/"+name)
			require.NotEqual(t, "absent", w.file(t, dir+"/"+name))
			require.ErrorContains(t, x.commitCarefully(), "the replay stopped before step 2")

			require.Equal(t, success, x.replace(2, remove(dir)).Status)
			x.commit()
			require.NoDirExists(t, filepath.Join(w.Workspace(), dir))
		})
	}

	t.Run("but what was there, and the transaction's own", func(t *testing.T) {
		x, dir := w.begin(t), unique()
		create(t, dir, "old")
		require.NoError(t, os.Symlink("old", filepath.Join(w.Workspace(), dir, "link")))
		x.ok(put(unique(), "first"), write(dir+"/in/own", "${steps.1.value}"), remove(dir))
		for _, value := range []string{"second", "third"} {
			require.Len(t, x.insist(1, put(unique(), value)).Replayed, 2)
		}
	})
}

func TestAReplayDoesNotHideAConflict(t *testing.T) {
	w := shared(t)
	for _, changedBefore := range []string{"the write", "the replay"} {
		x, counter := w.begin(t), unique()
		w.commitSteps(t, put(counter, 1))
		x.ok(put(unique(), "note"), get(counter))
		if changedBefore == "the write" {
			w.commitSteps(t, put(counter, 10))
		}
		x.ok(put(counter, 2))
		if changedBefore == "the replay" {
			w.commitSteps(t, put(counter, 10))
		}
		require.Contains(t, x.replace(1, put(unique(), "other")).ReplayStopped, "another transaction has changed", changedBefore)
		require.Equal(t, success, x.replace(3, put(counter, 11)).Status)
		require.Empty(t, x.replace(1, put(unique(), "third")).ReplayStopped)
		x.commit()
	}
}

func TestAReplayDoesNotRepeatWhatMayHaveHappened(t *testing.T) {
	w := shared(t)
	for _, held := range []bool{false, true} {
		x, s := w.begin(t), w.service(t)
		x.ok(put(unique(), 1))
		if held {
			s.on("do", echo, drop)
			x.ok(s.refund("large", 101), s.call("shred", "paper"))
			x.askApproval()
			require.False(t, x.approve().Committed)
		} else {
			s.on("do", drop)
			x.careful(s.call("shred", "paper"))
		}
		x.resolve(&pb.ResolveTransactionRequest{})
		require.Contains(t, x.insist(1, put(unique(), 2)).ReplayStopped, "may have happened", "held: %v", held)
	}
}

func TestAKeptCallIsNotReplayedWithTheIdOfAStepUndoneAlone(t *testing.T) {
	w := shared(t)
	x, customer := w.withCustomer(t)
	s := w.service(t).on("do", reply(200, `{"id": "BK-7731"}`))
	x.ok(s.call("book", "room"), put(unique(), "cus-404"), put(unique(), "BK-7731"))
	require.EqualValues(t, 3, x.careful(invoice("${steps.3.value}")).NextStepId)
	x.undoOnly(2)
	require.Contains(t, x.replace(3, put(unique(), customer)).ReplayStopped, `"BK-7731" typed in`)
}

func TestTheSameCallAnswersASecondConflict(t *testing.T) {
	w := shared(t)
	x, key, copied := w.beginUnder(t, &pb.RollbackPolicy{OnConflict: "keep"}), unique(), unique()
	w.commitSteps(t, put(key, 1))
	x.ok(get(key), put(copied, "${steps.1.value}"))
	for _, value := range []int{2, 3} {
		w.commitSteps(t, put(key, value))
		require.EqualValues(t, 1, errinfo.Of(x.commitCarefully()).StaleStep)
		x.replace(1, get(key))
	}
	x.commit()
	require.Equal(t, "3", w.committed(t, copied))
}

func TestAConflictDoesNotRunACallThatTheCommitWentWithout(t *testing.T) {
	w := shared(t)
	x, key := w.beginUnder(t, &pb.RollbackPolicy{OnConflict: "keep"}), unique()
	s := w.service(t).on("do", reply(422, `{"error": "sold out"}`), echo)
	x.ok(put(key, 1))
	require.NotEqual(t, success, x.careful(s.call("book", "room")).Status)
	w.commitSteps(t, put(key, 2))
	require.EqualValues(t, 1, errinfo.Of(x.commitCarefully()).StaleStep)
	require.Empty(t, x.replace(1, put(key, 3)).Replayed)
	x.commit()
}

func TestAnOfferEndsWhenAHeldCallRuns(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	s.on("do", echo, echo, reply(422, `{"error": "amount is too large"}`))
	x.ok(s.call("book", "room"), s.refund("first", 200), s.refund("second", 900))
	require.Empty(t, x.careful(invoice("${steps.1.id}")).Offer.Writes)
	x.askApproval()
	require.False(t, x.approve().Committed)
	requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(x.replacement(1, s.call("book", "suite")))), `undo and repeat step 2 (refund "first")`)
}

func TestAStepWhoseToolWentInARestartFails(t *testing.T) {
	w := private(t)
	x, s := w.begin(t), w.service(t).on("do", hang)
	x.enqueueStep(x.carefulRequest(s.call("book", "room")))
	s.await(t, "do", 1)
	w.Kill()
	toolsPath := w.Flags[1]
	tools, err := os.ReadFile(toolsPath)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(toolsPath, []byte(strings.Replace(string(tools), "name: book\n", "name: reserve\n", 1)), 0o600))
	w.start()
	x.awaitStatus("NEEDS_ATTENTION")
	require.NotContains(t, w.Log(), "panic")
}
