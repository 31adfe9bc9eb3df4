// Package keyed is a first-come, first-served lock for each key. A key takes
// memory only while somebody holds it or waits for it.
package keyed

import (
	"context"
	"sync"
)

// Locks is a set of locks, each with a state that its users share. The zero value is ready.
type Locks[State any] struct {
	mu    sync.Mutex
	lines map[string]*line[State]
}

type line[State any] struct {
	turn  chan struct{}
	users int
	state State
}

// Place is one user's place in the line for a key.
type Place[State any] struct {
	// Ahead is how many users were there first.
	Ahead int
	// State is shared with them, and is not guarded for those that wait.
	State *State

	locks *Locks[State]
	key   string
	line  *line[State]
	held  bool
}

// Join takes a place in the line for key. The caller must Leave it.
func (l *Locks[State]) Join(key string) *Place[State] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lines == nil {
		l.lines = map[string]*line[State]{}
	}
	joined := l.lines[key]
	if joined == nil {
		joined = &line[State]{turn: make(chan struct{}, 1)}
		l.lines[key] = joined
	}
	joined.users++
	return &Place[State]{Ahead: joined.users - 1, State: &joined.state, locks: l, key: key, line: joined}
}

// Lock waits for key, and returns the function that releases it.
func (l *Locks[State]) Lock(ctx context.Context, key string) (unlock func(), err error) {
	place := l.Join(key)
	if err := place.Wait(ctx); err != nil {
		place.Leave()
		return nil, err
	}
	return place.Leave, nil
}

// Busy reports whether anybody holds key.
func (l *Locks[State]) Busy(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines[key] != nil
}

// Wait returns when it is this place's turn.
func (p *Place[State]) Wait(ctx context.Context) error {
	select {
	case p.line.turn <- struct{}{}:
		p.held = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Leave gives up the place, and the lock if it is held.
func (p *Place[State]) Leave() {
	if p.held {
		<-p.line.turn
	}
	p.locks.mu.Lock()
	defer p.locks.mu.Unlock()
	p.line.users--
	if p.line.users == 0 {
		delete(p.locks.lines, p.key)
	}
}
