package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestWorkThatMayLandLateIsUndoneTwice(t *testing.T) {
	w := shared(t)
	for status, undos := range map[int]int{202: 2, 502: 2, 504: 2, 500: 1, 200: 1} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			t.Parallel()
			x, s := w.begin(t), w.service(t).on("do", reply(status, ""))
			x.step(s.call("hold.idempotent", 1))
			x.rollback(0)
			x.awaitStatus("ROLLED_BACK")
			require.Len(t, s.requests("undo"), undos)
			require.Len(t, s.keys("undo"), undos, "under its first key the service would only repeat its answer")
		})
	}
}

func TestAcceptedWorkThatItsUndoFindsByIDIsStopped(t *testing.T) {
	w := shared(t)
	for status, done := range map[int]bool{200: true, 404: false} {
		x := w.begin(t)
		x.ok(w.service(t).on("do", reply(202, `{"id":1}`)).on("undo", reply(status, "")).call("book", 1))
		require.Equal(t, done, x.rollback(0).RolledBack)
	}
}

func TestALateTryWhoseUndoMustKeepItsKeyStaysResidue(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t).on("do", reply(504, ""))
	x.step(s.call("set.idempotent", 1))
	require.False(t, x.rollback(0).RolledBack)
	require.True(t, x.inspect().Residue[0].NeedsPerson)
	require.Len(t, s.requests("undo"), 1)
}

func TestAnUndoThatFindsNothingIsDoneOnlyIfItMayHaveWorked(t *testing.T) {
	w := shared(t)
	for name, c := range map[string]struct {
		undo []answer
		done bool
	}{
		"at once":          {[]answer{reply(404, "")}, false},
		"after a 429":      {[]answer{reply(429, ""), reply(404, "")}, false},
		"after a lost one": {[]answer{drop, reply(404, "")}, true},
		"in a later round": {[]answer{reply(500, ""), reply(400, ""), reply(404, "")}, true},
		"after a refusal":  {[]answer{reply(400, ""), reply(404, "")}, false},
	} {
		x := w.begin(t)
		x.ok(w.service(t).on("undo", c.undo...).call("book", 1))
		atOnce := x.rollback(0).RolledBack
		require.Equal(t, c.done, atOnce || x.rollback(0).RolledBack, name)
	}
}

func TestAnUndoThatTheNodeDiedInMayHaveWorked(t *testing.T) {
	w := private(t)
	x, s := w.begin(t), w.service(t).on("undo", hang, reply(404, ""))
	x.ok(s.call("book.idempotent", 1))
	enqueue(x, x.api.RollbackTransaction, &pb.RollbackTransactionRequest{TransactionId: x.id})
	s.await(t, "undo", 1)
	w.start()
	x.awaitStatus("ROLLED_BACK")
	require.Len(t, s.keys("undo"), 1)
}

func TestAnUndoGetsANewKeyOnlyAfterADefiniteRefusal(t *testing.T) {
	w := shared(t)
	for keys, first := range map[int]answer{2: reply(429, ""), 1: reply(500, "")} {
		x, s := w.begin(t), w.service(t).on("undo", first, reply(400, "no funds"), echo)
		x.ok(s.call("book.idempotent", 1))
		require.False(t, x.rollback(0).RolledBack)
		x.awaitStatus("ROLLED_BACK")
		require.Len(t, s.keys("undo"), keys)
	}
}

// document is a thing at a service. Each write merges into it, and stamps it with a new version.
type document struct {
	*service
	mu     sync.Mutex
	fields obj
	writes int
}

func (w *world) document(t *testing.T) *document {
	d := &document{service: w.service(t), fields: obj{"name": "Ada", "city": "Oslo"}}
	read := func(w http.ResponseWriter, r *http.Request, request received) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.fields == nil {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		_ = json.NewEncoder(w).Encode(d.fields)
	}
	d.on("before", read).on("do", d.write).on("undo", d.write)
	return d
}

func (d *document) write(_ http.ResponseWriter, _ *http.Request, request received) {
	var change obj
	_ = json.Unmarshal([]byte(request.body), &change)
	delete(change, "at")
	delete(change, "id")
	d.set(change)
}

func (d *document) set(change obj) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writes++
	fields := obj{}
	maps.Copy(fields, d.fields)
	maps.Copy(fields, change)
	fields["version"], d.fields = d.writes, fields
	if change["delete"] != nil {
		d.fields = nil
	}
}

func (d *document) name() any {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.fields["name"]
}

func (d *document) change(tool, field string, value any) *pb.Step {
	return call(tool, obj{"at": d.service.name, "id": 1, field: value})
}

func TestAnUndoErasesNoLaterChange(t *testing.T) {
	w := shared(t)
	for name, c := range map[string]struct {
		later obj
		want  any
		done  bool
		undos int
	}{
		"none":              {nil, "Ada", true, 1},
		"of another field":  {obj{"city": "Rome"}, "Ada", true, 1},
		"of the same field": {obj{"name": "Eve"}, "Eve", false, 0},
		"that deleted it":   {obj{"delete": true}, nil, false, 0},
		"that put it back":  {obj{"name": "Ada"}, "Ada", true, 0},
	} {
		x, d := w.begin(t), w.document(t)
		x.ok(d.change("rename", "name", "Bo"))
		if c.later != nil {
			d.set(c.later)
		}
		require.Equal(t, c.done, x.rollback(0).RolledBack, name)
		require.Equal(t, c.want, d.name(), name)
		require.Len(t, d.requests("undo"), c.undos, name)
		if !c.done {
			require.Contains(t, x.inspect().Residue[0].Problem, "someone else has changed it")
			require.EqualValues(t, 1, x.resolve(&pb.ResolveTransactionRequest{Restore: true}).Resolved)
			require.Equal(t, "Ada", d.name())
		}
	}
}

