package store

import (
	"iter"
	"path"
	"slices"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// A transaction locks each file that it writes until it ends. Once it is idle,
// another may take the lock. The file's owners are then listed in order, so that
// each can tell whether a later one has used the file.

// holdsFiles reports that the transaction's file writes may yet be undone.
func (tx *Tx) holdsFiles() bool { return !tx.Header.Closed && tx.Header.Outcome != txn.Committed }

// other returns another transaction, or nil.
func (tx *Tx) other(id string) *Tx {
	if id == "" || id == tx.Header.Id {
		return nil
	}
	other, _ := tx.store.load(tx.batch, id) // nil if it is unknown
	return other
}

// holders are the other transactions that have not ended and have written a
// file, or have deleted one where the file's folder would be, by the name that each has locked.
func (tx *Tx) holders(file string) iter.Seq2[string, *Tx] {
	return func(yield func(string, *Tx) bool) {
		for name := file; name != path.Dir(name); name = path.Dir(name) {
			holder := tx.other(string(tx.get(prefixFileLock + hash(name))))
			if holder != nil && holder.holdsFiles() && !yield(name, holder) {
				return
			}
		}
	}
}

// FileHolder returns the other transaction that keeps a file to itself, or "".
func (tx *Tx) FileHolder(file string) string {
	for _, holder := range tx.holders(file) {
		if !holder.Idle() {
			return holder.Header.Id
		}
	}
	return ""
}

// FileHolderForRead leaves out a transaction that only has a clash left of the file.
func (tx *Tx) FileHolderForRead(file string) string {
	for _, holder := range tx.holders(file) {
		clashes := false
		for action := range holder.ToUndo(nil) {
			clashes = clashes || action.WouldOverwrite
		}
		if !holder.Idle() && !clashes {
			return holder.Header.Id
		}
	}
	return ""
}

// LockFile reserves a file until the transaction ends, or returns the transaction that has it.
// fresh means that this transaction did not have it before.
func (s *Store) LockFile(id, file string) (holder string, fresh bool, err error) {
	s.fileLocks.Lock()
	defer s.fileLocks.Unlock()
	err = s.Update(id, func(tx *Tx) error {
		holder = tx.FileHolder(file)
		if holder != "" {
			return nil
		}
		fresh = tx.read(txFileLock+hash(file)) == nil
		for name, idle := range tx.holders(file) {
			idle.yield(name)
			tx.takeFile(name)
		}
		tx.takeFile(file)
		return nil
	})
	return holder, fresh, err
}

// yield records, in another transaction's write, that this one gives up a file.
func (tx *Tx) yield(file string) {
	if owners := tx.owners(file); !slices.Contains(owners, tx.Header.Id) {
		tx.setOwners(file, append(owners, tx.Header.Id))
	}
	if tx.read(txYielded+hash(file)) == nil {
		tx.set(tx.prefix+txYielded+hash(file), tx.encode(&record.Yielded{Path: file}))
	}
	tx.set(tx.prefix+txHasYield, present)
}

func (tx *Tx) takeFile(file string) {
	key, id := hash(file), tx.Header.Id
	if string(tx.get(prefixFileLock+key)) == id {
		return
	}
	tx.Header.HasFiles = true
	tx.set(prefixFileLock+key, []byte(id))
	tx.set(tx.prefix+txFileLock+key, present)
	if owners := tx.owners(file); len(owners) > 0 {
		tx.setOwners(file, append(slices.DeleteFunc(owners, func(owner string) bool { return owner == id }), id))
	}
}

// UnlockFile gives up a file that the transaction reserved and did not write.
func (tx *Tx) UnlockFile(file string) {
	if string(tx.get(prefixFileLock+hash(file))) == tx.Header.Id {
		tx.delete(prefixFileLock + hash(file))
	}
	tx.delete(tx.prefix + txFileLock + hash(file))
}

func (tx *Tx) owners(file string) []string { return tx.ownersAt(hash(file)) }

// ownersAt leaves out the oldest owners that have ended, since nobody before them is left to ask.
func (tx *Tx) ownersAt(key string) []string {
	ids := decode[record.Owners](tx.batch, tx.get(prefixOwners+key)).Ids
	for len(ids) > 0 {
		if first, err := tx.store.load(tx.batch, ids[0]); err == nil && first.holdsFiles() {
			break
		}
		ids = ids[1:]
	}
	return ids
}

func (tx *Tx) setOwners(file string, ids []string) {
	tx.set(prefixOwners+hash(file), tx.encode(&record.Owners{Ids: ids}))
}

// HasYielded reports that the transaction gave up a file while it was idle, and has not taken it back.
func (tx *Tx) HasYielded() bool { return tx.Header.HasFiles && tx.read(txHasYield) != nil }

// Use is another transaction's write to a file that this one had yielded.
type Use struct {
	File, By  string
	Committed bool
}

// UseOf returns the latest use of a yielded file that the transaction has not accepted, or nil.
func (tx *Tx) UseOf(file string) *Use {
	yielded := decode[record.Yielded](tx.batch, tx.read(txYielded+hash(file)))
	if yielded.Path == "" {
		return nil
	}
	for _, id := range slices.Backward(tx.owners(file)) {
		if id == tx.Header.Id || id == yielded.Accepted {
			break
		}
		later := tx.other(id)
		locked, committed := later.read(txFileLock+hash(file)) != nil, later.Header.Outcome == txn.Committed
		if committed && (locked || later.Header.Purged) || later.holdsFiles() && locked {
			return &Use{File: file, By: id, Committed: committed}
		}
	}
	return nil
}

// Accept notes that the transaction has read a yielded file, and so knows what another has committed to it.
func (tx *Tx) Accept(file string) {
	if use := tx.UseOf(file); use != nil && use.Committed {
		tx.set(tx.prefix+txYielded+hash(file), tx.encode(&record.Yielded{Path: file, Accepted: use.By}))
	}
}

// WrittenSince names a transaction that has written an action's file after it, or is empty.
func (tx *Tx) WrittenSince(action *record.Action) string {
	if use := tx.UseOf(action.Resource); use != nil {
		return use.By
	}
	if yielded := decode[record.Yielded](tx.batch, tx.read(txYielded+hash(action.Resource))); yielded.Accepted != "" {
		return yielded.Accepted
	}
	if accepted := decode[record.Yielded](tx.batch, tx.read(txAccepted+hash(action.Resource))); action.Turn <= accepted.Turn {
		return accepted.Accepted
	}
	return ""
}

// TakeBack locks again the yielded files of which a write stands, given the step of that
// write or 0, and lets go of the others. It returns a use that keeps it from having them all.
func (s *Store) TakeBack(id string, writer func(tx *Tx, file string) uint32) (conflict *Use, err error) {
	more := false
	if err = s.View(id, func(tx *Tx) error { more = tx.HasYielded(); return nil }); !more {
		return nil, err
	}
	s.fileLocks.Lock()
	defer s.fileLocks.Unlock()
	for more && err == nil {
		err = s.Update(id, func(tx *Tx) error {
			conflict, more = tx.takeBack(writer)
			return nil
		})
	}
	return conflict, err
}

func (tx *Tx) takeBack(writer func(*Tx, string) uint32) (conflict *Use, more bool) {
	left := false
	for key, item := range tx.scan(tx.prefix+txYielded, "", oldestFirst) {
		if tx.Full() {
			return nil, true
		}
		yielded := decode[record.Yielded](tx.batch, tx.value(item))
		use, step := tx.UseOf(yielded.Path), writer(tx, yielded.Path)
		switch {
		case use != nil && step != 0:
			conflict, left = use, true
			continue
		case use != nil:
			left = true // a replay may yet write it
			continue
		case step == 0:
			tx.UnlockFile(yielded.Path)
		default:
			tx.takeFile(yielded.Path)
		}
		if yielded.Accepted != "" && step != 0 {
			yielded.Turn = tx.At(step).Turn
			tx.set(tx.prefix+txAccepted+key, tx.encode(yielded))
		}
		tx.delete(tx.prefix + txYielded + key)
	}
	if !left {
		tx.delete(tx.prefix + txHasYield)
	}
	return conflict, false
}

// forgetFiles removes what the store knows of an ended transaction's files.
func (tx *Tx) forgetFiles() {
	for key := range tx.scan(tx.prefix+txFileLock, "", oldestFirst) {
		if string(tx.get(prefixFileLock+key)) == tx.Header.Id {
			tx.delete(prefixFileLock + key)
		}
		if tx.get(prefixOwners+key) != nil && len(tx.ownersAt(key)) == 0 {
			tx.delete(prefixOwners + key)
		}
		tx.Spill()
	}
}
