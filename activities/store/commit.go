package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// row is a committed value. A deleted row stays as a tombstone for as long as
// an open transaction may have to learn of the deletion.
type row struct {
	// clock is the commit that last changed it.
	clock uint64
	live  bool
	value []byte
}

func parseRow(stored []byte) row {
	if stored == nil {
		return row{}
	}
	return row{clock: parseNumber(stored), live: stored[8] == 1, value: stored[9:]}
}

func (r row) bytes() []byte {
	stored := append(make([]byte, 0, 9+len(r.value)), number(r.clock)+"\x00"...)
	if r.live {
		stored[8] = 1
	}
	return append(stored, r.value...)
}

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
}

// Commit publishes the steps that stand, all or none, and calls then in the
// same write. With ErrNoRoom nothing has changed.
func (s *Store) Commit(id string, then func(*Tx, Verdict)) error {
	defer s.lock(id)()
	s.recent.take(id)
	c := &commit{id: id, then: then}
	if err := s.commits.Do(context.Background(), c); err != nil {
		return err
	}
	return c.err
}

// commitAll is a [groupcommit.Commit]. The commits take turns, and share as few writes as hold them.
func (s *Store) commitAll(group []*commit) (rolledBack bool, err error) {
	s.committing.Lock()
	defer s.committing.Unlock()
	for len(group) > 0 {
		taken, inPieces := 0, false
		err := s.run(func(shared *batch) error {
			for ; taken < len(group) && !inPieces && shared.load < fullLoad/4 && !shared.Full(); taken++ {
				c := group[taken]
				c.err = shared.nested(func(own *batch) (err error) {
					inPieces, err = s.decide(own, c)
					return err
				})
			}
			return nil
		})
		if err == nil && inPieces {
			err = s.finishPublishing()
		}
		taken = max(taken, 1)
		for _, c := range group[:taken] {
			c.err = cmp.Or(c.err, err)
		}
		group = group[taken:]
	}
	return false, nil
}

// decide writes one commit or, if that is too large, only its outcome.
func (s *Store) decide(b *batch, c *commit) (inPieces bool, err error) {
	tx, err := s.load(b, c.id)
	if err != nil {
		return false, err
	}
	if tx.Header.Outcome != "" {
		return false, fmt.Errorf("it has already ended as %s", tx.Header.Outcome)
	}
	verdict := Verdict{Conflict: tx.firstConflict()}
	if verdict.Conflict == nil {
		tx.Header.StepsCommitted = tx.Steps()
		tx.Settle(txn.Committed, "")
		inPieces = !tx.publish(func() bool { return !tx.Full() })
		verdict.Effects = tx.HasEffect(1)
	}
	if inPieces {
		var size uint64
		size, verdict.Effects = tx.publishedBytes()
		if err := s.checkRoomFor(size); err != nil {
			return false, err
		}
		// The outcome and this marker are the commit. The rows follow, here or after a crash.
		clear(tx.writes)
		tx.set(keyPublishing, []byte(tx.Header.Id))
	}
	c.then(tx, verdict)
	tx.save()
	return inPieces, nil
}

func (s *Store) finishPublishing() error {
	s.publishing.Lock()
	defer s.publishing.Unlock()
	err := s.newBatch().run(func(b *batch) error {
		id := b.get(keyPublishing)
		if id == nil {
			return nil
		}
		tx, err := s.load(b, string(id))
		if err != nil {
			return err
		}
		tx.publish(func() bool { b.Spill(); return true })
		b.delete(keyPublishing)
		return nil
	})
	if err != nil {
		s.unpublished = fmt.Errorf("a commit is half written, so restart the node: %w", err)
	}
	return s.unpublished
}

// footprints are those of the steps that stand, in order.
func (tx *Tx) footprints() iter.Seq2[uint32, *record.Footprint] {
	return func(yield func(uint32, *record.Footprint) bool) {
		for step := uint32(1); step <= tx.Steps(); step++ {
			id := tx.standingID(step)
			footprint := tx.Footprint(id)
			if id <= tx.Header.RestoredLength {
				for _, effect := range footprint.Effects {
					ParkRestored(effect)
				}
			}
			if !yield(step, footprint) {
				return
			}
		}
	}
}

// publishedBytes is at least what publish takes of the disk.
func (tx *Tx) publishedBytes() (total uint64, effects bool) {
	const perStep = 256
	for _, footprint := range tx.footprints() {
		total += uint64(proto.Size(footprint)) + perStep
		effects = effects || len(footprint.Effects) > 0
	}
	return total, effects
}

func (tx *Tx) firstConflict() *Conflict {
	now := tx.getNumber(keyClock)
	if now == tx.Header.Clock {
		return nil
	}
	for step, footprint := range tx.footprints() {
		if footprint.Clock == now {
			continue
		}
		for key := range tx.keysUsed(footprint) {
			if parseRow(tx.get(prefixData+key)).clock > footprint.Clock {
				return &Conflict{Step: step, Key: key}
			}
		}
	}
	return nil
}

// keysUsed includes every key that is now in a range that the step listed.
func (tx *Tx) keysUsed(footprint *record.Footprint) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, key := range footprint.Reads {
			if !yield(string(key)) {
				return
			}
		}
		for _, write := range footprint.Writes {
			if !yield(string(write.Key)) {
				return
			}
		}
		for _, scanned := range footprint.Scans {
			for key := range tx.keysIn(prefixData, scanned) {
				if !yield(key) {
					return
				}
			}
			// A scan does not see the commits that share this one's write.
			for key := range tx.earlier {
				if row, ok := strings.CutPrefix(key, prefixData); ok && within(scanned, row) && !yield(row) {
					return
				}
			}
		}
	}
}

// publish writes the rows and queues the effects. It gives up if goOn, asked
// after each step, says so. The clock is written last, so that publishing
// again after a crash writes the same rows.
func (tx *Tx) publish(goOn func() bool) (finished bool) {
	clock, wrote, place := tx.getNumber(keyClock)+1, false, uint32(0)
	for _, footprint := range tx.footprints() {
		for _, write := range footprint.Writes {
			wrote = true
			tx.set(prefixData+string(write.Key), row{clock, !write.Deleted, write.Value}.bytes())
			if write.Deleted {
				tx.set(prefixTombstone+number(clock)+hash(string(write.Key)), write.Key)
			}
		}
		for _, effect := range footprint.Effects {
			place++
			effect.Place = place
			tx.SetEffect(effect)
		}
		if !goOn() {
			return false
		}
	}
	if wrote {
		tx.set(keyClock, []byte(number(clock)))
	}
	return true
}
