package mcpserver_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

const (
	foreignKeyHint = "Hint: Foreign key constraint failed for 'customer_id'. Ensure target customer exists before step execution."
	invoice        = `"tool":"record.insert","arguments":{"table":"invoices","id":"inv-1","fields":{"customer_id":"${steps.1.value}"},"references":{"customer_id":"customers"}}`
)

func TestTools(t *testing.T) {
	w := newWorld(t)

	t.Run("input that ends at once", func(t *testing.T) {
		cmd := exec.Command(nodetest.Binary(t), append([]string{"mcp"}, w.flags()...)...)
		cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":` + greeting + "}\r\n" + `{"jsonrpc":"2.0","id":2,"method":"tools/list"}` + "\n")
		printed, err := cmd.Output()
		require.NoError(t, err)
		assert.Contains(t, string(printed), "run_steps")
	})

	t.Run("the Go client, on the newest protocol", func(t *testing.T) {
		for _, transport := range []mcp.Transport{
			&mcp.StreamableClientTransport{Endpoint: "http://" + w.Address + "/mcp"},
			&mcp.CommandTransport{Command: exec.Command(nodetest.Binary(t), append([]string{"mcp"}, w.flags()...)...)},
		} {
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
			require.NoError(t, err)
			assert.Equal(t, mcp.SupportedProtocolVersions()[0], session.InitializeResult().ProtocolVersion)
			began, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "begin_transaction"})
			require.NoError(t, err)
			assert.Contains(t, began.StructuredContent, "transaction_id")
			assert.NoError(t, session.Close())
		}
	})

	t.Run("a JSON-RPC batch over HTTP keeps its arguments", func(t *testing.T) {
		h := httpHost(t, w.Address)
		h.replies = append(h.replies, make(chan gjson.Result, 1))
		h.write(`[{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":"list_tools","arguments":{"name":"kv."}}}]`)
		assert.Len(t, h.reply(0).Get("tools").Array(), 5)
	})

	w.overBoth(t, "list", func(t *testing.T, tx transaction) {
		tools := tx.result(tx.request("tools/list", "{}")).Get("tools")
		assert.JSONEq(t, `["begin_transaction","commit_transaction","diff_transaction","get_transaction","list_tools","resolve_files","rollback_transaction","run_step","run_steps","undo_step"]`, tools.Get("#.name").Raw)
		assert.JSONEq(t, `["diff_transaction","get_transaction","list_tools"]`, tools.Get("#(annotations.readOnlyHint==true)#.name").Raw)
		listed := tx.reply(tx.request("tools/call", `{"name":"list_tools"}`))
		assert.Equal(t, "READ_ONLY", listed.Get(`tools.#(name=="kv.get").kind`).Str)
		assert.Contains(t, listed.text, "shout (CANNOT be undone)")
		assert.Len(t, tx.call("list_tools", `{"name":"KV."}`).Get("tools").Array(), 5)
	})

	w.overBoth(t, "a jump and its replay", func(t *testing.T, tx transaction) {
		tx.must("run_step", step("kv.put", `{"key":"customer","value":"c-404"}`))
		failed := tx.do("run_step", invoice)
		assert.False(t, failed.isError)
		assert.JSONEq(t, `["ROLLBACK_TRIGGERED","DEPENDENCY_JUMP",1,"kv.put"]`, failed.Get("[status,strategy,next_step_id,undone.0.tool_name]").Raw)
		assert.Contains(t, failed.Get("message").Str, foreignKeyHint)

		again := tx.do("run_step", `"replay":"true",`+step("kv.put", `{"key":"customer","value":"c-405"}`))
		assert.Contains(t, again.text, "Step 1 (kv.put) succeeded")
		assert.Contains(t, again.text, `Step 2 (record.insert "inv-1") failed when it was replayed`)

		other := tx.begin()
		other.must("run_step", step("record.insert", fmt.Sprintf(`{"table":"customers","id":%q}`, tx.id)))
		other.must("commit_transaction", "")
		replayed := tx.must("run_step", `"replay":true,`+step("kv.put", fmt.Sprintf(`{"key":"customer","value":%q}`, tx.id)))
		assert.Contains(t, replayed.text, `Step 2 (record.insert "inv-1") was replayed`)
		assert.Contains(t, replayed.text, "Next: step 3")
	})

	w.overBoth(t, "a conflict keeps the work, and one step can be undone", func(t *testing.T, tx transaction) {
		tx.must("run_step", put(tx.id+"/unwanted"))
		tx.must("run_step", put(tx.id))
		other := tx.begin()
		other.must("run_step", put(tx.id))
		other.must("commit_transaction", "")
		refused := tx.do("commit_transaction", "")
		assert.Contains(t, refused.text, "Next: run_step with replaces: 2.")
		assert.EqualValues(t, 2, refused.Get("stale_step").Int())

		assert.Contains(t, tx.must("undo_step", `"step":1`).text, "Next: step 3")
		tx.must("run_step", `"replaces":2,`+step("kv.put", fmt.Sprintf(`{"key":%q,"value":2}`, tx.id)))
		assert.Contains(t, tx.must("diff_transaction", "").text, "(step 2): changed\n- 1\n+ 2\nThe transaction is ACTIVE. 1 key.")
		assert.Contains(t, tx.must("commit_transaction", "").text, "Committed 1 step")
	})

	w.overBoth(t, "strings and large numbers", func(t *testing.T, tx transaction) {
		const big = `{"key":"n","value":9007199254740993}`
		assert.Equal(t, big, tx.must("run_step", `"step_id":"1",`+step("kv.put", fmt.Sprintf("%q", big))).Get("output_json").Str)
		assert.Contains(t, tx.must("run_step", `"step_id":2.0,"replay":null,`+step("kv.put", big)).text, big)
		batch := tx.must("run_steps", fmt.Sprintf(`"steps":%q`, `[{`+step("kv.put", `{"key":"n","value":"${steps.2.value}"}`)+`},{"tool":"kv.list"}]`))
		assert.Equal(t, big, batch.Get("results.0.output_json").Str)
		assert.EqualValues(t, 2, tx.must("rollback_transaction", `"to_step":"2"`).Get("next_step_id").Int())
	})

	w.overBoth(t, "mistakes say what to send", func(t *testing.T, tx transaction) {
		tx.must("run_step", `"step_id":1,`+put("a"))
		for _, c := range [][3]string{
			{"run_step", `"step_id":5,` + put("b"), "send it with step_id 2"},
			{"run_step", `"step_id":1,` + put("b"), "replaces: 1"},
			{"run_step", `"step_id":"two",` + put("b"), "step_id must be a whole number"},
			{"run_step", `"step_id":-1,` + put("b"), "step_id must be a whole number"},
			{"run_step", `"arguments":{}`, "tool is missing"},
			{"run_steps", `"steps":[{"tool":"kv.list"},{"name":"kv.list"}]`, `steps[1]: there is no field "name"`},
			{"run_steps", `"steps":[]`, "at least one"},
			{"rollback_transaction", `"step":1`, "the fields are transaction_id, to_step, reason"},
			{"rollback_transaction", `"to_step":0.5`, "to_step must be a whole number"},
			{"rollback_transaction", `"to_step":1,"to_step":0`, "to_step is given twice"},
			{"get_transaction", `"step_id":2`, "no output of step 2"},
		} {
			r := tx.do(c[0], c[1])
			assert.True(t, r.isError, c[1])
			assert.Contains(t, r.text, c[2])
		}
		assert.Equal(t, `["kv.put"]`, tx.must("get_transaction", "").Get("context.#.tool_name").Raw)
		assert.Contains(t, transaction{tx.host, "nothing"}.do("run_step", put("a")).text, "begin_transaction")
	})

	w.overBoth(t, "a failed read is only reported", func(t *testing.T, tx transaction) {
		missing := step("kv.get", `{"key":"missing"}`)
		strategy := func(fields string) string {
			tx.must("run_step", put("a"))
			return tx.do("run_step", fields).Get("strategy").Str
		}
		assert.Equal(t, "NONE", strategy(missing))
		assert.Equal(t, "NONE", tx.do("run_steps", `"steps":[{`+missing+`}]`).Get("results.0.strategy").Str)
		assert.Equal(t, "LOCAL_BACKTRACK", strategy(`"on_failure":"rewind",`+missing))
		tx.must("run_step", put("b"))
		assert.Equal(t, "LOCAL_BACKTRACK", strategy(`"tool":"insist"`))
	})

	w.overBoth(t, "an abort and residue are errors", func(t *testing.T, tx transaction) {
		var r reply
		for range 6 {
			require.False(t, r.isError, r.text)
			r = tx.do("run_step", `"tool":"nothing","on_failure":"rewind"`)
		}
		assert.True(t, r.isError)
		assert.Contains(t, r.text, r.Get("clean_hint").Str)

		tx = tx.begin()
		tx.must("run_step", `"tool":"shout"`)
		r = tx.do("rollback_transaction", "")
		assert.True(t, r.isError)
		assert.Contains(t, r.text, "shout")
		assert.Contains(t, tx.do("get_transaction", "").text, "step 1 (shout)")
	})

	w.overBoth(t, "a long output is cut and can be read", func(t *testing.T, tx transaction) {
		whole := fmt.Sprintf(`{"key":"k","value":"%s"}`, strings.Repeat("é€", 20_000))
		r := tx.must("run_steps", `"steps":[{`+step("kv.put", whole)+`},{`+put("short")+`}]`)
		assert.Less(t, len(r.text), 20_000)
		assert.Less(t, len(r.Raw), 20_000)
		assert.Contains(t, r.text, `{"key":"short","value":1}`)
		assert.Contains(t, r.Get("message").Str, "get_transaction")
		var read string
		for len(read) < len(whole) {
			read += tx.must("get_transaction", fmt.Sprintf(`"step_id":1,"offset":%d`, len(read))).Get("output_json").Str
		}
		assert.Equal(t, whole, read)
	})
}

