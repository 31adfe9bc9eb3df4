package store

import (
	"cmp"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/decimal"
)

// An addition does not read its key, so it conflicts with no other. Its write
// holds the sum of the transaction's additions so far, and the commit applies the last.

// plus is a row's value after an addition. A missing row counts as 0.
func (r row) plus(amount []byte) (sum []byte, ok bool) {
	was := "0"
	if r.live {
		was = string(r.value)
	}
	text, ok := decimal.Add(was, string(amount))
	return []byte(text), ok
}

// after is a row as a write leaves it.
func (r row) after(write *record.Write, clock uint64) row {
	if !write.Added {
		return row{clock: clock, live: !write.Deleted, value: write.Value}
	}
	if sum, ok := r.plus(write.Value); ok {
		return row{clock: clock, live: true, value: sum, addedSince: cmp.Or(r.addedSince, clock)}
	}
	return r // such a write cannot commit
}

// Add adds to a key, or reports false if that holds something other than a number.
func (v *View) Add(key, amount string) bool {
	own := v.own(key)
	added, base := own == nil || own.Added, row{}
	if own != nil {
		base = row{live: !own.Deleted, value: own.Value}
	}
	sum, ok := base.plus([]byte(amount))
	if ok && added {
		_, ok = v.tx.committed().row(key).plus(sum)
	}
	if ok {
		v.change(&record.Write{Key: []byte(key), Value: sum, Added: added})
	}
	return ok
}

// HasAdditionOf reports that a key has only been added to since a committed transaction added to it.
func (v *View) HasAdditionOf(committed *Tx, key string) bool {
	since := v.tx.committed().row(key).addedSince
	return v.Has(key) && since != 0 && since <= committed.Header.CommitClock
}

// counts is false for an addition that a later write of the key has taken in or replaced.
func (tx *Tx) counts(write *record.Write, step uint32) bool {
	key := txWrite + string(write.Key)
	return !write.Added || tx.standing(key, tx.read(key)).step == step
}
