// Package unpack extracts a backup's archive, and trusts nothing in it.
package unpack

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/config"
)

// Archive is a gzipped tar file whose manifest has been read.
type Archive struct {
	stream  io.Reader
	entries *tar.Reader
}

// Open decodes an archive's first entry, which must have this name, into manifest.
func Open(from io.Reader, name string, manifest any) (*Archive, error) {
	stream, err := gzip.NewReader(from)
	if err != nil {
		return nil, fmt.Errorf("this is not a backup that agenttx made: %w", err)
	}
	a := &Archive{stream, tar.NewReader(stream)}
	first, err := a.entries.Next()
	if err == nil && first.Name != name {
		err = fmt.Errorf("it does not start with %s", name)
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(a.entries, 1<<20)).Decode(manifest)
	}
	if err != nil {
		return nil, fmt.Errorf("this is not a backup that agenttx made: %w", err)
	}
	return a, nil
}

// Into writes the other entries below dir, and calls filled for each folder when
// all are there. Only the sandbox may hold symbolic links, and nothing is written through one.
func (a *Archive) Into(dir, sandbox string, filled func(folder string)) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{root: root, sandbox: sandbox, modes: map[string]fs.FileMode{}}
	for err == nil {
		var header *tar.Header
		if header, err = a.entries.Next(); err == nil {
			err = u.add(header, a.entries)
		}
	}
	if errors.Is(err, io.EOF) {
		_, err = io.Copy(io.Discard, a.stream) // the checksum comes last
	}
	if _, ours := errors.AsType[*fs.PathError](err); ours {
		return fmt.Errorf("unpack the backup: %w", err)
	} else if err != nil {
		return fmt.Errorf("the backup is damaged or was cut short: %w", err)
	}

	// Innermost first, since a folder's own mode may forbid the rest.
	for _, folder := range slices.Backward(u.folders) {
		filled(folder)
		err = errors.Join(err, root.Chmod(folder, u.modes[folder]))
	}
	return err
}

type unpacker struct {
	root    *os.Root
	sandbox string
	// folders are those made so far, in order, and modes what they are to have.
	folders []string
	modes   map[string]fs.FileMode
}

func (u *unpacker) add(header *tar.Header, contents io.Reader) error {
	name, mode := strings.TrimSuffix(header.Name, "/"), fs.FileMode(header.Mode).Perm()
	// On Windows a backslash would be a separator that makeFolder does not see.
	if !filepath.IsLocal(name) || name != path.Clean(filepath.ToSlash(name)) || name == "." {
		return fmt.Errorf("the entry %.200q is not a path inside the data folder", header.Name)
	}
	if err := u.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	switch {
	case header.Typeflag == tar.TypeDir:
		err := u.makeFolder(name)
		u.modes[name] = mode
		return err
	case header.Typeflag == tar.TypeSymlink && u.inSandbox(name):
		return u.root.Symlink(header.Linkname, name)
	case header.Typeflag != tar.TypeReg:
		return fmt.Errorf("the entry %.200q is not a file or a folder", name)
	}
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, contents)
	return errors.Join(err, file.Chmod(mode), file.Sync(), file.Close(), u.root.Chtimes(name, header.ModTime, header.ModTime))
}

// makeFolder fails if anything but a folder of its own making has the name.
func (u *unpacker) makeFolder(name string) error {
	if _, made := u.modes[name]; made || name == "." {
		return nil
	}
	if err := u.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	u.folders, u.modes[name] = append(u.folders, name), 0o700
	return u.root.Mkdir(name, 0o700)
}

func (u *unpacker) inSandbox(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	return strings.HasPrefix(name, u.sandbox+"/") && !strings.EqualFold(top, config.StoreDir) && !strings.EqualFold(top, config.TemporalDir)
}
