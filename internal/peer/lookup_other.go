//go:build !linux

package peer

import "net"

func lookUp(net.Conn) (uint32, error) { return 0, ErrUnsupported }
