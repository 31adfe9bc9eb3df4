package session_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/test/sessiontest"
)

func TestAnUndoErasesNoChangeOfAFieldThatItsStepLeftAlone(t *testing.T) {
	const original, written = `{"name":"Ada","phone":"555","vip":false}`, `{"name":"Bo","phone":"555","vip":false}`
	for later, want := range map[string]string{
		written:                                  original,
		`{"name":"Bo","vip":false}`:              `{"name":"Bo","vip":false}`,
		`{"name":"Bo","phone":"555","vip":true}`: `{"name":"Bo","phone":"555","vip":true}`,
	} {
		db, err := store.Open(store.Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		builtins, err := builtin.Open(t.TempDir())
		require.NoError(t, err)
		person := original
		set := func(to string) tools.ActionFunc {
			return func(context.Context, tools.Call) tools.Result { person = to; return tools.Done(nil) }
		}
		toolbox, err := session.NewToolbox(builtins.Tools(), []*tools.Tool{{
			Name: "edit", Kind: tools.Reversible, Do: set(written), Undo: set(original), Restores: [][]string{{"name"}, {"phone"}, {"vip"}},
			Before: tools.ActionFunc(func(context.Context, tools.Call) tools.Result { return tools.Done([]byte(person)) }),
		}}, nil)
		require.NoError(t, err)
		w := sessiontest.Begin(t, sessiontest.New(t, session.Options{Store: db, Toolbox: toolbox, StepTimeout: time.Minute}), "tx")

		w.Call(txn.OneStep, txn.Call{StepID: 1, Tool: "edit", Arguments: []byte(`{"name":"Bo","notify":true}`)})
		person = later
		residue := w.Call(txn.Rollback, txn.Call{}).Residue
		require.Equal(t, want, person)
		require.Equal(t, want == original, len(residue) == 0)
	}
}
