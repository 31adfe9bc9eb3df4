package store

import (
	"reflect"
	"sync"

	"github.com/dgraph-io/badger/v4"
)

// valueLog saves a write the sync of Badger's value log if it puts nothing
// there. Badger makes that one anyway, and it takes nearly as long as the one that counts.
type valueLog struct {
	// inUse is read-locked by whatever may add to the log.
	inUse sync.RWMutex
	// syncs is the log's private copy of SyncWrites, or nil if that is off or has moved.
	syncs *bool
}

func (l *valueLog) find(db *badger.DB) {
	field := reflect.ValueOf(db).Elem()
	for _, name := range []string{"vlog", "opt", "SyncWrites"} {
		if field.Kind() != reflect.Struct {
			return
		}
		field = field.FieldByName(name)
	}
	if field.Kind() == reflect.Bool && field.Bool() {
		l.syncs = (*bool)(field.Addr().UnsafePointer())
	}
}

// run calls write, which adds to the log only if large.
func (l *valueLog) run(large bool, write func() error) error {
	if large || l.syncs == nil || !l.inUse.TryLock() {
		l.inUse.RLock()
		defer l.inUse.RUnlock()
		return write()
	}
	defer l.inUse.Unlock()
	defer func() { *l.syncs = true }()
	*l.syncs = false
	return write()
}
