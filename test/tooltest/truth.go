package tooltest

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// variants are the subject's actions as each sort of tool.
func variants(subject Subject) []*tools.Tool {
	do, undo := subject.Tool.Do, subject.Tool.Undo
	withoutResult := tools.ActionFunc(func(ctx context.Context, call tools.Call) tools.Result {
		call.Result = []byte("{}")
		return undo.Run(ctx, call)
	})
	read := tools.ActionFunc(func(ctx context.Context, call tools.Call) tools.Result {
		call.Phase = tools.PhaseDo
		return do.Run(ctx, call)
	})
	return []*tools.Tool{
		{Name: "by.result", Kind: tools.Reversible, Do: do, Undo: undo, UndoNeedsResult: true, UndoSendsKey: true},
		{Name: "by.key", Kind: tools.Reversible, Do: do, Undo: withoutResult, UndoByKey: true, UndoSendsKey: true},
		{Name: "by.arguments", Kind: tools.Reversible, Do: do, Undo: withoutResult, UndoSendsKey: true},
		{Name: "idempotent", Kind: tools.Irreversible, Do: do, Idempotent: true, Tries: 4},
		{Name: "overwrites", Kind: tools.Reversible, Before: read, Do: do, Undo: undo, Restores: [][]string{{"street"}}},
		{Name: "email", Kind: tools.Deferred, Do: do},
	}
}

// conformInANode checks that a node says "undone" and "sent" of this kind of tool only when it is true.
func conformInANode(t *testing.T, b *backend, subject Subject) {
	node, ok := newNode(t, variants(subject)...), answer(http.StatusOK, "{}")
	status := func(code int) http.HandlerFunc { return answer(code, "the front desk says so") }
	street := func(name string) http.HandlerFunc { return answer(http.StatusOK, `{"street":"`+name+`"}`) }
	story := func(name string, tell func(*testing.T, *transaction), answers ...http.HandlerFunc) {
		t.Run(name, func(t *testing.T) {
			b.expect(answers...)
			tell(t, begin(t, node, ""))
		})
	}

	story("an error after the work leaves residue", func(t *testing.T, x *transaction) {
		require.NotNil(t, x.step("by.result", "{}"))
		assert.Len(t, x.undo(), 1)
	}, cutOff)
	story("work that may land late is undone again, under a new key", func(t *testing.T, x *transaction) {
		assert.Contains(t, x.step("by.key", "{}").Hint, "the front desk says so")
		assert.Len(t, x.undo(), 1)
		time.Sleep(lateTryWait)
		assert.Empty(t, x.undo())
		require.Len(t, b.sent(), 3)
		assert.NotEqual(t, b.sent("undo_key")[1], b.sent("undo_key")[2])
	}, status(http.StatusGatewayTimeout))
	story("or stays residue, if its undo must keep its key", func(t *testing.T, x *transaction) {
		x.step("by.arguments", "{}")
		x.undo()
		time.Sleep(lateTryWait)
		assert.Len(t, x.undo(), 1)
		assert.Len(t, b.sent(), 2)
	}, status(http.StatusBadGateway))
	story("an undo that missed is residue, and gets a new key", func(t *testing.T, x *transaction) {
		require.Nil(t, x.step("by.result", "{}"))
		assert.Len(t, x.undo(), 1)
		assert.Empty(t, x.undo())
		assert.NotEqual(t, b.sent("undo_key")[1], b.sent("undo_key")[2])
	}, ok, status(http.StatusNotFound))
	story("an undo in doubt keeps its key", func(t *testing.T, x *transaction) {
		require.Nil(t, x.step("by.result", "{}"))
		assert.Len(t, x.undo(), 1)
		assert.Empty(t, x.undo())
		assert.Equal(t, b.sent("undo_key")[1], b.sent("undo_key")[2])
	}, ok, status(http.StatusInternalServerError))
	if subject.ReadsBodies {
		story("a 2xx that partly failed is in doubt", func(t *testing.T, x *transaction) {
			require.NotNil(t, x.step("by.result", "{}"))
			assert.Len(t, x.undo(), 1)
		}, answer(http.StatusMultiStatus, `{"results":[{"status":201},{"status":422}]}`))
	}
	story("answers that ask for another try get one", func(t *testing.T, x *transaction) {
		assert.Nil(t, x.step("idempotent", "{}"))
	}, status(http.StatusGatewayTimeout), status(http.StatusConflict), status(http.StatusTooEarly))
	story("an undo erases no later work", func(t *testing.T, x *transaction) {
		require.Nil(t, x.step("overwrites", "{}"))
		assert.Contains(t, x.undo()[0], "someone else has changed it")
		assert.Empty(t, x.undo(), "it has been put back")
		assert.Len(t, b.sent(), 5, "no undo was sent")
	}, street("Elm"), ok, street("Oak"), street("Ash"), street("Elm"))

	const odd = "Zoë \"Groß\" <&>\r\n\u2028\x00😀 1.0"
	story("an undo gets an exact copy", func(t *testing.T, x *transaction) {
		require.Nil(t, x.step("by.result", "{}"))
		assert.Empty(t, x.undo())
		assert.Equal(t, odd, b.sent("result", "name")[1])
	}, answer(http.StatusOK, `{"name":`+jsonval.Quote(odd)+`}`))
	story("a marker is never sent", func(t *testing.T, x *transaction) {
		assert.NotNil(t, x.step("by.result", `{"page":"token=[env:TOKEN]"}`))
		assert.NotNil(t, x.step("email", `{"page":"token=[env:TOKEN]"}`))
		assert.Zero(t, x.commit().Sent)
		assert.Empty(t, b.sent())
	})
	story("effects wait behind a parked one", func(t *testing.T, x *transaction) {
		x.step("email", `{"n":1}`)
		x.step("email", `{"n":2}`)
		assert.Len(t, x.commit().Errors, 2)
		assert.Equal(t, []string{"1"}, b.sent("args", "n"))
	}, status(http.StatusPaymentRequired))
	story("a staged key is its transaction's own, and a misspelt channel is refused", func(t *testing.T, first *transaction) {
		for _, x := range []*transaction{first, begin(t, node, "second")} {
			assert.NotNil(t, x.step("effect.stage", `{"channel":"mail","payload":{}}`))
			require.Nil(t, x.step("effect.stage", `{"channel":"email","payload":{},"idempotency_key":"welcome"}`))
			require.EqualValues(t, 1, x.commit().Sent)
		}
		assert.NotEqual(t, b.sent("key")[0], b.sent("key")[1])
	})
}
