package store

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"

	"github.com/dgraph-io/badger/v4"
)

// valueLog saves a write the sync of Badger's value log if it puts nothing
// there. Badger makes that one anyway, and it takes nearly as long as the one that counts.
type valueLog struct {
	// inUse is read-locked by whatever may add to the log.
	inUse sync.RWMutex
	// options are the log's private copy of Badger's, or nil if that has moved.
	options *badger.Options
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
		// Collecting a small log needs little room. The public setting would limit the size of a value too.
		l.options.ValueLogFileSize = 16 << 20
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

// beginValueLog ends the file that Badger is adding to, which it would never collect.
func (s *Store) beginValueLog() error {
	l := &s.valueLog
	if l.options == nil {
		return nil
	}
	l.inUse.Lock()
	defer l.inUse.Unlock()
	defer func(entries uint32) { l.options.ValueLogMaxEntries = entries }(l.options.ValueLogMaxEntries)
	l.options.ValueLogMaxEntries = 0
	return s.db.Update(func(txn *badger.Txn) error { return txn.Set([]byte(keyPurged), []byte(number(1))) })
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
