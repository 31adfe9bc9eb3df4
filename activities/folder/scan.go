package folder

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// The most that a root may hold, apart from what is left out, and that one scan reads.
const (
	maxEntries   = 500_000
	maxScanBytes = 4 << 30
)

const scanners = 4

// scan brings a tree up to date. It looks at every name, since a watcher can miss a change without saying so.
type scan struct {
	ctx     context.Context
	group   *errgroup.Group
	pile    *pile
	prefix  string
	began   time.Time
	entries atomic.Int64
	bytes   atomic.Int64
	// watched means that a command is running. A folder that git has come to ignore is still scanned, for what that did in it.
	watched bool

	mu sync.Mutex
	// was has what each name held that has changed, and stored the entries to write to the shelf.
	was     map[string]Node
	stored  map[string][]byte
	leftOut []string
}

// place is what a folder's scan takes over from those above it.
type place struct {
	name  string
	rules *rules
	// newRules means that what is ignored may have changed, and fresh that nothing was known of the folder.
	newRules, fresh bool
}

// run returns what has changed. The caller stores the entries once that is safe. After an error the tree must be read again.
func (t *tree) run(ctx context.Context, k *Keeper, watched bool) (s *scan, err error) {
	if err := t.load(k.shelf); err != nil {
		return nil, err
	}
	s = &scan{pile: k.newPile(), prefix: keyEntry + t.id(), began: time.Now(), watched: watched, was: map[string]Node{}, stored: map[string][]byte{}}
	s.group, s.ctx = errgroup.WithContext(ctx)
	s.group.SetLimit(scanners)
	dir, err := os.OpenRoot(t.root)
	if errors.Is(err, fs.ErrNotExist) {
		s.empty(t.top, ".", true)
		return s, nil
	} else if err != nil {
		return nil, err
	}
	outer, text := outerRules(t.root)
	top := place{name: ".", rules: outer, newRules: text != t.outerText}
	t.outerText = text
	s.group.Go(func() error { return s.folder(dir, t.top, top, true) })
	if err := s.group.Wait(); err != nil {
		return nil, err
	}
	t.leftOut = slices.Sorted(slices.Values(s.leftOut))
	return s, s.pile.flush()
}

// trusted is a stamp that any later change will alter. One that is as new as the clock's tick is not.
func (s *scan) trusted(info fs.FileInfo) stamp {
	taken := stampOf(info)
	if taken.Changed > s.began.Add(-tickOf(taken.Changed)).UnixNano() {
		return stamp{}
	}
	return taken
}

// tickOf is how far a file's time may lag behind the clock. A round one is from a disk that keeps only seconds.
func tickOf(unixNano int64) time.Duration {
	if unixNano%int64(10*time.Millisecond) == 0 {
		return 2 * time.Second
	}
	return 20 * time.Millisecond
}

func (e *entry) unchanged(info fs.FileInfo) bool { return e != nil && e.stamp == stampOf(info) }

// folder closes dir. With list, its names may have changed.
func (s *scan) folder(dir *os.Root, e *entry, at place, list bool) error {
	defer dir.Close()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	names := slices.Collect(maps.Keys(e.children))
	if list {
		listed, err := namesIn(dir)
		if err != nil {
			return err
		}
		for _, name := range listed {
			if e.children[name] == nil && !IsTemporary(name) {
				names = append(names, name)
			}
		}
	}
	if s.entries.Add(int64(len(names))) > maxEntries {
		return fmt.Errorf("the folder has more than %d files that git does not ignore", maxEntries)
	}

	var ignoreStamp stamp
	if slices.Contains(names, ignoreFile) {
		if info, err := dir.Lstat(ignoreFile); err == nil {
			ignoreStamp = s.trusted(info)
			at.newRules = at.newRules || ignoreStamp == stamp{}
			ignoreStamp.Size++ // unlike none at all
		}
	}
	at.newRules = at.newRules || ignoreStamp != e.ignoreStamp
	if at.newRules {
		e.rules, e.ignoreStamp = at.rules, ignoreStamp
		if ignoreStamp != (stamp{}) {
			e.rules = at.rules.within(dir, ".", at.name)
		}
	}
	at.rules = e.rules
	for _, name := range names {
		if err := s.child(dir, e, name, at); err != nil {
			return err
		}
	}
	return nil
}

func namesIn(dir *os.Root) ([]string, error) {
	file, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(0)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // it has just been removed
	}
	return names, err
}

