package rig

import (
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Front is a lasting address for a node, which takes new ports at each start.
type Front struct {
	Address string
	node    atomic.Value
}

// NewFront returns a front that leads nowhere yet.
func NewFront(t testing.TB) *Front {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	f := &Front{Address: listener.Addr().String()}
	f.Lead("")
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go f.forward(caller)
		}
	}()
	return f
}

// Lead sends new connections to an address. With none, they are closed.
func (f *Front) Lead(address string) { f.node.Store(address) }

// forward closes each end when the other closes, so that both see a death at once.
func (f *Front) forward(caller net.Conn) {
	defer caller.Close()
	address := f.node.Load().(string)
	if address == "" {
		return
	}
	node, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer node.Close()
		_, _ = io.Copy(node, caller)
	}()
	_, _ = io.Copy(caller, node)
}
