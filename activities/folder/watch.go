package folder

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"time"
)

// watch is one transaction's captures. Each change goes into one of them, also when they overlap. It is stored with gob.
type watch struct {
	Root    string
	Running map[string]Scope
	// Befores has what a name held when it was last accounted for, if it may have changed since.
	Befores map[string]Node
	// Early has, by capture, what names held at its begin that had changed under an earlier one. That one may never end.
	Early map[string]map[string]Node
	// Ended are the latest captures, for a step that is tried again.
	Ended []ended
}

type ended struct{ ID, Key, Changes, Label, Path string }

// Scope is what a capture looks at.
type Scope struct {
	// Label is the command or the host's tool, and Path the one file that an edit names.
	Label, Path string
	// All is the whole root, in place of Paths.
	All   bool
	Paths []string
	// Began is set by Begin.
	Began time.Time
}

func (w *watch) clone() *watch {
	copied := &watch{Root: w.Root, Running: map[string]Scope{}, Befores: map[string]Node{}, Early: map[string]map[string]Node{}, Ended: w.Ended}
	maps.Copy(copied.Running, w.Running)
	maps.Copy(copied.Befores, w.Befores)
	for id, early := range w.Early {
		copied.Early[id] = maps.Clone(early)
	}
	return copied
}

// noteEarly takes what a name holds as a capture begins. A new folder is not noted, since it must go after what is put in it.
func (w *watch) noteEarly(id, name string, now Node) {
	if before := w.Befores[name]; before.Same(now) || before.Kind == Absent && now.Kind == Dir {
		return
	} else if w.Early[id] == nil {
		w.Early[id] = map[string]Node{}
	}
	w.Early[id][name] = now
}

// wasLeftOut reports that nothing is known of what a folder above a name held.
func (w *watch) wasLeftOut(name string) bool {
	for name = path.Dir(name); name != "."; name = path.Dir(name) {
		if w.Befores[name].Kind == LeftOut {
			return true
		}
	}
	return false
}

func (w *watch) watchesAll() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(w.Running)), func(scope Scope) bool { return scope.All })
}

func (w *watch) named() map[string]bool {
	names := map[string]bool{}
	for _, scope := range w.Running {
		for _, name := range scope.Paths {
			names[name] = true
		}
	}
	return names
}

// ErrNotRunning means that a capture was never begun, or has ended.
var ErrNotRunning = errors.New("no such capture is running")

// Running lists a transaction's captures that have not ended.
func (k *Keeper) Running(transaction string) map[string]Scope {
	k.mu.Lock()
	defer k.mu.Unlock()
	if w := k.watches[transaction]; w != nil {
		return w.Running
	}
	return nil
}

// ScopeOf also knows the label and path of a capture that has just ended.
func (k *Keeper) ScopeOf(transaction, id string) (_ Scope, known bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	w := cmp.Or(k.watches[transaction], &watch{})
	scope, known := w.Running[id]
	for _, e := range w.Ended {
		if e.ID == id {
			return Scope{Label: e.Label, Path: e.Path}, true
		}
	}
	return scope, known
}

// work has copies of a root's watches, which replace them once they are stored.
type work struct {
	*Keeper
	tree    *tree
	watches map[string]*watch
	own     *watch
	pile    *pile
	scanned map[string][]byte
}

func (k *Keeper) with(transaction, root string, change func(*work) error) (err error) {
	t, unlock := k.lockTree(root)
	defer unlock()
	w := &work{Keeper: k, tree: t, watches: map[string]*watch{transaction: (&watch{Root: root}).clone()}, pile: k.newPile()}
	k.mu.Lock()
	for id, other := range k.watches {
		if other.Root == root && (id == transaction || len(other.Running) > 0) {
			w.watches[id] = other.clone()
		}
	}
	k.mu.Unlock()
	w.own = w.watches[transaction]
	if err = change(w); err == nil {
		err = w.store()
	}
	if err != nil && !errors.Is(err, ErrNotRunning) {
		t.top = nil // it may know of changes that no watch does
	}
	return err
}

