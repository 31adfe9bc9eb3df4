package workflows

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/outbox"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
)

// rig is Temporal's test environment over real activities and a real store.
type rig struct {
	*testing.T
	env *testsuite.TestWorkflowEnvironment
	// at is the workflow's time at which the next message is sent.
	at time.Duration
	// world lists what the tool "book" has done and undone, and undoFails is how often its undo will fail.
	world     []string
	undoFails int
}

func newRig(t *testing.T) *rig {
	r, dir, quiet := &rig{T: t}, t.TempDir(), slog.New(slog.DiscardHandler)
	s, err := store.Open(store.Options{Dir: filepath.Join(dir, "store"), Logger: quiet})
	require.NoError(t, err)
	builtins, err := builtin.Open(filepath.Join(dir, "files"))
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = s.Close(), builtins.Close() })

	book := &tools.Tool{
		Name: "book", Kind: tools.Reversible,
		Do: tools.ActionFunc(func(_ context.Context, call tools.Call) tools.Result {
			r.world = append(r.world, fmt.Sprint("book ", call.Step))
			return tools.Done(nil)
		}),
		Undo: tools.ActionFunc(func(_ context.Context, call tools.Call) tools.Result {
			if r.undoFails--; r.undoFails >= 0 {
				return tools.Result{Outcome: tools.Retry, Error: "connection refused"}
			}
			r.world = append(r.world, fmt.Sprint("cancel ", call.Step))
			return tools.Done(nil)
		}),
	}
	toolbox, err := activities.NewToolbox(builtins.Tools(), []*tools.Tool{book}, nil)
	require.NoError(t, err)

	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(quiet))
	r.env = suite.NewTestWorkflowEnvironment()
	r.env.SetTestTimeout(time.Minute)
	r.env.SetDataConverter(Converter())
	r.env.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{Interceptor()}, DeadlockDetectionTimeout: time.Minute})
	Register(r.env, activities.New(t.Context(), activities.Options{
		Store: s, Toolbox: toolbox, Outbox: &outbox.File{Path: filepath.Join(dir, "outbox")}, Logger: quiet,
		StepTimeout: time.Minute, UndoTries: 1,
		Defaults: activities.Defaults{MaxLocalDepth: 2, MaxGlobalResets: 1, BudgetFactor: 2, MaxConstraints: 32},
	}))
	return r
}

// then does something once the workflow has nothing left to do at this time.
func (r *rig) then(do func()) {
	r.at += time.Minute
	r.env.RegisterDelayedCallback(do, r.at)
}

type reply struct {
	text string
	err  error
}

func (r *rig) update(name, input string) *reply {
	got := &reply{}
	r.then(func() {
		r.env.UpdateWorkflow(name, fmt.Sprint(r.env.Now()), &testsuite.TestUpdateCallback{
			OnReject: func(err error) { got.err = err },
			OnComplete: func(result any, err error) {
				text, _ := result.(json.RawMessage)
				got.text, got.err = string(text), err
			},
		}, json.RawMessage(input))
	})
	return got
}

// signals are sent all at once: names and inputs, in turn.
func (r *rig) signals(pairs ...string) {
	r.then(func() {
		for i := 0; i < len(pairs); i += 2 {
			r.env.SignalWorkflowSkippingWorkflowTask(pairs[i], json.RawMessage(pairs[i+1]))
		}
		r.env.SignalWorkflow(SignalYield, nil)
	})
}

func (r *rig) state() *View {
	view := &View{}
	r.then(func() {
		answer, err := r.env.QueryWorkflow(QueryState)
		require.NoError(r, err)
		require.NoError(r, answer.Get(view))
	})
	return view
}

func (r *rig) run(start string) (view View, err error) {
	r.env.ExecuteWorkflow(TransactionType, json.RawMessage(start), nil)
	return view, r.env.GetWorkflowResult(&view)
}
