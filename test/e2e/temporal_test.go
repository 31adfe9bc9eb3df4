package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/temporal"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestUpdatesReturnTheAPIsReplies(t *testing.T) {
	w := shared(t)
	f, key := w.startWorkflow(t, obj{"agent_id": "a", "policy": obj{"max_local_depth": 1}}), unique()
	first := f.update("step", plain(put(key, "c-404"), "step_id", 1))
	require.JSONEq(t, `["STEP_STATUS_SUCCESS", "ROLLBACK_STRATEGY_NONE", 2]`, first.Get("[status,strategy,next_step_id]").Raw)
	require.JSONEq(t, first.Raw, f.update("step", plain(put(key, "c-404"), "step_id", 1)).Raw)
	requireFailure(t, "FAILED_PRECONDITION", errorOf(f.sendUpdate("step", plain(put(key, 1), "step_id", 3))()), "expected step 2")

	failure := f.update("step", plain(invoice("${steps.1.value}"), "step_id", 2))
	require.JSONEq(t, text([]any{"ROLLBACK_STRATEGY_DEPENDENCY_JUMP", 1, customerHint}), failure.Get("[strategy,rollback_to_step,clean_hint]").Raw)
	state := f.query()
	require.JSONEq(t, text([]any{"ACTIVE", 1, []string{customerHint}}), state.Get("[status,next_step_id,constraints]").Raw)
	require.JSONEq(t, failure.Raw, state.Get("last_step_reply").Raw)

	batch := f.update("steps", obj{"step_id": 1, "steps": []obj{plain(put(key, json.Number(bigNumber))), plain(put(key, "${steps.1.value}")), {"tool_name": "kv.list"}}})
	require.Equal(t, bigNumber, gjson.Get(batch.Get("results.1.output_json").Str, "value").Raw)
	require.JSONEq(t, `[true, 3]`, f.update("rollback", obj{"to_step": 3}).Get("[rolled_back,next_step_id]").Raw)
	require.JSONEq(t, `[true, 2]`, f.update("commit").Get("[committed,steps_committed]").Raw)
	f.requireEnds("COMMITTED")
	require.Equal(t, "COMMITTED", f.query().Get("status").Str)
	require.Equal(t, bigNumber, w.committed(t, key))
}

func TestATransactionBegunOneWayGoesOnTheOther(t *testing.T) {
	w := shared(t)
	for _, f := range []*flow{w.startWorkflow(t), w.workflow(t, w.begin(t).id)} {
		s := w.service(t)
		f.ok(s.call("book", 1))
		require.EqualValues(t, 2, f.update("step", plain(s.call("book", 1), "step_id", 1)).Get("next_step_id").Int(), "it is a repeat")
		f.update("step", plain(s.call("book", 2), "call_id", "named"))
		f.send(f.named("named", s.call("book", 2)))
		f.signal("step", plain(s.call("book", 3)))
		f.next = 4
		f.ok(s.call("book", 4))
		require.EqualValues(t, 4, f.update("commit").Get("steps_committed").Int())
		require.EqualValues(t, 4, f.commit().StepsCommitted)
		require.Equal(t, []string{"do 1", "do 2", "do 3", "do 4"}, s.log())
	}
}

func TestAnUpdateOmitsAnOutputOver256KiB(t *testing.T) {
	w := shared(t)
	fits := padded(256*kib, `{"id":1,"pad":"%s"}`)
	f, s := w.startWorkflow(t), w.service(t).on("do", reply(200, fits), reply(200, padded(256*kib+1, `{"id":1,"pad":"%s"}`)))
	require.True(t, f.update("step", plain(s.call("look", 1))).Get("output_json").Str == fits)
	require.JSONEq(t, `{"omitted_bytes": 262145}`, f.update("step", plain(s.call("look", 2))).Get("output_json").Str)
}

