package workflows

import (
	"encoding/json"
	"errors"
	"slices"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// inbox is what has come to one run. It is handed to the session at once, so
// that the run can continue as new however long the calls must wait.
type inbox struct {
	signals workflow.ReceiveChannel
	mail    []txn.Message
	// handed counts the signals that the session has, and updates all that this run has accepted.
	handed  uint64
	updates int
	waiting []*update
	woken   *session.Progress
	// moreReplies means that the session has replies which did not fit in its latest progress.
	moreReplies bool
	// opened means that the run owns its transaction, and failed is why it cannot go on.
	opened bool
	failed error
}

// update waits for its reply.
type update struct {
	session.Awaited
	reply *session.UpdateReply
}

// calls are the signals and updates that Temporal's UI and CLI offer. Updates that
// come with a run's first task are taken by name, in this order, so commit is last.
var calls = []struct {
	kind        txn.Kind
	description string
}{
	{txn.OneStep, `Runs a step: {"tool_name": "kv.put", "arguments": {"key": "a", "value": 1}}`},
	{txn.Steps, `Runs steps until one fails: {"steps": [{"tool_name": "kv.get", "arguments": {"key": "a"}}]}`},
	{txn.Rollback, `Undoes everything, or with {"to_step": 2} that step and the later ones.`},
	{txn.Commit, "Commits, or asks for approval where that is needed. It needs no input, and cannot approve."},
}

// listen sets up the signals and updates.
func (t *transaction) listen() (err error) {
	for _, call := range calls {
		kind := call.kind
		signals := workflow.GetSignalChannelWithOptions(t.ctx, string(kind), workflow.SignalChannelOptions{Description: call.description})
		if kind == allSignals {
			t.signals = signals
		}
		handle := func(ctx workflow.Context, input converter.RawValue) (json.RawMessage, error) {
			return t.handleUpdate(ctx, kind, input.Payload().GetData())
		}
		admit := func(workflow.Context, converter.RawValue) error { return t.admitUpdate() }
		err = errors.Join(err, workflow.SetUpdateHandlerWithOptions(t.ctx, string(kind), handle, workflow.UpdateHandlerOptions{Validator: admit, Description: call.description}))
	}
	return errors.Join(err, workflow.SetUpdateHandlerWithOptions(t.ctx, UpdateWake, t.handleWake, workflow.UpdateHandlerOptions{Description: "The node's own. Do not send it."}))
}

func (t *transaction) handleWake(ctx workflow.Context, progress *session.Progress) error {
	t.updates++
	t.noteWake(progress)
	return t.await(ctx, func() bool { return t.opened })
}

func (t *transaction) noteWake(progress *session.Progress) {
	if progress == nil {
		return
	}
	again := progress.Again || t.woken != nil && t.woken.Again
	if t.woken == nil || progress.Version > t.woken.Version {
		t.woken = progress
	}
	t.woken.Again = again
}

func (t *transaction) handleUpdate(ctx workflow.Context, kind txn.Kind, input []byte) (json.RawMessage, error) {
	t.updates++
	t.collectSignals()
	u := &update{ID: workflow.GetCurrentUpdateInfo(ctx).ID, Kind: kind}
	t.mail, t.waiting = append(t.mail, txn.Message{Name: string(kind), Input: input, Update: u.ID}), append(t.waiting, u)
	err := t.await(ctx, func() bool { return u.reply != nil || t.historyFull() && len(t.mail) == 0 })
	switch {
	case err != nil:
		return nil, err
	case u.reply == nil:
		return nil, asError(&txn.Refusal{Code: txn.Unavailable, Message: "the call keeps its place, but this run is full: send the update again with the same id for its reply"})
	case u.reply.Refusal != nil:
		return nil, asError(u.reply.Refusal)
	}
	return u.reply.Reply, nil
}

// await is for handlers, which also answer after a cancellation.
func (t *transaction) await(ctx workflow.Context, ready func() bool) error {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err := workflow.Await(ctx, func() bool { return ready() || t.failed != nil }); err != nil || ready() {
		return err
	}
	return asError(&txn.Refusal{Code: txn.NotFound, Message: t.failed.Error()})
}

func (t *transaction) handOverMail() error {
	const maxMessages, maxBytes = 100, 4 << 20
	mail := &session.Mail{Signals: t.handed}
	for size := 0; len(t.mail) > 0 && len(mail.Messages) < maxMessages && size < maxBytes; t.mail = t.mail[1:] {
		message := t.mail[0]
		mail.Messages, size = append(mail.Messages, message), size+len(message.Input)
		if message.Update == "" {
			t.handed++
		}
	}
	return t.ask("receive", session.Command{Mail: mail})
}

func (t *transaction) awaited() (awaited []session.Awaited) {
	for _, u := range t.waiting {
		awaited = append(awaited, u.Awaited)
	}
	return awaited
}

func (t *transaction) takeReplies(progress session.Progress) {
	t.moreReplies = progress.MoreReplies
	for _, reply := range progress.Replies {
		t.unflushed += 2 * len(reply.Reply) // in the marker, and in the update's result
		if i := slices.IndexFunc(t.waiting, func(u *update) bool { return u.ID == reply.ID }); i >= 0 {
			t.waiting[i].reply = &reply
			t.waiting = slices.Delete(t.waiting, i, i+1)
		}
	}
}

func (t *transaction) refuseTheRest(why error) {
	t.failed = why
	_ = workflow.Await(t.ctx, func() bool { return workflow.AllHandlersFinished(t.ctx) }) // t.ctx is never cancelled
}
