package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/disk"
)

// Badger writes through mapped files, so a full disk kills the process instead of failing a write.

// ErrNoRoom means that the disk is too full.
var ErrNoRoom = errors.New("free some space, or roll back")

// ErrFull means that it is too full even to undo.
var ErrFull = errors.New("the disk is full")

// lastRoom is the free space below which nothing is written, not even an undo's record. Badger's own upkeep may need it.
const lastRoom = 8 << 20

// room remembers the free space for a moment, since every call asks.
type room struct {
	sync.Mutex
	dir     string
	checked time.Time
	free    uint64
}

// take returns the free space, and counts some of it as used.
func (r *room) take(bytes uint64) (free uint64, err error) {
	r.Lock()
	defer r.Unlock()
	if time.Since(r.checked) > 50*time.Millisecond {
		usage, err := disk.Usage(r.dir)
		if err != nil {
			return 0, fmt.Errorf("read the free disk space: %w", err)
		}
		r.checked, r.free = time.Now(), usage.Free
	}
	free, r.free = r.free, r.free-min(bytes, r.free)
	return free, nil
}

// CheckRoom fails when the disk is too full for new work. The rest is kept for undoing.
func (s *Store) CheckRoom() error { return s.checkRoomFor(0) }

func (s *Store) checkRoomFor(bytes uint64) error {
	if err := s.room.reserve(0); errors.Is(err, ErrFull) {
		return err
	}
	free, err := s.room.take(0)
	if needed := max(s.options.MinFreeBytes, 2*lastRoom) + bytes; err == nil && free < needed {
		return fmt.Errorf("the disk has %d MB free, and the node needs %d MB to go on and still be able to undo: %w", free>>20, needed>>20, ErrNoRoom)
	}
	return err
}

// reserve fails if a write of some size could fill the disk.
func (r *room) reserve(bytes uint64) error {
	free, err := r.take(bytes)
	if err == nil && free < lastRoom+bytes {
		return fmt.Errorf("%w: it has %d MB free, and the node needs %d MB to write at all. Free some space", ErrFull, free>>20, (lastRoom+bytes)>>20+1)
	}
	return err
}

// reserveForOpening allows for the logs that a crash has left, each of which Badger writes out as a table.
func (r *room) reserveForOpening() error {
	needed := uint64(lastRoom)
	files, err := os.ReadDir(r.dir)
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".mem" {
			needed += memTableBytes / 2
		}
	}
	return errors.Join(err, r.reserve(needed))
}
