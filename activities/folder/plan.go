package folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// NotKeptError names something that a step would remove, and that could not be put back.
type NotKeptError struct{ Path string }

func (e *NotKeptError) Error() string {
	return fmt.Sprintf("%q is a repository's .git, a file over %d MiB or no regular file", e.Path, MaxFileBytes>>20)
}

// ErrTooMany means that a folder is too large to be moved or deleted in one step.
var ErrTooMany = errors.New("too many files")

// MaxPlanned is that size.
const MaxPlanned = 50_000

// PlanMove keeps all that is at and below a path, and returns the name of the Changes that would move it, or with no target delete it.
func (k *Keeper) PlanMove(ctx context.Context, transaction string, root *os.Root, from, to string) (name string, err error) {
	k.sweeping.RLock()
	defer k.sweeping.RUnlock()
	changes, kept := &Changes{}, k.newPile()
	for pending, count := []string{from}, 0; len(pending) > 0; count++ {
		at := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		info, err := root.Lstat(at)
		if err != nil {
			return "", err
		}
		node, err := read(root, at, info, MaxFileBytes)
		switch {
		case err != nil || ctx.Err() != nil:
			return "", errors.Join(err, ctx.Err())
		case node.Kind == LeftOut || path.Base(at) == ".git":
			return "", &NotKeptError{at}
		case count == MaxPlanned:
			return "", ErrTooMany
		case node.Kind == Dir:
			entries, err := fs.ReadDir(root.FS(), at)
			if err != nil {
				return "", err
			}
			for _, entry := range entries {
				pending = append(pending, at+"/"+entry.Name())
			}
		default:
			node.Ignored = Ignored(root, at)
		}
		if node, err = kept.keep(node); err != nil {
			return "", err
		}
		changes.Edits = append(changes.Edits, Edit{Path: at, Before: node})
		if to != "" {
			changes.Edits = append(changes.Edits, Edit{Path: to + at[len(from):], After: node})
		}
	}
	for parent := path.Dir(to); parent != "."; parent = path.Dir(parent) {
		if _, err := root.Lstat(parent); errors.Is(err, fs.ErrNotExist) {
			changes.Edits = append(changes.Edits, Edit{Path: parent, After: Node{Kind: Dir, Mode: 0o755, UID: -1, GID: -1}})
		}
	}
	slices.SortFunc(changes.Edits, func(a, b Edit) int { return strings.Compare(a.Path, b.Path) })
	if name, err = kept.pin(transaction, changes); err != nil {
		return "", err
	}
	return name, kept.flush()
}

// Reversed are the changes whose undo makes these.
func (c *Changes) Reversed() *Changes {
	reversed := &Changes{Edits: make([]Edit, len(c.Edits))}
	for i, edit := range c.Edits {
		reversed.Edits[i] = Edit{Path: edit.Path, Before: edit.After, After: edit.Before}
	}
	return reversed
}

// Find returns the edit of a path.
func (c *Changes) Find(name string) (Edit, bool) {
	i, found := slices.BinarySearchFunc(c.Edits, name, func(e Edit, name string) int { return strings.Compare(e.Path, name) })
	if !found {
		return Edit{}, false
	}
	return c.Edits[i], true
}
