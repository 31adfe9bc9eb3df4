package store

import "encoding/json"

const keyHome = "mhome" // Home, as JSON

// Home is where the workflows of a store's transactions run.
type Home struct {
	// NamespaceID is random, so it tells clusters apart too. It is empty in a new store.
	NamespaceID string `json:"namespace_id"`
	TaskQueue   string `json:"task_queue"`
	// Place names the cluster and namespace for people.
	Place string `json:"place"`
	// Starts counts the times that a node has run on this store, which tells an old copy from the original.
	Starts uint64 `json:"starts"`
	// Lost means that a person has given the cluster up, so the store may start on another.
	Lost bool `json:"lost,omitempty"`
}

// Home returns what SetHome stored, or the zero value.
func (s *Store) Home() (home Home, err error) {
	err = s.run(func(b *batch) error {
		if stored := b.get(keyHome); stored != nil {
			return json.Unmarshal(stored, &home)
		}
		return nil
	})
	return home, err
}

// SetHome stores a home.
func (s *Store) SetHome(home Home) error {
	stored, err := json.Marshal(home)
	if err == nil {
		err = s.run(func(b *batch) error { b.set(keyHome, stored); return nil })
	}
	if err != nil {
		return err
	}
	// Even without SyncWrites: a store that lost this would pass for an old copy.
	return s.db.Sync()
}
