package store

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/steady"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// ErrNotFound means that no transaction of this store has the id.
var ErrNotFound = errors.New("unknown transaction")

// Tx is one transaction's records, within one call of View or Update.
type Tx struct {
	*batch
	// Header is stored with any other change, or after Touch.
	Header *record.Header

	prefix  string
	touched bool

	cursor *record.Cursor
	// seen is nil until the committed data is first needed.
	seen *data
	// freshWrites are the private keys first written in this batch, sorted, for scans.
	freshWrites []string
}

// read returns a value of the transaction, or nil.
func (tx *Tx) read(key string) []byte { return tx.get(tx.prefix + key) }

func (tx *Tx) write(key string, value []byte) { tx.set(tx.prefix+key, value) }

func (tx *Tx) committed() *data {
	if tx.seen == nil {
		tx.seen = tx.data()
	}
	return tx.seen
}

// Changed reports whether there is anything to store.
func (tx *Tx) Changed() bool { return tx.touched || len(tx.writes) > 0 }

// Touch makes sure that the header is stored.
func (tx *Tx) Touch() { tx.touched = true }

func (s *Store) load(b *batch, id string) (*Tx, error) {
	value := b.get(prefixHeader + id)
	if value == nil {
		return nil, ErrNotFound
	}
	header := decode[record.Header](b, value)
	header.Id = id
	return &Tx{batch: b, Header: header, prefix: prefixTx + number(header.Number)}, nil
}

func (tx *Tx) save() {
	if tx.Changed() {
		tx.set(prefixHeader+tx.Header.Id, tx.encode(tx.stored()))
	}
}

// stored is the header or, since one is kept for ever, as little of it as is still asked for.
func (tx *Tx) stored() *record.Header {
	h := tx.Header
	if !h.Purged {
		return h
	}
	return &record.Header{
		Number: h.Number, Outcome: h.Outcome, Reason: h.Reason, Closed: true, Purged: true, AgentId: h.AgentId,
		BeganUnixMilli: h.BeganUnixMilli, EndedUnixMilli: h.EndedUnixMilli,
		StepsCommitted: h.StepsCommitted, Delivered: h.Delivered, GivenUp: h.GivenUp,
	}
}

// View reads a transaction as it was last stored. It waits for no call, but
// for the rest of a pending commit, whose effects are not all queued.
func (s *Store) View(id string, read func(*Tx) error) error {
	pending := false
	err := s.run(func(b *batch) error {
		tx, err := s.load(b, id)
		if err != nil {
			return err
		}
		pending = tx.Header.Outcome == txn.Committed && tx.committed().pendingPlace(id) >= 0
		if pending {
			return nil
		}
		defer clear(b.writes) // look-ups shorten the chains that they walk
		return read(tx)
	})
	if !pending {
		return err
	}
	s.lock(id)()
	return s.View(id, read)
}

// Header returns a transaction's header, or ErrNotFound.
func (s *Store) Header(id string) (header *record.Header, err error) {
	err = s.View(id, func(tx *Tx) error { header = tx.Header; return nil })
	return header, err
}

func (s *Store) lock(id string) (unlock func()) {
	unlock, _ = s.writers.Lock(context.Background(), id) // fails only if the context ends
	return unlock
}

// Update changes a transaction, as one write.
func (s *Store) Update(id string, change func(*Tx) error) error {
	return s.Upsert(id, func(tx *Tx, isNew bool) error {
		if isNew {
			return ErrNotFound
		}
		return change(tx)
	})
}

// Upsert is Update, and first makes the transaction if it is new.
func (s *Store) Upsert(id string, change func(tx *Tx, isNew bool) error) error {
	defer s.lock(id)()
	hot := s.recent.take(id)
	err := s.run(func(b *batch) error {
		b.earlier = hot
		tx, err := s.load(b, id)
		isNew := err != nil
		if isNew {
			tx = s.create(b, id)
		}
		if err := change(tx, isNew); err != nil {
			return err
		}
		// After a spill, reads no longer see all that was written.
		tx.save()
		if b.spilled || tx.Header.Closed {
			hot = nil
		} else {
			header, cursor := prefixHeader+id, tx.prefix+txCursor
			hot = map[string][]byte{header: b.get(header), cursor: b.get(cursor)}
		}
		return nil
	})
	if err == nil && hot != nil {
		s.recent.keep(id, hot)
	}
	return err
}

func (s *Store) create(b *batch, id string) *Tx {
	header := &record.Header{
		Id:              id,
		Number:          s.numbers.Add(1),
		BeganUnixMilli:  time.Now().UnixMilli(),
		ActiveUnixMilli: steady.Now().UnixMilli(),
		Clock:           b.getNumber(keyClock),
		Nonce:           rand.Text(),
	}
	b.set(prefixAll+number(header.Number), []byte(id))
	b.set(prefixOpen+number(header.Number), []byte(id))
	return &Tx{batch: b, Header: header, prefix: prefixTx + number(header.Number)}
}

// Settle writes the outcome, unless the transaction has one.
func (tx *Tx) Settle(outcome, reason string) {
	if tx.Header.Outcome == "" {
		tx.Header.Outcome, tx.Header.Reason, tx.Header.EndedUnixMilli = outcome, reason, time.Now().UnixMilli()
		tx.Touch()
	}
}

// Close records that nothing is left to undo or deliver, and starts the retention time.
func (tx *Tx) Close() {
	if tx.Header.Closed {
		return
	}
	tx.Header.Closed, tx.Header.ClosedUnixMilli = true, time.Now().UnixMilli()
	tx.delete(prefixOpen + number(tx.Header.Number))
	tx.set(prefixClosed+number(uint64(tx.Header.ClosedUnixMilli))+number(tx.Header.Number), []byte(tx.Header.Id))
}

// SetHolder records who has taken the hold, so that after a restart nobody else
// gets it while this holder is still at work.
func (tx *Tx) SetHolder(holder string) {
	tx.Header.Holder = holder
	tx.Touch()
}

// Setup is what the transaction was begun with.
func (tx *Tx) Setup() *record.Setup { return decode[record.Setup](tx.batch, tx.read(txSetup)) }

// SetSetup replaces what Setup returns.
func (tx *Tx) SetSetup(setup *record.Setup) { tx.write(txSetup, tx.encode(setup)) }

// Toolset is the tools that the transaction's caller runs itself, and those that its model may call.
func (tx *Tx) Toolset() *record.Toolset {
	return decode[record.Toolset](tx.batch, tx.get(tx.prefix+txToolset))
}

// SetToolset replaces what Toolset returns.
func (tx *Tx) SetToolset(set *record.Toolset) { tx.set(tx.prefix+txToolset, tx.encode(set)) }

// MarkActive starts the idle time again.
func (tx *Tx) MarkActive() {
	tx.Header.ActiveUnixMilli = steady.Now().UnixMilli()
	tx.Touch()
}

// Each visits transactions, newest first, below a number if that is not 0, until visit returns false.
func (s *Store) Each(onlyOpen bool, below uint64, visit func(*Tx) bool) error {
	prefix, from := prefixAll, ""
	if onlyOpen {
		prefix = prefixOpen
	}
	if below > 0 {
		from = number(below - 1)
	}
	return s.run(func(b *batch) error {
		defer clear(b.writes)
		for _, item := range b.scan(prefix, from, newestFirst) {
			tx, err := s.load(b, string(b.value(item)))
			if err != nil || !visit(tx) {
				return err
			}
		}
		return nil
	})
}