// store writes contents before the watches that refer to them, and those before the
// tree, so that after a crash a scan finds again whatever the watches have missed.
func (w *work) store() error {
	if err := w.pile.flush(); err != nil {
		return err
	}
	values := map[string][]byte{}
	for id, changed := range w.watches {
		values[keyWatch+id] = encode(changed)
	}
	if err := w.shelf.Put(values); err != nil {
		return err
	}
	w.mu.Lock()
	maps.Copy(w.Keeper.watches, w.watches)
	w.mu.Unlock()
	scanned := w.scanned
	w.scanned = nil
	return w.shelf.Put(scanned)
}

func (w *work) scan(ctx context.Context) error {
	s, err := w.tree.run(ctx, w.Keeper, slices.ContainsFunc(slices.Collect(maps.Values(w.watches)), (*watch).watchesAll))
	if err != nil {
		return err
	}
	w.scanned = s.stored
	if time.Since(w.tree.scanned) > time.Second {
		w.tree.scanned = time.Now()
		w.scanned[keyUsed+w.tree.id()], _ = w.tree.scanned.MarshalBinary() // only a strange zone fails
	}
	for _, watching := range w.watches {
		if !watching.watchesAll() {
			continue
		}
		for name, was := range s.was {
			if _, known := watching.Befores[name]; !known {
				watching.Befores[name] = was
			}
		}
	}
	return nil
}

