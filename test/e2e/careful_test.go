package e2e

import (
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (x *tx) carefulRequest(step *pb.Step) *pb.ExecuteStepRequest {
	request := x.request(step)
	request.Careful = true
	return request
}

func (x *tx) careful(step *pb.Step) *pb.ExecuteStepResponse {
	x.t.Helper()
	return x.send(x.carefulRequest(step))
}

func (x *tx) commitCarefully() error {
	return errorOf(x.api.CommitTransaction(x.t.Context(), &pb.CommitTransactionRequest{TransactionId: x.id, Careful: true}))
}

func TestACarefulFailureOffersWhatItDoesNotUndo(t *testing.T) {
	w := shared(t)
	x, s, name := w.begin(t), w.service(t), unique()
	x.ok(put("picked", "cus-404"), write(name, "draft"), s.call("book", "b-1"))

	proven := x.careful(invoice("${steps.1.value}"))
	require.Equal(t, "NONE 4 4", move(proven))
	require.False(t, proven.CauseIsGuess)
	requireSame(t, &pb.Offer{Replaces: 1, Writes: []*pb.UndoneStep{
		{StepId: 2, ToolName: "fs.write", Subject: name}, {StepId: 3, ToolName: "book", Subject: "b-1"},
	}}, proven.Offer)

	guessed := x.careful(invoice("cus-404"))
	require.Equal(t, `Step 4 (record.insert) failed. `+customerHint+`
A guess at the cause: customer_id may have been copied from step 1 (kv.put "picked").
No other step was undone.
Next: correct this call, or send any other, as step 4.
Only if step 1 itself was wrong, send the corrected call with replaces: 1. Then steps 2 to 4 run again; add update_copies to put its new values where the old are typed in. `+
		`That undoes and repeats step 2 (fs.write "`+name+`"), step 3 (book "b-1").`, guessed.Message)

	for range 40 {
		require.Equal(t, "NONE 4 4", move(x.careful(invoice("nobody"))))
	}
	missed := x.careful(get("${steps.1.value}"))
	require.True(t, missed.Reported)
	require.Nil(t, missed.Offer)
	require.NoError(t, x.commitCarefully())
	require.Equal(t, []string{"do b-1"}, s.log())
	require.Equal(t, "draft", w.file(t, name))
}

func TestAGuessTakesBackNoOutsideWrite(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	x.ok(put("picked", "cus-404"), s.call("book", 1))
	require.Equal(t, "LOCAL_BACKTRACK 3 3", move(x.step(invoice("cus-404"))))
	for range 4 {
		require.Equal(t, "LOCAL_BACKTRACK 3 3", move(x.step(get(unique()))))
	}
	require.Empty(t, s.log("undo"))

	insists := invoice("cus-404")
	insists.OnFailure = "rewind"
	require.Equal(t, "DEPENDENCY_JUMP 1 1", move(x.careful(insists)))
	require.Equal(t, []string{"undo 1"}, s.log("undo"))
}

func TestAWriteInTheSameBatchCounts(t *testing.T) {
	w := shared(t)
	x, name := w.begin(t), unique()
	batch := x.batch(put("picked", "cus-404"), write(name, "x"), put("a", 1), invoice("cus-404"))
	require.Equal(t, "LOCAL_BACKTRACK 4 4", move(batch.Results[3]))
	require.Equal(t, "x", w.file(t, name))
}

func TestACarefulCommitRefusesHalfTheWork(t *testing.T) {
	w := shared(t)
	jumped := func() *tx {
		x := w.begin(t)
		x.ok(put(unique(), "debit"), put("payee", "cus-404"))
		require.Equal(t, "DEPENDENCY_JUMP 2 2", move(x.careful(invoice("${steps.2.value}"))))
		return x
	}
	x := jumped()
	x.ok(call("kv.list", obj{"prefix": unique()}))
	err := x.commitCarefully()
	requireCode(t, connect.CodeFailedPrecondition, err, `step 2 (kv.put "payee") was undone`, "roll back to step 3")
	require.Equal(t, errinfo.Info{Reason: errinfo.StepsMissing, NextStep: 3}, errinfo.Of(err))
	requireFailure(t, "FAILED_PRECONDITION", errorOf(w.workflow(t, x.id).sendUpdate("commit")()), "work is missing")
	x.rollback(3)
	require.NoError(t, x.commitCarefully())

	x = jumped()
	x.ok(put(unique(), "credit"))
	require.NoError(t, x.commitCarefully())
	require.EqualValues(t, 1, jumped().commit().StepsCommitted, "the original server's loop commits what stands")
}

func TestTextStaysText(t *testing.T) {
	w := shared(t)
	x := w.begin(t)
	x.ok(put("price", 12))
	require.Equal(t, "$12 ${steps.length}", x.ok(put("a", "$$${steps.1.value} ${steps.length}")).Get("value").Str)

	const address = "${steps.1.value} $${steps.1.value} Elm Road"
	literal := x.request(put("a", address))
	literal.Literal = true
	require.JSONEq(t, text(obj{"key": "a", "value": address}), x.send(literal).OutputJson)
	replayed := x.replace(1, put("price", 13)).Replayed
	require.JSONEq(t, text(obj{"key": "a", "value": address}), replayed[1].OutputJson)
}
