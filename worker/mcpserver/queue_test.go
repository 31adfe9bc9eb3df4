package mcpserver_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var pay = step("pay", `{"to":"a","amount":5}`)

func TestOrder(t *testing.T) {
	w := newWorld(t)

	w.overBoth(t, "calls sent at once", func(t *testing.T, tx transaction) {
		var ids []int
		var want, got []int64
		for i := range 25 {
			ids, want = append(ids, tx.start("run_step", put(fmt.Sprint(i)))), append(want, int64(i+1))
		}
		for _, id := range ids {
			got = append(got, tx.reply(id).Get("step_id").Int())
		}
		// Requests over HTTP race each other to the server.
		if assert.ElementsMatch(t, want, got); tx.process != nil {
			assert.Equal(t, want, got)
		}
	})

	t.Run("nothing runs behind a failure", func(t *testing.T) {
		tx := w.stdio(t).begin()
		tx.must("run_step", put("a"))
		failing := tx.start("run_step", pay)
		behind := []int{tx.start("run_step", put("b")), tx.start("run_steps", `"steps":[{`+put("c")+`}]`), tx.start("commit_transaction", "")}
		tx.sync()
		w.shop.next() <- http.StatusBadRequest
		assert.Equal(t, "ROLLBACK_TRIGGERED", tx.reply(failing).Get("status").Str)
		for _, id := range behind {
			assert.Contains(t, tx.reply(id).text, "This call was not run")
		}
		assert.Len(t, tx.must("get_transaction", "").Get("context").Array(), 1)
	})

	t.Run("no step that refers to others runs behind a failure that was only reported", func(t *testing.T) {
		tx := w.stdio(t).begin()
		tx.start("run_step", `"on_failure":"report",`+pay)
		independent, dependent := tx.start("run_step", put("a")), tx.start("run_step", put("${steps.1.key}"))
		tx.sync()
		w.shop.next() <- http.StatusBadRequest
		assert.Equal(t, "SUCCESS", tx.reply(independent).Get("status").Str)
		assert.Contains(t, tx.reply(dependent).text, "This call was not run")
	})

	t.Run("no numbered step runs behind a reported failure", func(t *testing.T) {
		tx := w.stdio(t).begin()
		tx.start("run_step", `"on_failure":"report",`+pay)
		behind := tx.start("run_step", `"step_id":1,`+put("a"))
		tx.sync()
		w.shop.next() <- http.StatusBadRequest
		assert.Contains(t, tx.reply(behind).text, "This call was not run")
	})

	t.Run("no step takes the place of one that a replay stopped at", func(t *testing.T) {
		tx := w.stdio(t).begin()
		tx.must("run_step", step("kv.put", `{"key":"customer","value":"c-404"}`))
		tx.must("run_step", step("kv.put", `{"key":"note","value":"for c-404"}`))
		require.Equal(t, "DEPENDENCY_JUMP", tx.do("run_step", invoice).Get("strategy").Str)
		repair := tx.start("run_step", `"replay":true,`+pay)
		behind := tx.start("run_step", put("a"))
		tx.sync()
		w.shop.next() <- http.StatusOK
		require.NotEmpty(t, tx.reply(repair).Get("replay_stopped").Str)
		assert.Contains(t, tx.reply(behind).text, "This call was not run")
	})

	t.Run("no commit behind a malformed step", func(t *testing.T) {
		tx := w.stdio(t).begin()
		tx.start("run_step", pay)
		tx.start("run_step", `"tol":"kv.put"`)
		commit := tx.start("commit_transaction", "")
		tx.sync()
		w.shop.next() <- http.StatusOK
		assert.Contains(t, tx.reply(commit).text, "This call was not run")
	})

	t.Run("a call cancelled while it waits is not run", func(t *testing.T) {
		tx := w.stdio(t).begin()
		tx.start("run_step", pay)
		waiting := tx.start("run_step", put("a"))
		tx.cancel(waiting)
		receive(t, tx.replies[waiting])
		w.shop.next() <- http.StatusOK
		assert.EqualValues(t, 2, tx.must("run_step", put("b")).Get("step_id").Int())
	})
}

