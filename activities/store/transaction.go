package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/agenttx-go/agenttx/activities/store/record"
)

// The outcomes of a transaction.
const (
	Committed  = "COMMITTED"
	RolledBack = "ROLLED_BACK"
	Failed     = "FAILED"
)

var (
	// ErrNotFound means that no transaction of this store has the id.
	ErrNotFound = errors.New("unknown transaction")
	// ErrDisowned means that the workflow run may not act on the transaction, now or later.
	ErrDisowned = errors.New("this workflow run does not own the transaction")
	// ErrStale means that the workflow has moved on since it issued the ticket.
	ErrStale = errors.New("the ticket is stale")
	// ErrOtherStore means that the transaction belongs to another node's store.
	ErrOtherStore = errors.New("the transaction belongs to another store")
)

// Ticket is a workflow's authority for one activity.
type Ticket struct {
	Transaction string `json:"transaction"`
	// Store is empty until the transaction is claimed.
	Store string `json:"store"`
	Run   string `json:"run"`
	// Epoch rises before and after each regular activity, whose start and end
	// are in the history. So it never falls, even if a workflow task is lost.
	Epoch uint64 `json:"epoch"`
	// Revision is the last state of the journal that the workflow heard of.
	Revision uint64 `json:"revision"`
	// Durable marks a regular activity. When it is tried again it goes on from
	// where it got to, whereas a local one starts again from Revision.
	Durable bool `json:"durable"`
}

// Tx is one transaction's records, within one call of View, Update or Apply.
type Tx struct {
	*batch
	// Header is stored with any other change, or after Touch.
	Header *record.Header

	prefix  string
	touched bool
	journal
}

// Touch makes sure that the header is stored.
func (tx *Tx) Touch() { tx.touched = true }

func (s *Store) load(b *batch, id string) (*Tx, error) {
	value := b.get(prefixHeader + id)
	if value == nil {
		return nil, ErrNotFound
	}
	header := decode[record.Header](b, value)
	return &Tx{batch: b, Header: header, prefix: prefixTx + number(header.Number)}, nil
}

func (tx *Tx) save() {
	tx.sealRevision()
	if tx.touched || len(tx.writes) > 0 {
		tx.set(prefixHeader+tx.Header.Id, tx.encode(tx.Header))
	}
}

