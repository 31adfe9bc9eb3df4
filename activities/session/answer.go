package session

import (
	"fmt"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/errinfo"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// room is how much of its steps' outputs a reply may hold: each, and in all.
type room struct{ each, all int }

var (
	// The API fits these into its reply.
	roomInAPI = room{4 << 20, 12 << 20}
	// These go into a history.
	roomInUpdate = room{256 << 10, 512 << 10}
	roomInView   = room{64 << 10, 64 << 10}
)

// known finds what the store has to say of a request before it runs.
func (s *session) known(tx *store.Tx, request *txn.Request) txn.Known {
	known := txn.Known{Recalled: recall(tx, request), NoRoom: s.Store.CheckRoom()}
	if request.Kind == txn.Commit && request.Fault == "" && s.state.Outcome == txn.Committed {
		known.Recalled = &txn.Outcome{Committed: tx.Header.StepsCommitted, Delivered: s.state.Delivery, Recalled: true}
	}
	return known
}

// recall returns what became of an earlier call with the same call id, or nil if there was none.
func recall(tx *store.Tx, request *txn.Request) *txn.Outcome {
	callID := request.Call.CallID
	if callID == "" {
		return nil
	}
	reply := tx.Reply(callID)
	switch {
	case reply == nil || tx.Header.Purged:
		return nil
	case reply.Digest != request.Digest:
		return txn.RefuseFor(errinfo.Info{Reason: errinfo.CallIDReused}, fmt.Sprintf("call_id %q was used before with another tool or other arguments", callID))
	case reply.Entry != 0 && !tx.Stands(reply.Step, reply.Entry) && (reply.Step > tx.Steps() || tx.At(reply.Step).Releases != reply.Entry):
		return txn.RefuseFor(errinfo.Info{Reason: errinfo.CallUndone}, fmt.Sprintf("call_id %q ran as step %d, which has since been undone; send a new call", callID, reply.Step))
	}
	outcome := tx.OutcomeOf(reply)
	outcome.Recalled = true
	return outcome
}

// recordAnswer ends the call in progress, and keeps its outcome wherever it may be asked for again.
func (s *session) recordAnswer(tx *store.Tx) {
	request := s.state.Doing.Request
	if failure := s.state.Doing.Outcome.Failure; failure != nil && !s.failedAt.IsZero() {
		failure.LatencyMillis = float64(time.Since(s.failedAt).Microseconds()) / 1000
	}
	if reason := s.state.Return(); reason != "" {
		noteApproval(tx, txn.Returned, "", reason)
	}
	outcome, ran := s.state.Answer()
	if outcome.Refusal != nil {
		s.failed(OpAdmit, outcome.Refusal.Message)
	}
	if ran {
		reply := &record.Reply{Digest: request.Digest, Outcome: txn.Encode(outcome), RequestId: request.Call.RequestID}
		tx.SetLastReply(reply)
		tx.MarkActive()
		reply.RequestId = ""
		if outcome.Failure == nil {
			reply.Step, reply.Entry = outcome.FirstStep, outcome.FirstEntry
		}
		// A crash of the caller is no reply: that step runs again.
		if callID := request.Call.CallID; callID != "" && (outcome.Failure == nil || !outcome.Failure.Interrupted) {
			tx.SetReply(callID, reply)
		}
	}
	if request.Update != "" {
		tx.SetUpdateReply(request.Update, &record.Reply{Outcome: txn.Encode(outcome)})
	}
	if filled := tx.Header.Received; filled > s.state.Inbox.Served {
		s.state.Inbox.Tell(outcome.Setbacks(request.Kind), filled)
	}
	s.taken, s.answer = request, outcome
	if request.By == txn.ByAPI {
		s.answer = withOutputs(tx, outcome, roomInAPI)
	}
}

// withOutputs is a copy of an outcome with its steps' outputs, as far as there is room.
func withOutputs(tx *store.Tx, outcome *txn.Outcome, left room) *txn.Outcome {
	const maxListed = 300
	whole := *outcome
	whole.Outputs = make([]txn.Output, outcome.Succeeded())
	for i := range whole.Outputs {
		entry, output := tx.Entry(outcome.FirstEntry+uint32(i)), &whole.Outputs[i]
		output.Omitted, output.Held = len(entry.Output), entry.Held
		if output.Omitted <= min(left.each, left.all) {
			output.JSON, left.all = entry.Output, left.all-output.Omitted
		}
		if entry.Replayed && i < maxListed {
			output.Name = trace.NameOf(entry).Call()
		}
	}
	return &whole
}

// withLastStep completes a view for Temporal's callers.
func withLastStep(tx *store.Tx, view txn.View) *txn.View {
	if view.LastStep != nil && !tx.Header.Purged {
		// A success that has been undone no longer holds.
		if last := view.LastStep.Latest(); last.Failure != nil || tx.Stands(last.FirstStep, last.FirstEntry) {
			view.LastStepReply = withOutputs(tx, last, roomInView).Plain(txn.OneStep)
		}
	}
	view.Constraints, view.RefusedSignals = append([]string{}, view.Constraints...), append([]txn.RefusedSignal{}, view.RefusedSignals...)
	return &view
}

// Query answers a workflow's state query.
func (all *Sessions) Query(id string) (whole *txn.View, err error) {
	view, err := all.View(id)
	if err != nil {
		return nil, err
	}
	err = all.Store.View(id, func(tx *store.Tx) error { whole = withLastStep(tx, view); return nil })
	return whole, err
}
