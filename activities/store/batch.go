package store

import (
	"errors"
	"iter"
	"maps"

	"github.com/dgraph-io/badger/v4"
	"google.golang.org/protobuf/proto"
)

const (
	// smallValueBytes is the size from which Badger keeps a value in its value log.
	smallValueBytes = 1 << 10
	// fullLoad leaves room for the largest step in one Badger transaction.
	fullLoad = 1 << 20
)

// batch reads from one snapshot and gathers writes that are stored as one.
//
// A failure of Badger unwinds to try as a panic, so that the logic in
// between is not buried in error checks. It is also kept in err, so that
// nothing is stored even if the panic is recovered on the way.
type batch struct {
	store    *Store
	snapshot *badger.Txn
	// writes holds nil for a deleted key. No stored value is empty.
	writes map[string][]byte
	// earlier are values that are read in place of the snapshot's.
	earlier map[string][]byte
	// load is what the writes take of a Badger transaction, and bytes of memory.
	load, bytes int
	spilled     bool
	err         error
}

// run calls fn with a new batch, and stores its writes if it succeeds.
func (s *Store) run(fn func(*batch) error) error {
	if err := s.Broken(); err != nil {
		return err
	}
	b := &batch{store: s, snapshot: s.db.NewTransaction(false), writes: map[string][]byte{}}
	defer b.snapshot.Discard()
	return b.try(func() error {
		if err := fn(b); err != nil {
			return err
		}
		b.flush()
		return nil
	})
}

func (b *batch) try(fn func() error) (err error) {
	defer func() {
		if b.err != nil {
			_ = recover()
			err = b.err
		}
	}()
	return fn()
}

// nested calls fn with a batch of its own, whose writes join b's if it succeeds.
func (b *batch) nested(fn func(*batch) error) error {
	own := &batch{store: b.store, snapshot: b.snapshot, writes: map[string][]byte{}, earlier: b.writes}
	err := own.try(func() error { return fn(own) })
	if err == nil {
		maps.Copy(b.writes, own.writes)
		b.load, b.bytes = b.load+own.load, b.bytes+own.bytes
	}
	return err
}

func (b *batch) check(err error) {
	if err != nil {
		b.err = err
		panic(err)
	}
}

// Full reports that no more work should be added.
func (b *batch) Full() bool { return b.load > fullLoad || b.bytes > 4<<20 }

// flush stores the writes so far. Later reads do not see them: they are from the old snapshot.
func (b *batch) flush() {
	b.check(b.err)
	if len(b.writes) == 0 {
		return
	}
	b.check(b.store.write(b))
	b.discard()
}

func (b *batch) discard() {
	clear(b.writes)
	b.load, b.bytes = 0, 0
}

// Spill flushes a full batch, for work that need not be stored as one.
func (b *batch) Spill() {
	if b.Full() {
		b.spilled = true
		b.flush()
	}
}

func (b *batch) set(key string, value []byte) {
	// Badger also limits the count of entries, as if each took this much.
	const perEntry = 100
	b.writes[key] = value
	b.bytes += len(value)
	b.load += perEntry + len(key)
	if len(value) < smallValueBytes {
		b.load += len(value)
	}
}

func (b *batch) delete(key string) { b.set(key, nil) }

// get returns nil for a missing key.
func (b *batch) get(key string) []byte {
	if value, written := b.writes[key]; written {
		return value
	}
	if value, written := b.earlier[key]; written {
		return value
	}
	item, err := b.snapshot.Get([]byte(key))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil
	}
	b.check(err)
	return b.value(item)
}

func (b *batch) value(item *badger.Item) []byte {
	value, err := item.ValueCopy(nil)
	b.check(err)
	return value
}

func (b *batch) getNumber(key string) uint64 {
	if value := b.get(key); value != nil {
		return parseNumber(value)
	}
	return 0
}

type order bool

const (
	oldestFirst order = false
	newestFirst order = true
)

// scan visits the snapshot's keys under prefix, without it, from a key on if one is given.
// It does not see the batch's own writes.
func (b *batch) scan(prefix, from string, direction order) iter.Seq2[string, *badger.Item] {
	return func(yield func(string, *badger.Item) bool) {
		it := b.snapshot.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix), Reverse: bool(direction)})
		defer it.Close()
		if from == "" && direction == newestFirst {
			from = "\xff" // no number that we store starts that high
		}
		for it.Seek([]byte(prefix + from)); it.Valid(); it.Next() {
			if !yield(string(it.Item().Key()[len(prefix):]), it.Item()) {
				return
			}
		}
	}
}

// encode returns nil for an empty record, which reads back as one.
func (b *batch) encode(record proto.Message) []byte {
	value, err := proto.Marshal(record)
	b.check(err)
	if len(value) == 0 {
		return nil
	}
	return value
}

// decode returns an empty record for no value.
func decode[R any, P interface {
	*R
	proto.Message
}](b *batch, value []byte) P {
	record := P(new(R))
	b.check(proto.Unmarshal(value, record))
	return record
}