func TestOrdinaryUndosOfOneThingRaiseNoAlarm(t *testing.T) {
	w := shared(t)
	x, d := w.begin(t), w.document(t)
	x.ok(d.change("put", "name", "Bo"), d.change("put", "name", "Cy"), d.change("put", "city", "Rome"), d.change("put", "delete", true))
	require.Empty(t, x.rollback(0).CompensationErrors)
	require.Equal(t, "Ada", d.name())
}

func TestAStepInDoubtIsUndoneOnlyWhereItExplainsTheChange(t *testing.T) {
	w := shared(t)
	for left, want := range map[string]string{"Bo": "Ada", "Eve": "Eve"} {
		x, d := w.begin(t), w.document(t)
		d.on("do", func(w http.ResponseWriter, _ *http.Request, _ received) {
			d.set(obj{"name": left})
			w.WriteHeader(http.StatusInternalServerError)
		})
		require.Equal(t, left != want, len(x.step(d.change("rename", "name", "Bo")).CompensationErrors) == 0)
		require.Equal(t, want, d.name())
	}
}

func TestAnUndoWaitsWhileItCannotRead(t *testing.T) {
	w := shared(t)
	x, d := w.begin(t), w.document(t)
	x.ok(d.change("rename", "name", "Bo"))
	d.on("before", reply(403, "no"))
	require.Contains(t, x.rollback(0).CompensationErrors[0], "cannot be read")
	require.Empty(t, d.requests("undo"))
	d.on("before", reply(200, `{"name":"Bo"}`))
	x.awaitStatus("ROLLED_BACK")
}

func TestNoWriteSavesAMarker(t *testing.T) {
	w := shared(t)
	x, s, name := w.begin(t), w.service(t).on("do", reply(200, "token="+token), echo), unique()
	require.Equal(t, "token=[env:E2E_TOKEN]", x.ok(s.call("look", 1)).Get("text").Str)
	for _, saving := range []*pb.Step{
		write(name, "${steps.1.text}"), put(name, obj{"${steps.1.text}": 1, "a": []any{"${steps.1.text}"}}), s.call("book", "[env:E2E_TOKEN:=]"), stage("mail", "[env:E2E_TOKEN]"),
		{ToolName: "kv.put", ArgumentsJson: `{"key":"a","value":{"\u005benv:E2E_TOKEN]":1}}`},
	} {
		reply := x.careful(saving)
		require.Contains(t, reply.CleanHint, "only stands for a hidden value")
		require.EqualValues(t, 2, reply.NextStepId)
	}
	require.Equal(t, "absent", w.file(t, name))
	x.ok(s.call("look", "${steps.1.text}"), write(name, "[env:OTHER]"))
}

func TestAnUndoRestoresAbsenceOrSaysThatItCannot(t *testing.T) {
	w := shared(t)
	for _, takesNull := range []bool{true, false} {
		x, d := w.begin(t), w.document(t)
		delete(d.fields, "name")
		if !takesNull {
			d.on("undo", reply(200, ""))
		}
		x.ok(d.change("rename", "name", "Bo"))
		require.Equal(t, takesNull, x.rollback(0).RolledBack)
		require.Equal(t, takesNull, d.name() == nil)
	}
}

func TestTheReplySaysThatAStepInDoubtWasUndone(t *testing.T) {
	w := shared(t)
	for status, said := range map[int]bool{500: true, 400: false} {
		message := w.begin(t).step(w.service(t).on("do", reply(status, "")).call("hold", 1)).Message
		require.Equal(t, said, strings.Contains(message, "may have happened all the same, so it was undone"), message)
	}
}

func TestADroppedEffectDoesNotLookSent(t *testing.T) {
	w := shared(t)
	x := w.beginWith(t, &pb.BeginTransactionRequest{AgentId: unique()})
	x.ok(w.service(t).on("do", reply(400, "no")).call("notify", 1))
	x.commit()
	x.resolve(&pb.ResolveTransactionRequest{Drop: true})
	story := x.inspect()
	require.Equal(t, "notify", story.Dropped[0].Name)
	listed, err := w.api.ListTransactions(t.Context(), &pb.ListTransactionsRequest{AgentId: story.AgentId})
	require.NoError(t, err)
	require.EqualValues(t, 1, listed.Transactions[0].Dropped)
}

func TestAnUndoThatWasOnlyAcceptedIsNotDone(t *testing.T) {
	w := shared(t)
	x, d := w.begin(t), w.document(t)
	x.ok(d.change("rename", "name", "Bo"))
	d.on("undo", reply(202, ""))
	require.Contains(t, x.rollback(0).CompensationErrors[0], "has accepted its undo")
	require.Len(t, d.requests("undo"), 1)
}

func TestARestoreThatChangesNothingIsNotReportedAsOne(t *testing.T) {
	w := shared(t)
	x, d := w.begin(t), w.document(t)
	x.ok(d.change("rename", "name", "Bo"))
	d.on("undo", reply(200, ""))
	d.set(obj{"name": "Eve"})
	x.rollback(0)
	restored := x.resolve(&pb.ResolveTransactionRequest{Restore: true})
	require.Zero(t, restored.Resolved)
	require.Equal(t, "NEEDS_ATTENTION", restored.Status)
}