// look reads names and keeps their contents.
func (w *work) look(names []string, found func(name string, now Node)) error {
	root, err := os.OpenRoot(w.tree.root)
	if errors.Is(err, fs.ErrNotExist) {
		for _, name := range names {
			found(name, Node{})
		}
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	ignored := ignorer(root)
	for _, name := range names {
		now, err := look(root, name)
		if err == nil {
			now.Ignored = ignored(name)
			now, err = w.pile.keep(now)
		}
		if err != nil {
			return err
		}
		found(name, now)
	}
	return nil
}

// Begin notes how things are now. Sending it again changes nothing.
func (k *Keeper) Begin(ctx context.Context, transaction, root, id string, scope Scope) error {
	return k.with(transaction, root, func(w *work) error {
		if _, running := w.own.Running[id]; running {
			return nil
		} else if scope.All {
			// The tree must be stored before the capture is, or after a crash all that it lacks would count as new.
			err := w.scan(ctx)
			if err == nil {
				err = w.store()
			}
			if err != nil {
				return err
			}
			own := w.own.clone()
			scope.Began = time.Now()
			w.watches[transaction], own.Running[id] = own, scope
			for name := range own.Befores {
				own.noteEarly(id, name, w.tree.find(name))
			}
			return ctx.Err()
		}
		// A command that is running may have changed them already.
		watching := w.own.watchesAll()
		if watching {
			if err := w.scan(ctx); err != nil {
				return err
			}
		}
		names := map[string]bool{}
		for _, name := range scope.Paths {
			for ; name != "." && !names[name]; name = path.Dir(name) {
				names[name] = true
			}
		}
		scope.Paths = slices.Sorted(maps.Keys(names))
		w.own.Running[id] = scope
		return errors.Join(ctx.Err(), w.look(scope.Paths, func(name string, now Node) {
			if _, known := w.own.Befores[name]; !known || !watching && now.Kind != Dir {
				w.own.Befores[name] = now
			}
			w.own.noteEarly(id, name, now)
		}))
	})
}

// End returns the name of a capture's Changes. It gives the same again for the same key.
func (k *Keeper) End(ctx context.Context, transaction, root, id, key string, unfinished bool) (name string, err error) {
	const keptEnded = 8
	err = k.with(transaction, root, func(w *work) error {
		scope, running := w.own.Running[id]
		if i := slices.IndexFunc(w.own.Ended, func(e ended) bool { return e.ID == id && e.Key == key }); i >= 0 {
			name = w.own.Ended[i].Changes
			return nil
		} else if !running {
			return ErrNotRunning
		}
		afters, err := w.afters(ctx, scope)
		if err != nil {
			return err
		}
		delete(w.own.Running, id)
		changes := w.cut(id, scope, afters)
		changes.Unfinished = unfinished
		name, err = w.pile.pin(transaction, changes)
		w.own.Ended = slices.Concat(w.own.Ended[max(len(w.own.Ended)-keptEnded, 0):], []ended{{id, key, name, scope.Label, scope.Path}})
		return err
	})
	return name, err
}

// afters has what the names that a capture answers for hold now.
func (w *work) afters(ctx context.Context, scope Scope) (afters map[string]Node, err error) {
	afters = map[string]Node{}
	if !scope.All {
		if err := w.look(scope.Paths, func(name string, now Node) { afters[name] = now }); err != nil {
			return nil, err
		}
		return afters, w.tellOthers(afters)
	}
	if err := w.scan(ctx); err != nil {
		return nil, err
	}
	for name := range w.own.Befores {
		if w.tree.find(path.Dir(name)).Kind != LeftOut {
			afters[name] = w.tree.find(name)
		}
	}
	// An edit that is under way answers for its own file, where a scan cannot see it.
	for _, other := range w.watches {
		for name := range other.named() {
			if was := w.own.Befores[name]; was.Kind != LeftOut && afters[name].Kind == LeftOut {
				delete(afters, name)
			}
		}
	}
	return afters, nil
}

// tellOthers keeps an edit's changes out of other transactions' running commands. A name that one had changed first is Shared.
func (w *work) tellOthers(afters map[string]Node) error {
	for _, other := range w.watches {
		if other == w.own || !other.watchesAll() {
			continue
		} else if err := w.tree.load(w.shelf); err != nil {
			return err
		}
		for name, now := range afters {
			theirs, noted := other.Befores[name]
			if !noted {
				theirs = w.tree.find(name)
			}
			switch was, known := w.own.Befores[name]; {
			case !known || was.Same(now):
			case theirs.Same(was) || theirs.Kind == LeftOut:
				other.Befores[name] = now
			default:
				for id := range other.Running {
					other.noteEarly(id, name, Node{Kind: LeftOut}) // unlike all that it can end as
				}
			}
		}
	}
	return nil
}

// cut makes a capture's Changes. What an earlier capture answers for stays that one's too.
func (w *work) cut(id string, scope Scope, afters map[string]Node) *Changes {
	changes, named, watching := &Changes{}, w.own.named(), w.own.watchesAll()
	// Another transaction's edit may be writing these, or may have been refused.
	others, vanished := map[string]bool{}, false
	for _, other := range w.watches {
		if other != w.own && scope.All {
			maps.Copy(others, other.named())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(afters)) {
		before, known := w.own.Befores[name]
		atBegin, early := w.own.Early[id][name]
		switch after := afters[name]; {
		case early && atBegin.Same(after):
		case !known || before.Same(after) || before.Kind == Absent && w.own.wasLeftOut(name):
		case before.Kind == Dir && after.Mode.IsDir() && after.Ignored || before.Mode.IsDir() && after.Kind == Dir: // only git's rules have changed
		case before.Kind == LeftOut || after.Kind == LeftOut:
			changes.Lost, vanished = append(changes.Lost, name), vanished || after.Kind != LeftOut || before.Mode.IsDir()
		default:
			changes.Edits = append(changes.Edits, Edit{Path: name, Before: before, After: after, Shared: early || others[name] && before.Kind != Dir && after.Kind != Dir})
		}
		if early {
			delete(afters, name)
		}
	}
	w.followMoves(changes, scope, vanished)
	maps.Copy(w.own.Befores, afters)
	delete(w.own.Early, id)
	for _, early := range w.own.Early {
		maps.DeleteFunc(early, func(name string, _ Node) bool { _, settled := afters[name]; return settled })
	}
	if !watching {
		maps.DeleteFunc(w.own.Befores, func(name string, _ Node) bool { return !named[name] })
	}
	return changes
}

// HasChanged reports whether the captures that are running in a transaction would find anything if they ended now.
func (k *Keeper) HasChanged(ctx context.Context, transaction, root string) (changed bool, err error) {
	err = k.with(transaction, root, func(w *work) error {
		differs := func(name string, now Node) { changed = changed || !w.own.Befores[name].Same(now) }
		named := w.own.named()
		if w.own.watchesAll() {
			if err := w.scan(ctx); err != nil {
				return err
			}
			for name := range w.own.Befores {
				if !named[name] {
					differs(name, w.tree.find(name))
				}
			}
		}
		return w.look(slices.Collect(maps.Keys(named)), differs)
	})
	return changed, err
}

// LeftOut lists the first few things under a root that its latest scan has left out.
func (k *Keeper) LeftOut(root string, most int) (names []string) {
	t, unlock := k.lockTree(root)
	defer unlock()
	return t.leftOut[:min(len(t.leftOut), most)]
}
