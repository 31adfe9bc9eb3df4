package config

import (
	"errors"
	"runtime"
)

// CheckSync refuses [Settings.SyncWrites] on a system where it would not be true.
func (s Settings) CheckSync() error { return s.checkSyncOn(runtime.GOOS) }

func (s Settings) checkSyncOn(system string) error {
	// Badger writes its logs and tables through mappings, and its sync of a mapping does nothing there.
	if s.SyncWrites && system == "windows" {
		return errors.New("the store cannot sync its writes on Windows: run the Linux build in WSL 2, or set --sync-writes=false and accept that a power loss can damage the store")
	}
	return nil
}
