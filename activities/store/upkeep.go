package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"golang.org/x/sync/errgroup"
)

// Tidy removes the details of transactions closed before a time, tombstones
// that no open transaction needs, and the dead part of Badger's value log.
func (s *Store) Tidy(ctx context.Context, closedBefore time.Time) error {
	err := errors.Join(s.purge(ctx, closedBefore), s.collectTombstones(ctx))
	if err := errors.Join(err, s.compact()); err != nil {
		return err
	}
	for ctx.Err() == nil {
		size, err := s.largestFullLog()
		if err = cmp.Or(err, s.room.reserve(size/2)); err != nil {
			return err
		}
		if err := s.valueLog.run(true, func() error { return s.db.RunValueLogGC(0.5) }); errors.Is(err, badger.ErrNoRewrite) {
			break
		} else if err != nil {
			return fmt.Errorf("collect the value log: %w", err)
		}
	}
	return nil
}

// purge works on several transactions at once, so that they share their syncs.
func (s *Store) purge(ctx context.Context, closedBefore time.Time) error {
	const atOnce, perRound = 16, 1000
	for more := true; more && ctx.Err() == nil; {
		err := s.run(func(queue *batch) error {
			var purging errgroup.Group
			var freed atomic.Uint64
			purging.SetLimit(atOnce)
			defer purging.Wait() //nolint:errcheck // This is for a panic of the scan.
			more = false
			for key, item := range queue.scan(prefixClosed, "", oldestFirst) {
				more = len(queue.writes) == perRound
				if more || int64(parseNumber(key)) >= closedBefore.UnixMilli() || ctx.Err() != nil {
					break
				}
				id := string(queue.value(item))
				purging.Go(func() error { return s.removeDetails(id, &freed) })
				queue.delete(prefixClosed + key)
			}
			err := purging.Wait()
			if freed.Load() > 0 {
				queue.set(keyPurged, []byte(number(queue.getNumber(keyPurged)+freed.Load())))
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("purge: %w", err)
		}
	}
	return nil
}

func (s *Store) removeDetails(id string, freed *atomic.Uint64) error {
	// The flag goes first, so that nobody reads half of the details.
	hasFiles := false
	err := s.Update(id, func(tx *Tx) error {
		tx.Header.Purged = true
		tx.Touch()
		for range tx.scan(tx.prefix+txFileLock, "", oldestFirst) {
			hasFiles = true
			break
		}
		return nil
	})
	if err == nil && hasFiles {
		s.fileLocks.Lock()
		err = s.Update(id, func(tx *Tx) error { tx.forgetFiles(); return nil })
		s.fileLocks.Unlock()
	}
	if err != nil {
		return err
	}
	return s.Update(id, func(tx *Tx) error {
		for key, item := range tx.scan(tx.prefix, "", oldestFirst) {
			freed.Add(uint64(item.EstimatedSize()))
			tx.delete(tx.prefix + key)
			tx.Spill()
		}
		return nil
	})
}

// compact makes Badger notice what was purged. It learns of dead values only
// when it compacts, which a node with few writes, or with a full disk, never does.
func (s *Store) compact() error {
	const worthwhile = 32 << 20
	var purged, tables uint64
	err := s.run(func(b *batch) error { purged = b.getNumber(keyPurged); return nil })
	for _, level := range s.db.Levels() {
		tables += uint64(level.Size)
	}
	// Rewriting the tables must cost no more than it frees, unless work is being refused for lack of room.
	short := errors.Is(s.CheckRoom(), ErrNoRoom)
	if err != nil || purged == 0 || purged < max(worthwhile, tables) && !short {
		return err
	}
	// The memory tables are written out, and then merged with a few of the others at a time.
	if err := s.room.reserve(2*min(s.unflushed.Load(), 3*memTableBytes) + min(tables, 4*memTableBytes)); err != nil {
		return err
	}
	err = s.valueLog.endFile(func() error {
		return s.db.Update(func(txn *badger.Txn) error { return txn.Set([]byte(keyPurged), []byte(number(purged))) })
	})
	if err != nil {
		return fmt.Errorf("begin a value log: %w", err)
	}
	// Dropping a prefix is Badger's only way to flush its memory tables.
	s.writable.Lock()
	err = s.db.DropPrefix([]byte(keyPurged))
	s.unflushed.Store(0)
	s.writable.Unlock()
	if err != nil {
		return fmt.Errorf("flush the store: %w", err)
	}
	return s.db.Flatten(1)
}

func (s *Store) collectTombstones(ctx context.Context) error {
	// Read before the open transactions, so that one begun meanwhile starts at or after it.
	var horizon uint64
	err := s.run(func(b *batch) error {
		d := b.data()
		horizon = d.clock
		if len(d.pending) > 0 {
			horizon = d.pending[0].Clock - 1 // it must find that a later commit has deleted a row of its own
		}
		return nil
	})
	if err == nil {
		err = s.Each(true, 0, func(tx *Tx) bool {
			if tx.Header.Outcome == "" {
				horizon = min(horizon, tx.Header.Clock)
			}
			return true
		})
	}
	for more := true; more && err == nil && ctx.Err() == nil; {
		s.committing.Lock()
		err = s.run(func(b *batch) error { more = b.dropTombstones(horizon); return nil })
		s.committing.Unlock()
	}
	return err
}

func (b *batch) dropTombstones(horizon uint64) (more bool) {
	for key, item := range b.scan(prefixTombstone, "", oldestFirst) {
		clock := parseNumber(key)
		if clock > horizon || b.Full() {
			return clock <= horizon
		}
		deleted := prefixData + string(b.value(item))
		if now := parseRow(b.get(deleted)); !now.live && now.clock == clock {
			b.delete(deleted)
		}
		b.delete(prefixTombstone + key)
	}
	return false
}
