package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/backup/unpack"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker"
)

// Restore unpacks a backup into the empty data folder of complete settings, and
// holds back whatever the world may have moved on from. With newCluster, the
// store may start on another cluster. A failure leaves the folder empty.
func Restore(ctx context.Context, settings config.Settings, from io.Reader, newCluster bool, logger *slog.Logger) (manifest Manifest, err error) {
	dir := settings.DataDir
	archive, err := unpack.Open(interruptible{ctx: ctx, Reader: from}, manifestName, &manifest)
	if err != nil {
		return manifest, err
	} else if manifest.Format != format {
		return manifest, fmt.Errorf("the backup has format %d, and this agenttx reads format %d: use agenttx %.40q", manifest.Format, format, manifest.Version)
	}
	// Once before the lock, which would leave its file in somebody's folder, and once under it.
	if err := checkEmpty(dir); err != nil {
		return manifest, err
	}
	unlock, err := worker.LockDataDir(dir)
	if err != nil {
		return manifest, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if err := checkEmpty(dir); err != nil {
		return manifest, err
	}

	marker := filepath.Join(dir, config.RestoringFile)
	if err := os.WriteFile(marker, nil, 0o600); err != nil {
		return manifest, err
	}
	syncFolder(dir)
	err = archive.Into(dir, manifest.Sandbox, func(folder string) { syncFolder(filepath.Join(dir, folder)) })
	if err == nil {
		err = markRestored(settings, manifest, newCluster, logger)
	}
	if err != nil {
		if left := removeContents(dir); left != nil {
			return manifest, errors.Join(err, left) // the marker keeps nodes out
		}
	}
	defer syncFolder(dir)
	return manifest, errors.Join(err, os.Remove(marker))
}

// contents leaves out what an empty data folder, or an empty volume, may hold.
func contents(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); name != config.LockFile && name != "lost+found" {
			names = append(names, name)
		}
	}
	return names, err
}

func checkEmpty(dir string) error {
	names, err := contents(dir)
	if len(names) > 0 {
		return fmt.Errorf("%s is not empty (it has %q), and a restore replaces nothing: name an empty folder with --data-dir", dir, names[0])
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func removeContents(dir string) error {
	names, err := contents(dir)
	for _, name := range names {
		if name != config.RestoringFile {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return err
}

func markRestored(settings config.Settings, manifest Manifest, newCluster bool, logger *slog.Logger) (err error) {
	settings.SyncWrites = true
	s, err := worker.OpenStore(settings, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if s.ID() != manifest.Store {
		return errors.New("the backup does not hold the store that its manifest names")
	}
	home, err := s.Home()
	if err == nil && newCluster {
		home.Lost = true
		err = s.SetHome(home)
	}
	if err != nil {
		return err
	}
	return session.MarkRestored(s)
}