func TestAMisspeltFieldIsRefusedByName(t *testing.T) {
	w := shared(t)
	f := w.startWorkflow(t)
	for _, c := range []struct{ update, input, word string }{
		{"step", `{"step_id": 1, "tool_name": "kv.put", "argument": {}}`, "argument"},
		{"step", `{"step_id": 1, "toolName": "kv.put"}`, "toolName"},
		{"step", `{"step_id": 1, "tool_name": "kv.put", "arguments_json": "{}"}`, "arguments_json"},
		{"step", `{"step_id": -1, "tool_name": "kv.put"}`, "step_id"},
		{"step", `{"step_id": 1, "tool_name": "kv.list", "to_step": 1}`, "to_step"},
		{"steps", `{"step_id": 1, "steps": [{"tool_name": "kv.put", "args": {}}]}`, "args"},
		{"rollback", `{"step_id": 1}`, "step_id"},
		{"rollback", `{"toStep": 1}`, "toStep"},
		{"rollback", `1`, "object"},
		{"commit", `{"transaction_id": "another"}`, "transaction_id"},
	} {
		requireFailure(t, "INVALID_ARGUMENT", errorOf(f.sendUpdate(c.update, json.RawMessage(c.input))()), c.word)
	}
	require.Equal(t, "ACTIVE", f.state().Status)
	require.Empty(t, f.story())

	for word, input := range map[string]string{
		"comit": `{"steps": [{"tool_name": "kv.list"}], "comit": true}`, "max_depth": `{"policy": {"max_depth": 1}}`,
		"max_local_depth": `{"policy": {"max_local_depth": 17}}`, "tool_name": `{"steps": [{"arguments": {}}]}`,
	} {
		requireFailure(t, "INVALID_ARGUMENT", errorOf(w.startWorkflow(t, json.RawMessage(input)).result()), word)
	}
}

// busy starts a workflow whose first step waits until finish is called, so that what is sent meanwhile queues.
func (w *world) busy(t *testing.T, s *service, then answer) (f *flow, finish func()) {
	held, finish := gate(t, then)
	f = w.startWorkflow(t, obj{"steps": []obj{plain(s.on("do", held, echo).call("book", 1))}})
	s.await(t, "do", 1)
	return f, finish
}

func TestSignalsAndUpdatesKeepTheirOrderAcrossNames(t *testing.T) {
	w := shared(t)
	s := w.service(t)
	f, finish := w.busy(t, s, echo)
	f.signal("steps", obj{"steps": []obj{plain(s.call("book", 2)), plain(s.call("book", 3))}})
	f.signal("rollback", obj{"to_step": 3})
	f.signal("step", plain(s.call("book", 4)))
	f.signal("step", plain(s.call("book", 4)))
	f.signal("rollback", nil)
	commit := f.sendUpdate("commit")
	f.signal("commit", nil)
	require.Equal(t, "EXECUTING", f.query().Get("status").Str)
	finish()
	requireFailure(t, "NOT_FOUND", errorOf(commit()), "ROLLED_BACK")
	f.requireEnds("ROLLED_BACK")
	require.Equal(t, []string{"do 1", "do 2", "do 3", "undo 3", "do 4", "do 4", "undo 4", "undo 4", "undo 2", "undo 1"}, s.log())
}

func TestASignallerNeverCommitsHalfAPlan(t *testing.T) {
	w := shared(t)
	for name, c := range map[string]struct {
		signal  string
		input   any
		refused int
	}{
		"a failed step":   {"step", plain(call("no.such.tool", nil)), 2},
		"a reported one":  {"step", plain(get(unique()), "on_failure", "report"), 2},
		"a wrong step id": {"step", plain(put("k", 1), "step_id", 7), 3},
		"a misspelt name": {"stepp", plain(put("k", 1)), 3},
		"a bad field":     {"step", obj{"tool": "kv.put"}, 3},
		"not JSON":        {"step", []byte("\xff{"), 3},
		"no input":        {"step", nil, 3},
		"a bad rollback":  {"rollback", obj{"to_step": 7}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			f, key := w.startWorkflow(t), unique()
			f.signal("step", plain(put(key, "first")))
			f.signal(c.signal, c.input)
			f.signal("step", plain(put(key, "blind")))
			f.signal("commit", nil)
			state := f.awaitRefused(c.refused)
			require.JSONEq(t, `["ACTIVE", 2]`, state.Get("[status,next_step_id]").Raw)
			last := state.Get("refused_signals").Array()[c.refused-1]
			require.Equal(t, "commit", last.Get("signal").Str)
			require.NotEmpty(t, last.Get("reason").Str)

			f.signal("step", plain(put(key, "repaired"), "step_id", 2))
			f.signal("commit", nil)
			f.requireEnds("COMMITTED")
			require.Equal(t, `"repaired"`, w.committed(t, key))
		})
	}
}

func TestACommitUpdateBehindAFailureIsRefused(t *testing.T) {
	w := shared(t)
	f, finish := w.busy(t, w.service(t), reply(400, "no"))
	commit := f.sendUpdate("commit")
	finish()
	requireFailure(t, "FAILED_PRECONDITION", errorOf(commit()))
	_, err := f.sendUpdate("commit")()
	require.ErrorContains(t, err, "a step of the plan or of a signal failed")
	f.update("rollback", obj{"to_step": 1})
	require.True(t, f.update("commit").Get("committed").Bool())
}

