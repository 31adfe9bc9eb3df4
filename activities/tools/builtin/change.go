package builtin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// maxUndoBytes is the largest file that can be changed, since its earlier bytes are stored.
const maxUndoBytes = folder.MaxFileBytes

var errSpecialMode = &pathFault{hints.PermissionDenied, "has a setuid, setgid or sticky bit, which a new copy must not get. Use another path."}

// snapshot is the output of Before: all that an undo needs besides the arguments.
type snapshot struct {
	Path string `json:"path"`
	version
	style
	// MissingFolders counts the folders above Path that the step has to make.
	MissingFolders int `json:"missing_folders,omitempty"`
	// Ignored means that git ignored the file then.
	Ignored bool `json:"ignored,omitempty"`
}

// fileChange is a tool that takes a file from one version to the next.
//
// The next version follows from the arguments and the snapshot alone, and the
// change is one rename or removal. So after a crash at any point the file holds
// one of two known versions, and anything else came from outside.
type fileChange struct {
	next func(r request, was snapshot) (version, error)
	// reads marks a tool whose next version is made from the earlier bytes.
	reads bool
	// deletes marks a tool that removes the file.
	deletes bool
}

var (
	writing  = fileChange{next: written}
	editing  = fileChange{next: edited, reads: true}
	deleting = fileChange{next: func(request, snapshot) (version, error) { return version{}, nil }, deletes: true}

	fileChanges = map[string]fileChange{"fs.write": writing, "fs.edit": editing, "fs.delete": deleting}
)

func written(r request, was snapshot) (version, error) {
	return version{Exists: true, Mode: was.Mode, Contents: was.encode(r.arg("contents").Text())}, nil
}

func edited(r request, was snapshot) (version, error) {
	text := was.decode(was.Contents)
	switch {
	case !was.Exists:
		return version{}, errMissing
	case !utf8.ValidString(text) && strings.ContainsRune(text, 0):
		return version{}, errNotText
	}
	old, file := r.arg("old"), r.arg("path")
	wanted, added := was.lines(old.Text()), was.lines(r.arg("new").Text())
	at := strings.Index(text, wanted)
	switch {
	case at < 0 && strings.Contains(strings.ReplaceAll(text, "\r\n", "\n"), wanted):
		return version{}, old.refuse(hints.InvalidValue, `Some lines of %s end in \r\n and those of 'old' in \n. Use \r\n in 'old' and 'new'.`, file)
	case at < 0:
		return version{}, old.refuse(hints.InvalidValue, "The text in 'old' is not in %s. Read the file and copy the text exactly.", file)
	case strings.Contains(text[at+1:], wanted) && r.arg("all").Raw() != "true":
		return version{}, old.refuse(hints.InvalidValue, "The text in 'old' is in %s more than once. Add text around it until it matches once, or set all.", file)
	case len(text)+strings.Count(text, wanted)*(len(added)-len(wanted)) > maxUndoBytes:
		return version{}, old.refuse(hints.InvalidValue, "That would make %s larger than %d MiB. Replace less.", file, maxUndoBytes>>20)
	}
	return version{Exists: true, Mode: was.Mode, Contents: was.encode(strings.ReplaceAll(text, wanted, added))}, nil
}

func (c fileChange) before(r request) ([]byte, error) {
	name, err := r.box.locateFile(r.arg("path"))
	if err != nil {
		return nil, err
	}
	earlier, err := r.box.read(name, maxUndoBytes)
	if err != nil {
		return nil, err
	}
	if earlier.Exists && *earlier.Mode&^fs.ModePerm != 0 {
		return nil, errSpecialMode
	}
	was := snapshot{Path: name, version: earlier, Ignored: folder.Ignored(r.box.root, name)}
	if !c.deletes {
		was.style, was.MissingFolders = styleOf(earlier.Contents), r.box.missingFolders(name)
	}
	if _, err := c.next(r, was); err != nil {
		return nil, err
	} else if mixesEncodings(was.decode(was.Contents), r.arg("contents").Text()+r.arg("new").Text()) {
		return nil, errOtherEncoding
	}
	return jsonval.Marshal(was)
}

