//go:build unix

package mcptool

import (
	"os/exec"
	"syscall"
)

// killAsGroup reaches a server that a launcher such as npx has started. It also
// keeps a terminal's Ctrl-C from ending servers that the node still needs.
func killAsGroup(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
}
