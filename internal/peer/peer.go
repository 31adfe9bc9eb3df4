// Package peer tells which user of this machine is at the other end of a TCP connection.
package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
)

// ErrUnsupported means that this operating system never tells whose a connection is.
var ErrUnsupported = errors.New("this system does not tell whose a connection is")

// Peer is the other end of an accepted connection.
type Peer struct {
	conn net.Conn

	mu    sync.Mutex
	known bool
	user  uint32
}

// Of returns the peer of a TCP connection, with or without TLS. It looks nothing
// up yet, so a loop that accepts connections may call it.
func Of(conn net.Conn) *Peer {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn()
	}
	return &Peer{conn: conn}
}

type contextKey struct{}

// ConnContext is for the field of that name in an HTTP server.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, contextKey{}, Of(conn))
}

// FromContext returns who sent a request. Without [ConnContext], that is a peer with no user.
func FromContext(ctx context.Context) *Peer {
	if p, ok := ctx.Value(contextKey{}).(*Peer); ok {
		return p
	}
	return &Peer{}
}

// User returns the id of the user who made the peer's socket. It fails for a peer
// on another machine or network namespace, and for one that closed before it was first asked.
func (p *Peer) User() (uint32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known {
		return p.user, nil
	}
	// A failure is not kept: it may be a passing lack of file descriptors.
	user, err := lookUp(p.conn)
	p.user, p.known = user, err == nil
	return user, err
}

// Admit returns a message for the peer, unless it is this process's user, root or
// one of allowed. It admits everyone on a system that never tells.
func (p *Peer) Admit(allowed []uint32) error {
	user, err := p.User()
	switch {
	case errors.Is(err, ErrUnsupported):
		return nil
	case err != nil:
		return fmt.Errorf("this node admits only its own user, root and those of --allow-user, and cannot tell whose this connection is: %w", err)
	case user == uint32(os.Geteuid()) || user == 0 || slices.Contains(allowed, user):
		return nil
	}
	return fmt.Errorf("user %d may not use this node: its owner can start it with --allow-user %[1]d", user)
}
