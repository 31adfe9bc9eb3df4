package store

import (
	"bytes"

	"github.com/agenttx-go/agenttx/activities/store/record"
)

// This file reads what only format 1 has, for the upgrade. There, a journal
// could be ahead of its workflow or beside it, so its changes formed a tree of revisions.

// InFormat1 reports that the transaction's state is not in the store.
func (tx *Tx) InFormat1() bool { return tx.Setup().Rules == nil }

func (tx *Tx) revision(id uint64) *record.Revision {
	return decode[record.Revision](tx.batch, tx.read(txRevision+number(id)))
}

// HasRevision reports that the journal has, or once had, a revision.
func (tx *Tx) HasRevision(id uint64) bool { return id == 0 || tx.read(txRevision+number(id)) != nil }

// StepToward moves the journal one revision along the path to target, and
// reports false if it is there or has no such revision. A revision's id is higher than its parent's.
func (tx *Tx) StepToward(target uint64) (moved bool) {
	current := tx.Header.Revision
	if current == target || !tx.HasRevision(target) {
		return false
	}
	swapped, next := current, tx.revision(current).Parent
	for id := target; id > current; id = tx.revision(id).Parent {
		if tx.revision(id).Parent == current {
			swapped, next = id, id
		}
	}
	revision := tx.revision(swapped)
	for i, key := range revision.Keys {
		other := revision.Values[i]
		if len(other) == 0 {
			other = nil
		}
		revision.Values[i] = tx.read(string(key))
		tx.write(string(key), other)
	}
	tx.write(txRevision+number(swapped), tx.encode(revision))
	tx.Header.Revision = next
	return true
}

// LengthsSince gives the journal's number of entries at each revision from an earlier one to the current.
func (tx *Tx) LengthsSince(earliest uint64) map[uint64]uint32 {
	id, length := tx.Header.Revision, tx.Length()
	lengths := map[uint64]uint32{id: length}
	for id > earliest {
		revision := tx.revision(id)
		for _, key := range revision.Keys {
			if bytes.HasPrefix(key, []byte(txEntry)) {
				length--
			}
		}
		id = revision.Parent
		lengths[id] = length
	}
	return lengths
}

// SetAside returns one of the calls that were too large for a history, which were kept under their digest.
func (tx *Tx) SetAside(digest string, i int) *record.Call {
	return decode[record.Call](tx.batch, tx.read(txSetAside+digest+small(uint32(i))))
}
