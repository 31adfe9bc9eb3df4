package store

import (
	"crypto/sha256"
	"encoding/binary"
)

// The store's keys. Numbers are big-endian, so keys sort as they do.
const (
	keyFormat     = "mformat"
	keyStoreID    = "mid"
	keyClock      = "mclock"      // the number of commits that wrote something, then Publishing
	keyPublishing = "mpublishing" // in format 1, the id whose commit is being written
	keyRestored   = "mrestored"   // the number of the last transaction that came from a backup
	keyPurged     = "mpurged"     // the bytes deleted since the last forced compaction

	prefixHeader    = "h" // id: Header
	prefixAll       = "n" // number: id
	prefixOpen      = "o" // number: id, until it is closed
	prefixClosed    = "c" // time, number: id, until it is purged
	prefixData      = "d" // key: a committed row
	prefixTombstone = "g" // clock, hash: the key of a deleted row, until it is collected
	prefixFileLock  = "l" // hash of the path: id
	prefixOwners    = "y" // hash of the path: Owners
	prefixShelf     = "f" // a key of the Shelf
	prefixTx        = "t" // number, then one of the keys below
)

// A transaction's journal.
const (
	txCursor    = "C" // Cursor
	txEntry     = "e" // entry id: Entry
	txFootprint = "f" // entry id: Footprint
	txSlot      = "s" // step: the id and tool of the last entry tried there
	txWrite     = "w" // key: the mark of its latest write
	txIndex     = "i" // hash: the mark of the latest step that it was noted for
	txEarlier   = "p" // entry id, hash: the mark that this entry's replaced
	txReply     = "r" // hash of the call id: Reply
	txModelCall = "m" // hash of a model's id: ModelCall
	txLastReply = "F" // the Reply to the latest call that ran
	txUpdate    = "u" // hash of an update's id: Reply
	txInbox     = "I" // place: a txn.Request as JSON
	txState     = "V" // txn.State as JSON
	txRequest   = "Q" // the txn.Request in progress, as JSON
	txPlanner   = "N" // what the planner's last decision left
	txChanged   = "x" // the turn whose failure kept the calls: Changed
)

// A transaction's other records.
const (
	txRevision = "R" // in format 1, revision: Revision
	txSetup    = "S" // Setup
	txToolset  = "T" // Toolset
	txSetAside = "P" // in format 1, digest, index: Call
	txAction   = "a" // turn, step: Action
	txStanding = "A" // turn, step: an action whose step stands or is running
	txToUndo   = "D" // turn, step: an action that must be undone
	txEffect   = "E" // place: an Effect that is committed and not delivered
	txGivenUp  = "G" // place: an Effect that a person has given up, without its payload
	txRestored = "U" // digest of a value: that of what an undo made of it
	txLock     = "K" // name: when it was given
	txLostLock = "M" // name: the turn after which another was last given it
	txFileLock = "L" // hash of the path
	txYielded  = "Y" // hash of the path: Yielded
	txAccepted = "W" // hash of the path: Yielded, after it was used and taken back
	txHasYield = "Z" // there is such a key
)

// present is the value of a key that matters only by being there.
var present = []byte{1}

func number(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

func small(n uint32) string { return string(binary.BigEndian.AppendUint32(nil, n)) }

func parseNumber[T string | []byte](text T) uint64 {
	return binary.BigEndian.Uint64([]byte(text[:8]))
}

func parseSmall[T string | []byte](text T) uint32 {
	return binary.BigEndian.Uint32([]byte(text[:4]))
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:16])
}
