package workflows

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

const (
	book    = `{"tool_name":"book"}`
	missing = `{"tool_name":"kv.get","arguments":{"key":"never written"}}`
)

func withID(step int, call string) string { return fmt.Sprintf(`{"step_id":%d,%s`, step, call[1:]) }

func TestAJumpUndoesNewestFirstAndAReplayRunsTheRest(t *testing.T) {
	r := newRig(t)
	r.update("step", `{"step_id":1,"tool_name":"kv.put","arguments":{"key":"pointer","value":"nowhere"}}`)
	r.update("steps", `{"step_id":2,"steps":[`+book+`,`+book+`]}`)
	failed := r.update("step", `{"step_id":4,"tool_name":"kv.get","arguments":{"key":"${steps.1.value}"}}`)
	repaired := r.update("step", `{"step_id":1,"replay":true,"tool_name":"kv.put","arguments":{"key":"pointer","value":"pointer"}}`)
	committed := r.update("commit", `{}`)
	view, err := r.run(`null`)

	require.NoError(t, err)
	require.Equal(t, `["ROLLBACK_STRATEGY_DEPENDENCY_JUMP",1,"missing_record"]`, gjson.Get(failed.text, "[strategy,next_step_id,error_category]").Raw)
	require.Equal(t, `[[2,3,4],5]`, gjson.Get(repaired.text, "[replayed.#.step_id,next_step_id]").Raw)
	require.Equal(t, `[true,4]`, gjson.Get(committed.text, "[committed,steps_committed]").Raw)
	require.Equal(t, []string{"book 2", "book 3", "cancel 3", "cancel 2", "book 2", "book 3"}, r.world)
	require.Equal(t, "COMMITTED", view.Status)
}

func TestAReplayThatAWriteHasEndedSaysSo(t *testing.T) {
	r := newRig(t)
	r.update("steps", `{"step_id":1,"steps":[{"tool_name":"kv.put","arguments":{"key":"k","value":"nowhere"}},`+book+`,
		{"tool_name":"kv.get","arguments":{"key":"${steps.1.value}"}}]}`)
	r.update("step", `{"step_id":1,"tool_name":"kv.delete","arguments":{"key":"other"}}`)
	repaired := r.update("step", `{"step_id":2,"replay":true,"tool_name":"kv.put","arguments":{"key":"k","value":"k"}}`)
	r.update("commit", `{}`)
	_, err := r.run(`{}`)

	require.NoError(t, err)
	require.Contains(t, gjson.Get(repaired.text, "message").Str, "Nothing was replayed")
	require.Equal(t, []string{"book 2", "cancel 2"}, r.world)
}

func TestARepeatRunsNothingAndAWrongStepIsRefused(t *testing.T) {
	r := newRig(t)
	first, again := r.update("step", withID(1, book)), r.update("step", withID(1, book))
	wrong, misspelt := r.update("step", withID(3, book)), r.update("rollback", `{"to_stp":1}`)
	r.update("commit", `null`)
	_, err := r.run(`{}`)

	require.NoError(t, err)
	require.Equal(t, first, again)
	require.ErrorContains(t, wrong.err, "expected step 2")
	require.ErrorContains(t, misspelt.err, `"to_stp"`)
	require.Equal(t, []string{"book 1"}, r.world)
}

func TestSignalsKeepTheirOrderAcrossNames(t *testing.T) {
	r := newRig(t)
	r.signals("step", book, "rollback", `{"to_step":1}`, "step", book, "rollback", `{}`, "commit", `{}`)
	view, err := r.run(`{}`)

	require.NoError(t, err)
	require.Equal(t, "ROLLED_BACK", view.Status)
	require.Equal(t, []string{"book 1", "cancel 1", "book 1", "cancel 1"}, r.world)
}

func TestASignallerCannotCommitHalfAPlan(t *testing.T) {
	for name, bad := range map[string][2]string{
		"a failed step":      {"step", `{"tool_name":"no.such"}`},
		"a wrong step id":    {"step", withID(7, book)},
		"a bad payload":      {"step", `"text"`},
		"an unknown field":   {"step", `{"tool":1,"tool_name":"book"}`},
		"a misspelt signal":  {"setp", book},
		"a refused rollback": {"rollback", `{"to_step":9}`},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.signals("step", book, bad[0], bad[1], "step", book, "commit", `{}`)
			stopped := r.state()
			r.signals("step", withID(2, book), "commit", `{}`)
			view, err := r.run(`{}`)

			require.NoError(t, err)
			require.Equal(t, Active, stopped.Status)
			require.Equal(t, "commit", stopped.RefusedSignals[len(stopped.RefusedSignals)-1].Signal)
			require.Equal(t, "COMMITTED", view.Status)
			require.Equal(t, []string{"book 1", "book 2"}, r.world)
		})
	}
}

func TestAPlanCommitsOrUndoesEverything(t *testing.T) {
	r := newRig(t)
	view, err := r.run(`{"commit":true,"steps":[` + book + `]}`)
	require.NoError(t, err)
	require.Equal(t, "COMMITTED", view.Status)

	r = newRig(t)
	_, err = r.run(`{"commit":true,"steps":[` + book + `,` + book + `,` + missing + `]}`)
	require.ErrorContains(t, err, "step 3 of the plan failed")
	require.Equal(t, []string{"book 1", "book 2", "cancel 2", "cancel 1"}, r.world)

	_, err = newRig(t).run(`{"policy":{"max_local_depth":17}}`)
	require.ErrorContains(t, err, "max_local_depth must be from 0 to 16")
}

func TestCancellingUndoesEverything(t *testing.T) {
	r := newRig(t)
	r.then(r.env.CancelWorkflow)
	_, err := r.run(`{"steps":[` + book + `]}`)
	require.True(t, temporal.IsCanceledError(err), err)
	require.Equal(t, []string{"book 1", "cancel 1"}, r.world)
}

func TestResidueStopsTheTransactionUntilTheUndoSucceeds(t *testing.T) {
	r := newRig(t)
	r.undoFails = 8 // the pauses between these tries add up to four minutes
	rolledBack := r.update("rollback", `{"to_step":1}`)
	refused, stopped := r.update("commit", `{}`), r.state()
	r.at *= 10
	r.update("commit", `{}`)
	view, err := r.run(`{"steps":[` + book + `]}`)

	require.NoError(t, err)
	require.Equal(t, `[false,1]`, gjson.Get(rolledBack.text, "[rolled_back,compensation_errors.#]").Raw)
	require.ErrorContains(t, refused.err, NeedsAttention)
	require.Equal(t, NeedsAttention, stopped.Status)
	require.Equal(t, "COMMITTED", view.Status)
	require.Equal(t, []string{"book 1", "cancel 1"}, r.world)
}

func TestALongHistoryHandsItsWaitingSignalsOn(t *testing.T) {
	r := newRig(t)
	r.env.SetOnActivityStartedListener(func(*activity.Info, context.Context, converter.EncodedValues) {
		r.env.SignalWorkflow("step", json.RawMessage(book))
		r.env.SignalWorkflow("commit", nil)
		r.env.SetCurrentHistoryLength(roomyEvents)
	})
	_, err := r.run(`{"steps":[` + book + `]}`)

	var next *workflow.ContinueAsNewError
	require.ErrorAs(t, err, &next)
	require.Equal(t, `[2,["step","commit"]]`, gjson.GetBytes(next.Input.Payloads[1].Data, "[next_step_id,queue.#.kind]").Raw)
}
