package peer

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

var (
	errNoSocket = errors.New("it is closed, or comes from outside the node's machine or container")
	errUnmapped = errors.New("its user has no id of its own in the node's user namespace")
)

// socket is what the kernel says of one TCP socket.
type socket struct {
	state uint8
	user  uint32
	inode uint64
}

// connected is false for the two answers whose user is not the peer's: a socket
// that was closed has no inode, and can show as root's, and in place of one that
// is gone the kernel gives whatever listens on its port.
func (s socket) connected() bool {
	return s.inode != 0 && (s.state == unix.BPF_TCP_ESTABLISHED || s.state == unix.BPF_TCP_FIN_WAIT1 || s.state == unix.BPF_TCP_FIN_WAIT2)
}

func lookUp(conn net.Conn) (uint32, error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return 0, errors.New("it is not TCP")
	}
	ours, theirs := addrPort(tcp.LocalAddr()), addrPort(tcp.RemoteAddr())
	found, err := query(theirs, ours)
	if err != nil {
		// A kernel that cannot find our own end either takes no such queries.
		if _, unable := query(ours, theirs); unable != nil {
			found, err = scan(theirs, ours)
		}
	}
	switch {
	case err != nil:
		return 0, err
	// After a reset, what was sent can still be read, while its ports may be another user's.
	case !found.connected() || !stillConnected(tcp):
		return 0, errNoSocket
	case standsForMany(found.user):
		return 0, errUnmapped
	}
	return found.user, nil
}

func addrPort(address net.Addr) netip.AddrPort {
	tcp, _ := address.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap().WithZone(""), tcp.AddrPort().Port())
}

func stillConnected(conn *net.TCPConn) (connected bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		_, err := unix.Getpeername(int(fd))
		connected = err == nil
	})
	return connected && err == nil
}

// standsForMany reports whether user is the id that the kernel shows for all
// users whom this process's user namespace does not map.
func standsForMany(user uint32) bool { return strconv.FormatUint(uint64(user), 10) == overflowID() }

// overflowID is empty if every user is mapped.
var overflowID = sync.OnceValue(func() string {
	// A file that cannot be read leaves the kernel's default, which refuses more.
	mapped, _ := os.ReadFile("/proc/self/uid_map")
	if strings.Join(strings.Fields(string(mapped)), " ") == "0 0 4294967295" {
		return ""
	}
	id, _ := os.ReadFile("/proc/sys/kernel/overflowuid")
	return cmp.Or(strings.TrimSpace(string(id)), "65534")
})
