package upgrade

import (
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const cancelledReason = "the workflow was cancelled"

// storeState gives a transaction the state that its workflow had, with the call in progress and those that wait.
func storeState(tx *store.Tx, past *past) {
	p := newPlayer(tx, past.rules)
	waiting := p.playRun(past)
	if outcome := tx.Header.Outcome; outcome != "" {
		waiting = nil // they would be refused
		if outcome == txn.Committed || p.state.Outcome == "" {
			p.finish()
		}
	}
	if p.state.Doing != nil {
		tx.SetRequest(p.state.Doing.Request)
		awaitReply(tx, p.state.Doing.Request)
	}
	for _, request := range waiting {
		tx.Receive(request)
		p.state.Inbox.Tell(request.Behind, tx.Header.Received)
		awaitReply(tx, request)
	}
	if past.cancelled && tx.Header.Outcome == "" || tx.Header.Reason == cancelledReason {
		p.state.Ending = &txn.Ending{Outcome: txn.RolledBack, Reason: cancelledReason, Cancelled: true}
	}
	p.save(past.carried.Turn + uint64(len(past.calls)+len(past.relayed)))
}

// storeOrphan is storeState without a workflow. Nothing goes on, since the janitor will end the transaction.
func storeOrphan(tx *store.Tx, rules txn.Rules) {
	p := newPlayer(tx, rules)
	p.playEntries(tx.Length())
	p.finish()
	p.save(0)
}

// awaitReply keeps an update that is sent again from being received again.
func awaitReply(tx *store.Tx, request *txn.Request) {
	if request.Update != "" {
		tx.SetUpdateReply(request.Update, &record.Reply{Digest: "waiting"})
	}
}

// save stores the state. The workflow has had at most so many turns.
func (p *player) save(turns uint64) {
	tx, state, header := p.tx, p.state, p.tx.Header
	if header.Outcome == txn.Failed && tx.Steps() > 0 {
		// A commit's conflict was stored before the move back.
		tx.Rewind(&agenttxv1.Decision{Strategy: txn.Abort.API(), FromStep: tx.Steps() + 1, Reason: header.Reason})
	}
	if state.Work() != txn.RunSteps {
		// A turn that left nothing in the journal may still have given out a key.
		state.Turn = max(state.Turn, turns, 1)
	}
	from, atRest := tx.Steps()+1, state.Work() == txn.TakeCall || state.Work() == txn.Answer
	if atRest && header.Outcome != txn.Committed && hasUndosToCome(tx, from) {
		state.Undoing = &txn.Undoing{From: from}
	}
	doubtUndo(tx)
	if last := state.Last; last != nil && header.Outcome == state.Outcome {
		tx.SetLastReply(&record.Reply{Digest: last.Digest, RequestId: last.RequestID, Outcome: txn.Encode(last.Outcome)})
	}
	header.Turn, header.Heard, header.Unseen = state.Turn, tx.Length(), true
	header.HasFiles = true // it may have
	tx.MarkActive()
	tx.SetState(txn.Encode(state))
	tx.SetSetup(&record.Setup{Metadata: tx.Setup().Metadata, Rules: txn.Encode(state.Rules)})
}

// doubtUndo counts a try of the undo that was next, since format 1 counted one only after its answer.
func doubtUndo(tx *store.Tx) {
	for action := range tx.ToUndo(nil) {
		if action.Problem == "" {
			action.UndoTries = max(action.UndoTries, 1)
			tx.SaveUndo(action)
			return
		}
	}
}

// hasUndosToCome leaves out residue, which the session tries again by itself.
func hasUndosToCome(tx *store.Tx, from uint32) bool {
	for range tx.StandingActions(from) {
		return true
	}
	for action := range tx.ToUndo(nil) {
		if action.Problem == "" {
			return true
		}
	}
	return false
}
