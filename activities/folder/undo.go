package folder

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// Place is where edits are undone: the disk, or a trial that only reads it.
type Place interface {
	look(name string) (Node, error)
	// put makes a name hold something else than it does. It returns errInTheWay if that would lose what is not known.
	put(name string, now, next Node) error
	rename(from, to string) error
}

var errInTheWay = errors.New("something is in its way")

// Manner says which edits an undo takes, and how.
type Manner struct {
	// Only has the places of the edits to take, or is nil for all.
	Only []uint32
	// Waits reports a path that must be left alone for now. It may be nil.
	Waits func(name string) bool
	// Force overwrites what clashes.
	Force bool
}

// Clash is an edit that was not undone.
type Clash struct {
	Place uint32
	Path  string
	// Why is empty for one that waits.
	Why string
}

type undoing struct {
	*Keeper
	Manner
	at      Place
	changes *Changes
	// todo has the edits by their place, and modes the folders that stay open until the end.
	todo    map[uint32]Edit
	modes   map[string]Node
	clashes []Clash
}

// Undo puts back all that does not clash. It can be run again after an error or a crash.
func (k *Keeper) Undo(at Place, changes *Changes, manner Manner) ([]Clash, error) {
	u := &undoing{Keeper: k, Manner: manner, at: at, changes: changes, todo: map[uint32]Edit{}, modes: map[string]Node{}}
	for i, edit := range changes.Edits {
		if _, chosen := slices.BinarySearch(manner.Only, uint32(i)); manner.Only != nil && !chosen {
			continue
		}
		u.todo[uint32(i)] = edit
		if manner.Waits != nil && manner.Waits(edit.Path) {
			u.leave(uint32(i), "")
		} else if changes.Unfinished && !manner.Force {
			u.leave(uint32(i), "its command was never seen to end, so the change may be somebody else's")
		} else if doubt := edit.doubt(); doubt != "" && !manner.Force {
			// A person, or the other capture's undo, may have put the name back.
			if now, err := at.look(edit.Path); err != nil {
				return nil, err
			} else if !now.Same(edit.Before) {
				u.leave(uint32(i), doubt)
			}
		}
	}
	isDir := func(e Edit) bool { return e.Before.Kind == Dir && e.After.Kind == Dir }
	// Things go before others come, since on a disk that ignores case one may have the other's name.
	goes := func(e Edit) bool { return e.Before.Kind == Absent || e.After.Kind == Dir }
	err := u.each(false, isDir)
	if err == nil {
		err = u.moveBack()
	}
	if err == nil {
		err = u.each(true, goes)
	}
	if err == nil {
		err = u.each(false, func(Edit) bool { return true })
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(u.modes))) {
		err = errors.Join(err, at.put(name, opened(u.modes[name]), u.modes[name]))
	}
	slices.SortFunc(u.clashes, func(a, b Clash) int { return int(a.Place) - int(b.Place) })
	return u.clashes, err
}

func (u *undoing) leave(place uint32, why string) {
	u.clashes = append(u.clashes, Clash{place, u.todo[place].Path, why})
	delete(u.todo, place)
}

// opened is a folder that its owner can fill.
func opened(dir Node) Node {
	dir.Mode |= 0o700
	return dir
}

// each looks at a name just before it acts, so that a change made meanwhile is seen.
func (u *undoing) each(deepestFirst bool, chosen func(Edit) bool) error {
	places := slices.Sorted(maps.Keys(u.todo))
	if deepestFirst {
		slices.Reverse(places)
	}
	for _, place := range places {
		edit := u.todo[place]
		if !chosen(edit) {
			continue
		}
		now, err := u.at.look(edit.Path)
		if err != nil {
			return err
		}
		next, why, err := u.decide(edit, now)
		if next.Kind == Dir && !next.Same(opened(next)) && !next.Same(now) && why == "" {
			u.modes[edit.Path], next = next, opened(next)
		}
		if err == nil && why == "" && !next.Same(now) {
			err = u.at.put(edit.Path, now, next)
		}
		switch inTheWay := errors.Is(err, errInTheWay); {
		case inTheWay && next.Kind == Absent:
			// A folder that the step made stays for what others have put in it, and waits for what is left of the step's own.
			if slices.ContainsFunc(u.clashes, func(c Clash) bool { return strings.HasPrefix(c.Path, edit.Path+"/") }) {
				u.leave(place, "")
			}
		case inTheWay:
			delete(u.modes, edit.Path)
			why = "something that was made since is in its way, and must be moved first"
		case err != nil:
			return &fs.PathError{Op: "restore", Path: edit.Path, Err: err}
		}
		if why != "" {
			u.leave(place, why)
		}
		delete(u.todo, place)
	}
	return nil
}

// decide says what a name is to hold, or why it clashes.
func (u *undoing) decide(e Edit, now Node) (next Node, why string, err error) {
	before, after := e.Before, e.After
	switch {
	case now.Same(before):
		return now, "", nil
	case now.Kind == File && before.Kind == File && after.Kind == File && !now.Same(after):
		if next, why, err = u.merge(e, now); why == "" {
			return next, "", err
		}
	case now.Same(after), now.Kind == after.Kind && now.Hash == after.Hash && before.Kind != after.Kind:
	// These are how an undo that was cut short leaves a folder, or a thing that turns into one.
	case now.Kind == Dir && before.Kind == Dir && (after.Kind != Dir || now.Same(opened(before))):
	case now.Kind == Absent && (before.Kind == Dir) != (after.Kind == Dir):
	case now.Kind == LeftOut:
		why = "what is there now is too large to keep, or cannot be read, so overwriting it loses it for good"
	case now.Kind == Absent:
		why = "it has been deleted since"
	case after.Kind == Absent:
		why = "another has been made under its name"
	default:
		why = "it has been changed since"
	}
	if why != "" && !u.Force {
		return now, why, nil
	}
	before.data, err = u.Contents(before)
	return before, "", err
}

