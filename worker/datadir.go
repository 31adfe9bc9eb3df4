package worker

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker/embedded"
)

// ErrInUse means that another process has locked the data folder.
var ErrInUse = errors.New("in use by another agenttx")

// LockDataDir makes a data folder, and keeps other processes out of it.
func LockDataDir(dir string) (unlock func() error, err error) {
	if err = os.MkdirAll(dir, 0o700); err == nil {
		err = adoptDataDir(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the data folder: %w; choose another with --data-dir", err)
	}
	lock := flock.New(filepath.Join(dir, config.LockFile))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w; choose another with --data-dir", err)
	} else if !locked {
		return nil, fmt.Errorf("the data folder %s is %w: stop that one, or choose another folder with --data-dir", dir, ErrInUse)
	}
	if exists(dir, config.RestoringFile) {
		return nil, errors.Join(fmt.Errorf("a restore into %s did not finish: empty the folder, and run agenttx restore again", dir), lock.Unlock())
	}
	return lock.Unlock, nil
}

// adoptDataDir makes a folder private if all of it is the node's. One that also
// holds other files keeps its mode, and what the node makes in it is private anyway.
func adoptDataDir(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	} else if info.Mode()&fs.ModeSticky != 0 {
		return fmt.Errorf("%s is shared by the machine's users, who could put their files in place of the node's", dir)
	}
	for folder, ours := range map[string]string{config.StoreDir: "MANIFEST", config.TemporalDir: embedded.DatabaseFile} {
		if exists(dir, folder) && !exists(dir, folder, ours) && !exists(dir, config.LockFile) {
			return fmt.Errorf("%s is not agenttx's, and the node needs that name", filepath.Join(dir, folder))
		}
	}
	entries, err := os.ReadDir(dir)
	if err != nil || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !config.InDataDir(entry.Name()) }) {
		return err
	}
	// A mounted volume may be writable and yet another user's.
	if err := os.Chmod(dir, 0o700); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

func exists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}

// OpenStore opens the store of a data folder that the caller has locked.
func OpenStore(settings config.Settings, logger *slog.Logger) (*store.Store, error) {
	return store.Open(store.Options{
		Dir:          filepath.Join(settings.DataDir, config.StoreDir),
		SyncWrites:   settings.SyncWrites,
		MinFreeBytes: uint64(settings.MinFreeDiskMB) << 20,
		IdleAfter:    settings.TxIdleTimeout,
		Logger:       logger,
	})
}