func TestAnIdleTransactionKeepsItsWork(t *testing.T) {
	tx := httpHost(t, nodetest.Start(t, "--tx-idle-timeout-secs", "1").Address).initialize().begin()
	tx.must("run_step", step("fs.write", `{"path":"a.js","contents":"${steps.1.id}"}`)+`,"literal":true`)
	time.Sleep(2500 * time.Millisecond)
	assert.Contains(t, tx.must("run_step", step("fs.read", `{"path":"a.js"}`)).text, "${steps.1.id}")
	tx.must("commit_transaction", "")
}

func TestALongListOfToolsIsShortened(t *testing.T) {
	file := "tools:\n"
	for i := range 200 {
		file += fmt.Sprintf("  - {name: t%d, read_only: true, description: %s, do: {http: {method: GET, url: 'http://127.0.0.1/'}}}\n", i, strings.Repeat("long ", 200))
	}
	h := httpHost(t, nodetest.Start(t, "--tools-file", tooltest.Write(t, file)).Address).initialize()
	all := h.call("list_tools", "{}")
	assert.Less(t, len(all.text), 32<<10)
	assert.Contains(t, all.text, "Call list_tools with a name")
	assert.Contains(t, h.call("list_tools", `{"name":"t1"}`).text, strings.Repeat("long ", 199))
}