// versions returns the two versions that the step goes between.
func (c fileChange) versions(r request) (was snapshot, next version, err error) {
	if err := json.Unmarshal(r.Before, &was); err != nil {
		return was, next, fmt.Errorf("read the file's earlier state: %w", err)
	}
	next, err = c.next(r, was)
	return was, next, err
}

func (c fileChange) do(r request) ([]byte, error) {
	was, next, err := c.versions(r)
	if err != nil {
		return nil, err
	}
	if err := r.box.move(was.Path, r.Key, was.version, next); err != nil {
		r.box.prune(was.Path, was.MissingFolders)
		return nil, r.arg("path").refusePath(err)
	}
	if err := r.box.syncFolders(was.Path); err != nil {
		return nil, err
	}
	if c.reads {
		r.Data.ReadFile(Resource(r.Root, was.Path))
	}
	r.Data.WroteFile(Resource(r.Root, was.Path))
	r.Data.SawFile(Resource(r.Root, was.Path), next.digest())
	if c.deletes {
		return jsonval.Object("path", r.arg("path").Raw(), "deleted", fmt.Sprint(was.Exists)), nil
	}
	return jsonval.Object("path", r.arg("path").Raw(), "bytes", fmt.Sprint(len(next.Contents))), nil
}

func (c fileChange) undo(r request) ([]byte, error) {
	was, next, err := c.versions(r)
	if err != nil {
		return nil, err
	}
	if next.equal(was.version) {
		return jsonval.Object(), nil // the step changed nothing
	}
	if err := r.box.discard(folder.Temporary(was.Path, r.Key)); err != nil {
		return nil, fmt.Errorf("restore %s: %w", r.arg("path"), rootCause(err))
	}
	// Both versions are at hand, so no keeper's store is asked.
	clashes, err := new(folder.Keeper).Undo(folder.On(r.box.root, r.Key), was.changes(next), folder.Manner{Force: r.Force})
	if path := r.arg("path"); err != nil {
		return nil, fmt.Errorf("restore %s: %w", path, rootCause(err))
	} else if clashes != nil {
		return nil, path.refuse(hints.Conflict, "File %s was changed from outside since step %d, so undo left it alone: %s", path, r.Step, clashes[0].Why)
	}
	r.box.prune(was.Path, was.MissingFolders)
	return jsonval.Object(), r.box.syncFolders(was.Path)
}

func (was snapshot) changes(next version) *folder.Changes {
	edit := folder.Edit{Path: was.Path, Before: was.node(), After: next.node()}
	edit.Before.Ignored, edit.After.Ignored = was.Ignored, was.Ignored
	return &folder.Changes{Edits: []folder.Edit{edit}}
}

// move makes name hold the version to. It returns errChanged if
// name holds neither version. After any error the file is as it was.
func (s *sandbox) move(name, key string, from, to version) error {
	temporary := folder.Temporary(name, key)
	current, err := s.recognise(name, max(len(from.Contents), len(to.Contents)))
	if discardErr := s.discard(temporary); err == nil {
		err = discardErr
	}
	switch {
	case err == nil && current.equal(to):
		return nil
	case err == nil && current.equal(from):
		return s.replace(name, temporary, to)
	case err == nil:
		return errChanged
	}
	return err
}

// recognise reads a name that was canonical, and at most size bytes long, when it was last seen.
func (s *sandbox) recognise(name string, size int) (version, error) {
	if now, err := s.canonical(name); err != nil || now != name {
		return version{}, errChanged
	}
	current, err := s.read(name, size)
	if _, ok := errors.AsType[*pathFault](err); ok || errors.Is(err, syscall.ENOTDIR) {
		return version{}, errChanged
	}
	return current, err
}
