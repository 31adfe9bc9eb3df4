// Package backup copies a stopped node's data folder into one archive, and back.
//
// An archive is a gzipped tar file. Its first entry is a manifest, and gzip's
// checksum at its end shows that it is whole.
package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/version"
	"github.com/agenttx-go/agenttx/worker"
	"github.com/agenttx-go/agenttx/worker/embedded"
)

const (
	format       = 1
	manifestName = "agenttx-backup.json"
)

// Manifest says what an archive holds.
type Manifest struct {
	Format  int       `json:"format"`
	Version string    `json:"agenttx_version"`
	TakenAt time.Time `json:"taken_at"`
	Store   string    `json:"store"`
	// Open counts the transactions that had not finished.
	Open int `json:"open_transactions"`
	// Temporal means that the embedded server's database is in the archive.
	Temporal bool `json:"temporal"`
	// Sandbox and Outbox are paths in the archive. They are empty if these lie outside the data folder.
	Sandbox string `json:"sandbox,omitempty"`
	Outbox  string `json:"outbox,omitempty"`
}

// WriteFile makes a new file with a backup. It gets its name only when it is whole.
func WriteFile(ctx context.Context, settings config.Settings, file string, logger *slog.Logger) (manifest Manifest, err error) {
	if file, err = filepath.Abs(file); err != nil {
		return manifest, err
	} else if _, err := os.Lstat(file); err == nil {
		return manifest, fmt.Errorf("%s exists, and a backup replaces nothing: choose another name", file)
	} else if config.Within(settings.DataDir, file) || config.Within(settings.FSRoot, file) {
		return manifest, fmt.Errorf("%s is in the data folder or the sandbox: keep a backup somewhere else", file)
	}
	draft, err := os.CreateTemp(filepath.Dir(file), "."+filepath.Base(file)+".unfinished-*")
	if err != nil {
		return manifest, fmt.Errorf("cannot write %s: %w", file, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	manifest, err = Write(ctx, settings, draft, logger)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return manifest, err
	}
	if err := os.Rename(draft.Name(), file); err != nil {
		return manifest, err
	}
	syncFolder(filepath.Dir(file))
	return manifest, nil
}

// Write streams a backup of the data folder of complete settings.
func Write(ctx context.Context, settings config.Settings, to io.Writer, logger *slog.Logger) (manifest Manifest, err error) {
	if _, err := os.Stat(filepath.Join(settings.DataDir, config.StoreDir)); err != nil {
		return manifest, fmt.Errorf("%s is not a node's data folder (%w): name one with --data-dir", settings.DataDir, err)
	}
	unlock, err := worker.LockDataDir(settings.DataDir)
	if errors.Is(err, worker.ErrInUse) {
		return manifest, fmt.Errorf("a node is running on %s: stop it first, since only then do its store and Temporal agree", settings.DataDir)
	} else if err != nil {
		return manifest, err
	}
	defer func() {
		err = errors.Join(err, handBack(filepath.Join(settings.DataDir, config.StoreDir)), handBack(filepath.Join(settings.DataDir, config.TemporalDir)), unlock())
	}()
	if manifest, err = describe(settings, logger); err != nil {
		return manifest, err
	}

	compressed, _ := gzip.NewWriterLevel(interruptible{ctx: ctx, Writer: to}, gzip.BestSpeed) // the level is valid
	archive := packer{tar.NewWriter(compressed)}
	if err := archive.addAll(settings, manifest); err != nil {
		return manifest, fmt.Errorf("write the backup: %w", err) // with no end, nothing takes it for whole
	}
	if err := archive.Close(); err != nil {
		return manifest, err
	}
	return manifest, compressed.Close()
}

// describe opens and closes the store, which finishes what a crash left and cuts Badger's sparse files to size.
func describe(settings config.Settings, logger *slog.Logger) (Manifest, error) {
	s, err := worker.OpenStore(settings, logger)
	if err != nil {
		return Manifest{}, err
	}
	manifest := Manifest{
		Format: format, Version: version.Read().Version, TakenAt: time.Now().UTC().Truncate(time.Second), Store: s.ID(),
		Sandbox: below(settings.DataDir, settings.FSRoot), Outbox: below(settings.DataDir, settings.OutboxPath),
	}
	_, err = os.Stat(filepath.Join(settings.DataDir, config.TemporalDir, embedded.DatabaseFile))
	manifest.Temporal = !errors.Is(err, fs.ErrNotExist)
	err = s.Each(true, 0, func(*store.Tx) bool { manifest.Open++; return true })
	return manifest, errors.Join(err, s.Close())
}

// below is the path of file in dir, or empty if it is not in it.
func below(dir, file string) string {
	if relative, err := filepath.Rel(dir, file); err == nil && filepath.IsLocal(relative) {
		return filepath.ToSlash(relative)
	}
	return ""
}

// interruptible is a reader or a writer that fails once its context has ended.
type interruptible struct {
	ctx context.Context
	io.Reader
	io.Writer
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.Reader.Read(p)
}

func (i interruptible) Write(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.Writer.Write(p)
}

// syncFolder keeps the names in a folder through a power loss, on systems that can.
func syncFolder(dir string) {
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}
