package tooltest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/outbox"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// newNode is a node's activities on a real store. Its tools are the built-in ones and
// these, and a deferred one is also a channel. It has the secret TOKEN.
func newNode(t *testing.T, own ...*tools.Tool) *activities.Activities {
	logger := slog.New(slog.DiscardHandler)
	db, err := store.Open(store.Options{Dir: t.TempDir(), Logger: logger})
	require.NoError(t, err)
	builtins, err := builtin.Open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = db.Close(), builtins.Close() })

	channels, secrets := map[string]*tools.Tool{}, &remote.Secrets{}
	for _, tool := range own {
		if tool.Kind == tools.Deferred {
			channels[tool.Name] = tool
		}
	}
	toolbox, err := activities.NewToolbox(builtins.Tools(), own, channels)
	require.NoError(t, err)
	secrets.Add("TOKEN", "made-up-token", "Authorization")
	toolbox.MarkerIn = secrets.MarkerIn
	return activities.New(t.Context(), activities.Options{
		Store: db, Toolbox: toolbox, Outbox: &outbox.File{Path: t.TempDir() + "/outbox"}, Logger: logger,
		StepTimeout: 20 * time.Second, UndoTries: 1, LateTryWait: lateTryWait,
	})
}

const lateTryWait = 300 * time.Millisecond

// transaction asks a node for what a workflow would.
type transaction struct {
	t      *testing.T
	node   *activities.Activities
	ticket store.Ticket
	steps  uint32
}

func begin(t *testing.T, node *activities.Activities, id string) *transaction {
	x := &transaction{t: t, node: node, ticket: store.Ticket{Transaction: t.Name() + id, Run: "run", Durable: true}}
	x.ticket.Store = x.ask(activities.Request{Open: &activities.Open{}}).Opened.Store
	return x
}

func (x *transaction) ask(request activities.Request) *activities.Response {
	x.ticket.Epoch++
	request.Ticket = x.ticket
	response, err := x.node.Execute(x.t.Context(), request)
	require.NoError(x.t, err)
	x.ticket.Revision = response.Revision
	return response
}

// step returns the step's failure, or nil.
func (x *transaction) step(tool, arguments string) *activities.Failure {
	ran := x.ask(activities.Request{Run: &activities.Run{
		First: x.steps + 1, Last: x.steps + 1, Turn: x.ticket.Epoch, Steps: []activities.Step{{Tool: tool, Arguments: []byte(arguments)}},
	}}).Ran
	x.steps += uint32(len(ran.Outputs))
	return ran.Failure
}

// undo makes one pass over all steps, and returns the residue.
func (x *transaction) undo() []string {
	x.ask(activities.Request{Rewind: &activities.Rewind{Strategy: "MANUAL", To: 1}})
	x.steps = 0
	return x.ask(activities.Request{Undo: &activities.Undo{From: 1, Patient: true}}).Undone.Residue.Lines
}

func (x *transaction) commit() *activities.Delivered {
	require.Equal(x.t, store.Committed, x.ask(activities.Request{Commit: true}).Settled.Outcome)
	return x.ask(activities.Request{Deliver: true}).Delivered
}
