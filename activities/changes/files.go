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

// Net is all that the standing steps do to the path of one step's edit. It also gives the earliest of them that writes it.
func Net(tx *store.Tx, files *builtin.Set, step uint32, edit folder.Edit) (folder.Edit, uint32) {
	resource := builtin.Resource(tx.Header.Root, edit.Path)
	// A step of very many files is not indexed, and stands by itself.
	if !isIndexed(tx, step, edit) {
		return edit, step
	}
	first, last := step, trace.FileWriter(tx, tx.Steps()+1, resource)
	for earlier := step; earlier != 0; earlier = trace.FileWriter(tx, first, resource) {
		first = earlier
	}
	at := func(other uint32) folder.Edit {
		if other != step {
			if changes := FilesOf(files, tx.ActionOf(tx.At(other))); changes != nil {
				if found, ok := changes.Find(edit.Path); ok {
					return found
				}
			}
		}
		return edit
	}
	net := folder.Edit{Path: edit.Path, Before: at(first).Before, After: at(last).After}
	// A file that ends as it began may have held other work in between. Then the steps have taken that away.
	for writer, held := last, net.After; writer != 0 && net.Before.Same(net.After); writer = trace.FileWriter(tx, writer, resource) {
		its, changes := at(writer), FilesOf(files, tx.ActionOf(tx.At(writer)))
		if !its.After.Same(held) || its.Arrived || its.Shared || changes != nil && changes.Unfinished {
			net.Before = held
		}
		held = its.Before
	}
	return net, first
}

// netFiles yields the net changes of the files that a step is the last to write.
func netFiles(tx *store.Tx, files *builtin.Set, entry *record.Entry, action *record.Action, yield func(Change) bool) {
	for _, edit := range Edits(files, action) {
		if later := trace.FileWriter(tx, tx.Steps()+1, builtin.Resource(tx.Header.Root, edit.Path)); later > entry.Step && isIndexed(tx, entry.Step, edit) {
			continue
		}
		net, _ := Net(tx, files, entry.Step, edit)
		if !net.Before.Same(net.After) && !yield(Change{Kind: File, Name: net.Path, Step: entry.Step, Edit: net}) {
			return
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

// ToRevert has the places of an action's edits whose paths have not ended as they began. The undo of another could take a later file for its own.
// net keeps what is known of each path.
func ToRevert(tx *store.Tx, files *builtin.Set, action *record.Action, net map[string]bool) (places []uint32) {
	for place, edit := range Edits(files, action) {
		changed, known := net[edit.Path]
		if indexed := isIndexed(tx, action.Step, edit); !known || !indexed {
			whole, _ := Net(tx, files, action.Step, edit)
			changed = !whole.Before.Same(whole.After)
			if indexed {
				net[edit.Path] = changed
			}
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
	net := map[string]bool{}
	manner := folder.Manner{Waits: func(name string) bool { return trial.Clashes[name] != "" }}
	err = files.Try(tx.Header.Root, func(place folder.Place) error {
		for _, action := range actions {
			changes := FilesOf(files, action)
			trial.Lost = append(trial.Lost, changes.Lost...)
			if tx.Header.Outcome == txn.Committed {
				manner.Only = append([]uint32{}, ToRevert(tx, files, action, net)...)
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
