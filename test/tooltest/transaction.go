package tooltest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/outbox"
	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/test/sessiontest"
)

// newNode is a node's sessions on a real store. Its tools are the built-in ones and
// these, and a deferred one is also a channel. It has the secret TOKEN.
func newNode(t *testing.T, own ...*tools.Tool) *session.Sessions {
	logger := slog.New(slog.DiscardHandler)
	db, err := store.Open(store.Options{Dir: t.TempDir(), Logger: logger})
	require.NoError(t, err)
	builtins, err := builtin.Open(t.TempDir())
	require.NoError(t, err)

	channels, secrets := map[string]*tools.Tool{}, &remote.Secrets{}
	for _, tool := range own {
		if tool.Kind == tools.Deferred {
			channels[tool.Name] = tool
		}
	}
	toolbox, err := session.NewToolbox(builtins.Tools(), own, channels)
	require.NoError(t, err)
	secrets.Add("TOKEN", "made-up-token", "Authorization")
	toolbox.MarkerIn = secrets.MarkerIn
	return sessiontest.New(t, session.Options{
		Store: db, Toolbox: toolbox, Outbox: &outbox.File{Path: t.TempDir() + "/outbox"},
		StepTimeout: 20 * time.Second, UndoTries: 1, LateTryWait: lateTryWait,
	})
}

const lateTryWait = 300 * time.Millisecond

// transaction leaves each failure undecided until it is known what the test does next.
type transaction struct {
	*sessiontest.Workflow
	steps uint32
}

func begin(t *testing.T, node *session.Sessions, id string) *transaction {
	return &transaction{Workflow: sessiontest.Begin(t, node, t.Name()+id)}
}

func (x *transaction) call(kind txn.Kind, call txn.Call) *txn.Outcome {
	x.Decide(txn.Decision{Strategy: txn.None, Resume: x.steps + 1})
	return x.Call(kind, call)
}

// step returns the step's failure, or nil.
func (x *transaction) step(tool, arguments string) *txn.Fault {
	if x.call(txn.OneStep, txn.Call{StepID: x.steps + 1, Tool: tool, Arguments: []byte(arguments)}) == nil {
		return &x.Progress.Undecided.Fault
	}
	x.steps++
	return nil
}

// undo makes one pass over all steps, and returns the residue.
func (x *transaction) undo() []string {
	x.steps = 0
	if failed := x.Decide(txn.Decision{Strategy: txn.LocalBacktrack, Resume: 1}); failed != nil {
		return failed.Failure.Residue
	}
	return x.Call(txn.Rollback, txn.Call{ToStep: 1}).Residue
}

func (x *transaction) commit() txn.Delivery { return x.call(txn.Commit, txn.Call{}).Delivered }
