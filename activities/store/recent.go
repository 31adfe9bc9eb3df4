package store

import "sync"

// recent has the header and cursor of the transactions that were written last,
// as they are stored. Each write needs both, and Badger looks for a key in every level.
// Only the holder of a transaction's lock may use its entry.
type recent struct {
	mu   sync.Mutex
	byID map[string]map[string][]byte
}

// take returns the values by their keys, or nil. The entry is gone until the write has succeeded.
func (r *recent) take(id string) map[string][]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	values := r.byID[id]
	delete(r.byID, id)
	return values
}

func (r *recent) keep(id string, values map[string][]byte) {
	const most = 4096
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byID == nil || len(r.byID) == most {
		r.byID = map[string]map[string][]byte{}
	}
	r.byID[id] = values
}
