package store

import (
	"iter"
	"slices"

	"github.com/agenttx-go/agenttx/activities/store/record"
)

// row is a committed value. A deleted row stays as a tombstone for as long as
// an open transaction may have to learn of the deletion.
type row struct {
	// clock is the commit that last changed it.
	clock uint64
	live  bool
	value []byte
	// addedSince is the first of the commits that have only added to it since it was last set, or 0.
	addedSince uint64
}

// What follows a stored row's clock. A sum has its addedSince before its value.
const deletedRow, liveRow, sumRow = 0, 1, 2

func parseRow(stored []byte) row {
	if stored == nil {
		return row{}
	} else if stored[8] == sumRow {
		return row{clock: parseNumber(stored), live: true, addedSince: parseNumber(stored[9:]), value: stored[17:]}
	}
	return row{clock: parseNumber(stored), live: stored[8] == liveRow, value: stored[9:]}
}

func (r row) bytes() []byte {
	stored := append(make([]byte, 0, 9+len(r.value)), number(r.clock)...)
	switch {
	case r.addedSince != 0:
		stored = append(append(stored, sumRow), number(r.addedSince)...)
	case r.live:
		stored = append(stored, liveRow)
	default:
		stored = append(stored, deletedRow)
	}
	return append(stored, r.value...)
}

// data is what has been committed, as one batch sees it.
type data struct {
	*batch
	// clock counts the commits that wrote something.
	clock uint64
	// pending are large commits whose rows are still being written, oldest first. Until then their journals stand in.
	pending  []*record.Pending
	journals map[string]*Tx
}

func (b *batch) data() *data {
	d := &data{batch: b}
	if stored := b.get(keyClock); stored != nil {
		d.clock, d.pending = parseNumber(stored), decode[record.Publishing](b, stored[8:]).Commits
	}
	return d
}

func (d *data) save() {
	d.set(keyClock, append([]byte(number(d.clock)), d.encode(&record.Publishing{Commits: d.pending})...))
}

// pendingPlace is a transaction's among the pending commits, or -1.
func (d *data) pendingPlace(id string) int {
	return slices.IndexFunc(d.pending, func(commit *record.Pending) bool { return commit.Id == id })
}

func (d *data) journal(commit *record.Pending) *Tx {
	if d.journals[commit.Id] == nil {
		tx, err := d.store.load(d.batch, commit.Id)
		d.check(err)
		if d.journals == nil {
			d.journals = map[string]*Tx{}
		}
		d.journals[commit.Id] = tx
	}
	return d.journals[commit.Id]
}

func (d *data) row(key string) row {
	stored := parseRow(d.get(prefixData + key))
	for _, commit := range d.pending {
		if commit.Clock < stored.clock {
			continue
		}
		tx := d.journal(commit)
		writer := tx.standing(txWrite+key, tx.read(txWrite+key))
		if writer.step == 0 {
			continue
		}
		// A row with the commit's own clock may be from an earlier step of it, unless its write is an addition.
		if write := tx.writeOf(writer, key); !write.Added || commit.Clock > stored.clock {
			stored = stored.after(write, commit.Clock)
		}
	}
	return stored
}

// pendingKeysIn lists the keys of a range that pending commits may have written.
func (d *data) pendingKeysIn(r *record.Range) (sources []iter.Seq[string]) {
	for _, commit := range d.pending {
		sources = append(sources, d.keysIn(d.journal(commit).prefix+txWrite, r))
	}
	return sources
}

// setRow must be how every row is written.
func (d *data) setRow(key string, r row) {
	d.set(prefixData+key, r.bytes())
	if r.live {
		d.store.gaps.fill(key, r.clock)
	} else {
		d.set(prefixTombstone+number(r.clock)+hash(key), []byte(key))
	}
}