func TestAPlanAsStartInput(t *testing.T) {
	w := shared(t)
	s, key := w.service(t), unique()
	steps := []obj{plain(s.call("book", 1)), plain(stage("mail", 1))}
	for i := range 1100 { // more than one batch
		steps = append(steps, plain(put(key, i)))
	}
	saga := w.startWorkflow(t, obj{"steps": steps, "commit": true})
	saga.requireEnds("COMMITTED")
	require.Equal(t, "1099", w.committed(t, key))
	require.Len(t, saga.outbox(), 1)

	saga = w.startWorkflow(t, obj{"steps": append(steps, plain(invoice("c-404")), plain(s.call("book", "never"))), "commit": true})
	requireFailure(t, "FAILED", errorOf(saga.result()), customerHint)
	require.Equal(t, "FAILED", saga.inspect().Status)
	require.Equal(t, []string{"do 1", "do 1", "undo 1"}, s.log())
	require.Empty(t, saga.outbox())

	open := w.startWorkflow(t, obj{"steps": steps[:2]})
	open.next = 3
	open.ok(put(unique(), 1))
	require.EqualValues(t, 3, open.commit().StepsCommitted)
}

func TestCancellingWaitsForTheStepInProgressAndUndoesEverything(t *testing.T) {
	w := shared(t)
	s := w.service(t)
	f, finish := w.busy(t, s, echo)
	f.signal("step", plain(s.call("book", 2)))
	commit := f.sendUpdate("commit")
	f.cancel()
	f.query()
	finish()
	require.True(t, temporal.IsCanceledError(errorOf(f.result())))
	requireFailure(t, "NOT_FOUND", errorOf(commit()), "cancelled")
	require.Equal(t, []string{"do 1", "undo 1"}, s.log())
	requireCode(t, connect.CodeNotFound, errorOf(f.tryState()), "ROLLED_BACK", "cancelled")
}

func TestAWorkflowOnAUsedIDFailsBeforeAnyStep(t *testing.T) {
	w := shared(t)
	s := w.service(t)
	plan := obj{"steps": []obj{plain(s.call("book", 1))}, "commit": true}
	f := w.startWorkflow(t, plan)
	f.requireEnds("COMMITTED")
	require.ErrorContains(t, errorOf(f.start(plan).result()), "used before")
	require.Len(t, s.log(), 1)
	require.Equal(t, "COMMITTED", f.inspect().Status)
	requireCode(t, connect.CodeAlreadyExists, errorOf(w.api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: f.id})), "COMMITTED")
}

func TestUpdatesAndSignalsRunOnceEachAcrossContinueAsNew(t *testing.T) {
	w := shared(t)
	f := w.startWorkflow(t)
	// Large contexts fill a run's history in a few dozen calls.
	context, runs, sent := strings.Repeat("x", 30*kib), map[string]bool{}, 0
	next := func() obj {
		sent++
		return plain(put("k", sent), "raw_context", context)
	}
	for len(runs) < max(nodetest.Scale(30), 4) {
		f.signal("step", next())
		f.signal("steps", obj{"steps": []obj{next(), next()}})
		first := f.sendUpdate("step", next())
		f.signal("step", next())
		last := f.update("step", next())
		require.EqualValues(t, sent, last.Get("step_id").Int())
		require.NoError(t, errorOf(first()))
		runs[f.runID()] = true
	}
	steps := 0
	for _, page := range f.pages(0) {
		for _, step := range page.Steps {
			steps++
			require.Equal(t, fmt.Sprint(steps), gjson.Get(step.OutputJson, "value").Raw)
		}
	}
	require.Equal(t, sent, steps)
}

func TestACallIDDoesNotLetASignalPastAFailure(t *testing.T) {
	w := shared(t)
	f, s := w.startWorkflow(t), w.service(t)
	f.signal("step", plain(s.call("book", 1), "call_id", "a"))
	f.signal("step", plain(get(unique()), "call_id", "b"))
	f.signal("step", plain(s.call("book", 3), "call_id", "c"))
	f.signal("commit", nil)
	f.signal("rollback", nil)
	f.requireEnds("ROLLED_BACK")
	require.Equal(t, []string{"do 1", "undo 1"}, s.log())
}

func TestTheLargestArgumentsPassThroughTemporal(t *testing.T) {
	w := shared(t)
	step := func(size int) obj {
		return plain(&pb.Step{ToolName: "kv.put", ArgumentsJson: padded(size, `{"key":"k","value":"%s"}`)})
	}
	f := w.startWorkflow(t, obj{"steps": []obj{step(mib)}})
	f.signal("step", step(mib))
	require.EqualValues(t, 4, f.update("step", step(mib)).Get("next_step_id").Int())
	requireFailure(t, "INVALID_ARGUMENT", errorOf(f.sendUpdate("step", step(mib+1))()), "limit")
}
