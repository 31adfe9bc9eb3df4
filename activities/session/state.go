package session

import (
	"bytes"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/steady"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// This file keeps a session's state in step with the store.

// saved is what the store has of the state.
type saved struct {
	state   []byte
	request *txn.Request
	last    *txn.Answered
	closed  bool
	// stale means that a write has failed, so the state must be read again.
	stale bool
}

// shown is what others may read of a session, as of its latest write.
type shown struct {
	view     txn.View
	standing Standing
	// length is the journal's.
	length uint32
	// served is the last place of the inbox that has had its turn.
	served         uint64
	closed, atRest bool
	// ending means that the transaction has an outcome or is about to, and cancelled that its workflow asked for that.
	ending, cancelled bool
	// idleAt is zero while the idle clock stands still.
	idleAt, retryAt time.Time
	idleTimeout     time.Duration
}

// stateOf reads a transaction's state.
func stateOf(tx *store.Tx) txn.State {
	header, state := tx.Header, tx.State()
	state.Facts = txn.Facts{ID: header.Id, Reverts: header.Reverts, Rules: tx.Rules(), Turn: header.Turn, Outcome: header.Outcome, Reason: header.Reason}
	if header.Outcome == "" {
		state.Next = tx.Steps() + 1
	}
	if last := tx.LastReply(); len(last.GetOutcome()) > 0 {
		state.Last = &txn.Answered{Digest: last.Digest, RequestID: last.RequestId, Outcome: tx.OutcomeOf(last)}
	}
	state.Delivery.Sent = header.Delivered
	if !header.Closed && (header.Turn > 0 || header.Restored) {
		state.Residue, state.Delivery = residueOf(tx), deliveryOf(tx)
	}
	return state
}

func (s *session) loadOnce() error {
	s.loading.Lock()
	defer s.loading.Unlock()
	if s.loaded {
		return nil
	}
	return s.Store.View(s.id, func(tx *store.Tx) error {
		header := tx.Header
		if err := s.load(tx); err != nil {
			return err
		}
		s.loaded = true
		s.mu.Lock()
		defer s.mu.Unlock()
		s.run, s.heard, s.received, s.lastRollback = header.Run, header.Heard, header.Received, header.LastRollback
		s.told = s.notice()
		if header.Unseen && !header.Closed {
			// The node may have stopped since, and taken an activity with it.
			s.again, s.recordUntil = true, s.shown.length
			s.kick()
		}
		return nil
	})
}

func (s *session) load(tx *store.Tx) error {
	s.state, s.undoPass, s.answer = stateOf(tx), nil, nil
	s.saved = saved{state: txn.Encode(&s.state), last: s.state.Last, closed: tx.Header.Closed}
	if doing := s.state.Doing; doing != nil {
		s.saved.request, s.taken = doing.Request, doing.Request
	}
	s.retryAt = s.state.Residue.AgainAt
	if s.state.Residue.Retry || s.state.Delivery.Retry {
		s.retryAt = steady.Now()
	}
	s.show(tx.Header, tx.Length())
	return nil
}

// update makes a change, and stores the state in the same write.
func (s *session) update(change func(*store.Tx)) error {
	var written *store.Tx
	err := s.Store.Update(s.id, func(tx *store.Tx) error {
		change(tx)
		written = s.followUp(tx)
		return nil
	})
	if err == nil {
		s.show(written.Header, written.Length())
	}
	return err
}

// followUp adds to a write all that follows from it and needs only the store.
func (s *session) followUp(tx *store.Tx) *store.Tx {
	for done := false; !done; {
		switch s.state.Work() {
		case txn.End:
			s.state.End(s.rewind(tx))
		case txn.Answer:
			s.recordAnswer(tx)
		case txn.Undo:
			done = s.undoPass != nil || s.state.Undoing.OnlyStep != 0 || s.state.Undoing.TakenOver || anyToUndo(tx, s.state.Undoing.From)
			if !done {
				s.endPass(tx)
			}
		default:
			done = true
		}
	}
	if s.state.Over() && s.state.Inbox.Served == tx.Header.Received && !tx.Header.Closed {
		tx.Close()
	}
	s.save(tx)
	tx.Length() // read while the snapshot is open
	return tx
}

func (s *session) save(tx *store.Tx) {
	doing := s.state.Doing
	switch {
	case doing != nil && doing.Request != s.saved.request && !tx.Changed():
		return // nothing has come of the call yet, so a crash may forget it
	case s.saved.closed && !tx.Changed() && s.state.Inbox.Served == 0:
		return
	case doing != nil && doing.Request != s.saved.request:
		tx.SetRequest(doing.Request)
		s.saved.request = doing.Request
	}
	if encoded := txn.Encode(&s.state); !bytes.Equal(encoded, s.saved.state) && !tx.Header.Purged {
		tx.SetState(encoded)
		s.saved.state = encoded
	}
	if s.state.Last == nil && s.saved.last != nil {
		tx.SetLastReply(&record.Reply{})
	}
	s.saved.last = s.state.Last
	if tx.Changed() {
		tx.Header.Turn, tx.Header.Unseen = s.state.Turn, true
	}
}

// show lets others see the state, once it is stored.
func (s *session) show(header *record.Header, length uint32) {
	if header.Closed && !s.saved.closed {
		s.saved.closed = true
		callers := s.Toolbox.Callers
		callers.Release(s.id, callers.Holder(s.id))
		s.Observer.Ended(header)
	}
	if s.state.Work() != txn.RunSteps {
		s.stopWaitingForLocks()
	}
	if !keepsLocks(&s.state) {
		s.locks.Release(s.id)
	}
	now := shown{
		view: s.state.View(), length: length, served: s.state.Inbox.Served, closed: header.Closed, atRest: s.state.AtRest(), retryAt: s.retryAt,
		ending: s.state.Outcome != "" || s.state.Ending != nil, cancelled: s.state.Ending != nil && s.state.Ending.Cancelled,
	}
	now.view.AgentID = header.AgentId
	now.standing = s.standing(&now.view)
	if s.state.Idles() {
		now.idleTimeout = s.state.IdleTimeout
	}
	if now.idleTimeout > 0 && now.atRest {
		now.idleAt = time.UnixMilli(header.ActiveUnixMilli).Add(now.idleTimeout)
	}
	s.keep.Store(!header.Closed)
	s.pinned.Store(s.lockWait != nil || !s.retryAt.IsZero() || s.state.Doing != nil && s.state.Doing.Request != s.saved.request)

	s.mu.Lock()
	defer s.mu.Unlock()
	grown := length > s.shown.length
	s.shown = now
	if s.answer != nil {
		s.sendAnswer()
	}
	if s.state.Doing != nil {
		s.inProgress = s.state.Doing.Request
	}
	if grown && s.run != "" {
		s.journalGrew()
	}
}

// View returns a transaction's state.
func (all *Sessions) View(id string) (view txn.View, err error) {
	s, err := all.acquire(id)
	if err != nil {
		return view, err
	}
	defer s.release()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.view, nil
}

// Status is the status that goes with a snapshot of a transaction.
func (all *Sessions) Status(tx *store.Tx) string {
	if tx.Header.Closed {
		return tx.Header.Outcome
	}
	state := stateOf(tx)
	status := state.Status()
	if status == txn.Committing && state.Outcome != "" && len(state.Delivery.Errors) == 0 {
		return txn.Committed
	} else if status != txn.Active {
		return status
	}
	// A call is stored only once something has come of it.
	if s := all.find(tx.Header.Id); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if request := s.inProgress; request != nil && (request.Kind == txn.Commit || request.Kind == txn.Approve) {
			return txn.Committing
		} else if request != nil {
			return txn.Executing
		}
	}
	if tx.Idle() {
		return txn.Idle
	}
	return txn.Active
}
