package store

import (
	"iter"
	"time"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/steady"
)

// NoteLock records that the transaction was given a named lock. Of two that were, the later has it.
func (tx *Tx) NoteLock(name string, when uint64) {
	tx.Header.HasLocks = true
	tx.write(txLock+name, []byte(number(when)))
}

// Locks lists what NoteLock has recorded.
func (tx *Tx) Locks() iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for name, item := range tx.scan(tx.prefix+txLock, "", oldestFirst) {
			if !yield(name, parseNumber(tx.value(item))) {
				return
			}
		}
	}
}

// NoteLostLock records that another transaction gets a lock, which this one has had up to a turn.
func (tx *Tx) NoteLostLock(name string, turn uint64) { tx.write(txLostLock+name, []byte(number(turn))) }

// LostLock names a lock of an action that another transaction has had since, or is empty.
func (tx *Tx) LostLock(action *record.Action) string {
	for _, name := range action.GetLocks() {
		if turn := tx.read(txLostLock + name); turn != nil && action.Turn <= parseNumber(turn) {
			return name
		}
	}
	return ""
}

// Idle reports that the transaction has had no call for the store's IdleAfter.
func (tx *Tx) Idle() bool { return tx.UntilIdle() < 0 && !tx.store.Working.Busy(tx.Header.Id) }

// UntilIdle is how long that takes if no call comes.
func (tx *Tx) UntilIdle() time.Duration {
	since, after := tx.store.opened, tx.store.options.IdleAfter
	if after == 0 {
		return time.Duration(1<<63 - 1)
	} else if active := tx.Header.ActiveUnixMilli; active != 0 {
		since = time.UnixMilli(active)
	}
	return steady.Until(steady.AfterJump(since).Add(after))
}
