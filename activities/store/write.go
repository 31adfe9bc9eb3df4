package store

import (
	"context"
	"errors"
	"slices"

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
	for _, b := range group {
		if err := b.addTo(txn); err != nil {
			return true, err
		}
	}
	return false, errors.Join(s.valueLog.run(slices.ContainsFunc(group, (*batch).hasLargeValue), txn.Commit), s.flushDrive(), s.log.failure())
}

func (b *batch) hasLargeValue() bool {
	for _, value := range b.writes {
		if len(value) >= smallValueBytes {
			return true
		}
	}
	return false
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
