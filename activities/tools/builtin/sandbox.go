package builtin

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"syscall"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/hints"
)

// sandbox is the folder that the fs tools work in. Its methods take canonical names.
type sandbox struct{ root *os.Root }

// version is what a name holds at one time.
type version struct {
	Exists bool `json:"exists"`
	// Mode is nil for a new file, whose mode the umask decides.
	Mode     *fs.FileMode `json:"mode,omitempty"`
	Contents []byte       `json:"contents,omitempty"`
}

func (v version) equal(other version) bool {
	return v.Exists == other.Exists && bytes.Equal(v.Contents, other.Contents) &&
		(v.Mode == nil || other.Mode == nil || *v.Mode == *other.Mode)
}

func (v version) node() folder.Node {
	if !v.Exists {
		return folder.Node{}
	}
	return folder.FileOf(v.Contents, v.Mode)
}

// digest leaves out the mode.
func (v version) digest() string { return fingerprint(v.Exists, sha256.Sum256(v.Contents)) }

func fingerprint(exists bool, hash [sha256.Size]byte) string {
	return fmt.Sprintf("%t %x", exists, hash)
}

// spelling is the name that a file has on its disk, or the given one if it has none.
func (s *sandbox) spelling(name string) string {
	if info, err := s.root.Lstat(name); err == nil {
		return folder.Spelling(s.root, name, info)
	}
	return name
}

// open does not wait, even if a FIFO has just taken the name.
func (s *sandbox) open(name string) (*os.File, error) {
	return s.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// read returns the version of a regular file of at most limit bytes, or of a missing one.
func (s *sandbox) read(name string, limit int) (version, error) {
	info, err := s.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return version{}, nil
	}
	if err := checkFile(info, err, limit); err != nil {
		return version{}, err
	}
	file, err := s.open(name)
	if err != nil {
		return version{}, err
	}
	defer file.Close()
	info, err = file.Stat()
	if err := checkFile(info, err, limit); err != nil {
		return version{}, err
	}
	contents, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(contents) > limit {
		return version{}, errChanged
	}
	return version{Exists: true, Mode: new(info.Mode()), Contents: contents}, err
}

func checkFile(info fs.FileInfo, statErr error, limit int) error {
	switch {
	case statErr != nil:
		return statErr
	case info.IsDir():
		return errFolder
	case !info.Mode().IsRegular():
		return errNotRegular
	case info.Size() > int64(limit):
		return &pathFault{hints.InvalidValue, fmt.Sprintf("holds %d bytes, and this tool takes files of up to %d MiB. Name a smaller file.", info.Size(), limit>>20)}
	}
	return nil
}

// missingFolders counts the folders above name that do not exist.
func (s *sandbox) missingFolders(name string) (count int) {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, err := s.root.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		count++
	}
	return count
}

// prune removes the nearest count folders above name, where they are empty.
func (s *sandbox) prune(name string, count int) {
	for dir := path.Dir(name); count > 0; dir, count = path.Dir(dir), count-1 {
		if info, err := s.root.Lstat(dir); err == nil && info.IsDir() {
			_ = s.root.Remove(dir) // fails if it is not empty
		}
	}
}

// discard removes a file if it is there.
func (s *sandbox) discard(name string) error {
	if _, err := s.root.Lstat(name); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return s.root.Remove(name)
}

// replace atomically makes name hold v. If it fails, it leaves nothing behind.
func (s *sandbox) replace(name, temporary string, v version) (err error) {
	if !v.Exists {
		return s.discard(name)
	}
	missing := s.missingFolders(name)
	defer func() {
		if err != nil {
			_ = s.discard(temporary) // the first error says more
			s.prune(name, missing)
		}
	}()
	if err := s.root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if err := s.create(temporary, v); err != nil {
		return err
	}
	return s.root.Rename(temporary, name)
}

func (s *sandbox) create(name string, v version) error {
	mode := fs.FileMode(0o644)
	if v.Mode != nil {
		mode = v.Mode.Perm()
	}
	file, err := s.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(v.Contents)
	if err == nil && v.Mode != nil {
		err = file.Chmod(mode) // the umask took bits away
	}
	if err == nil {
		err = file.Sync()
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return err
}

// syncFolders makes the entries that lead to name durable. It takes them all,
// because another step may have made one and not synced it yet.
func (s *sandbox) syncFolders(name string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder
	}
	for name != "." {
		name = path.Dir(name)
		dir, err := s.open(name)
		if err == nil {
			err = dir.Sync()
			dir.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("sync the folder %s: %w", shown(name), rootCause(err))
		}
	}
	return nil
}
