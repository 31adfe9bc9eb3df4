package gateway

import (
	"context"
	"errors"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
)

const (
	// maxPendingBytes bounds the memory of waiting calls' arguments, and that of requests' bodies.
	maxPendingBytes = 128 << 20
)

// load is the calls that run or wait.
type load struct {
	// bytes is of their arguments. An MCP call can outlive its request, so Service.bodies does not cover them.
	calls, bytes atomic.Int64
}

// admit counts a call in, or refuses it at once. One that finishes earlier work, such
// as a rollback, is let in on a low disk, and has a share of its own when the node is busy.
func (s *Service) admit(size int, finishes bool) (release func(), err error) {
	calls, bytes := s.load.calls.Add(1), s.load.bytes.Add(int64(size))
	release = func() {
		s.load.calls.Add(-1)
		s.load.bytes.Add(-int64(size))
	}
	noRoom := s.store.CheckRoom()
	switch limit := int64(s.MaxPendingCalls); {
	case s.draining.Load():
		err = refused(session.ErrStopping)
	case errors.Is(noRoom, store.ErrFull):
		err = connect.NewError(connect.CodeResourceExhausted, noRoom)
	case finishes && calls <= limit+max(limit, session.MaxLine):
	case calls > limit || bytes > maxPendingBytes:
		err = fail(connect.CodeResourceExhausted, "the node has %d calls in progress and takes no more; send this one again", calls-1)
	case noRoom != nil:
		err = connect.NewError(connect.CodeResourceExhausted, noRoom)
	}
	if err != nil {
		release()
	}
	return release, err
}

// Drain refuses new calls and holds from now on.
func (s *Service) Drain() {
	s.draining.Store(true)
	s.callers().Drain()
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
