package builtin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// These steps change any number of names. The output of their Before has the name of their folder.Changes.

func changesIn(before []byte) string {
	if !bytes.HasPrefix(before, []byte(ofMany)) {
		return ""
	}
	return jsonval.Parse(before).Get("changes").Text()
}

const ofMany = `{"changes":`

// IsOfMany reports whether an output of Before is that of such a step.
func IsOfMany(before string) bool { return strings.HasPrefix(before, ofMany) }

var errExists = &pathFault{hints.Conflict, "exists already. Delete it first, or name another path."}

// locateItself is like locate, but a link at the end is what is meant.
func (s *sandbox) locateItself(arg argument) (string, error) {
	name, err := arg.asName()
	if err != nil {
		return "", err
	}
	parent, last := path.Split(strings.TrimRight(filepath.ToSlash(s.relative(name)), "/"))
	if last == "" || last == "." || last == ".." {
		return "", errNoName
	}
	if parent, err = s.canonical(parent); err == nil && !usable(path.Join(parent, last)) {
		err = errBadName
	}
	return path.Join(parent, last), err
}

var errNoName = &pathFault{hints.InvalidValue, "does not end in a name. Name a file or a folder inside the sandbox."}

func (s *Set) planMove(r request) ([]byte, error) {
	from, err := r.box.locateItself(r.arg("path"))
	if err != nil {
		return nil, err
	}
	from = r.box.spelling(from)
	target := r.arg("to")
	to, err := r.box.locateItself(target)
	if _, taken := r.box.root.Lstat(to); err == nil && !errors.Is(taken, fs.ErrNotExist) && (to == from || r.box.spelling(to) != from) {
		err = cmp.Or[error](taken, errExists)
	}
	if err != nil {
		return nil, target.refusePath(err)
	} else if strings.HasPrefix(to, from+"/") {
		return nil, target.refuse(hints.InvalidValue, "A folder cannot be moved into itself. Name another path.")
	}
	return s.plan(r, from, to)
}

// planDelete reports false for a regular file, or a missing one.
func (s *Set) planDelete(r request) (before []byte, isTree bool, err error) {
	name, err := r.box.locateItself(r.arg("path"))
	if err != nil {
		return nil, true, err
	}
	info, err := r.box.root.Lstat(name)
	if err != nil || !info.IsDir() && info.Mode().Type() != fs.ModeSymlink {
		return nil, false, nil //nolint:nilerr // The tool for one file says what is wrong.
	}
	if names, _ := r.box.names(name); len(names) > 0 && r.arg("recursive").Raw() != "true" {
		return nil, true, r.arg("path").refuse(hints.InvalidValue, "Path %s is a folder that is not empty. Set recursive to delete all that is in it.", r.arg("path"))
	}
	before, err = s.plan(r, r.box.spelling(name), "")
	return before, true, err
}

func (s *Set) plan(r request, from, to string) ([]byte, error) {
	changes, err := s.Keeper.PlanMove(r.ctx, r.Transaction, r.box.root, from, to)
	if notKept, ok := errors.AsType[*folder.NotKeptError](err); ok {
		return nil, r.arg("path").refuse(hints.InvalidValue, "Nothing was changed, since it could not be undone: %v. Ask a person.", notKept)
	} else if errors.Is(err, folder.ErrTooMany) {
		return nil, r.arg("path").refuse(hints.InvalidValue, "Path %s has more than %d files and folders. Take its parts one by one.", r.arg("path"), folder.MaxPlanned)
	}
	return jsonval.Object("changes", jsonval.Quote(changes), "path", jsonval.Quote(from)), err
}

// carryOut makes the planned changes, or none.
func (s *Set) carryOut(r request) error {
	changes, err := s.Keeper.Changes(changesIn(r.Before))
	if err != nil {
		return err
	}
	disk := folder.On(r.box.root, r.Key)
	for _, place := range []folder.Place{disk.Trial(), disk} {
		clashes, err := s.Keeper.Undo(place, changes.Reversed(), folder.Manner{})
		switch {
		case err != nil:
			return errors.New(rootCause(err).Error())
		case clashes != nil && place != disk && !r.InDoubt:
			return r.arg("path").refusePath(errChanged)
		case clashes != nil:
			return fmt.Errorf("%s was changed from outside during the step", shown(clashes[0].Path))
		}
	}
	r.noteWrites(changes)
	return disk.Sync()
}

