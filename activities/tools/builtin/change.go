package builtin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// maxUndoBytes is the largest file that can be changed, since its earlier bytes are stored.
const maxUndoBytes = 32 << 20

var (
	errSymlink     = &pathFault{hints.InvalidValue, "is a symbolic link. Name the file that it points to, if you mean that one."}
	errSpecialMode = &pathFault{hints.PermissionDenied, "has a setuid, setgid or sticky bit, which a new copy must not get. Use another path."}
)

// snapshot is the output of Before: all that an undo needs besides the arguments.
type snapshot struct {
	Path string `json:"path"`
	version
	// MissingFolders counts the folders above Path that the step has to make.
	MissingFolders int `json:"missing_folders,omitempty"`
}

// fileChange is a tool that takes a file from one version to the next.
//
// The next version follows from the arguments and the snapshot alone, and the
// change is one rename or removal. So after a crash at any point the file holds
// one of two known versions, and anything else came from outside.
type fileChange struct {
	box  *sandbox
	next func(r request, earlier version) (version, error)
	// reads marks a tool whose next version is made from the earlier bytes.
	reads bool
	// deletes marks a tool that removes the file.
	deletes bool
}

func (c fileChange) tool(name, description string, arguments *tools.Schema) *tools.Tool {
	return &tools.Tool{
		Name: name, Description: description, Schema: arguments,
		Kind: tools.Reversible, Idempotent: true, Lane: c.box.resource,
		Before: blamingPath(c.before), Do: c.exclusive(c.do), Undo: c.exclusive(c.undo),
	}
}

// exclusive takes the lock before the handler looks at its context, so that a
// try that timed out while waiting cannot land after its own undo.
func (c fileChange) exclusive(h handler) tools.ActionFunc {
	return func(ctx context.Context, call tools.Call) tools.Result {
		c.box.changing.Lock()
		defer c.box.changing.Unlock()
		return h.Run(ctx, call)
	}
}

func (c fileChange) before(r request) ([]byte, error) {
	name, err := c.box.locateFile(r.arg("path"))
	if err != nil {
		return nil, err
	}
	// Whoever deletes a link does not expect to lose its target.
	if c.deletes && c.box.endsInSymlink(r.arg("path").Text()) {
		return nil, errSymlink
	}
	earlier, err := c.box.read(name, maxUndoBytes)
	if err != nil {
		return nil, err
	}
	if earlier.Exists && *earlier.Mode&^fs.ModePerm != 0 {
		return nil, errSpecialMode
	}
	if _, err := c.next(r, earlier); err != nil {
		return nil, err
	}
	was := snapshot{Path: name, version: earlier}
	if !c.deletes {
		was.MissingFolders = c.box.missingFolders(name)
	}
	return jsonval.Marshal(was)
}

func (s *sandbox) endsInSymlink(name string) bool {
	folder, last := filepath.Split(name)
	folder, err := s.canonical(folder)
	return err == nil && s.isSymlink(folder+"/"+last)
}

// versions returns the two versions that the step goes between.
func (c fileChange) versions(r request) (was snapshot, next version, err error) {
	if err := json.Unmarshal(r.Before, &was); err != nil {
		return was, next, fmt.Errorf("read the file's earlier state: %w", err)
	}
	next, err = c.next(r, was.version)
	return was, next, err
}

func (c fileChange) do(r request) ([]byte, error) {
	was, next, err := c.versions(r)
	if err != nil {
		return nil, err
	}
	if err := c.box.move(was.Path, r.Key, was.version, next, false); err != nil {
		c.box.prune(was.Path, was.MissingFolders)
		return nil, r.arg("path").refusePath(err)
	}
	if err := c.box.syncFolders(was.Path); err != nil {
		return nil, err
	}
	if c.reads {
		r.Data.ReadFile(identity(was.Path))
	}
	r.Data.WroteFile(identity(was.Path))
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
	err = c.box.move(was.Path, r.Key, next, was.version, r.Force)
	if path := r.arg("path"); errors.Is(err, errChanged) {
		return nil, path.refuse(hints.Conflict, "File %s was changed from outside since step %d, so undo left it alone. `agenttx resolve --restore` puts back what was there before the step.", path, r.Step)
	} else if err != nil {
		return nil, fmt.Errorf("restore %s: %w", path, rootCause(err))
	}
	c.box.prune(was.Path, was.MissingFolders)
	return jsonval.Object(), c.box.syncFolders(was.Path)
}

// move makes name hold the version to. Unless forced, it returns errChanged if
// name holds neither version. After any error the file is as it was.
func (s *sandbox) move(name, key string, from, to version, force bool) error {
	temporary := temporaryName(name, key)
	current, err := s.recognise(name, max(len(from.Contents), len(to.Contents)))
	if discardErr := s.discard(temporary); err == nil {
		err = discardErr
	}
	switch {
	case err == nil && current.equal(to):
		return nil
	case force, err == nil && current.equal(from):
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
