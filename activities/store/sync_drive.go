package store

import (
	"errors"
	"fmt"
	"os"
	"runtime"
)

// syncStopsAtDrive is true where msync, which Badger's logs are synced with, leaves them in the drive's cache.
var syncStopsAtDrive = runtime.GOOS == "darwin"

// flushDrive completes Badger's sync. On macOS a file's Sync is an F_FULLFSYNC, which
// empties the whole drive's cache. The folder's also keeps the names of new logs.
// A failure stops the store, as one of Badger's own syncs does.
func (s *Store) flushDrive() error {
	if !syncStopsAtDrive || !s.options.SyncWrites {
		return nil
	}
	folder, err := os.Open(s.options.Dir)
	if err == nil {
		err = errors.Join(folder.Sync(), folder.Close())
	}
	if err != nil {
		s.log.fail(fmt.Errorf("the disk has failed to sync, so restart the node: %w", err))
	}
	return err
}
