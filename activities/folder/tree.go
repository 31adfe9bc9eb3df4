package folder

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"
)

// stamp tells that a file is unchanged, without reading it. The zero one tells nothing.
type stamp struct {
	Changed, Modified, Size int64
	Inode                   uint64
}

// entry is a name as the latest scan found it.
type entry struct {
	Node
	stamp stamp

	// These are a folder's. ignoreStamp is that of its ignore file when rules were made.
	children    map[string]*entry
	rules       *rules
	ignoreStamp stamp
}

// tree is a root as the latest scan found it. Each entry is also on the shelf.
type tree struct {
	// mu also guards the watches of this root.
	mu   sync.Mutex
	root string
	// top is nil until it has been read from the shelf.
	top       *entry
	outerText string
	scanned   time.Time
	// leftOut is sorted.
	leftOut []string
}

func (k *Keeper) lockTree(root string) (t *tree, unlock func()) {
	k.sweeping.RLock()
	k.mu.Lock()
	if k.trees[root] == nil {
		k.trees[root] = &tree{root: root}
	}
	t = k.trees[root]
	k.mu.Unlock()
	t.mu.Lock()
	return t, func() { t.mu.Unlock(); k.sweeping.RUnlock() }
}

func (t *tree) id() string {
	sum := sha256.Sum256([]byte(t.root))
	return string(sum[:12])
}

// storedEntry is an entry on the shelf, where gob would be several times as large.
type storedEntry struct {
	Kind     Kind
	Ignored  bool
	Mode     fs.FileMode
	UID, GID int32
	Hash     Hash
	Stamp    stamp
}

func (e *entry) encode() []byte {
	encoded, _ := binary.Append(nil, binary.BigEndian, storedEntry{e.Kind, e.Ignored, e.Mode, int32(e.UID), int32(e.GID), e.Hash, e.stamp}) // its size is fixed
	return encoded
}

func decodeEntry(encoded []byte) *entry {
	var s storedEntry
	_ = binary.Read(bytes.NewReader(encoded), binary.BigEndian, &s) // encode wrote it
	return &entry{Kind: s.Kind, Ignored: s.Ignored, Mode: s.Mode, UID: int(s.UID), GID: int(s.GID), Hash: s.Hash, stamp: s.Stamp}
}

func (t *tree) load(shelf Shelf) error {
	if t.top != nil {
		return nil
	}
	top := &entry{Kind: Dir, children: map[string]*entry{}}
	folders, orphans := map[string]*entry{".": top}, map[string][]byte{}
	// A folder's key sorts before those of what is in it.
	err := shelf.Each(keyEntry+t.id(), func(name string, value func() []byte) {
		e, parent := decodeEntry(value()), folders[path.Dir(name)]
		if parent == nil {
			orphans[keyEntry+t.id()+name] = nil // a crash has cut a scan's writes short
			return
		} else if e.Kind == Dir {
			e.children, e.stamp, folders[name] = map[string]*entry{}, stamp{}, e
		}
		parent.children[path.Base(name)] = e
	})
	if err == nil {
		t.top, t.outerText, err = top, "", shelf.Put(orphans)
	}
	return err
}

// find returns what a path holds, or the thing on the way to it that is left out.
func (t *tree) find(name string) Node {
	e := t.top
	for part := range strings.SplitSeq(name, "/") {
		if e = e.children[part]; e == nil {
			return Node{}
		} else if e.Kind == LeftOut {
			break
		}
	}
	return e.Node
}

// each visits all that is below an entry.
func (e *entry) each(name string, visit func(name string, e *entry)) {
	for childName, child := range e.children {
		childName = path.Join(name, childName)
		visit(childName, child)
		child.each(childName, visit)
	}
}
