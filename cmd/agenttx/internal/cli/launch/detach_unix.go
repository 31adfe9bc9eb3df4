//go:build unix

package launch

import "syscall"

// detached gives the node a session of its own, so that no signal to the host's process group reaches it.
func detached() []*syscall.SysProcAttr { return []*syscall.SysProcAttr{{Setsid: true}} }
