package client

// Queued is how many requests are in progress or wait.
func (tx *Tx) Queued() int {
	tx.queue.mu.Lock()
	defer tx.queue.mu.Unlock()
	return len(tx.queue.places)
}
