// Package store keeps in Badger each transaction's journal, and the data that
// transactions have committed. A journal only grows: a move back is one more entry.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	badgeroptions "github.com/dgraph-io/badger/v4/options"
	"golang.org/x/time/rate"

	"github.com/agenttx-go/agenttx/internal/groupcommit"
	"github.com/agenttx-go/agenttx/internal/keyed"
	"github.com/agenttx-go/agenttx/internal/steady"
)

// Format is the version of the layout in keys.go and record.proto.
const Format = 2

// Options say where and how a store is kept.
type Options struct {
	Dir string
	// SyncWrites makes every write survive power loss before it is acknowledged.
	SyncWrites bool
	// MinFreeBytes is the room that CheckRoom keeps for undoing.
	MinFreeBytes uint64
	// IdleAfter is how long a transaction goes without a call before it yields its files. 0 is never.
	IdleAfter time.Duration
	Logger    *slog.Logger
}

// Store is a node's Badger database. It is safe for concurrent use.
type Store struct {
	// Working is joined while a step of a transaction runs, however long that takes.
	Working keyed.Locks[struct{}]

	opened   time.Time
	db       *badger.DB
	log      *badgerLog
	id       string
	options  Options
	numbers  atomic.Uint64
	room     room
	valueLog valueLog
	recent   recent
	gaps     gaps
	writer   *groupcommit.Writer[*batch]
	commits  *groupcommit.Writer[*commit]
	// newLogs is when to look for logs that Badger has begun.
	newLogs rate.Sometimes

	// writers lets one change at a time into each transaction.
	writers keyed.Locks[struct{}]
	// committing orders all writes of the committed data.
	committing sync.Mutex
	// resumed are the commits that were pending at the start, which wait for room until stopping ends.
	resumed     sync.WaitGroup
	stopping    context.Context
	stopWaiting context.CancelFunc
	// unflushed is about what Badger's memory tables would take of the disk.
	unflushed atomic.Uint64
	// writable is locked while Badger would refuse writes.
	writable sync.RWMutex
	// fileLocks makes looking at a file's lock and taking it one act.
	fileLocks sync.Mutex
}

// Open opens or makes a store, and goes on with any commit that a crash cut short.
// The caller must make sure that no other process has the folder open.
func Open(options Options) (*Store, error) {
	s := &Store{
		opened: steady.Now(), log: &badgerLog{Logger: options.Logger}, options: options,
		room: room{dir: options.Dir}, newLogs: rate.Sometimes{Interval: 200 * time.Millisecond},
	}
	err := removeEmptyLogs(options.Dir)
	if err == nil {
		err = s.room.reserveForOpening()
	}
	if err == nil {
		s.db, err = badger.Open(badgerOptions(options).WithLogger(s.log))
	}
	if err != nil {
		return nil, fmt.Errorf("open store: %w", err)
	}
	s.valueLog.find(s.db)
	s.stopping, s.stopWaiting = context.WithCancel(context.Background())
	s.writer, s.commits = groupcommit.New(s.writeAll), groupcommit.New(s.commitAll)
	if err = errors.Join(s.run(s.identify), s.run(s.countTransactions)); err == nil {
		err = s.resumePublishing()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Upgrade makes earlier builds refuse the store, which opening alone does not. Each open transaction shows by itself whether it is converted.
func (s *Store) Upgrade() error {
	return s.run(func(b *batch) error {
		if b.getNumber(keyFormat) < Format {
			b.set(keyFormat, []byte(number(Format)))
		}
		return nil
	})
}

// ID tells this store from every other.
func (s *Store) ID() string { return s.id }

// Broken says why the store can no longer be trusted, or is nil.
func (s *Store) Broken() error { return s.log.failure() }

// Close flushes and closes the store.
func (s *Store) Close() error {
	s.StopWaiting()
	s.resumed.Wait()
	// Closing writes the memory tables out. Without that they are read from their logs at the next start.
	if err := s.room.reserve(2 * min(s.unflushed.Load(), 3*memTableBytes)); errors.Is(err, ErrFull) {
		return fmt.Errorf("the store is left as after a crash, which loses nothing: %w", err)
	}
	return s.db.Close()
}

// StopWaiting makes a commit that waits for room fail. The next start goes on with it.
func (s *Store) StopWaiting() { s.stopWaiting() }

const memTableBytes = 16 << 20

func badgerOptions(options Options) badger.Options {
	return badger.DefaultOptions(options.Dir).
		WithSyncWrites(options.SyncWrites).
		// Badger's detection sees no ranges; commit.go validates instead.
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		// Badger's defaults take several hundred MB. With these, one of its
		// transactions holds 2.4 MB of keys and small values: see batch.Full.
		WithMemTableSize(memTableBytes).
		WithNumMemtables(3).
		WithBlockCacheSize(24 << 20).
		WithIndexCacheSize(16 << 20).
		WithNumCompactors(2).
		WithCompression(badgeroptions.ZSTD).
		WithValueThreshold(smallValueBytes).
		WithValueLogFileSize(128 << 20)
}

// removeEmptyLogs deletes logs that a crash left before they were sized, which Badger refuses to open.
func removeEmptyLogs(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if ext := filepath.Ext(file.Name()); ext != ".mem" && ext != ".vlog" {
			continue
		}
		if info, statErr := file.Info(); statErr == nil && info.Size() == 0 {
			err = errors.Join(err, os.Remove(filepath.Join(dir, file.Name())))
		}
	}
	return err
}

func (s *Store) identify(b *batch) error {
	switch format := b.getNumber(keyFormat); {
	case format > Format:
		return fmt.Errorf("the store in %s has format %d, and this agenttx knows only up to %d: upgrade agenttx", s.options.Dir, format, Format)
	case format == 0:
		b.set(keyStoreID, []byte(rand.Text()))
		b.set(keyFormat, []byte(number(Format)))
	}
	s.id = string(b.get(keyStoreID))
	return nil
}

func (s *Store) countTransactions(b *batch) error {
	for key := range b.scan(prefixAll, "", newestFirst) {
		s.numbers.Store(parseNumber(key))
		break
	}
	return nil
}
