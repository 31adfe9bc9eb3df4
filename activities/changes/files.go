package changes

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"slices"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// FilesOf is what an action has done to files, or nil if it is another sort, or that can no longer be read.
func FilesOf(files *builtin.Set, action *record.Action) *folder.Changes {
	if action == nil || action.Declared != nil || action.Before == "" {
		return nil
	}
	changes, err := files.Changes(action.Tool, []byte(action.Arguments), []byte(action.Before))
	if err != nil {
		return nil
	}
	return changes
}

// Edits yields an action's edits that are still its to undo.
func Edits(files *builtin.Set, action *record.Action) iter.Seq2[uint32, folder.Edit] {
	return func(yield func(uint32, folder.Edit) bool) {
		changes := FilesOf(files, action)
		if changes == nil {
			return
		}
		for i, edit := range changes.Edits {
			if _, chosen := slices.BinarySearch(action.Only, uint32(i)); (action.Only == nil || chosen) && !yield(uint32(i), edit) {
				return
			}
		}
	}
}

// run is what some steps have done to a path, one after another, with nobody else's change between them.
type run struct {
	folder.Edit
	first, last uint32
}

func (r run) changed() bool { return !r.Before.Same(r.After) }

// runsOf lists, oldest first, all that the standing steps do to the path of one step's edit.
func runsOf(tx *store.Tx, files *builtin.Set, step uint32, edit folder.Edit) (runs []run) {
	// A step of very many files is not indexed, and stands by itself.
	if !isIndexed(tx, step, edit) {
		return []run{{edit, step, step}}
	}
	resource, joins, ignored := builtin.Resource(tx.Header.Root, edit.Path), false, false
	for writer := trace.FileWriter(tx, tx.Steps()+1, resource); writer != 0; writer = trace.FileWriter(tx, writer, resource) {
		its, sure := edit, false
		if changes := FilesOf(files, tx.ActionOf(tx.At(writer))); changes != nil {
			if found, ok := changes.Find(edit.Path); ok {
				its, sure = found, !found.Arrived && !found.Shared && !changes.Unfinished
			}
		}
		if newer := len(runs) - 1; joins && sure && its.After.Same(runs[newer].Before) {
			runs[newer].Before, runs[newer].first = its.Before, writer
		} else {
			runs = append(runs, run{its, writer, writer})
		}
		joins, ignored = sure, ignored || its.After.Ignored
	}
	slices.Reverse(runs)
	for i := range runs {
		runs[i].After.Ignored = ignored
	}
	return runs
}

// netFiles yields the net changes of the files that a step is the last to write.
func netFiles(tx *store.Tx, files *builtin.Set, entry *record.Entry, action *record.Action, yield func(Change) bool) {
	for _, edit := range Edits(files, action) {
		if later := trace.FileWriter(tx, tx.Steps()+1, builtin.Resource(tx.Header.Root, edit.Path)); later > entry.Step && isIndexed(tx, entry.Step, edit) {
			continue
		}
		for i, run := range slices.DeleteFunc(runsOf(tx, files, entry.Step, edit), func(r run) bool { return !r.changed() }) {
			if !yield(Change{Kind: File, Name: edit.Path, Step: run.last, Edit: run.Edit, Again: i > 0}) {
				return
			}
		}
	}
	for _, name := range FilesOf(files, action).Lost {
		if !yield(Change{Kind: File, Name: name, Step: entry.Step, Uncaptured: true}) {
			return
		}
	}
}

func isIndexed(tx *store.Tx, step uint32, edit folder.Edit) bool {
	return trace.FileWriter(tx, step+1, builtin.Resource(tx.Header.Root, edit.Path)) == step
}

// Reverting keeps what has been found out about each path of a transaction that is being reverted.
type Reverting map[string][]run

// Places are those of an action's edits whose runs have not ended as they began. The undo of another could take a later file for its own.
func (known Reverting) Places(tx *store.Tx, files *builtin.Set, action *record.Action) (places []uint32) {
	for place, edit := range Edits(files, action) {
		changed := true
		if isIndexed(tx, action.Step, edit) {
			if known[edit.Path] == nil {
				known[edit.Path] = runsOf(tx, files, action.Step, edit)
			}
			changed = slices.ContainsFunc(known[edit.Path], func(r run) bool { return r.first <= action.Step && action.Step <= r.last && r.changed() })
		}
		if changed {
			places = append(places, place)
		}
	}
	return places
}

// Trial is how the undo of a transaction's files would go now.
type Trial struct {
	// Clashes says why, by path.
	Clashes map[string]string
	// Lost have been changed by a command, and their contents were not kept.
	Lost []string
}

// TryUndo changes nothing.
func TryUndo(tx *store.Tx, files *builtin.Set) (trial Trial, err error) {
	trial.Clashes = map[string]string{}
	var actions []*record.Action
	for id := range tx.StandingActions(1) {
		if action := tx.Action(id); FilesOf(files, action) != nil {
			actions = append(actions, action)
		}
	}
	if actions == nil {
		return trial, nil
	}
	reverting := Reverting{}
	manner := folder.Manner{Waits: func(name string) bool { return trial.Clashes[name] != "" }}
	err = files.Try(tx.Header.Root, func(place folder.Place) error {
		for _, action := range actions {
			changes := FilesOf(files, action)
			trial.Lost = append(trial.Lost, changes.Lost...)
			if tx.Header.Outcome == txn.Committed {
				manner.Only = append([]uint32{}, reverting.Places(tx, files, action)...)
			}
			clashes, err := files.Keeper.Undo(place, changes, manner)
			if err != nil {
				return err
			}
			for _, clash := range clashes {
				trial.Clashes[clash.Path] = cmp.Or(trial.Clashes[clash.Path], clash.Why)
			}
		}
		return nil
	})
	slices.Sort(trial.Lost)
	trial.Lost = slices.Compact(trial.Lost)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // the root is gone, and an undo makes it again
	}
	return trial, err
}
