// Package groupcommit lets writes that wait at the same time share one
// transaction, and so one sync. No write waits for a group to fill.
package groupcommit

import (
	"context"
	"errors"
)

// MaxGroup is the most writes that share one transaction.
const MaxGroup = 64

var errPanicked = errors.New("the commit of a group of writes panicked")

// Commit applies all of a group, in order, or none of it. rolledBack says that
// err is the fault of one write, and that nothing was stored.
type Commit[Write any] func(group []Write) (rolledBack bool, err error)

// Writer commits one group at a time. Whoever gets the turn commits for those
// who wait, so a write that meets no other stays on its own goroutine.
type Writer[Write any] struct {
	commit   Commit[Write]
	turn     chan struct{}
	requests chan request[Write]
}

type request[Write any] struct {
	write  Write
	result chan error
}

// New returns a writer.
func New[Write any](commit Commit[Write]) *Writer[Write] {
	return &Writer[Write]{commit, make(chan struct{}, 1), make(chan request[Write])}
}

// Do returns once the write is committed or has failed. ctx limits only the wait for a group.
func (w *Writer[Write]) Do(ctx context.Context, write Write) error {
	r := request[Write]{write, make(chan error, 1)}
	select {
	case w.turn <- struct{}{}:
		w.lead(w.gather(r))
	case w.requests <- r:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err, answered := <-r.result; answered {
		return err
	}
	return errPanicked
}

// lead settles a group and gives up the turn. A panic, which the leader's caller may recover, leaves nobody waiting.
func (w *Writer[Write]) lead(group []request[Write]) {
	defer func() {
		for _, r := range group {
			close(r.result)
		}
		<-w.turn
	}()
	w.settle(group)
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
