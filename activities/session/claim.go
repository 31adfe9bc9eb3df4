package session

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
)

var (
	// ErrDisowned means that a workflow run may not act on the transaction, now or later.
	ErrDisowned = errors.New("this workflow run does not own the transaction")
	// ErrOtherStore means that the transaction belongs to another node's store.
	ErrOtherStore = errors.New("the transaction belongs to another store")
)

// Claim makes a run the owner of its transaction, which is made if it is new. also, if set, is called in the same write.
func (all *Sessions) Claim(run Run, open Open, also func(*store.Tx)) error {
	var begun *record.Header
	err := all.Store.Upsert(run.Transaction, func(tx *store.Tx, isNew bool) error {
		header := tx.Header
		switch {
		case isNew && (open.Adopt || open.Heir != ""):
			return fmt.Errorf("%w: the store does not have it", ErrDisowned)
		case isNew:
			begun, header.AgentId = header, open.Start.AgentID
			tx.SetSetup(&record.Setup{Metadata: open.Start.Metadata, Rules: txn.Encode(open.Start.Rules(all.Defaults))})
			for _, request := range open.Start.Plan() {
				tx.Receive(request)
			}
		case header.Purged, header.Run != run.ID && header.Run != open.Heir && (!open.Adopt || header.Closed):
			return fmt.Errorf("%w: the id %q was used before, and an id never runs again", ErrDisowned, run.Transaction)
		}
		if header.Run != run.ID {
			header.Run, header.Signals = run.ID, 0
			tx.Touch()
		}
		if also != nil {
			also(tx)
		}
		return nil
	})
	if err != nil {
		return err
	} else if begun != nil {
		all.Observer.Began(begun)
	}

	s, err := all.acquire(run.Transaction)
	if err != nil {
		return err
	}
	defer s.release()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirmed = time.Now()
	if s.run != run.ID {
		// The earlier run's activity is left behind.
		s.run = run.ID
		s.releasePermit()
	}
	return nil
}

// receive puts signals and updates in the inbox, each once. With ends, it
// sees to it that a restart wakes the workflow, which then asks for the end again.
func (s *session) receive(command Command, ends bool) error {
	var header *record.Header
	mail := cmp.Or(command.Mail, &Mail{})
	err := s.apply(func(tx *store.Tx) error {
		header = tx.Header
		if header.Purged {
			return ErrDisowned
		}
		if ends && !header.Unseen {
			header.Unseen = true
			tx.Touch()
		}
		signals := mail.Signals
		for _, message := range mail.Messages {
			if message.Update == "" {
				signals++
				if signals <= header.Signals {
					continue
				}
				header.Signals = signals
			} else if tx.UpdateReply(message.Update) == nil {
				tx.SetUpdateReply(message.Update, &record.Reply{Digest: "waiting"})
			} else {
				continue
			}
			tx.Receive(message.Request(s.id))
			header.Unseen = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received, s.lastRollback = max(s.received, header.Received), max(s.lastRollback, header.LastRollback)
	s.putMailFirst(command.Synced)
	return nil
}
