package store

import (
	"encoding/json"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// This file keeps a transaction's state, its calls that wait or run, and their replies.

// Rules are the transaction's settings.
func (tx *Tx) Rules() (rules txn.Rules) {
	tx.decodeJSON(tx.Setup().Rules, &rules)
	return rules
}

// State reads what SetState has stored, with the request in progress. The facts are left to the caller.
func (tx *Tx) State() (state txn.State) {
	tx.decodeJSON(tx.read(txState), &state)
	if state.Doing != nil {
		tx.decodeJSON(tx.read(txRequest), &state.Doing.Request)
	}
	return state
}

// SetState stores an encoded state.
func (tx *Tx) SetState(encoded []byte) { tx.write(txState, encoded) }

// SetRequest stores the request in progress.
func (tx *Tx) SetRequest(request *txn.Request) { tx.write(txRequest, txn.Encode(request)) }

// Planner is what the planner's last decision left, or nil.
func (tx *Tx) Planner() json.RawMessage { return tx.read(txPlanner) }

// SetPlanner replaces what Planner returns.
func (tx *Tx) SetPlanner(state json.RawMessage) { tx.write(txPlanner, state) }

// Receive puts a request at the end of the inbox.
func (tx *Tx) Receive(request *txn.Request) {
	tx.Header.Received++
	if request.Kind == txn.Rollback && request.Call.OnlyStep == 0 {
		tx.Header.LastRollback = tx.Header.Received
	}
	tx.write(txInbox+number(tx.Header.Received), txn.Encode(request))
}

// Received returns the request at a place of the inbox.
func (tx *Tx) Received(place uint64) (request *txn.Request) {
	tx.decodeJSON(tx.read(txInbox+number(place)), &request)
	return request
}

// Reply returns the reply kept under a call id, or nil.
func (tx *Tx) Reply(callID string) *record.Reply { return tx.reply(txReply + hash(callID)) }

// SetReply replaces what Reply returns.
func (tx *Tx) SetReply(callID string, reply *record.Reply) {
	tx.write(txReply+hash(callID), tx.encode(reply))
}

// UpdateReply returns the reply to an update, or nil if that was never received.
func (tx *Tx) UpdateReply(id string) *record.Reply { return tx.reply(txUpdate + hash(id)) }

// SetUpdateReply replaces what UpdateReply returns.
func (tx *Tx) SetUpdateReply(id string, reply *record.Reply) {
	tx.write(txUpdate+hash(id), tx.encode(reply))
}

// LastReply returns the reply to the latest call that ran, or nil.
func (tx *Tx) LastReply() *record.Reply { return tx.reply(txLastReply) }

// SetLastReply replaces what LastReply returns.
func (tx *Tx) SetLastReply(reply *record.Reply) { tx.write(txLastReply, tx.encode(reply)) }

// OutcomeOf decodes a reply.
func (tx *Tx) OutcomeOf(reply *record.Reply) *txn.Outcome {
	outcome := &txn.Outcome{}
	tx.decodeJSON(reply.Outcome, outcome)
	return outcome
}

func (tx *Tx) reply(key string) *record.Reply {
	value := tx.read(key)
	if value == nil {
		return nil
	}
	return decode[record.Reply](tx.batch, value)
}

func (b *batch) decodeJSON(value []byte, into any) {
	if value != nil {
		b.check(json.Unmarshal(value, into))
	}
}