// View reads a transaction as it was last stored. It does not wait for a call in progress.
func (s *Store) View(id string, read func(*Tx) error) error {
	return s.run(func(b *batch) error {
		tx, err := s.load(b, id)
		if err != nil {
			return err
		}
		defer clear(b.writes) // look-ups shorten the chains that they walk
		return read(tx)
	})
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

// Update changes a transaction's outside records, on no workflow's behalf.
func (s *Store) Update(id string, change func(*Tx) error) error {
	defer s.lock(id)()
	return s.update(id, change)
}

func (s *Store) update(id string, change func(*Tx) error) error {
	return s.run(func(b *batch) error {
		tx, err := s.load(b, id)
		if err == nil {
			err = change(tx)
		}
		if err == nil {
			tx.save()
		}
		return err
	})
}

// Apply changes a transaction for its workflow, as one write, and moves the
// ticket on to the new revision.
func (s *Store) Apply(ticket *Ticket, change func(*Tx) error) error {
	defer s.lock(ticket.Transaction)()
	return s.apply(ticket, change)
}

func (s *Store) apply(ticket *Ticket, change func(*Tx) error) error {
	if ticket.Store != s.id {
		return fmt.Errorf("%w: %s, and this is %s", ErrOtherStore, ticket.Store, s.id)
	}
	for {
		var applied *Tx
		err := s.update(ticket.Transaction, func(tx *Tx) error {
			resuming := ticket.Durable && ticket.Epoch == tx.Header.Epoch
			switch {
			case ticket.Run != tx.Header.Run || tx.Header.Purged:
				return ErrDisowned
			case ticket.Epoch < tx.Header.Epoch:
				return ErrStale
			case !resuming && tx.Header.Revision != ticket.Revision:
				return tx.stepToward(ticket.Revision)
			}
			applied, tx.Header.Epoch = tx, ticket.Epoch
			return change(tx)
		})
		if err != nil {
			return err
		}
		if applied != nil {
			ticket.Revision = applied.Header.Revision
			return nil
		}
	}
}

// Claim says how a workflow run comes to own a transaction.
type Claim struct {
	AgentID  string
	Metadata map[string]string
	// Heir is the run that this one continues, if any.
	Heir string
	// Adopt takes the transaction over from a run that closed without finishing it.
	Adopt bool
}

// Claim makes the ticket's run the owner of its transaction, which is made if
// it is new, and completes the ticket.
func (s *Store) Claim(ticket *Ticket, claim Claim) (header *record.Header, err error) {
	if ticket.Store != "" && ticket.Store != s.id {
		return nil, fmt.Errorf("%w: %s, and this is %s", ErrOtherStore, ticket.Store, s.id)
	}
	defer s.lock(ticket.Transaction)()
	err = s.run(func(b *batch) error {
		tx, err := s.load(b, ticket.Transaction)
		switch {
		case err != nil:
			tx = s.create(b, ticket.Transaction, claim)
		case claim.Adopt && !tx.Header.Closed:
			ticket.Epoch, ticket.Revision = tx.Header.Epoch+1, tx.Header.Revision
		case tx.Header.Run != ticket.Run && tx.Header.Run != claim.Heir:
			return fmt.Errorf("%w: the id %q was used before, and an id never runs again", ErrDisowned, ticket.Transaction)
		}
		if header, ticket.Store = tx.Header, s.id; header.Run != ticket.Run {
			header.Run = ticket.Run
			tx.Touch()
		}
		tx.save()
		return nil
	})
	return header, err
}

func (s *Store) create(b *batch, id string, claim Claim) *Tx {
	header := &record.Header{
		Id:              id,
		Number:          s.numbers.Add(1),
		AgentId:         claim.AgentID,
		BeganUnixMilli:  time.Now().UnixMilli(),
		ActiveUnixMilli: time.Now().UnixMilli(),
		Clock:           b.getNumber(keyClock),
		Nonce:           rand.Text(),
	}
	tx := &Tx{batch: b, Header: header, prefix: prefixTx + number(header.Number)}
	b.set(prefixAll+number(header.Number), []byte(id))
	b.set(prefixOpen+number(header.Number), []byte(id))
	b.set(tx.prefix+txSetup, b.encode(&record.Setup{Metadata: claim.Metadata}))
	return tx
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

// Metadata is what the transaction was begun with.
func (tx *Tx) Metadata() map[string]string {
	return decode[record.Setup](tx.batch, tx.get(tx.prefix+txSetup)).Metadata
}

// Toolset is the tools that the transaction's caller runs itself, and those that its model may call.
func (tx *Tx) Toolset() *record.Toolset {
	return decode[record.Toolset](tx.batch, tx.get(tx.prefix+txToolset))
}

// SetToolset replaces what Toolset returns.
func (tx *Tx) SetToolset(set *record.Toolset) { tx.set(tx.prefix+txToolset, tx.encode(set)) }

// Wake starts the idle time again.
func (tx *Tx) Wake() {
	tx.Header.ActiveUnixMilli = time.Now().UnixMilli()
	tx.Touch()
}

// Park keeps calls that are too large for a workflow's history under a name.
func (tx *Tx) Park(name string, calls iter.Seq2[int, *record.Call]) {
	for i, call := range calls {
		tx.set(tx.prefix+txParked+name+small(uint32(i)), tx.encode(call))
		tx.Spill()
	}
}

// Parked returns one of the calls kept by Park.
func (tx *Tx) Parked(name string, i int) *record.Call {
	return decode[record.Call](tx.batch, tx.get(tx.prefix+txParked+name+small(uint32(i))))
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
