package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/workflows/planner"
)

// AgentTransaction runs one transaction. input is a Start or nothing, and
// carried is set only by a run that continues as new.
func AgentTransaction(ctx workflow.Context, input converter.RawValue, carried *State) (*View, error) {
	if carried != nil {
		t := newTransaction(ctx, *carried)
		t.Kept.migrate(t.Next, t.Turn)
		return t.run(func() error {
			_, err := t.open(activities.Open{Heir: workflow.GetInfo(ctx).ContinuedExecutionRunID})
			return err
		})
	}
	var start Start
	if err := Decode(input.Payload().GetData(), &start); err != nil {
		return nil, invalid(err).Err()
	}
	if err := cmp.Or(CheckSize("the transaction id", len(id(ctx)), MaxIDBytes), start.Check()); err != nil {
		return nil, invalid(err).Err()
	}
	t := newTransaction(ctx, State{AgentID: start.AgentID, Next: 1, Saga: start.Commit})
	t.enqueuePlan(start)
	return t.run(func() error { return t.begin(start) })
}

// AgentTransactionRecovery takes over a transaction whose run closed without
// finishing it. It undoes what was left or, if the commit was recorded,
// finishes the deliveries.
func AgentTransactionRecovery(ctx workflow.Context, reason string) (*View, error) {
	t := newTransaction(ctx, State{})
	return t.run(func() error {
		opened, err := t.open(activities.Open{Adopt: true})
		if err != nil {
			return err
		}
		if settled := opened.Settled; settled.Outcome != store.Committed {
			_, err := t.end(cmp.Or(settled.Outcome, store.RolledBack), cmp.Or(settled.Reason, reason))
			return err
		}
		t.Outcome = store.Committed
		if _, err := t.undo(0, nil); err != nil {
			return err
		}
		return t.deliver()
	})
}

type transaction struct {
	State
	inbox
	clock
	// ctx is not cancelled with the workflow, so that a step is waited for and undos run.
	ctx       workflow.Context
	cancelled func() bool
	opened    bool
	// doing is the status of the call in progress, or empty.
	doing string
	// following is the digest of the call after which a Follow activity is due or running, or empty.
	following string
	// unflushed estimates what local activities have added to the workflow task in progress.
	unflushed int
}

func newTransaction(ctx workflow.Context, state State) *transaction {
	t := &transaction{State: state, cancelled: func() bool { return ctx.Err() != nil }}
	t.ctx, _ = workflow.NewDisconnectedContext(ctx)
	return t
}

func id(ctx workflow.Context) string { return workflow.GetInfo(ctx).WorkflowExecution.ID }

// run is the life of one workflow run.
func (t *transaction) run(start func() error) (*View, error) {
	err := t.listen()
	if err == nil {
		err = start()
	}
	t.opened = err == nil
	for err == nil && !t.over() {
		t.collectSignals()
		switch {
		case t.following != "":
			err = t.follow()
		case t.cancelled() && t.Outcome == "":
			t.Cancelled = true
			_, err = t.end(store.RolledBack, "the workflow was cancelled")
		case t.woken || t.due(t.TendAt):
			err = t.tend()
		case t.shouldContinueAsNew():
			return nil, workflow.NewContinueAsNewError(t.ctx, TransactionType, nil, t.State)
		case len(t.Queue) > 0:
			err = t.serveNext()
		case t.due(t.idleDeadline()):
			err = t.endIfIdle()
		default:
			t.wait(func() bool { return len(t.Queue) > 0 || t.shouldContinueAsNew() }, t.TendAt, t.idleDeadline())
		}
	}
	if err == nil {
		err = t.close()
	}
	if err = t.answerTheRest(err); err != nil {
		return nil, err
	}
	return t.result()
}

func (t *transaction) open(open activities.Open) (*activities.Opened, error) {
	// An adoption waits for whatever the old run was doing, which may be long.
	response, err := t.execute(task{name: "begin", durable: open.Adopt}, activities.Request{Open: &open})
	if err != nil {
		return nil, err
	}
	t.Store, t.Epoch = response.Opened.Store, max(t.Epoch, response.Opened.Epoch)
	return response.Opened, nil
}

func (t *transaction) begin(start Start) error {
	opened, err := t.open(activities.Open{AgentID: start.AgentID, Metadata: start.Metadata})
	if err != nil {
		return err
	}
	node := opened.Defaults
	t.Policy = start.Policy.over(planner.Policy{MaxLocalDepth: node.MaxLocalDepth, MaxGlobalResets: node.MaxGlobalResets, BudgetFactor: node.BudgetFactor})
	t.IdleTimeout = time.Duration(*cmp.Or(start.Policy.IdleTimeoutSecs, &node.IdleTimeoutSecs)) * time.Second
	t.OnFailure, t.MaxConstraints, t.IdleSince = start.Policy.OnFailure, node.MaxConstraints, t.now()
	return nil
}

// close hands the final reply to the store, which answers for the transaction from then on.
func (t *transaction) close() error {
	remember := activities.Remember{Close: true}
	if t.Last != nil {
		if t.Last.Kind == Rollback {
			t.Last.Outcome.Residue = nil // it has been cleared since
		}
		remember.Digest, remember.Outcome = t.Last.Digest, encode(t.Last.Outcome)
	}
	_, err := t.execute(task{name: "end", summary: t.Outcome}, activities.Request{Remember: &remember})
	return err
}

func (t *transaction) result() (*View, error) {
	view := t.view()
	switch {
	case t.Cancelled:
		return nil, temporal.NewCanceledError(view)
	case t.Outcome == store.Failed:
		return nil, temporal.NewNonRetryableApplicationError(t.Reason, store.Failed, nil, view)
	}
	return view, nil
}