func TestEqualCalls(t *testing.T) {
	w := newWorld(t)
	joined := func(t *testing.T, r reply) {
		t.Helper()
		assert.True(t, r.Get("joined").Bool(), r.text)
		assert.Contains(t, r.text, "ran only once")
		assert.Contains(t, r.text, "Step 1 (pay) succeeded")
		assert.Empty(t, w.shop.calls)
	}
	// abandon gives up on a call to the shop, which then ends with this status.
	abandon := func(tx transaction, tool, fields string, status int) {
		id := tx.start(tool, fields)
		call := w.shop.next()
		tx.cancel(id)
		receive(tx.t, tx.replies[id])
		call <- status
		tx.do("run_step", "") // waits behind it, and runs nothing
	}

	w.overBoth(t, "one joins a running call, which reports progress", func(t *testing.T, tx transaction) {
		first := tx.start("run_step", pay)
		call := w.shop.next()
		second := tx.start("run_step", `"reasoning":"again",`+pay)
		assert.Equal(t, "run_step", receive(t, tx.progress).Get("progressToken").Str)
		call <- http.StatusOK
		joined(t, tx.reply(second))
		assert.False(t, tx.reply(first).Get("joined").Bool())

		third := tx.start("run_step", pay)
		w.shop.next() <- http.StatusOK
		assert.EqualValues(t, 2, tx.reply(third).Get("step_id").Int(), "after a reply, it is a new step")
	})

	w.overBoth(t, "one joins a cancelled call", func(t *testing.T, tx transaction) {
		abandon(tx, "run_step", pay, http.StatusOK)
		tx.must("run_step", put("a"))
		again := tx.must("run_step", step("pay", `{"amount": 5, "to": "a"}`))
		joined(t, again)
		assert.EqualValues(t, 3, again.Get("next_step_id").Int())
	})

	w.overBoth(t, "one joins a cancelled batch", func(t *testing.T, tx transaction) {
		batch := `"steps":[{` + pay + `},{` + put("a") + `}]`
		abandon(tx, "run_steps", batch, http.StatusOK)
		joined(t, tx.must("run_steps", batch))
	})

	w.overBoth(t, "a cancelled batch that was overtaken does not run again", func(t *testing.T, tx transaction) {
		batch := `"steps":[{` + pay + `}]`
		abandon(tx, "run_steps", batch, http.StatusOK)
		tx.must("run_step", put("a"))
		r := tx.do("run_steps", batch)
		assert.Contains(t, r.text, "may have run")
		assert.NotContains(t, r.text, "send it with step_id")
	})

	w.overBoth(t, "one that failed unseen is a new step once the transaction has moved on", func(t *testing.T, tx transaction) {
		reported := `"on_failure":"report",` + pay
		abandon(tx, "run_step", reported, http.StatusBadRequest)
		tx.must("run_step", put("a"))
		id := tx.start("run_step", reported)
		w.shop.next() <- http.StatusOK
		assert.EqualValues(t, 2, tx.reply(id).Get("step_id").Int())
	})

	t.Run("a host that hangs up gives up on the calls that wait", func(t *testing.T) {
		tx := httpHost(t, w.Address).initialize().begin()
		tx.start("run_step", pay)
		call := w.shop.next()
		gone := httpHost(t, w.Address).initialize()
		transaction{gone, tx.id}.start("run_step", put("a"))
		receive(t, gone.progress)
		gone.hangUp()
		receive(t, tx.progress)
		receive(t, tx.progress) // the node has had an interval to notice
		call <- http.StatusOK
		assert.EqualValues(t, 2, tx.must("run_step", put("b")).Get("step_id").Int())
	})

	w.overBoth(t, "a cancellation crosses the reply", func(t *testing.T, tx transaction) {
		id := tx.start("run_step", pay)
		w.shop.next() <- http.StatusOK
		tx.reply(id)
		tx.cancel(id)
		joined(t, tx.must("run_step", pay))
	})

	w.overBoth(t, "one that was undone since is a new step", func(t *testing.T, tx transaction) {
		abandon(tx, "run_step", pay, http.StatusOK)
		tx.must("rollback_transaction", `"to_step":1`)
		id := tx.start("run_step", pay)
		w.shop.next() <- http.StatusOK
		assert.JSONEq(t, `{"status":"SUCCESS"}`, tx.reply(id).Get("{status,joined}").Raw)
	})

	w.overBoth(t, "a failure that nobody saw stops the commit", func(t *testing.T, tx transaction) {
		tx.must("run_step", put("a"))
		abandon(tx, "run_step", pay, http.StatusBadRequest)
		r := tx.do("commit_transaction", "")
		require.True(t, r.isError, r.text)
		assert.Contains(t, r.text, "step 2 (pay), whose reply you did not get, failed")
		assert.EqualValues(t, 2, tx.must("run_step", put("b")).Get("step_id").Int())
	})

	t.Run("another server joins the call of one that was killed", func(t *testing.T) {
		for _, other := range []*host{w.stdio(t), httpHost(t, w.Address).initialize()} {
			tx := w.stdio(t).begin()
			tx.start("run_step", pay)
			call := w.shop.next()
			require.NoError(t, tx.process.Process.Kill())
			again := transaction{other, tx.id}.start("run_step", pay)
			call <- http.StatusOK
			joined(t, other.reply(again))
		}
	})
}
