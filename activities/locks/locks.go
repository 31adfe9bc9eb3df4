// Package locks lets transactions take turns at named things, in order of arrival.
// It is in memory: the store has who holds what, and waiting calls are sent again.
package locks

import (
	"slices"
	"sync"
)

// Table is one node's locks. The zero value is ready.
type Table struct {
	// Granted is told, on a goroutine of its own, of a transaction whose wait has ended.
	Granted func(id string)

	mu    sync.Mutex
	locks map[string]*lock
	// held and wanted are by transaction, which waits for one lock at a time.
	held   map[string][]string
	wanted map[string]string
}

type lock struct {
	holder string
	queue  []string
}

// Take gives a transaction a lock, or a place in its queue, and returns the holder.
// With deadlock it has neither, since the holder waits for it.
func (t *Table) Take(id, name string) (holder string, deadlock bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.locks == nil {
		t.locks, t.held, t.wanted = map[string]*lock{}, map[string][]string{}, map[string]string{}
	}
	l := t.locks[name]
	switch wanted, waits := t.wanted[id]; {
	case l == nil:
		t.locks[name], t.held[id] = &lock{holder: id}, append(t.held[id], name)
		return id, false
	case l.holder == id || waits && wanted == name:
		return l.holder, false
	case t.waitsFor(l.holder, id):
		return l.holder, true
	}
	t.withdraw(id)
	l.queue, t.wanted[id] = append(l.queue, id), name
	return l.holder, false
}

// waitsFor follows the holders. No wait closes a circle, so it ends.
func (t *Table) waitsFor(id, other string) bool {
	for id != other {
		name, waits := t.wanted[id]
		if !waits {
			return false
		}
		id = t.locks[name].holder
	}
	return true
}

// Holds reports whether a transaction has a lock.
func (t *Table) Holds(id, name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.locks[name] != nil && t.locks[name].holder == id
}

// Withdraw takes a transaction out of the queue that it is in, if any.
func (t *Table) Withdraw(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.withdraw(id)
}

func (t *Table) withdraw(id string) {
	if name, waits := t.wanted[id]; waits {
		l := t.locks[name]
		l.queue = slices.DeleteFunc(l.queue, func(waiter string) bool { return waiter == id })
		delete(t.wanted, id)
	}
}

// Release passes on all the locks of a transaction, unless that is waiting for one more.
func (t *Table) Release(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, waits := t.wanted[id]; waits {
		return
	}
	for _, name := range t.held[id] {
		t.passOn(name)
	}
	delete(t.held, id)
}

// Yield passes on one lock, if the transaction has it.
func (t *Table) Yield(id, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if at := slices.Index(t.held[id], name); at >= 0 {
		t.held[id] = slices.Delete(t.held[id], at, at+1)
		t.passOn(name)
	}
}

func (t *Table) passOn(name string) {
	l := t.locks[name]
	if len(l.queue) == 0 {
		delete(t.locks, name)
		return
	}
	l.holder, l.queue = l.queue[0], l.queue[1:]
	t.held[l.holder] = append(t.held[l.holder], name)
	delete(t.wanted, l.holder)
	go t.Granted(l.holder)
}
