package store

import (
	"context"
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/agenttx-go/agenttx/internal/groupcommit"
)

// write stores a batch. Badger syncs once for each of its transactions, so small batches share one.
func (s *Store) write(b *batch) error {
	if err := s.room.reserve(uint64(b.load + b.bytes)); err != nil {
		return err
	}
	s.unflushed.Add(uint64(b.load) / 2)
	if b.load > fullLoad/groupcommit.MaxGroup {
		_, err := s.writeAll([]*batch{b})
		return err
	}
	return s.writer.Do(context.Background(), b)
}

// writeAll is a [groupcommit.Commit].
func (s *Store) writeAll(group []*batch) (rolledBack bool, err error) {
	s.newLogs.Do(func() { keepPagesSmall(s.options.Dir) })
	s.writable.RLock()
	defer s.writable.RUnlock()
	txn := s.db.NewTransaction(true)
	defer txn.Discard()
	large := 0
	for _, b := range group {
		large += b.largeBytes()
		if err := b.addTo(txn); err != nil {
			return true, err
		}
	}
	return false, errors.Join(s.valueLog.add(large, txn.Commit), s.flushDrive(), s.log.failure())
}

// largeBytes is what goes into the value log.
func (b *batch) largeBytes() (total int) {
	for _, value := range b.writes {
		if len(value) >= smallValueBytes {
			total += len(value)
		}
	}
	return total
}

func (b *batch) addTo(txn *badger.Txn) (err error) {
	for key, value := range b.writes {
		if value == nil {
			err = txn.Delete([]byte(key))
		} else {
			err = txn.Set([]byte(key), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
