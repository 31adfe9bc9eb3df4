package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// Conflict is a key that another commit changed after a step had used it.
type Conflict struct {
	Step uint32
	Key  string
}

// Verdict is how a commit has ended.
type Verdict struct {
	// Conflict is set if nothing was published.
	Conflict *Conflict
	// Effects means that there are some to deliver.
	Effects bool
}

// commit is a transaction that waits for its verdict.
type commit struct {
	id   string
	then func(*Tx, Verdict)
	err  error
	// pending means that it has committed, and its rows are yet to be written.
	pending bool
}

// Commit publishes the steps that stand, all or none, and calls then in the
// same write. With ErrNoRoom nothing has changed.
func (s *Store) Commit(id string, then func(*Tx, Verdict)) error {
	defer s.lock(id)()
	s.recent.take(id)
	c := &commit{id: id, then: then}
	if err := s.commits.Do(context.Background(), c); err != nil {
		return err
	} else if c.err == nil && c.pending {
		return s.finishPublishing(id)
	}
	return c.err
}

// commitAll is a [groupcommit.Commit]. The commits take turns, and share as few writes as hold them.
func (s *Store) commitAll(group []*commit) (rolledBack bool, err error) {
	s.committing.Lock()
	defer s.committing.Unlock()
	for len(group) > 0 {
		taken := 0
		err := s.run(func(shared *batch) error {
			for ; taken < len(group) && shared.load < fullLoad/4 && !shared.Full(); taken++ {
				c := group[taken]
				c.err = shared.nested(func(own *batch) error { return s.decide(own, c) })
			}
			return nil
		})
		taken = max(taken, 1)
		for _, c := range group[:taken] {
			c.err = cmp.Or(c.err, err)
		}
		group = group[taken:]
	}
	return false, nil
}

// decide writes one commit or, if that is too large, only its outcome.
func (s *Store) decide(b *batch, c *commit) error {
	tx, err := s.load(b, c.id)
	if err != nil {
		return err
	}
	if tx.Header.Outcome != "" {
		return fmt.Errorf("it has already ended as %s", tx.Header.Outcome)
	}
	verdict := Verdict{Conflict: tx.FirstConflict()}
	if verdict.Conflict == nil {
		tx.Header.StepsCommitted = tx.Steps()
		tx.Settle(txn.Committed, "")
		d := tx.committed()
		wrote, done := tx.publish(&record.Pending{Clock: d.clock + 1})
		verdict.Effects, c.pending = tx.HasEffect(1), !done
		if c.pending {
			var size uint64
			size, verdict.Effects = tx.publishedBytes()
			if err := s.checkRoomFor(size); err != nil {
				return err
			}
			tx.discard()
			d.pending = append(d.pending, &record.Pending{Id: c.id, Clock: d.clock + 1})
		}
		if wrote || c.pending {
			d.clock++
			d.save()
		}
	}
	c.then(tx, verdict)
	tx.save()
	return nil
}

// FirstConflict is what a commit would meet now, or nil.
func (tx *Tx) FirstConflict() *Conflict {
	d := tx.committed()
	if d.clock == tx.Header.Clock {
		return nil
	}
	for step, footprint := range tx.footprints(1) {
		if footprint.Clock == d.clock {
			continue
		}
		for _, write := range footprint.Writes {
			if !write.Added || !tx.counts(write, step) {
				continue
			} else if _, isNumber := d.row(string(write.Key)).plus(write.Value); !isNumber {
				return &Conflict{Step: step, Key: string(write.Key)}
			}
		}
		for key := range d.keysUsed(footprint) {
			if d.row(key).clock > footprint.Clock {
				return &Conflict{Step: step, Key: key}
			}
		}
	}
	return nil
}

// keysUsed includes every key that has changed in a range that the step listed.
func (d *data) keysUsed(footprint *record.Footprint) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, key := range footprint.Reads {
			if !yield(string(key)) {
				return
			}
		}
		for _, write := range footprint.Writes {
			if !write.Added && !yield(string(write.Key)) {
				return
			}
		}
		for _, scanned := range footprint.Scans {
			for _, source := range append(d.pendingKeysIn(scanned), d.storedKeysIn(scanned, footprint.Clock)) {
				for key := range source {
					if !yield(key) {
						return
					}
				}
			}
			// A scan does not see the commits that share this one's write.
			for key := range d.earlier {
				if row, ok := strings.CutPrefix(key, prefixData); ok && within(scanned, row) && !yield(row) {
					return
				}
			}
		}
	}
}

// Overwritten returns a key that an entry's step wrote and another commit has changed since a clock, or "".
func (tx *Tx) Overwritten(entry uint32, since uint64) string {
	for _, write := range tx.Footprint(entry).Writes {
		if !write.Added && tx.committed().row(string(write.Key)).clock > since {
			return string(write.Key)
		}
	}
	return ""
}
