package store

import (
	"fmt"

	"github.com/agenttx-go/agenttx/activities/store/record"
)

// A local activity can run and leave no history, and it can run late. Either
// way the store may be ahead of the workflow, or beside it. So the journal's
// changes form a tree of revisions, and each activity first moves the journal
// to the revision on its ticket.

// journal is a Tx's state for the revision that it is making.
type journal struct {
	revision *record.Revision
	cursor   *record.Cursor
	// clock is the store's, once a step has read it.
	clock *uint64
	// freshWrites are the private keys first written in this batch, sorted, for scans.
	freshWrites []string
}

// read returns a value of the transaction, or nil.
func (tx *Tx) read(key string) []byte { return tx.get(tx.prefix + key) }

// replace changes a journal key whose value is old.
func (tx *Tx) replace(key string, old, value []byte) {
	if tx.revision == nil {
		tx.revision = &record.Revision{Parent: tx.Header.Revision}
	}
	if _, again := tx.writes[tx.prefix+key]; !again {
		tx.revision.Keys = append(tx.revision.Keys, []byte(key))
		tx.revision.Values = append(tx.revision.Values, old)
	}
	tx.set(tx.prefix+key, value)
}

func (tx *Tx) write(key string, value []byte) { tx.replace(key, tx.read(key), value) }

func (tx *Tx) sealRevision() {
	if tx.revision == nil {
		return
	}
	tx.Header.LastRevision++
	tx.Header.Revision = tx.Header.LastRevision
	tx.set(tx.prefix+txRevision+number(tx.Header.Revision), tx.encode(tx.revision))
	tx.revision = nil
}

func (tx *Tx) loadRevision(id uint64) *record.Revision {
	return decode[record.Revision](tx.batch, tx.read(txRevision+number(id)))
}

// stepToward moves the journal one revision along the path to target.
// A revision's id is always higher than its parent's.
func (tx *Tx) stepToward(target uint64) error {
	current := tx.Header.Revision
	if target > tx.Header.LastRevision {
		return fmt.Errorf("%w: the store has lost changes that the workflow counts on", ErrDisowned)
	}
	for id := target; id > current; {
		revision := tx.loadRevision(id)
		if revision.Parent == current {
			tx.toggle(id, revision)
			tx.Header.Revision = id
			return nil
		}
		id = revision.Parent
	}
	revision := tx.loadRevision(current)
	tx.toggle(current, revision)
	tx.Header.Revision = revision.Parent
	return nil
}

// toggle swaps a revision's values with the journal's, which takes it back or makes it again.
func (tx *Tx) toggle(id uint64, revision *record.Revision) {
	for i, name := range revision.Keys {
		key, other := tx.prefix+string(name), revision.Values[i]
		revision.Values[i] = tx.get(key)
		if len(other) == 0 {
			other = nil
		}
		tx.set(key, other)
	}
	tx.set(tx.prefix+txRevision+number(id), tx.encode(revision))
}
