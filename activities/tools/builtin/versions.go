package builtin

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// This file tells what the built-in tools have changed, for a diff and a revert.

// Changes is what a call of a file tool does, or nil for another tool.
func (s *Set) Changes(tool string, args, before []byte) (*folder.Changes, error) {
	change, single := fileChanges[tool]
	if !single && tool != Capture && tool != "fs.move" {
		return nil, nil
	} else if name := changesIn(before); name != "" {
		return s.Keeper.Changes(name)
	} else if !single {
		return nil, nil
	}
	was, next, err := change.versions(request{Before: before, args: jsonval.Parse(args)})
	return was.changes(next), err
}

// Locate is the name, from a root, of the file that a path leads to.
func (s *Set) Locate(root, path string) (name string, err error) {
	err = s.in(root, func(box *sandbox) (err error) {
		// Unlike a tool, the host follows links that are absolute.
		if resolved, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) {
			path = resolved
		}
		name, err = box.canonical(path)
		return err
	})
	if errors.Is(err, errOutside) {
		return "", fmt.Errorf("%s is outside %s", path, s.Root(root))
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return name, nil
}

// Try gives a place in which undos can be tried out.
func (s *Set) Try(root string, try func(folder.Place) error) error {
	return s.in(root, func(box *sandbox) error { return try(folder.On(box.root, "").Trial()) })
}

// Ignored reports whether git ignores a file. One that cannot be asked about counts as such.
func (s *Set) Ignored(root, name string) (ignored bool) {
	return s.in(root, func(box *sandbox) error { ignored = folder.Ignored(box.root, name); return nil }) != nil || ignored
}

// Fingerprint names what is now in the file that a call would write. It is empty if that cannot be read.
func (s *Set) Fingerprint(root string, args []byte) (path, digest string) {
	_ = s.in(root, func(box *sandbox) (err error) { // the call itself says what is wrong
		if path, err = box.locateFile(argument{"path", jsonval.Parse(args).Get("path")}); err != nil {
			return err
		}
		now, err := box.read(path, maxUndoBytes)
		if err == nil {
			digest = now.digest()
		}
		return err
	})
	return path, digest
}

// FingerprintOf is the fingerprint of a file that is as a step has left it.
func FingerprintOf(node folder.Node) string {
	if node.Kind != folder.File {
		return version{}.digest()
	}
	return fingerprint(true, node.Hash)
}

// IsAbsent reports that a fingerprint is that of no file.
func IsAbsent(digest string) bool { return digest == version{}.digest() }

// Show returns the kind and name of what a store key holds, and its value as its user knows it. The kind is empty for an index.
func Show(storeKey string, stored []byte) (kind, name, value string) {
	if name, ok := strings.CutPrefix(storeKey, kvSpace); ok {
		return "key", name, string(stored)
	} else if name, ok := strings.CutPrefix(storeKey, recordSpace); ok {
		return "record", name, decodeRow(stored).fields.Raw()
	}
	return "", "", ""
}

// Reader is as much of the store as Dangles needs.
type Reader interface {
	Get(key string) ([]byte, bool)
	Scan(prefix, after string, visit func(key string, value []byte) bool)
}

// Dangles says which reference would lead nowhere if a key got a value back, or with nil were deleted.
// alsoRestored are the other keys that go back with it.
func Dangles(data Reader, storeKey string, stored []byte, alsoRestored func(key string) bool) (problem string) {
	rest, isRecord := strings.CutPrefix(storeKey, recordSpace)
	if !isRecord {
		return ""
	}
	if stored == nil {
		table, id, _ := strings.Cut(rest, "/")
		prefix := rowName{table, id}.referrers()
		data.Scan(prefix, "", func(key string, _ []byte) bool {
			if !alsoRestored(key) {
				problem = fmt.Sprintf("%s is now referenced by %s", Describe(storeKey), Describe(recordSpace+strings.TrimPrefix(key, prefix)))
			}
			return problem == ""
		})
		return problem
	}
	links, _ := decodeRow(stored).links() // they were checked when the row was stored
	for _, link := range links {
		if target := link.target.storeKey(); !alsoRestored(target) {
			if _, found := data.Get(target); !found {
				return fmt.Sprintf("%s referenced %s, which has been deleted", Describe(storeKey), Describe(target))
			}
		}
	}
	return ""
}
