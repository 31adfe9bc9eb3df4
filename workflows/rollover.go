package workflows

import (
	"go.temporal.io/sdk/workflow"
)

// One run takes 2,000 updates, 51,200 events and 50 MiB of history. It hands
// over long before, since a short history is also quicker to load and extend.
const (
	roomyUpdates, fullUpdates = 250, 1800
	roomyEvents, fullEvents   = 2500, 25_000
	roomyBytes, fullBytes     = 4 << 20, 25 << 20
	// maxCarriedBytes leaves room for the rest of State in a 2 MiB payload.
	maxCarriedBytes = 640 << 10
)

func (t *transaction) historyPast(updates, events, size int) bool {
	info := workflow.GetInfo(t.ctx)
	return t.updates >= updates || info.GetCurrentHistoryLength() >= events || info.GetCurrentHistorySize() >= size
}

func (t *transaction) historyFull() bool { return t.historyPast(fullUpdates, fullEvents, fullBytes) }

func (t *transaction) shouldContinueAsNew() bool {
	return t.historyPast(roomyUpdates, roomyEvents, roomyBytes) &&
		t.queuedBytes <= maxCarriedBytes && t.signals.Len() == 0 && workflow.AllHandlersFinished(t.ctx)
}

// admitUpdate turns updates away if they never leave a gap in which to continue as new.
func (t *transaction) admitUpdate() error {
	if t.historyFull() {
		return (&Refusal{Code: ResourceExhausted, Message: "the transaction is busy; send the call again"}).Err()
	}
	return nil
}
