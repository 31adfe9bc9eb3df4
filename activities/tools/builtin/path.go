package builtin

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/hints"
)

const (
	maxSymlinks = 40
	// maxEntryBytes is the longest name of one file or folder on common file systems.
	maxEntryBytes = 255
)

// pathFault is why a path cannot be used. Its text follows the path in a hint.
type pathFault struct {
	category hints.Category
	text     string
}

func (f *pathFault) Error() string { return f.text }

var (
	errOutside    = &pathFault{hints.PermissionDenied, "leads out of the sandbox. Use a path inside it."}
	errBadName    = &pathFault{hints.InvalidValue, "has a name that is reserved, too long or not allowed. Use another name."}
	errLoop       = &pathFault{hints.InvalidValue, "goes through too many symbolic links. Name the file itself."}
	errMissing    = &pathFault{hints.FileNotFound, "does not exist. Create it first, or correct the path."}
	errFolder     = &pathFault{hints.InvalidValue, "is a folder. Name a file."}
	errNotFolder  = &pathFault{hints.InvalidValue, "uses a file as a folder. Correct the path."}
	errNotRegular = &pathFault{hints.InvalidValue, "is not a regular file. Name another file."}
	errNotText    = &pathFault{hints.InvalidValue, "is not UTF-8 text, nor UTF-16 or a picture of up to 3 MiB. Name a text file."}
	errDenied     = &pathFault{hints.PermissionDenied, "is not open to the node's user. Use another path."}
	errChanged    = &pathFault{hints.Conflict, "was changed from outside during the step. Read it and send the step again."}
)

// refusePath blames the path for an error that changed nothing.
func (a argument) refusePath(err error) error {
	if _, ok := errors.AsType[*refusal](err); ok {
		return err
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = errMissing
	case errors.Is(err, fs.ErrPermission):
		err = errDenied
	case errors.Is(err, syscall.ENOTDIR):
		err = errNotFolder
	case errors.Is(err, syscall.ENAMETOOLONG):
		err = errBadName
	}
	if fault, ok := errors.AsType[*pathFault](err); ok {
		return a.refuse(fault.category, "Path %s %s", a, fault)
	}
	return a.refuse(hints.Unknown, "Path %s cannot be used: %s. Try again later, or use another path.", a, rootCause(err))
}

// rootCause drops the wrappers that would show where the sandbox is.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// canonical gives the one name, free of symbolic links and dots, of what a path
// leads to, whether or not it exists. It only names: os.Root does the confining.
func (s *sandbox) canonical(name string) (string, error) {
	pending, err := splitRelative(s.relative(name))
	resolved := "."
	for links := 0; err == nil && len(pending) > 0; {
		next := path.Join(resolved, pending[0])
		pending = pending[1:]
		switch {
		case next == "..":
			return "", errOutside
		case !usable(next):
			return "", errBadName
		case !s.isSymlink(next):
			resolved = s.spelling(next)
			continue
		}
		links++
		if links > maxSymlinks {
			return "", errLoop
		}
		pending, err = s.follow(next, pending)
	}
	return resolved, err
}

// relative turns an absolute path that starts at the root, by any of its names, into one from there.
func (s *sandbox) relative(name string) string {
	root, err := s.root.Stat(".")
	for at := len(name); err == nil && filepath.IsAbs(name) && at > 0; at = strings.LastIndexAny(name[:at], `/\`) {
		if info, err := os.Stat(name[:at]); err == nil && os.SameFile(root, info) {
			return "." + name[at:]
		}
	}
	return name
}

// follow puts a symbolic link's target in front of the names that remain.
func (s *sandbox) follow(link string, rest []string) ([]string, error) {
	target, err := s.root.Readlink(link)
	if err != nil {
		return nil, err
	}
	names, err := splitRelative(target)
	return append(names, rest...), err
}

func (s *sandbox) isSymlink(name string) bool {
	info, err := s.root.Lstat(name)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

func splitRelative(name string) ([]string, error) {
	if name != "" && os.IsPathSeparator(name[0]) || filepath.VolumeName(name) != "" {
		return nil, errOutside
	}
	return strings.Split(filepath.ToSlash(name), "/"), nil
}

func usable(name string) bool {
	return len(name) <= maxNameBytes && utf8.ValidString(name) && !strings.ContainsRune(name, 0) &&
		filepath.IsLocal(name) && len(path.Base(name)) <= maxEntryBytes && !folder.IsTemporary(path.Base(name))
}

// locate is the canonical name of a path argument.
func (s *sandbox) locate(arg argument) (string, error) {
	name, err := arg.asName()
	if err != nil {
		return "", err
	}
	return s.canonical(name)
}

// locateFile also refuses a path that can only name a folder.
func (s *sandbox) locateFile(arg argument) (string, error) {
	name, err := s.locate(arg)
	if _, last := path.Split(filepath.ToSlash(arg.Text())); err == nil && (last == "" || last == "." || last == "..") {
		return "", errFolder
	}
	return name, err
}

// identity is equal for canonical names that the system takes for one file.
// macOS and Windows usually ignore letter case, and macOS how accents are composed.
func identity(name string) string {
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		return norm.NFC.String(strings.ToLower(name))
	}
	return name
}
