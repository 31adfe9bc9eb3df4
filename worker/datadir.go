package worker

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/config"
)

// What a data folder holds, besides the default sandbox and outbox.
const (
	lockFile    = "node.lock"
	storeDir    = "store"
	temporalDir = "temporal"
)

// LockDataDir makes a data folder private to its owner, and keeps other processes out of it.
func LockDataDir(dir string) (unlock func() error, err error) {
	if err = os.MkdirAll(dir, 0o700); err == nil {
		err = os.Chmod(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the data folder: %w; choose another with --data-dir", err)
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w; choose another with --data-dir", err)
	} else if !locked {
		return nil, fmt.Errorf("the data folder %s is in use by another agenttx: stop that one, or choose another folder with --data-dir", dir)
	}
	return lock.Unlock, nil
}

// OpenStore opens the store of a data folder that the caller has locked.
func OpenStore(settings config.Settings, logger *slog.Logger) (*store.Store, error) {
	return store.Open(store.Options{
		Dir:          filepath.Join(settings.DataDir, storeDir),
		SyncWrites:   settings.SyncWrites,
		MinFreeBytes: uint64(settings.MinFreeDiskMB) << 20,
		Logger:       logger,
	})
}
