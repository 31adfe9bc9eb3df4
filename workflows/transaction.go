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

// State is all that one run hands to the next.
type State struct {
	AgentID        string         `json:"agent_id,omitempty"`
	Policy         planner.Policy `json:"policy"`
	OnFailure      string         `json:"on_failure,omitempty"`
	IdleTimeout    time.Duration  `json:"idle_timeout_ns"`
	MaxConstraints int            `json:"max_constraints"`
	// Saga means that the first failure ends the transaction.
	Saga bool `json:"saga,omitempty"`

	// Store, Epoch and Revision go on each ticket. See store.Ticket.
	Store    string `json:"store"`
	Epoch    uint64 `json:"epoch"`
	Revision uint64 `json:"revision"`

	// Turn counts the calls that were taken, and Next is 0 once there is an outcome.
	Turn        uint64        `json:"turn"`
	Next        uint32        `json:"next_step_id"`
	Constraints []string      `json:"constraints,omitempty"`
	Planner     planner.State `json:"planner"`
	Kept        kept          `json:"kept,omitzero"`
	// FollowAfter is the step up to which no Follow activity is started.
	FollowAfter uint32 `json:"follow_after,omitempty"`
	// Tripped means that the latest step failed or was refused, which a signaller cannot see.
	Tripped bool `json:"tripped,omitempty"`

	// Queue is the calls that wait. Only signals are carried: an update is answered by its own run.
	Queue    []*queued       `json:"queue,omitempty"`
	Last     *answered       `json:"last,omitempty"`
	LastStep *Outcome        `json:"last_step,omitempty"`
	Refused  []RefusedSignal `json:"refused,omitempty"`

	// Outcome is set once the store has settled it. The transaction is over
	// when there is also no residue and nothing to deliver.
	Outcome   string               `json:"outcome,omitempty"`
	Reason    string               `json:"reason,omitempty"`
	Cancelled bool                 `json:"cancelled,omitempty"`
	Residue   activities.Residue   `json:"residue,omitzero"`
	Delivery  activities.Delivered `json:"delivery,omitzero"`

	IdleSince time.Time `json:"idle_since"`
	// TendAt is when to look at residue and deliveries again, after Tendings looks that did not clear them.
	TendAt   time.Time `json:"tend_at,omitzero"`
	Tendings int       `json:"tendings,omitempty"`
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

func (t *transaction) over() bool {
	return t.Outcome != "" && len(t.Residue.Lines) == 0 && len(t.Delivery.Errors) == 0
}

func (t *transaction) status() string {
	switch {
	case t.doing != "":
		return t.doing
	case t.needsAttention():
		return NeedsAttention
	}
	return cmp.Or(t.Outcome, Active)
}

func (t *transaction) needsAttention() bool {
	ending := t.Outcome != "" && t.Outcome != store.Committed
	return t.Outcome == "" && t.Residue.Blocking || ending && len(t.Residue.Lines) > 0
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

func (t *transaction) view() *View {
	view := &View{
		TransactionID:  id(t.ctx),
		Status:         t.status(),
		NextStepID:     t.Next,
		BackToBack:     t.following != "",
		Reason:         t.Reason,
		Constraints:    append([]string{}, t.Constraints...),
		GlobalResets:   t.Planner.Resets,
		AgentID:        t.AgentID,
		RefusedSignals: append([]RefusedSignal{}, t.Refused...),
		Residue:        t.Residue.Lines,
		Undelivered:    t.Delivery.Errors,
	}
	if t.LastStep != nil {
		view.LastStep = t.LastStep.plain(Step)
	}
	return view
}
