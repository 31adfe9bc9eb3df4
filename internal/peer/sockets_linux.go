package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// socketID, diagRequest and diagReply are laid out as in linux/inet_diag.h.
type socketID struct {
	FromPort, ToPort [2]byte
	From, To         [16]byte
	Interface        uint32
	Cookie           uint64
}

type diagRequest struct {
	Header           unix.NlMsghdr
	Family, Protocol uint8
	_                [2]byte
	States           uint32
	ID               socketID
}

type diagReply struct {
	Header      unix.NlMsghdr
	_, State    uint8
	_           [2]byte
	ID          socketID
	_           [3]uint32
	User, Inode uint32
}

// query asks sock_diag for one socket, which is a look-up in a hash table.
// Asked for IPv4, it also finds an IPv6 socket with mapped addresses.
func query(from, to netip.AddrPort) (socket, error) {
	const loopbackInterface, anyCookie = 1, ^uint64(0)
	request := diagRequest{
		Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: ^uint32(0),
		// Naming the interface finds sockets that are bound to it, and those bound to none.
		ID: socketID{Interface: loopbackInterface, Cookie: anyCookie},
	}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if from.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(request.ID.FromPort[:], from.Port())
	binary.BigEndian.PutUint16(request.ID.ToPort[:], to.Port())
	copy(request.ID.From[:], from.Addr().AsSlice())
	copy(request.ID.To[:], to.Addr().AsSlice())

	answer, err := exchange(request)
	if err != nil {
		return socket{}, fmt.Errorf("ask the kernel: %w", err)
	}
	var reply diagReply
	if _, err := binary.Decode(answer, binary.NativeEndian, &reply); err != nil || reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		return socket{}, errNoSocket
	}
	return socket{reply.State, reply.User, uint64(reply.Inode)}, nil
}

// exchange never waits: the kernel has answered by the time that it has taken the request.
func exchange(request diagRequest) ([]byte, error) {
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// Once it is connected to the kernel, no process can send to it.
	if err := unix.Connect(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return nil, err
	}
	if _, err := unix.Write(fd, message); err != nil {
		return nil, err
	}
	answer := make([]byte, 1024)
	n, err := unix.Read(fd, answer)
	return answer[:max(n, 0)], err
}

// scan reads the list of all sockets. It is for sandboxes and kernels that have no sock_diag.
func scan(from, to netip.AddrPort) (socket, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return socket{}, err
	}
	is := func(want netip.AddrPort, ip net.IP, port uint64) bool {
		return port == uint64(want.Port()) && ip.Equal(want.Addr().AsSlice())
	}
	for _, list := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} { //nolint:staticcheck // deprecated for netlink, which is what is missing here
		lines, err := list()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return socket{}, err
		}
		for _, line := range lines {
			if is(from, line.LocalAddr, line.LocalPort) && is(to, line.RemAddr, line.RemPort) {
				return socket{uint8(line.St), uint32(line.UID), line.Inode}, nil
			}
		}
	}
	return socket{}, errNoSocket
}
