package store

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
)

// valueLog saves a write the sync of Badger's value log if it puts nothing
// there. Badger makes that one anyway, and it takes nearly as long as the one that counts.
type valueLog struct {
	// inUse is read-locked by whatever may add to the log.
	inUse sync.RWMutex
	// options are the log's private copy of Badger's, or nil if that has moved.
	options *badger.Options
	// added is about what has gone into the newest file.
	added atomic.Int64
}

func (l *valueLog) find(db *badger.DB) {
	field := reflect.ValueOf(db).Elem()
	for _, name := range []string{"vlog", "opt"} {
		if field.Kind() != reflect.Struct {
			return
		}
		field = field.FieldByName(name)
	}
	if field.IsValid() && field.Type() == reflect.TypeFor[badger.Options]() {
		l.options = (*badger.Options)(field.Addr().UnsafePointer())
	}
}

// run calls write, which adds to the log only if large.
func (l *valueLog) run(large bool, write func() error) error {
	if large || l.options == nil || !l.inUse.TryLock() {
		l.inUse.RLock()
		defer l.inUse.RUnlock()
		return write()
	}
	defer l.inUse.Unlock()
	defer func(syncs bool) { l.options.SyncWrites = syncs }(l.options.SyncWrites)
	l.options.SyncWrites = false
	return write()
}

// add calls a write that adds so many bytes. The files are kept small, since collecting one takes room.
// Badger's own setting for that would make it move a mapping, under its readers, for a large value.
func (l *valueLog) add(bytes int, write func() error) error {
	const fileBytes = 16 << 20
	if l.added.Add(int64(bytes)) > fileBytes {
		return l.endFile(write)
	}
	return l.run(bytes > 0, write)
}

// endFile calls write, and makes Badger begin a new file. It never collects the newest.
func (l *valueLog) endFile(write func() error) error {
	l.inUse.Lock()
	defer l.inUse.Unlock()
	l.added.Store(0)
	if l.options != nil {
		defer func(entries uint32) { l.options.ValueLogMaxEntries = entries }(l.options.ValueLogMaxEntries)
		l.options.ValueLogMaxEntries = 0
	}
	return write()
}

// largestFullLog is the size of the largest file that a collection could rewrite.
func (s *Store) largestFullLog() (size uint64, err error) {
	files, err := os.ReadDir(s.options.Dir)
	logs := slices.DeleteFunc(files, func(file os.DirEntry) bool { return filepath.Ext(file.Name()) != ".vlog" })
	for _, log := range logs[:max(len(logs)-1, 0)] {
		if info, err := log.Info(); err == nil {
			size = max(size, uint64(info.Size()))
		}
	}
	return size, err
}
