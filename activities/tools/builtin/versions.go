package builtin

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// This file tells what the built-in tools have changed, for a diff and a revert.

// File is a file at one moment.
type File struct {
	Path string
	version
}

// FileVersions returns the two that a call of a file tool went between, or false for another tool.
func FileVersions(tool string, args, before []byte) (was, became File, ok bool) {
	next := map[string]func(request, version) (version, error){"fs.write": written, "fs.edit": edited, "fs.delete": deleted}[tool]
	if next == nil {
		return was, became, false
	}
	earlier, later, err := fileChange{next: next}.versions(request{tools.Call{Before: before}, jsonval.Parse(args)})
	return File{earlier.Path, earlier.version}, File{earlier.Path, later}, err == nil
}

// Has reports whether a file is now as it was at that moment.
func (s *Set) Has(file File) bool {
	now, err := s.box.recognise(file.Path, len(file.Contents))
	return err == nil && now.equal(file.version)
}

// Fingerprint names what is now in the file that a call would write. It is empty if that cannot be read.
func (s *Set) Fingerprint(args []byte) (path, digest string) {
	name, err := s.box.locateFile(argument{"path", jsonval.Parse(args).Get("path")})
	if err != nil {
		return "", ""
	}
	now, err := s.box.read(name, maxUndoBytes)
	if err != nil {
		return name, ""
	}
	return name, fmt.Sprintf("%t %x", now.Exists, sha256.Sum256(now.Contents))
}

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
