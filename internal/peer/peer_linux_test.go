package peer

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func listen(t testing.TB, address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func accept(t testing.TB, listener net.Listener) net.Conn {
	conn, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func connect(t testing.TB, listener net.Listener, dialer net.Dialer) (client *net.TCPConn, server net.Conn) {
	conn, err := dialer.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn), accept(t, listener)
}

// assertOurs checks both ways to ask the kernel.
func assertOurs(t *testing.T, server net.Conn) {
	t.Helper()
	user, err := Of(server).User()
	require.NoError(t, err)
	assert.EqualValues(t, os.Geteuid(), user)
	assert.NoError(t, Of(server).Admit(nil))

	from, to := addrPort(server.RemoteAddr()), addrPort(server.LocalAddr())
	queried, err := query(from, to)
	require.NoError(t, err)
	// The list can miss a socket while others come and go.
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		scanned, err := scan(from, to)
		require.NoError(t, err)
		assert.True(t, scanned.connected())
		assert.Equal(t, queried.inode, scanned.inode)
		assert.Equal(t, user, scanned.user)
	}, time.Minute, time.Millisecond)
}

func TestOurOwnConnections(t *testing.T) {
	listener := listen(t, "127.0.0.1:0")
	t.Run("IPv4", func(t *testing.T) {
		_, server := connect(t, listener, net.Dialer{})
		assertOurs(t, server)
		assert.NoError(t, Of(tls.Server(server, nil)).Admit(nil))
	})
	t.Run("IPv6", func(t *testing.T) {
		_, server := connect(t, listen(t, "[::1]:0"), net.Dialer{})
		assertOurs(t, server)
	})
	t.Run("IPv4 from an IPv6 socket, as Java connects", func(t *testing.T) {
		fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM, 0)
		require.NoError(t, err)
		defer unix.Close(fd)
		to := netip.MustParseAddrPort(listener.Addr().String())
		require.NoError(t, unix.Connect(fd, &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}))
		assertOurs(t, accept(t, listener))
	})
	t.Run("bound to the interface", func(t *testing.T) {
		_, server := connect(t, listener, net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) { assert.NoError(t, unix.BindToDevice(int(fd), "lo")) })
		}})
		assertOurs(t, server)
	})
	t.Run("done with sending", func(t *testing.T) {
		client, server := connect(t, listener, net.Dialer{})
		require.NoError(t, client.CloseWrite())
		assertOurs(t, server)
	})
}

func TestAClosedSocketIsNobodys(t *testing.T) {
	client, server := connect(t, listen(t, "127.0.0.1:0"), net.Dialer{})
	asked := Of(server)
	require.NoError(t, asked.Admit(nil))
	require.NoError(t, client.Close())

	assert.ErrorIs(t, Of(server).Admit(nil), errNoSocket)
	assert.NoError(t, asked.Admit(nil), "a connection's user is looked up once")
}

func TestTheNextUserOfAPortIsNotThePeer(t *testing.T) {
	listener := listen(t, "127.0.0.1:0")
	// No other test takes ports of this address.
	client, server := connect(t, listener, net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 77)}})
	require.NoError(t, client.SetLinger(0))
	require.NoError(t, client.Close())
	_, err := server.Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.ECONNRESET)
	assert.ErrorIs(t, Of(server).Admit(nil), errNoSocket)

	next := listen(t, client.LocalAddr().String())
	found, err := query(addrPort(server.RemoteAddr()), addrPort(server.LocalAddr()))
	require.NoError(t, err)
	assert.False(t, found.connected(), "a listener")
	require.NoError(t, next.Close())

	_, second := connect(t, listener, net.Dialer{LocalAddr: client.LocalAddr()})
	assertOurs(t, second)
	assert.ErrorIs(t, Of(server).Admit(nil), errNoSocket)
}

func TestAnIDThatStandsForManyIsNobodys(t *testing.T) {
	_, server := connect(t, listen(t, "127.0.0.1:0"), net.Dialer{})
	defer func(real func() string) { overflowID = real }(overflowID)
	overflowID = func() string { return strconv.Itoa(os.Geteuid()) }
	assert.ErrorIs(t, Of(server).Admit(nil), errUnmapped)
}

func TestWhoIsAdmitted(t *testing.T) {
	other := uint32(os.Geteuid()) + 1
	is := func(user uint32) *Peer { return &Peer{known: true, user: user} }
	assert.NoError(t, is(0).Admit(nil))
	assert.NoError(t, is(other).Admit([]uint32{other + 1, other}))
	assert.ErrorContains(t, is(other).Admit([]uint32{other + 1}), "--allow-user")
	assert.ErrorContains(t, FromContext(context.Background()).Admit(nil), "cannot tell")
}

func BenchmarkUser(b *testing.B) {
	_, server := connect(b, listen(b, "127.0.0.1:0"), net.Dialer{})
	for b.Loop() {
		_, err := Of(server).User()
		require.NoError(b, err)
	}
}