// maxNoted is how many names of one step are indexed. A diff shows a larger step's changes by themselves.
const maxNoted = 2000

func (r request) noteWrites(changes *folder.Changes) {
	if len(changes.Edits) <= maxNoted {
		for _, edit := range changes.Edits {
			r.Data.WroteFile(Resource(r.Root, edit.Path))
		}
	}
}

func (s *Set) move(r request) ([]byte, error) {
	return jsonval.Object("path", r.arg("path").Raw(), "to", r.arg("to").Raw()), s.carryOut(r)
}

// Undone is the Result.Partial of an undo that has left some of its step's edits.
type Undone struct {
	Left []uint32 `json:"left"`
	// Waits means that none of them clashes.
	Waits bool `json:"waits"`
}

// undoTree puts back what it can, and says what is left.
func (s *Set) undoTree(r request) tools.Result {
	changes, err := s.Keeper.Changes(changesIn(r.Before))
	if err != nil {
		return tools.Result{Outcome: tools.Unknown, Error: err.Error()}
	}
	disk := folder.On(r.box.root, r.Key)
	manner := folder.Manner{Only: r.Only, Force: r.Force, Waits: func(name string) bool { return r.Waits[Resource(r.Root, name)] }}
	clashes, err := s.Keeper.Undo(disk, changes, manner)
	if err = errors.Join(err, disk.Sync()); err != nil {
		return tools.Result{Outcome: tools.Unknown, Error: strings.ReplaceAll(err.Error(), r.box.root.Name(), ".")}
	} else if clashes == nil {
		return tools.Done(nil)
	}
	undone, why := Undone{}, ""
	var names []string
	for _, clash := range clashes {
		undone.Left = append(undone.Left, clash.Place)
		if clash.Why != "" {
			names, why = append(names, shown(clash.Path)), clash.Why
		}
	}
	undone.Waits = names == nil
	result := tools.Result{Outcome: tools.Refused, Hint: &hints.Hint{Category: hints.Conflict}, Error: fmt.Sprintf("it left %s alone: %s", few(names), why)}
	result.Partial, _ = json.Marshal(undone) // it has only numbers
	return result
}

// few reads like: a, b, c and 4 more.
func few(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Capture is the tool whose step is whatever has changed since Keeper.Begin. Models are not shown it.
const Capture = "fs.capture"

func (s *Set) endCapture(r request) ([]byte, error) {
	changes, err := s.Keeper.End(r.ctx, r.Transaction, s.Root(r.Root), r.arg("capture").Text(), r.Key, r.arg("unfinished").Raw() == "true")
	if errors.Is(err, folder.ErrNotRunning) {
		return nil, r.arg("capture").refuse(hints.InvalidValue, "No such capture is running. The node does not run a command again: run it yourself.")
	}
	return jsonval.Object("changes", jsonval.Quote(changes)), err
}

func (s *Set) reportCapture(r request) ([]byte, error) {
	const most = 20
	changes, err := s.Keeper.Changes(changesIn(r.Before))
	if err != nil {
		return nil, err
	}
	r.noteWrites(changes)
	list := func(names []string) string {
		text, _ := jsonval.Marshal(append([]string{}, names[:min(len(names), most)]...)) // they are strings
		return string(text)
	}
	var changed []string
	for _, edit := range changes.Edits[:min(len(changes.Edits), most)] {
		changed = append(changed, edit.Path)
	}
	pairs := []string{"changes", strconv.Itoa(len(changes.Edits)), "paths", list(changed), "cannot_undo", list(changes.Lost)}
	if r.arg("path").IsNull() {
		pairs = append(pairs, "not_covered", list(s.Keeper.LeftOut(s.Root(r.Root), most)))
	}
	return jsonval.Object(pairs...), nil
}
