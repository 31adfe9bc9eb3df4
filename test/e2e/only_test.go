package e2e

import (
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (x *tx) tryUndoOnly(step uint32) (*pb.RollbackTransactionResponse, error) {
	return x.api.RollbackTransaction(x.t.Context(), &pb.RollbackTransactionRequest{TransactionId: x.id, OnlyStep: step})
}

func (x *tx) undoOnly(step uint32) {
	x.t.Helper()
	reply, err := x.tryUndoOnly(step)
	require.NoError(x.t, err)
	require.True(x.t, reply.RolledBack)
	require.Equal(x.t, x.next, reply.NextStepId)
}

// capture changes a file from outside, as a command does, and makes a step of that.
func (x *tx) capture(path, contents string) {
	x.t.Helper()
	request := &pb.CaptureFilesRequest{TransactionId: x.id, CaptureId: unique(), Path: path}
	require.NoError(x.t, errorOf(x.api.CaptureFiles(x.t.Context(), request)))
	x.writeFile(x.t, path, contents)
	request.End = true
	require.NoError(x.t, errorOf(x.api.CaptureFiles(x.t.Context(), request)))
	x.next++
}

func TestUndoingOneStepKeepsTheLaterOnes(t *testing.T) {
	w := private(t)
	x, s := w.begin(t), w.service(t)
	x.ok(put("trip", "old"), s.call("book", "hotel-17"), put("trip", "new"), stage("mail", 1), write("a.txt", "a"), s.call("book", "car-42"))
	for _, step := range []uint32{2, 2, 3, 4, 5} {
		x.undoOnly(step)
	}
	w.start()
	require.Equal(t, []string{"do hotel-17", "do car-42", "undo hotel-17"}, s.log())
	require.Equal(t, []string{"1 kv.put COMPLETED", "2 book UNDONE", "3 kv.put UNDONE", "4 effect.stage UNDONE", "5 fs.write UNDONE", "6 book COMPLETED"}, x.story())
	require.Len(t, x.state().Context, 2)
	require.Contains(t, x.fails("unresolved_reference", put("k", "${steps.2}")).CleanHint, "has been undone")
	require.Equal(t, "car-42", x.ok(put("car", "${steps.6.id}")).Get("value").String())
	require.EqualValues(t, 3, x.commit().StepsCommitted)
	require.Equal(t, []string{`"old"`, "absent"}, []string{w.committed(t, "trip"), w.file(t, "a.txt")})
	require.Empty(t, x.outbox())
}

func TestAStepThatOthersDependOnIsNotUndoneAlone(t *testing.T) {
	w := shared(t)
	s, u := w.service(t), unique()
	s.on("do", reply(200, `{"id": "BK-7731", "number": {"id": 88412}, "user": "mia_li_3668", "seats": 2}`)).on("before", reply(200, `{"name": "a"}`))
	book := call("book", obj{"at": s.name, "id": "mia_li_3668"})
	keyed := call("effect.stage", obj{"channel": "mail", "idempotency_key": "welcome"})
	for want, steps := range map[string][2]*pb.Step{
		"refers to it":          {book, put(u, "${steps.1.seats}")},
		`"BK-7731" typed in`:    {book, put(u, "Booked as BK-7731.")},
		`"88412" typed in`:      {book, put(u, obj{"number_id": 88412})},
		") used what it wrote":  {put(u, 1), get(u)},
		"it wrote":              {write(u+"1", "a"), call("fs.read", obj{"path": u + "1"})},
		"what it wrote":         {keyed, keyed},
		"used the same key":     {put(u, 1), put(u, 2)},
		"the same file":         {write(u+"2", "a"), write(u+"2", "b")},
		"changed the same thin": {s.call("rename", "x"), s.call("rename", "x")},
		"It cannot be undone":   {s.call("shred", 1), put(u, 1)},
	} {
		x := w.begin(t)
		x.ok(steps[0], steps[1])
		requireCode(t, connect.CodeFailedPrecondition, errorOf(x.tryUndoOnly(1)), want)
		require.Len(t, x.state().Context, 2)
	}

	x := w.begin(t)
	x.ok(book, put(u, obj{"user": "mia_li_3668", "seats": 2}), put(u+"ref", "${steps.1.id}"))
	requireCode(t, connect.CodeInvalidArgument, errorOf(x.tryUndoOnly(4)), "does not stand")
	x.undoOnly(3)
	x.undoOnly(1) // it only repeated the user, and a 2 is no id
}

func TestAReplayPassesOverAStepThatWasUndoneAlone(t *testing.T) {
	w := shared(t)
	x, s, u := w.begin(t), w.service(t), unique()
	x.ok(put(u, "first"), s.call("book", "hotel-17"), put(u+"copy", "${steps.1.value}"))
	byModel := x.named(unique(), call("undo_step", obj{"step": "2"}))
	byModel.ModelCallId = new("call_1")
	require.Contains(t, x.send(byModel).Message, "Step 2 (book")

	replacing := x.request(put(u, "second"))
	replacing.Replaces = 1
	replaced := x.send(replacing)
	require.EqualValues(t, 4, replaced.NextStepId)
	require.Equal(t, []string{"do hotel-17", "undo hotel-17"}, s.log())
	require.EqualValues(t, 2, x.commit().StepsCommitted)
	require.Equal(t, `"second"`, w.committed(t, u+"copy"))
}

func TestAnySortOfLaterWriteOfAFileKeepsAStepFromBeingUndoneAlone(t *testing.T) {
	w := shared(t)
	for name, steps := range map[string]func(x *tx, file string){
		"a command": func(x *tx, file string) { x.capture(file, "a"); x.ok(write(file, "b")) },
		"a move": func(x *tx, file string) {
			w.writeFile(x.t, file+".old", "a")
			x.ok(call("fs.move", obj{"path": file + ".old", "to": file}), write(file, "b"))
		},
		"a held write": func(x *tx, file string) {
			x.ok(write(file, "a"), w.service(x.t).refund("large", 101), call("fs.edit", obj{"path": file, "old": "a", "new": "b"}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			x := w.begin(t)
			steps(x, unique())
			requireCode(t, connect.CodeFailedPrecondition, errorOf(x.tryUndoOnly(1)), "the same file")
		})
	}
}
