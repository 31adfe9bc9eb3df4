package store

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/pause"
)

// A small commit writes its outcome and its rows as one. A large one writes its
// outcome and lists itself as pending. Its rows follow in pieces, while other work goes on.

// footprints are those of the steps that stand, in order, from a step on.
func (tx *Tx) footprints(from uint32) iter.Seq2[uint32, *record.Footprint] {
	return func(yield func(uint32, *record.Footprint) bool) {
		for step := from; step <= tx.Steps(); step++ {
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
	for _, footprint := range tx.footprints(1) {
		total += uint64(proto.Size(footprint)) + perStep
		effects = effects || len(footprint.Effects) > 0
	}
	return total, effects
}

// publish writes a commit's rows and queues its effects, from where it had got to, until it is done or the batch is full.
func (tx *Tx) publish(commit *record.Pending) (wrote, done bool) {
	d := tx.committed()
	for step, footprint := range tx.footprints(commit.Steps + 1) {
		if tx.Full() {
			return wrote, false
		}
		for _, write := range footprint.Writes {
			switch key := string(write.Key); {
			case !tx.counts(write, step):
			case write.Added && commit.Id != "":
				d.setRow(key, d.row(key)) // which has it added, as it is pending
			case write.Added:
				d.setRow(key, d.row(key).after(write, commit.Clock))
			// A later commit may have written the key already.
			case commit.Clock >= d.clock || parseRow(tx.get(prefixData+key)).clock <= commit.Clock:
				d.setRow(key, row{}.after(write, commit.Clock))
			}
			wrote = true
		}
		for _, effect := range footprint.Effects {
			commit.Effects++
			effect.Place = commit.Effects
			tx.SetEffect(effect)
		}
		commit.Steps = step
	}
	return wrote, true
}

// finishPublishing writes the rest of a pending commit. Its caller holds the transaction's lock.
func (s *Store) finishPublishing(id string) (err error) {
	for done := false; !done && err == nil; {
		s.committing.Lock()
		err = s.run(func(b *batch) error {
			tx, err := s.load(b, id)
			if err != nil {
				return err
			}
			d := tx.committed()
			i := d.pendingPlace(id)
			if _, done = tx.publish(d.pending[i]); done {
				d.pending = slices.Delete(d.pending, i, i+1)
			}
			d.save()
			return nil
		})
		s.committing.Unlock()
		if errors.Is(err, ErrFull) && pause.For(s.stopping, 100*time.Millisecond) {
			done, err = false, nil
		}
	}
	if err != nil {
		// Its effects may not all be queued.
		s.log.fail(fmt.Errorf("a commit is half written, so restart the node: %w", err))
	}
	return s.Broken()
}

// resumePublishing goes on, in the background, with the commits that a crash cut short.
func (s *Store) resumePublishing() error {
	var pending []*record.Pending
	err := s.run(func(b *batch) error {
		d := b.data()
		if id := b.get(keyPublishing); id != nil {
			d.clock++
			d.pending = []*record.Pending{{Id: string(id), Clock: d.clock}}
			d.save()
			b.delete(keyPublishing)
		}
		pending = d.pending
		return nil
	})
	if err != nil {
		return err
	}
	for _, commit := range pending {
		unlock := s.lock(commit.Id)
		s.resumed.Go(func() {
			defer unlock()
			_ = s.finishPublishing(commit.Id) // an error breaks the store, which is how it is told
		})
	}
	return nil
}
