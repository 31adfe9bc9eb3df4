package store

import (
	"errors"

	"github.com/dgraph-io/badger/v4"
)

// Shelf is the part of the store that holds the contents of users' files, under keys of its user's choosing.
type Shelf struct{ store *Store }

// Shelf returns it.
func (s *Store) Shelf() Shelf { return Shelf{s} }

// Get returns nil for a missing key.
func (s Shelf) Get(key string) (value []byte, err error) {
	err = s.store.run(func(b *batch) error { value = b.get(prefixShelf + key); return nil })
	return value, err
}

// Has does not read the value.
func (s Shelf) Has(key string) (found bool, err error) {
	err = s.store.run(func(b *batch) error { found = b.size(prefixShelf+key) > 0; return nil })
	return found, err
}

func (b *batch) size(key string) uint64 {
	item, err := b.snapshot.Get([]byte(key))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return 0
	}
	b.check(err)
	return uint64(item.EstimatedSize())
}

// Put deletes the keys whose value is nil. Many keys take several writes.
func (s Shelf) Put(values map[string][]byte) error {
	return s.store.run(func(b *batch) error {
		var freed uint64
		for key, value := range values {
			if value == nil {
				freed += b.size(prefixShelf + key)
			}
			b.Spill()
			b.set(prefixShelf+key, value)
		}
		if freed > 0 {
			b.set(keyPurged, []byte(number(b.getNumber(keyPurged)+freed)))
		}
		return nil
	})
}

// Each visits, in order, the keys that have a prefix, without it.
func (s Shelf) Each(prefix string, visit func(key string, value func() []byte)) error {
	return s.store.run(func(b *batch) error {
		for key, item := range b.scan(prefixShelf+prefix, "", oldestFirst) {
			visit(key, func() []byte { return b.value(item) })
		}
		return nil
	})
}
