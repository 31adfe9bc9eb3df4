package folder

import (
	"encoding/hex"
	"errors"
	"maps"
	"time"
)

// Tidy drops what belongs to transactions that are no longer open, or no longer kept,
// and the trees of roots that were last scanned before a time. Then it removes the contents that nothing refers to.
func (k *Keeper) Tidy(before time.Time, standing func(transaction string) (open, kept bool)) error {
	k.sweeping.Lock()
	defer k.sweeping.Unlock()
	gone, watched := map[string][]byte{}, map[string]bool{}
	// standing may wait for somebody who needs mu. Without sweeping, nobody else changes the watches.
	for id, w := range k.watches {
		if open, _ := standing(id); open {
			watched[(&tree{root: w.Root}).id()] = true
		} else {
			gone[keyWatch+id] = nil
		}
	}
	k.mu.Lock()
	maps.DeleteFunc(k.watches, func(id string, _ *watch) bool { _, ended := gone[keyWatch+id]; return ended })
	// A tree takes memory, and is soon read again.
	maps.DeleteFunc(k.trees, func(_ string, t *tree) bool { return time.Since(t.scanned) > time.Hour || t.scanned.Before(before) })
	clear(k.recent)
	k.mu.Unlock()
	ended := len(gone)

	var pinned, unused []string
	isKept := map[string]bool{}
	err := errors.Join(
		k.shelf.Each(keyPin, func(key string, _ func() []byte) {
			hash, transaction := key[:len(Hash{})], key[len(Hash{}):]
			if _, asked := isKept[transaction]; !asked {
				_, isKept[transaction] = standing(transaction)
			}
			if isKept[transaction] {
				pinned = append(pinned, hash)
			} else {
				gone[keyPin+key] = nil
			}
		}),
		k.shelf.Each(keyUsed, func(id string, value func() []byte) {
			var used time.Time
			if used.UnmarshalBinary(value()) == nil && used.Before(before) && !watched[id] {
				unused, gone[keyUsed+id] = append(unused, id), nil
			}
		}))
	for _, id := range unused {
		entries := map[string][]byte{}
		err = errors.Join(err, k.shelf.Each(keyEntry+id, func(name string, _ func() []byte) { entries[keyEntry+id+name] = nil }), k.shelf.Put(entries))
	}
	// What has expired is removed last, so that a sweep which a crash cuts short is made again.
	if err == nil && len(gone) > ended {
		err = k.sweep(pinned)
	}
	if err != nil {
		return err
	}
	return k.shelf.Put(gone)
}

func (k *Keeper) sweep(pinned []string) error {
	needed := map[Hash]bool{}
	for _, hash := range pinned {
		changes, err := k.Changes(hex.EncodeToString([]byte(hash)))
		if errors.Is(err, errNotKept) {
			continue // a crash came before the step that would have had them
		} else if err != nil {
			return err
		}
		needed[Hash([]byte(hash))] = true
		for _, edit := range changes.Edits {
			needed[edit.Before.Hash], needed[edit.After.Hash] = true, true
		}
	}
	for _, w := range k.watches {
		for _, node := range w.Befores {
			needed[node.Hash] = true
		}
	}
	garbage := map[string][]byte{}
	err := k.shelf.Each(keyEntry, func(_ string, value func() []byte) { needed[decodeEntry(value()).Hash] = true })
	if err == nil {
		err = k.shelf.Each(keyContents, func(hash string, _ func() []byte) {
			if !needed[Hash([]byte(hash))] {
				garbage[keyContents+hash] = nil
			}
		})
	}
	if err != nil {
		return err
	}
	return k.shelf.Put(garbage)
}