func (u *undoing) merge(e Edit, now Node) (next Node, why string, err error) {
	next = now
	if !e.Before.sameMode(e.After) {
		next.Mode = e.Before.Mode
		if !now.sameMode(e.After) && !now.sameMode(e.Before) {
			return now, "its mode has been changed since", nil
		}
	}
	if e.Before.Hash == e.After.Hash || now.Hash == e.Before.Hash {
		return next, "", nil
	}
	var texts [3][]byte
	for i, node := range []Node{e.Before, e.After, now} {
		if texts[i], err = u.Contents(node); err != nil {
			return now, "", err
		}
	}
	merged, ok := texts[0], true
	if now.Hash != e.After.Hash {
		merged, ok = Merge(texts[0], texts[1], texts[2])
	}
	if !ok {
		return now, "the same part of it has been changed since", nil
	}
	file := FileOf(merged, &next.Mode)
	file.UID, file.GID = now.UID, now.GID
	return file, "", nil
}

// moveBack finds the files that the step renamed and that have been changed since, and gives them their old names as they are.
func (u *undoing) moveBack() error {
	places, deleted := slices.Sorted(maps.Keys(u.todo)), map[Hash][]uint32{}
	gone, come := map[Hash][]string{}, map[Hash]int{}
	for _, e := range u.changes.Edits {
		if e.Before.Kind == File && e.After.Kind == Absent {
			gone[e.Before.Hash] = append(gone[e.Before.Hash], e.Path)
		} else if e.Before.Kind == Absent && e.After.Kind == File {
			come[e.After.Hash]++
		}
	}
	for _, place := range places {
		if e := u.todo[place]; e.Before.Kind == File && e.After.Kind == Absent {
			deleted[e.Before.Hash] = append(deleted[e.Before.Hash], place)
		}
	}
	for _, place := range places {
		made := u.todo[place]
		olds := deleted[made.After.Hash]
		if made.Before.Kind != Absent || made.After.Kind != File || len(olds) == 0 {
			continue
		}
		// Equal files are paired in order, which is right for a folder that was renamed.
		deleted[made.After.Hash] = olds[1:]
		old := u.todo[olds[0]]
		now, err := u.at.look(made.Path)
		there, errThere := u.at.look(old.Path)
		if err := errors.Join(err, errThere); err != nil {
			return err
		} else if now.Kind != File || there.Kind != Absent {
			continue
		}
		// Later work goes under the old name only if no other pair is as likely. All empty files are alike.
		hash := made.After.Hash
		only := len(gone[hash]) == 1 && hash != sha256.Sum256(nil)
		if !now.Same(made.After) && (len(gone[hash]) != come[hash] || !only && !tellsFromTwins(old.Path, made.Path, gone[hash])) {
			continue
		}
		if err := u.at.rename(made.Path, old.Path); errors.Is(err, errInTheWay) {
			continue
		} else if err != nil {
			return err
		}
		// All that is left of the two is a change of mode.
		delete(u.todo, place)
		old.After = made.After
		u.todo[olds[0]] = old
	}
	return nil
}

// tellsFromTwins reports that a file has kept its name, and that all its twins of that name were in the folder that was moved.
func tellsFromTwins(from, to string, twins []string) bool {
	name, moved := path.Base(from), from
	for moved != "." && path.Base(moved) == path.Base(to) {
		moved, to = path.Dir(moved), path.Dir(to)
	}
	return moved != from && !slices.ContainsFunc(twins, func(twin string) bool {
		return path.Base(twin) == name && moved != "." && !strings.HasPrefix(twin, moved+"/")
	})
}

// Trial is a Place that changes nothing.
type Trial struct {
	disk    *Disk
	changed map[string]Node
}

// Trial starts from how the disk is.
func (d *Disk) Trial() *Trial { return &Trial{d, map[string]Node{}} }

func (t *Trial) look(name string) (Node, error) {
	if node, changed := t.changed[name]; changed {
		return node, nil
	}
	return t.disk.look(name)
}

// put refuses as the disk would. A folder that only stays is no clash, so it is not looked into.
func (t *Trial) put(name string, now, next Node) error {
	if now.Kind == Dir && (next.Kind == File || next.Kind == Link) {
		entries, _ := fs.ReadDir(t.disk.root.FS(), name) // it may be only the trial's
		for _, entry := range entries {
			if inside, err := t.look(name + "/" + entry.Name()); err != nil || inside.Kind != Absent {
				return cmp.Or(err, errInTheWay)
			}
		}
	}
	for above := name; now.Kind == Absent && path.Dir(above) != "."; {
		var err error
		above = path.Dir(above)
		if now, err = t.look(above); err != nil || now.Kind != Absent && now.Kind != Dir {
			return cmp.Or(err, errInTheWay)
		}
	}
	t.changed[name] = next
	return nil
}

func (t *Trial) rename(from, to string) error {
	node, err := t.look(from)
	if err == nil {
		err = t.put(to, Node{}, node)
	}
	if err == nil {
		t.changed[from] = Node{}
	}
	return err
}
