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

// StepToward moves the journal one revision along the path to target, and
// reports false if it is there or has no such revision. A revision's id is higher than its parent's.
func (tx *Tx) StepToward(target uint64) (moved bool) {
	current := tx.Header.Revision
	if current == target || target > 0 && tx.read(txRevision+number(target)) == nil {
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

// LengthAt is the number of entries that the journal had at an earlier revision.
func (tx *Tx) LengthAt(revision uint64) uint32 {
	length := tx.Length()
	for id := tx.Header.Revision; id > revision; {
		later := tx.revision(id)
		for _, key := range later.Keys {
			if bytes.HasPrefix(key, []byte(txEntry)) {
				length--
			}
		}
		id = later.Parent
	}
	return length
}

// SetAside returns one of the calls that were too large for a history, which were kept under their digest.
func (tx *Tx) SetAside(digest string, i int) *record.Call {
	return decode[record.Call](tx.batch, tx.read(txSetAside+digest+small(uint32(i))))
}