func (s *scan) child(dir *os.Root, parent *entry, name string, at place) error {
	e := parent.children[name]
	info, err := dir.Lstat(name)
	if err == nil && e.unchanged(info) && e.Kind != Dir && e.Kind != LeftOut && !at.newRules {
		return nil
	}
	inner := at
	inner.name = path.Join(at.name, name)
	var node Node
	var opened *os.Root
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, fs.ErrPermission):
		node.Kind = LeftOut
	case err != nil:
		return err
	// On a disk that ignores case, the old spelling still finds a file that was renamed.
	case e != nil && !e.unchanged(info) && Spelling(dir, name, info) != name:
	default:
		if node, opened, err = s.read(dir, name, info, e, inner); err != nil {
			return err
		}
	}

	if e == nil {
		e = &entry{}
	}
	was := *e
	e.Node, e.stamp = node, stamp{}
	if node.Kind != Absent && info != nil {
		e.stamp = s.trusted(info)
	}
	if was.Kind == Dir && node.Kind != Dir {
		s.empty(e, inner.name, node.Kind != LeftOut)
	}
	s.note(inner.name, &was, e, !at.fresh)
	parent.children[name] = e
	if node.Kind == Absent {
		delete(parent.children, name)
	}
	if opened == nil {
		return nil
	}
	if e.children == nil {
		e.children, inner.newRules = map[string]*entry{}, true
	}
	// What was in a folder that was left out is not new.
	inner.fresh = at.fresh || was.Kind == LeftOut
	list := !was.unchanged(info) || was.Kind != Dir
	descend := func() error { return s.folder(opened, e, inner, list) }
	if s.group.TryGo(descend) {
		return nil
	}
	return descend()
}

// read also opens a folder that is to be scanned.
func (s *scan) read(dir *os.Root, name string, info fs.FileInfo, e *entry, at place) (node Node, opened *os.Root, err error) {
	if name == ".git" {
		return Node{Kind: LeftOut}, nil, nil
	}
	known := e.unchanged(info) && e.Kind != LeftOut
	ignored := known && !at.newRules && e.Ignored || (!known || at.newRules) && at.rules.ignore(at.name, info.IsDir())
	limit := int64(MaxFileBytes)
	if ignored {
		limit = MaxIgnoredBytes
	}
	switch {
	case ignored && info.IsDir() && (!s.watched || e == nil || e.Kind != Dir):
		// Its hash shows that another folder has taken its place.
		return Node{Kind: LeftOut, Mode: fs.ModeDir, Ignored: true, Hash: sha256.Sum256(fmt.Append(nil, stampOf(info).Inode))}, nil, nil
	case known && e.Ignored == ignored:
		node = e.Node
	default:
		if node, err = read(dir, name, info, limit); err != nil {
			return node, nil, err
		} else if s.bytes.Add(int64(len(node.data))) > maxScanBytes {
			return node, nil, fmt.Errorf("the folder has more than %d GiB of new files that git does not ignore", maxScanBytes>>30)
		}
		node.Ignored = ignored
		node, err = s.pile.keep(node)
	}
	if node.Kind != Dir || err != nil {
		return node, nil, err
	}
	// A folder that can be listed may still not be entered.
	if opened, err = dir.OpenRoot(name); err == nil && node.Mode&0o111 != 0o111 {
		if _, err = opened.Lstat("."); err != nil {
			opened.Close()
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Node{}, nil, nil
	case errors.Is(err, fs.ErrPermission):
		return leftOut(info), nil, nil
	}
	return node, opened, err
}

func (s *scan) note(name string, was, now *entry, counts bool) {
	same := was.Same(now.Node)
	if now.Kind == LeftOut {
		s.mu.Lock()
		s.leftOut = append(s.leftOut, name)
		s.mu.Unlock()
	}
	if same && was.Ignored == now.Ignored && (was.stamp == now.stamp || now.Kind == Dir) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored[s.prefix+name] = now.encode()
	if now.Kind == Absent {
		s.stored[s.prefix+name] = nil
	}
	if counts && !same {
		s.was[name] = was.Node
	}
}

// empty forgets what was in a folder.
func (s *scan) empty(e *entry, name string, counts bool) {
	e.each(name, func(name string, child *entry) { s.note(name, child, &entry{}, counts) })
	clear(e.children)
	if e.Kind != Dir {
		e.children = nil
	}
}
