package e2e

import (
	"fmt"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (x *tx) revert(request *pb.RevertTransactionRequest) *pb.RevertTransactionResponse {
	x.t.Helper()
	request.TransactionId = x.id
	reply, err := x.api.RevertTransaction(x.t.Context(), request)
	require.NoError(x.t, err)
	return reply
}

// Every kind of thing goes back if it is as the transaction left it, and otherwise nothing does.
func TestEachKindOfChangeIsRevertedUnlessLaterWorkIsInTheWay(t *testing.T) {
	w := shared(t)
	row := func(tool, table string, fields obj) *pb.Step {
		return call("record."+tool, obj{"table": table, "id": 1, "fields": fields})
	}
	child := func(u string) *pb.Step {
		return call("record.insert", obj{"table": u + "child", "id": 1, "fields": obj{"of": 1}, "references": obj{"of": u}})
	}
	type kind struct{ first, change, later, look *pb.Step }
	for name, make := range map[string]func(u string) kind{
		"changed key": func(u string) kind { return kind{put(u, 1), put(u, 2), put(u, 3), get(u)} },
		"new key":     func(u string) kind { return kind{nil, put(u, 2), put(u, 3), call("kv.list", obj{"prefix": u + ""})} },
		"deleted key": func(u string) kind { return kind{put(u, 1), call("kv.delete", obj{"key": u}), put(u, 3), get(u)} },
		"sum": func(u string) kind {
			return kind{put(u, 1), call("kv.add", obj{"key": u, "amount": -2.5}), put(u, "text"), get(u)}
		},
		"record": func(u string) kind {
			return kind{row("insert", u, obj{"a": 1}), row("update", u, obj{"a": 2}), row("update", u, obj{"b": 1}), call("record.list", obj{"table": u})}
		},
		"new parent": func(u string) kind {
			return kind{nil, row("insert", u, nil), child(u), call("record.list", obj{"table": u})}
		},
		"file": func(u string) kind {
			return kind{write(u, "a"), write(u, "b"), write(u, "c"), call("fs.read", obj{"path": u})}
		},
	} {
		for _, inTheWay := range []bool{false, true} {
			u := unique()
			k, marker := make(u), unique()
			look := func() string { return w.begin(t).ok(k.look).Raw }
			if k.first != nil {
				w.commitSteps(t, k.first)
			}
			want := look()
			x := w.commitSteps(t, put(marker, 1), k.change)
			if inTheWay {
				w.commitSteps(t, k.later)
				want = look()
			}
			require.Equal(t, inTheWay, len(x.revert(&pb.RevertTransactionRequest{DryRun: true}).Conflicts) == 1, name)
			require.Equal(t, "1", w.committed(t, marker))
			reverted := x.revert(&pb.RevertTransactionRequest{})
			require.Equal(t, !inTheWay, reverted.Reverted, "%s: %v", name, reverted)
			require.Equal(t, want, look(), name)
			require.Equal(t, inTheWay, w.committed(t, marker) == "1", name)
		}
	}
}

func TestARevertUndoesNewestFirstAndOnceThoughTheNodeIsKilled(t *testing.T) {
	w := private(t)
	s := w.service(t)
	open := w.begin(t)
	requireCode(t, connect.CodeFailedPrecondition, errorOf(w.api.RevertTransaction(t.Context(), &pb.RevertTransactionRequest{TransactionId: open.id})), "roll it back")
	x := w.commitSteps(t, s.call("book", "first"), put("k", 1), s.call("shred", "paper"), s.call("book", "second"), stage("mail", 1), write("new/file", "text"))
	refused := x.revert(&pb.RevertTransactionRequest{})
	require.Equal(t, []string{`step 3 (shred "paper"): it cannot be undone`, `step 5 (effect.stage "mail"): it has been sent`}, refused.Irreversible)
	require.Empty(t, refused.RevertId)

	s.on("undo", echo, hang, echo)
	go w.api.RevertTransaction(t.Context(), &pb.RevertTransactionRequest{TransactionId: x.id, Partial: true}) //nolint:errcheck // The node is killed meanwhile.
	s.await(t, "undo", 2)
	w.start()
	revert := &tx{world: w, t: t, id: x.inspect().RevertedBy}
	revert.awaitStatus("COMMITTED")
	again := x.revert(&pb.RevertTransactionRequest{})
	require.Equal(t, []any{true, revert.id, x.id}, []any{again.Reverted, again.RevertId, revert.inspect().Reverts})
	require.Equal(t, []string{"undo second", "undo first", "undo first"}, s.log("undo"))
	require.Equal(t, []string{"absent", "absent"}, []string{w.committed(t, "k"), w.file(t, "new/file")})
}

func TestARevertLooksBeforeItOverwritesAndTellsOfAFailedUndo(t *testing.T) {
	w := shared(t)
	s := w.service(t)
	named := func(name string) answer { return reply(200, `{"name": "`+name+`"}`) }
	s.on("before", named("old"), named("ours"), named("theirs"))
	x := w.commitSteps(t, s.call("rename", "user"))
	require.Equal(t, []string{"what step 1 (rename) wrote has been changed since"}, x.revert(&pb.RevertTransactionRequest{}).Conflicts)

	s.on("before", named("ours")).on("undo", reply(503, "down"))
	stuck := x.revert(&pb.RevertTransactionRequest{})
	require.Equal(t, []any{false, "NEEDS_ATTENTION", 1}, []any{stuck.Reverted, stuck.Status, len(stuck.Residue)})
	s.on("undo", echo)
	(&tx{world: w, t: t, id: stuck.RevertId}).awaitStatus("COMMITTED")
}

// The transaction's net changes leave these out, so the later work is in nobody's way and must stay.
func TestARevertLeavesAloneAFileThatEndedAsItBegan(t *testing.T) {
	w := shared(t)
	u := unique()
	x := w.commitSteps(t, write(u, "busy"), put(u, 1), call("fs.delete", obj{"path": u}))
	w.commitSteps(t, write(u, "busy"))
	require.True(t, x.revert(&pb.RevertTransactionRequest{}).Reverted)
	require.Equal(t, []string{"absent", "busy"}, []string{w.committed(t, u), w.file(t, u)})
}

func TestARevertKeepsTheParentOfARowThatWasMadeAgain(t *testing.T) {
	w := shared(t)
	u := unique()
	child := call("record.insert", obj{"table": u + "child", "id": 1, "fields": obj{"of": 1}, "references": obj{"of": u}})
	x := w.commitSteps(t, call("record.insert", obj{"table": u, "id": 1}), child, call("record.delete", obj{"table": u + "child", "id": 1}))
	w.commitSteps(t, child)
	refused := x.revert(&pb.RevertTransactionRequest{})
	require.Len(t, refused.Conflicts, 1)
	require.Contains(t, refused.Conflicts[0], "is now referenced by")
}

func TestARevertUndoesNoCallWhoseLockAnotherHas(t *testing.T) {
	w := shared(t)
	s := w.service(t)
	x, other := w.commitSteps(t, s.call("book.locked", "order")), w.begin(t)
	other.ok(s.call("book.locked", "order"))
	refused := x.revert(&pb.RevertTransactionRequest{})
	require.Len(t, refused.Conflicts, 1)
	require.Contains(t, refused.Conflicts[0], other.id)
	require.Empty(t, s.log("undo"))
}

func TestAPartialRevertAlwaysSaysWhatStays(t *testing.T) {
	w := shared(t)
	x := w.commitSteps(t, put(unique(), 1), w.service(t).call("shred", "paper"))
	for _, partial := range []bool{true, false} {
		reply := x.revert(&pb.RevertTransactionRequest{Partial: partial})
		require.Equal(t, []string{`step 2 (shred "paper"): it cannot be undone`}, reply.Irreversible)
		require.Contains(t, reply.Message, "except")
	}
}

func TestARevertsDiffHasItsFilesAndOnlyTheUndosThatAreDone(t *testing.T) {
	w := shared(t)
	s, u := w.service(t), unique()
	w.commitSteps(t, write(u, "one\n"))
	x := w.commitSteps(t, write(u, "two\n"), write(u, "three\n"), s.call("book", "seat"))
	s.on("undo", reply(503, "down"))
	revert := &tx{world: w, t: t, id: x.revert(&pb.RevertTransactionRequest{}).RevertId}
	file := fmt.Sprintf("file %q (step 1): changed\n--- a/%[1]s\n+++ b/%[1]s\n@@ -1 +1 @@\n-three\n+one", u)
	require.Equal(t, file, revert.diffText())
	require.False(t, revert.diff().Residue[0].WouldOverwrite)
	s.on("undo", echo)
	revert.awaitStatus("COMMITTED")
	require.Contains(t, revert.diffText(), file+"\n"+`call "revert book" (step 3): done`)
}

func TestResidueSaysWhetherItsUndoWouldOverwriteAChange(t *testing.T) {
	w := private(t)
	s := w.service(t)
	s.on("before", reply(200, `{"name": "old"}`), reply(200, `{"name": "ours"}`), reply(200, `{"name": "theirs"}`))
	s.on("undo", reply(400, "try agenttx resolve --restore"))
	x := w.begin(t)
	x.ok(s.call("book", "seat"), s.call("rename", "user"), write("a.txt", "ours"))
	w.writeFile(t, "a.txt", "theirs")
	require.NoError(t, errorOf(w.api.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: x.id})))
	overwrites := map[string]bool{}
	for _, residue := range x.diff().Residue {
		overwrites[residue.ToolName] = residue.WouldOverwrite
	}
	require.Equal(t, map[string]bool{"book": false, "rename": true, "fs.write": true}, overwrites)
}
