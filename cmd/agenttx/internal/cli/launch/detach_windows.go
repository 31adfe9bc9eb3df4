package launch

import "syscall"

// detached lists the ways to leave the host's console and job, best first. A job may forbid leaving it.
func detached() []*syscall.SysProcAttr {
	const (
		createBreakawayFromJob = 0x01000000
		createNoWindow         = 0x08000000
		apart                  = syscall.CREATE_NEW_PROCESS_GROUP | createNoWindow
	)
	return []*syscall.SysProcAttr{{CreationFlags: apart | createBreakawayFromJob}, {CreationFlags: apart}}
}
