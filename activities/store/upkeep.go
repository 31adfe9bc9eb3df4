package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/shirou/gopsutil/v4/disk"
)

// room remembers the free space for a moment, since every call asks.
type room struct {
	sync.Mutex
	checked time.Time
	free    uint64
}

// CheckRoom fails when the disk is too full for new work. A full disk would
// kill the process, so the rest is kept for undoing.
func (s *Store) CheckRoom() error { return s.checkRoomFor(0) }

// ErrNoRoom means that the disk is too full.
var ErrNoRoom = errors.New("free some space, or roll back")

func (s *Store) checkRoomFor(bytes uint64) error {
	s.room.Lock()
	defer s.room.Unlock()
	if time.Since(s.room.checked) > 50*time.Millisecond {
		usage, err := disk.Usage(s.options.Dir)
		if err != nil {
			return fmt.Errorf("read the free disk space: %w", err)
		}
		s.room.checked, s.room.free = time.Now(), usage.Free
	}
	if needed := s.options.MinFreeBytes + bytes; s.room.free < needed {
		return fmt.Errorf("the disk has %d MB free, and the node needs %d MB to go on and still be able to undo: %w", s.room.free>>20, needed>>20, ErrNoRoom)
	}
	return nil
}

// Tidy removes the details of transactions closed before a time, tombstones
// that no open transaction needs, and the dead part of Badger's value log.
func (s *Store) Tidy(ctx context.Context, closedBefore time.Time) error {
	if err := errors.Join(s.purge(ctx, closedBefore), s.collectTombstones(ctx), s.compact()); err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := s.valueLog.run(true, func() error { return s.db.RunValueLogGC(0.5) }); errors.Is(err, badger.ErrNoRewrite) {
			break
		} else if err != nil {
			return fmt.Errorf("collect the value log: %w", err)
		}
	}
	return nil
}

func (s *Store) purge(ctx context.Context, closedBefore time.Time) error {
	return s.run(func(queue *batch) error {
		for key, item := range queue.scan(prefixClosed, "", oldestFirst) {
			if int64(parseNumber(key)) >= closedBefore.UnixMilli() || ctx.Err() != nil {
				break
			}
			id := string(queue.value(item))
			// The flag goes first, so that nobody reads half of the details.
			err := s.Update(id, func(tx *Tx) error { tx.Header.Purged = true; tx.Touch(); return nil })
			if err == nil {
				err = s.removeDetails(id)
			}
			if err != nil {
				return fmt.Errorf("purge %q: %w", id, err)
			}
			queue.delete(prefixClosed + key)
			queue.Spill()
		}
		return nil
	})
}

func (s *Store) removeDetails(id string) error {
	s.fileLocks.Lock()
	err := s.Update(id, func(tx *Tx) error { tx.forgetFiles(); return nil })
	s.fileLocks.Unlock()
	if err != nil {
		return err
	}
	return s.Update(id, func(tx *Tx) error {
		purged := tx.getNumber(keyPurged)
		for key, item := range tx.scan(tx.prefix, "", oldestFirst) {
			purged += uint64(item.EstimatedSize())
			tx.delete(tx.prefix + key)
			tx.Spill()
		}
		tx.set(keyPurged, []byte(number(purged)))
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
	// Rewriting the tables must cost no more than it frees.
	if err != nil || purged < max(worthwhile, tables) {
		return err
	}
	// Dropping a prefix is Badger's only way to flush its memory tables.
	s.writable.Lock()
	err = s.db.DropPrefix([]byte(keyPurged))
	s.writable.Unlock()
	if err != nil {
		return fmt.Errorf("flush the store: %w", err)
	}
	return s.db.Flatten(1)
}

func (s *Store) collectTombstones(ctx context.Context) error {
	// Read before the open transactions, so that one begun meanwhile starts at or after it.
	var horizon uint64
	err := s.run(func(b *batch) error { horizon = b.getNumber(keyClock); return nil })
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
