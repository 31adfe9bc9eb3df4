package workflows

import (
	"cmp"
	"errors"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// Workflows are one node's workflows.
type Workflows struct {
	// State and Reader answer the queries.
	State  func(id string) (*txn.View, error)
	Reader Reader
}

// Carried is all that one run hands to the next.
type Carried struct {
	Store string `json:"store"`
	// Heir is the run that the next one continues.
	Heir  string `json:"heir"`
	Heard uint32 `json:"heard,omitempty"`
	// Synced is as in a session.Command.
	Synced int64 `json:"synced,omitempty"`
	// End is set once the workflow has decided to undo everything.
	End *txn.Ending `json:"end,omitempty"`
}

// Transaction runs one transaction. input is a txn.Start or nothing, and
// carried is set only for a run that continues another.
func (w Workflows) Transaction(ctx workflow.Context, input converter.RawValue, carried *Carried) (*txn.View, error) {
	if carried != nil {
		return w.run(ctx, *carried, session.Open{Heir: carried.Heir})
	}
	var start txn.Start
	err := txn.Decode(input.Payload().GetData(), &start)
	if err = cmp.Or(err, txn.CheckSize("the transaction id", len(id(ctx)), txn.MaxIDBytes), start.Check()); err != nil {
		return nil, asError(&txn.Refusal{Code: txn.InvalidArgument, Message: err.Error()})
	}
	return w.run(ctx, Carried{}, session.Open{Start: start})
}

// Recovery takes over a transaction whose run closed without finishing it. It
// undoes what was left or, if the commit was recorded, finishes the deliveries.
func (w Workflows) Recovery(ctx workflow.Context, reason string) (*txn.View, error) {
	return w.run(ctx, Carried{End: &txn.Ending{Outcome: txn.RolledBack, Reason: reason}}, session.Open{Adopt: true})
}

type transaction struct {
	Carried
	inbox
	clock
	// ctx is not cancelled with the workflow, so that a step is waited for and undos run.
	ctx       workflow.Context
	cancelled func() bool
	// progress is the latest that the session has told.
	progress session.Progress
	// outside is the regular activity in progress, or nil.
	outside workflow.Future
	// unflushed estimates what local activities have added to the workflow task in progress.
	unflushed int
	// listed is the status that the list of workflows has, and agent goes with it.
	listed, agent string
}

func id(ctx workflow.Context) string { return workflow.GetInfo(ctx).WorkflowExecution.ID }

// run is the life of one workflow run.
func (w Workflows) run(ctx workflow.Context, carried Carried, open session.Open) (*txn.View, error) {
	t := &transaction{Carried: carried, cancelled: func() bool { return ctx.Err() != nil }}
	t.ctx, _ = workflow.NewDisconnectedContext(ctx)
	t.listed, _ = workflow.GetTypedSearchAttributes(ctx).GetKeyword(statusKey)
	err := errors.Join(w.answerQueries(t.ctx), t.listen())
	if err == nil {
		err = t.ask("begin", session.Command{Open: &open})
	}
	t.opened = err == nil
	for err == nil {
		t.collectSignals()
		if t.cancelled() && t.End == nil {
			t.End = &txn.Ending{Outcome: txn.RolledBack, Reason: "the workflow was cancelled", Cancelled: true}
		}
		switch due := t.progress.Due; {
		case t.End != nil && !t.progress.Ending:
			err = t.ask("cancel", session.Command{})
		case len(t.mail) > 0:
			err = t.handOverMail()
		case t.outside != nil && t.outside.IsReady():
			err = t.takeResult()
		case t.moreReplies:
			err = t.ask("catch up", session.Command{})
		case t.woken != nil:
			err = t.takeWake()
		case t.shouldContinueAsNew():
			t.Heir = workflow.GetInfo(ctx).WorkflowExecution.RunID
			return nil, workflow.NewContinueAsNewError(t.ctx, TransactionType, nil, t.Carried)
		case due.Op == session.OpDecide:
			err = t.decide()
		case due.Op != "" && !due.Op.Outside():
			err = t.ask(due.Name, session.Command{Due: due})
		case due.Op != "" && t.outside == nil:
			t.startOutside()
		case t.mayClose():
			return t.result()
		case t.isDue(t.idleAt):
			err = t.ask("check the idle time", session.Command{Idle: true})
		case t.isDue(t.retryAt):
			err = t.ask("look at what is left", session.Command{})
		default:
			t.wait()
		}
	}
	t.refuseTheRest(err)
	// A reset changes nothing about a transaction that is over, so its run ends as the first one did.
	info := workflow.GetInfo(ctx)
	if info.OriginalRunID != info.WorkflowExecution.RunID && t.ask("look up the outcome", session.Command{Outcome: true}) == nil && t.progress.Final != nil {
		return t.result()
	}
	return nil, err
}

func (t *transaction) mayClose() bool {
	return t.progress.Final != nil && t.outside == nil && workflow.AllHandlersFinished(t.ctx)
}

func (t *transaction) result() (*txn.View, error) {
	switch view := t.progress.Final; {
	case t.progress.Cancelled:
		return nil, temporal.NewCanceledError(view)
	case view.Status == txn.Failed:
		return nil, temporal.NewNonRetryableApplicationError(view.Reason, txn.Failed, nil, view)
	default:
		return view, nil
	}
}

// asError is a refusal as Temporal carries it.
func asError(refusal *txn.Refusal) error {
	return temporal.NewNonRetryableApplicationError(refusal.Message, string(refusal.Code), nil)
}
