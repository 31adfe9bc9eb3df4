// Package groupcommit lets writes that wait at the same time share one
// transaction, and so one sync. No write waits for a group to fill.
package groupcommit

import (
	"context"
	"errors"
	"sync"
)

// MaxGroup is the most writes that share one transaction.
const MaxGroup = 64

// ErrStopped means that a write was not tried.
var ErrStopped = errors.New("the database is closing")

// Commit applies all of a group, in order, or none of it. rolledBack says that
// err is the fault of one write, and that nothing was stored.
type Commit[Write any] func(group []Write) (rolledBack bool, err error)

// Writer commits one group at a time.
type Writer[Write any] struct {
	commit            Commit[Write]
	requests          chan request[Write]
	stopping, stopped chan struct{}
	stop              sync.Once
}

type request[Write any] struct {
	write  Write
	result chan error
}

// Start returns a writer that runs until Stop.
func Start[Write any](commit Commit[Write]) *Writer[Write] {
	w := &Writer[Write]{commit: commit, requests: make(chan request[Write]), stopping: make(chan struct{}), stopped: make(chan struct{})}
	go w.run()
	return w
}

// Stop waits for the group in progress, and refuses later writes.
func (w *Writer[Write]) Stop() {
	w.stop.Do(func() { close(w.stopping) })
	<-w.stopped
}

// Do returns once the write is committed or has failed. ctx limits only the wait for its turn.
func (w *Writer[Write]) Do(ctx context.Context, write Write) error {
	r := request[Write]{write, make(chan error, 1)}
	select {
	case w.requests <- r:
		return <-r.result
	case <-ctx.Done():
		return ctx.Err()
	case <-w.stopping:
		return ErrStopped
	}
}

func (w *Writer[Write]) run() {
	defer close(w.stopped)
	for {
		select {
		case first := <-w.requests:
			w.settle(w.gather(first))
		case <-w.stopping:
			return
		}
	}
}

func (w *Writer[Write]) gather(first request[Write]) []request[Write] {
	group := []request[Write]{first}
	for len(group) < MaxGroup {
		select {
		case next := <-w.requests:
			group = append(group, next)
		default:
			return group
		}
	}
	return group
}

func (w *Writer[Write]) settle(group []request[Write]) {
	writes := make([]Write, len(group))
	for i, r := range group {
		writes[i] = r.write
	}
	rolledBack, err := w.commit(writes)
	for i, r := range group {
		if rolledBack && len(group) > 1 {
			// One write's failure is no answer for the others.
			w.settle(group[i : i+1])
		} else {
			r.result <- err
		}
	}
}
