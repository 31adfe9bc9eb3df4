// Package folder finds out what has changed under a folder between two moments,
// keeps the earlier contents, and puts them back around other people's work.
package folder

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

// The largest files whose contents are kept. Ignored ones are often logs, which change at every step.
const (
	MaxFileBytes    = 32 << 20
	MaxIgnoredBytes = 4 << 20
)

// Kind is what a name stands for. Kinds are stored, so their numbers never change.
type Kind byte

// The kinds. LeftOut is something whose contents are not kept.
const (
	Absent Kind = iota
	File
	Dir
	Link
	LeftOut
)

// Hash names contents.
type Hash [sha256.Size]byte

// Node is what a name holds at one time. It is stored with gob, so its fields keep their names.
type Node struct {
	Kind Kind
	Mode fs.FileMode
	// Hash is of a file's bytes or a link's target.
	Hash     Hash
	UID, GID int
	// Ignored means that git ignores it.
	Ignored bool

	// anyMode marks a new file whose mode is not known, and data is nil if the contents must be fetched.
	anyMode bool
	data    []byte
}

// FileOf is a file whose contents are at hand. Its mode may be nil.
func FileOf(contents []byte, mode *fs.FileMode) Node {
	node := Node{Kind: File, Hash: sha256.Sum256(contents), anyMode: mode == nil, data: append([]byte{}, contents...), UID: -1, GID: -1}
	if mode != nil {
		node.Mode = *mode
	}
	return node
}

// Same leaves out the owner.
func (n Node) Same(other Node) bool {
	return n.Kind == other.Kind && n.Hash == other.Hash && n.sameMode(other)
}

func (n Node) sameMode(other Node) bool { return n.Mode == other.Mode || n.anyMode || other.anyMode }

// Edit is one name before and after.
type Edit struct {
	Path          string
	Before, After Node
	// Shared means that a capture which had not ended may answer for some of it.
	Shared bool
	// Arrived marks a file that may have been moved from a place that was left out, and so be the only copy.
	Arrived bool
}

// doubt says why the undo of an edit could lose other work, or is empty.
func (e Edit) doubt() string {
	switch {
	case e.Arrived:
		return "it may have been moved from a place that is not captured, and so be the only copy"
	case e.Shared:
		return "another tool had not ended when it changed, so the change may be somebody else's"
	}
	return ""
}

// Action reads like "created".
func (e Edit) Action() string {
	switch {
	case e.Before.Kind == Absent:
		return "created"
	case e.After.Kind == Absent:
		return "deleted"
	}
	return "changed"
}

// Changes is what one step has done, by path. It is stored with gob.
type Changes struct {
	Edits []Edit
	// Lost are the things that have changed too, and whose contents are not kept.
	Lost []string
	// Unfinished means that nobody said when the command ended, so that the edits may be anybody's.
	Unfinished bool
}

const keptMode = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

// read returns what a name in dir holds, with its contents. A file over the limit, or that cannot be read, is LeftOut.
func read(dir *os.Root, name string, info fs.FileInfo, limit int64) (node Node, err error) {
	node = Node{Mode: info.Mode() & keptMode}
	node.UID, node.GID = ownerOf(info)
	switch info.Mode().Type() {
	case fs.ModeDir:
		node.Kind = Dir
		return node, nil
	case fs.ModeSymlink:
		var target string
		target, err = dir.Readlink(name)
		node.Kind, node.Mode, node.data = Link, 0, []byte(target)
	case 0:
		if info.Size() > limit {
			return leftOut(info), nil
		}
		node.Kind = File
		node.data, err = readAll(dir, name, info.Size(), limit)
	default:
		return leftOut(info), nil
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Node{}, nil
	case errors.Is(err, fs.ErrPermission) || int64(len(node.data)) > limit:
		return leftOut(info), nil
	}
	node.Hash = sha256.Sum256(node.data)
	return node, err
}

// leftOut has a hash that moves with a file, so that a change of it is noticed.
func leftOut(info fs.FileInfo) Node {
	if info.IsDir() {
		return Node{Kind: LeftOut, Mode: fs.ModeDir}
	}
	return Node{Kind: LeftOut, Hash: sha256.Sum256(fmt.Append(nil, info.ModTime().UnixNano(), info.Size(), info.Mode()))}
}

func readAll(dir *os.Root, name string, size, limit int64) ([]byte, error) {
	// It must not wait, even if a FIFO has just taken the name.
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size+1)
	n, err := io.ReadFull(file, data)
	if err != nil {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = nil
		}
		return data[:n], err
	}
	grown, err := io.ReadAll(io.LimitReader(file, limit))
	return append(data, grown...), err
}

// look is like read for a path. What lies behind a link, or is spelt otherwise, is absent.
func look(root *os.Root, name string) (Node, error) {
	var info fs.FileInfo
	for at := 0; at <= len(name); at++ {
		if at < len(name) && name[at] != '/' {
			continue
		}
		var err error
		if info, err = root.Lstat(name[:at]); errors.Is(err, fs.ErrNotExist) {
			return Node{}, nil
		} else if err != nil {
			return Node{}, err
		} else if at < len(name) && !info.IsDir() || Spelling(root, name[:at], info) != name[:at] {
			return Node{}, nil
		}
	}
	return read(root, name, info, MaxFileBytes)
}

// Spelling is the name that an existing file has on its disk, which may ignore letter case.
func Spelling(root *os.Root, name string, info fs.FileInfo) string {
	parent, last := path.Split(name)
	other := strings.Map(swapCase, last)
	if twin, err := root.Lstat(parent + other); other == last || err != nil || !os.SameFile(info, twin) {
		return name
	}
	entries, _ := fs.ReadDir(root.FS(), path.Dir(name)) // without them the name stands
	spelt := name
	for _, entry := range entries {
		if entry.Name() == last {
			return name
		} else if strings.EqualFold(norm.NFC.String(entry.Name()), norm.NFC.String(last)) {
			spelt = parent + entry.Name()
		}
	}
	return spelt
}

func swapCase(r rune) rune {
	if unicode.IsUpper(r) {
		return unicode.ToLower(r)
	}
	return unicode.ToUpper(r)
}

// Temporary follows from a call's key, so that a later try finds what a crash left.
func Temporary(name, key string) string {
	sum := sha256.Sum256([]byte(key))
	return path.Join(path.Dir(name), fmt.Sprintf(".agenttx-%x.tmp", sum[:16]))
}

var temporaryPattern = lazy.Regexp(`(?i)^\.agenttx-[0-9a-f]{32}\.tmp$`)

// IsTemporary reports whether a name in a folder is one that Temporary gives.
func IsTemporary(name string) bool { return name[0] == '.' && temporaryPattern().MatchString(name) }
