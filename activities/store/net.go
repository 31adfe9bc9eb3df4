package store

import (
	"crypto/sha256"
	"fmt"
	"iter"

	"github.com/agenttx-go/agenttx/activities/store/record"
)

// Digest names what the transaction would commit. Any write, or move back, gives it another.
func (tx *Tx) Digest() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, tx.Header.Nonce, tx.position().LastChange)))
}

// NetWrite is all that a transaction's standing steps do to one key.
type NetWrite struct {
	*record.Write
	// Before is nil for an addition, and if format 1 wrote the key first.
	Before *record.Earlier
}

// NetWrites lists the keys that a step is the last to write.
func (tx *Tx) NetWrites(step uint32) iter.Seq[NetWrite] {
	return func(yield func(NetWrite) bool) {
		for _, write := range tx.Footprint(tx.standingID(step)).Writes {
			key := txWrite + string(write.Key)
			m := tx.standing(key, tx.read(key))
			if m.step != step {
				continue
			}
			if !yield(tx.net(write, m)) {
				return
			}
		}
	}
}

// NetWriteOf reports false if no standing step has written the key.
func (tx *Tx) NetWriteOf(key string) (_ NetWrite, written bool) {
	m := tx.standing(txWrite+key, tx.read(txWrite+key))
	if m.step == 0 {
		return NetWrite{}, false
	}
	return tx.net(tx.writeOf(m, key), m), true
}

func (tx *Tx) net(last *record.Write, m mark) NetWrite {
	net, key := NetWrite{last, last.Earlier}, string(last.Key)
	for m = tx.markBefore(txWrite+key, m); net.Before == nil && !last.Added && m.step != 0; m = tx.markBefore(txWrite+key, m) {
		net.Before = tx.writeOf(m, key).Earlier
	}
	return net
}

// Staged lists the effects of a step that stands.
func (tx *Tx) Staged(step uint32) []*record.Effect { return tx.Footprint(tx.standingID(step)).Effects }

// Other returns another transaction as of the same moment, to be read, or nil.
func (tx *Tx) Other(id string) *Tx { return tx.other(id) }

// Outsider is a transaction with no steps that is stored nowhere. Its views show only what is committed.
func (tx *Tx) Outsider() *Tx {
	return &Tx{batch: tx.batch, Header: &record.Header{}, prefix: prefixTx + number(0), seen: tx.committed()}
}
