package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/internal/txn"
)

// One run takes 2,000 updates, 51,200 events and 50 MiB of history. It hands
// over long before, since a short history is also quicker to load and extend.
const (
	roomyUpdates, fullUpdates = 250, 1800
	roomyEvents, fullEvents   = 2500, 9000
	roomyBytes, fullBytes     = 4 << 20, 25 << 20
)

func (t *transaction) historyPast(updates, events, size int) bool {
	info := workflow.GetInfo(t.ctx)
	return t.updates >= updates || info.GetCurrentHistoryLength() >= events || info.GetCurrentHistorySize() >= size
}

// historyFull also keeps a run under Temporal's 10,000 signals.
func (t *transaction) historyFull() bool { return t.historyPast(fullUpdates, fullEvents, fullBytes) }

// shouldContinueAsNew does not wait for an activity, whose work goes on in the session.
func (t *transaction) shouldContinueAsNew() bool {
	return t.historyPast(roomyUpdates, roomyEvents, roomyBytes) && t.progress.Final == nil && workflow.AllHandlersFinished(t.ctx)
}

// admitUpdate turns updates away if they never leave a gap in which to continue as new.
func (t *transaction) admitUpdate() error {
	if t.historyFull() {
		return asError(&txn.Refusal{Code: txn.ResourceExhausted, Message: "the transaction is busy; send the call again"})
	}
	return nil
}
