package e2e

import (
	"encoding/json"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (w *world) commitSteps(t *testing.T, steps ...*pb.Step) *tx {
	t.Helper()
	x := w.begin(t)
	x.ok(steps...)
	x.commit()
	return x
}

func row(tool, table string, id any) *pb.Step { return call(tool, obj{"table": table, "id": id}) }

func TestWritesArePrivateUntilCommitAndStepsSeeTheLatestCommit(t *testing.T) {
	w := shared(t)
	writer, reader, key := w.begin(t), w.begin(t), unique()
	writer.ok(put(key, "new"))
	require.Equal(t, "new", writer.ok(get(key)).Get("value").Str)
	require.Equal(t, "absent", w.committed(t, key))
	writer.commit()
	require.Equal(t, "new", reader.ok(get(key)).Get("value").Str)
	reader.commit()
}

func TestACommitConflictsWithWhatItReadLookedForListedOrWrote(t *testing.T) {
	w := shared(t)
	child := func(name string) *pb.Step {
		return call("record.insert", obj{"table": name + "_child", "id": 1, "fields": obj{"parent": "old"}, "references": obj{"parent": name}})
	}
	for what, steps := range map[string]func(name string) (mine, theirs *pb.Step){
		"read":        func(n string) (_, _ *pb.Step) { return get(n), put(n, 2) },
		"wrote":       func(n string) (_, _ *pb.Step) { return put(n, 2), put(n, 3) },
		"looked for":  func(n string) (_, _ *pb.Step) { return call("kv.delete", obj{"key": n + "/new"}), put(n+"/new", 1) },
		"listed keys": func(n string) (_, _ *pb.Step) { return call("kv.list", obj{"prefix": n}), put(n+"/new", 1) },
		"listed a gone": func(n string) (_, _ *pb.Step) {
			return call("kv.list", obj{"prefix": n}), call("kv.delete", obj{"key": n})
		},
		"listed rows": func(n string) (_, _ *pb.Step) {
			return call("record.list", obj{"table": n}), row("record.insert", n, 1)
		},
		"same row":    func(n string) (_, _ *pb.Step) { return row("record.insert", n, 1), row("record.insert", n, 1) },
		"lost parent": func(n string) (_, _ *pb.Step) { return child(n), row("record.delete", n, "old") },
		"new child":   func(n string) (_, _ *pb.Step) { return row("record.delete", n, "old"), child(n) },
	} {
		t.Run(what, func(t *testing.T) {
			name := unique()
			w.commitSteps(t, put(name, 1), row("record.insert", name, "old"))
			x, s := w.begin(t), w.service(t)
			mine, theirs := steps(name)
			x.ok(mine, s.call("book", 1), stage("mail", 1))
			w.commitSteps(t, theirs)

			_, first := x.tryCommit()
			requireCode(t, connect.CodeAborted, first, name)
			require.EqualError(t, errorOf(x.tryCommit()), first.Error())
			require.Equal(t, "FAILED", x.inspect().Status)
			require.Equal(t, []string{"do 1", "undo 1"}, s.log())
			require.Empty(t, x.outbox())
		})
	}
}

func TestAStepThatNoLongerStandsCausesNoConflict(t *testing.T) {
	w := shared(t)
	x, key := w.begin(t), unique()
	x.fails("missing_record", get(key))
	x.ok(put(key, "mine"))
	x.rollback(1)
	x.ok(call("kv.list", obj{"prefix": key + "/"}))
	w.commitSteps(t, put(key, "theirs"))
	x.commit()
	require.Equal(t, `"theirs"`, w.committed(t, key))
}

func TestRacingCommitsLoseNoUpdate(t *testing.T) {
	w := shared(t)
	key := unique()
	w.commitSteps(t, put(key, ""))
	var racers []*tx
	for range 6 {
		x := w.begin(t)
		x.ok(get(key), put(key, "${steps.1.value}x"))
		racers = append(racers, x)
	}
	var race sync.WaitGroup
	for _, x := range racers {
		race.Go(func() { _, _ = x.tryCommit() })
	}
	race.Wait()
	var statuses []string
	for _, x := range racers {
		statuses = append(statuses, x.inspect().Status)
	}
	require.ElementsMatch(t, []string{"COMMITTED", "FAILED", "FAILED", "FAILED", "FAILED", "FAILED"}, statuses)
	require.Equal(t, `"x"`, w.committed(t, key))
}

func TestReferences(t *testing.T) {
	w := shared(t)
	x := w.begin(t)
	x.ok(put(unique(), obj{"items": []any{json.Number(bigNumber), "<a&b>"}, "text": "$${steps.1.key}"}))
	for argument, want := range map[string]string{
		"${steps.1.value.items}":        `[` + bigNumber + `,"<a&b>"]`,
		"no. ${steps.1.value.items.0}!": `"no. ` + bigNumber + `!"`,
		"${steps.1.value.text}":         `"${steps.1.key}"`,
		"${HOME} ${env.E2E_TOKEN}":      `"${HOME} ${env.E2E_TOKEN}"`,
	} {
		got := x.ok(put("k", argument)).Get("value").Raw
		require.JSONEq(t, want, got)
		require.NotContains(t, got, "9007199254740992")
	}
	failure := x.fails("unresolved_reference", put("k", "${steps.1.value.items.2}"))
	require.Equal(t, "DEPENDENCY_JUMP 1 1", move(failure))
}

func TestANumberKeepsEveryDigitThroughResultsUndoAndTheOutbox(t *testing.T) {
	w := shared(t)
	x, s, key := w.begin(t), w.service(t), unique()
	require.Equal(t, bigNumber, x.ok(s.call("book", json.Number(bigNumber))).Get("id").Raw)
	x.ok(put(key, "${steps.1.id}"), stage("mail", obj{"n": "${steps.2.value}"}), s.call("book", "${steps.1.id}"))
	x.rollback(4)
	x.commit()
	require.Equal(t, []string{"undo " + bigNumber}, s.log("undo"))
	require.Equal(t, bigNumber, w.committed(t, key))
	require.Equal(t, bigNumber, gjson.Get(x.outbox()[0], "payload.n").Raw)
}

func TestTheOutboxGetsOneLineForEachKeyAfterCommit(t *testing.T) {
	w := shared(t)
	x := w.begin(t)
	keyed := func(key string) *pb.Step {
		return &pb.Step{ToolName: "effect.stage", ArgumentsJson: `{"channel": "mail", "idempotency_key": "` + key + `", "payload": {` + "\n" + `"text": "a\nb"}}`}
	}
	x.ok(keyed("undone"))
	x.rollback(1)
	require.JSONEq(t, `{"staged": true, "channel": "mail", "idempotency_key": "once"}`, x.ok(keyed("once"), keyed("once")).Raw)
	made := x.ok(stage("chat", nil)).Get("idempotency_key").Str
	x.ok(keyed("undone"))
	require.Empty(t, x.outbox())

	require.EqualValues(t, 3, x.commit().EffectsDispatched)
	lines := x.outbox()
	require.Len(t, lines, 3)
	require.JSONEq(t, text(obj{"transaction_id": x.id, "step_id": 1, "channel": "mail", "payload": obj{"text": "a\nb"}, "idempotency_key": "once"}), lines[0])
	require.Equal(t, made, gjson.Get(lines[1], "idempotency_key").Str)
	require.Equal(t, "undone", gjson.Get(lines[2], "idempotency_key").Str)
}
