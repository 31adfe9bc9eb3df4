package gateway

import (
	"context"
	"errors"
	"sync/atomic"

	"connectrpc.com/connect"
)

const (
	// maxPendingBytes bounds the memory of waiting calls' arguments, and that of requests' bodies.
	maxPendingBytes = 128 << 20
	// maxLine is how many calls may wait for one transaction.
	maxLine = 256
)

// load is the calls that run or wait.
type load struct {
	// bytes is of their arguments. An MCP call can outlive its request, so Service.bodies does not cover them.
	calls, bytes atomic.Int64
}

// admit counts a call in, or refuses it at once. A rollback gives room back,
// so it is let in on a full disk, and has a share of its own when the node is busy.
func (s *Service) admit(size int, rollback bool) (release func(), err error) {
	calls, bytes := s.load.calls.Add(1), s.load.bytes.Add(int64(size))
	release = func() {
		s.load.calls.Add(-1)
		s.load.bytes.Add(-int64(size))
	}
	switch limit := int64(s.MaxPendingCalls); {
	case s.draining.Load():
		err = fail(connect.CodeUnavailable, "the node is stopping; send the call again when it is back")
	case rollback && calls <= limit+max(limit, maxLine):
	case calls > limit || bytes > maxPendingBytes:
		err = fail(connect.CodeResourceExhausted, "the node has %d calls in progress and takes no more; send this one again", calls-1)
	default:
		if full := s.store.CheckRoom(); full != nil {
			err = connect.NewError(connect.CodeResourceExhausted, full)
		}
	}
	if err != nil {
		release()
	}
	return release, err
}

// Drain refuses new calls from now on, so no activity need wait for one.
func (s *Service) Drain() {
	s.draining.Store(true)
	s.Activities.Relay.CloseAll()
}

// Pending is how many calls run or wait.
func (s *Service) Pending() int64 { return s.load.calls.Load() }

// Ready says why the node cannot take new work, or is nil.
func (s *Service) Ready(context.Context) error {
	if s.draining.Load() {
		return fail(connect.CodeUnavailable, "the node is stopping")
	}
	return errors.Join(s.store.Broken(), s.store.CheckRoom())
}
