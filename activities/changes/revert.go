package changes

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// Revert applies a committed change of the store backwards in a view, or says what stands in the way.
func (c Change) Revert(committed *store.Tx, view *store.View) (conflict string) {
	key := string(c.Write.Key)
	if c.Write.Added {
		negated, wasNegative := strings.CutPrefix(string(c.Write.Value), "-")
		if !wasNegative {
			negated = "-" + negated
		}
		if !view.HasAdditionOf(committed, key) || !view.Add(key, negated) {
			return builtin.Describe(key) + " has been set or deleted since"
		}
		return ""
	}
	if now, exists := view.Get(key); !c.After.equal(Value{exists, now}) {
		return fmt.Sprintf("%s has been changed since", builtin.Describe(key))
	}
	if c.Before.Exists {
		view.Put(key, c.Before.Bytes)
	} else {
		view.Delete(key)
	}
	return builtin.Dangles(view, key, c.Before.Bytes, func(other string) (goesBack bool) {
		if write, written := committed.NetWriteOf(other); written {
			_, goesBack = stored(write, 0)
		}
		return goesBack
	})
}

// undone yields what a revert's step has done outside. Until its undo is done that is nothing, and residue tells of it.
func undone(revert *store.Tx, files *builtin.Set, entry *record.Entry, yield func(Change) bool) {
	if revert.ActionOf(entry).GetSettled() != store.Undone {
		return
	}
	// A settled action keeps no contents, so a file is shown for as long as the original is kept.
	original := revert.Other(revert.Header.Reverts)
	step, _ := strconv.ParseUint(jsonval.Parse(entry.Call.Arguments).Get("step").Raw(), 10, 32) // the node wrote it
	var action *record.Action
	if original != nil && !original.Header.Purged {
		action = original.ActionOf(original.At(uint32(step)))
	}
	if FilesOf(files, action) == nil {
		yield(Change{Kind: Call, Name: entry.Call.Tool, Step: entry.Step, Entry: entry})
		return
	}
	for _, edit := range Edits(files, action) {
		// A run is taken back once its first write is undone.
		for i, run := range runsOf(original, files, action.Step, edit) {
			run.Before, run.After = run.After, run.Before
			if run.first == action.Step && run.changed() && !yield(Change{Kind: File, Name: edit.Path, Step: entry.Step, Edit: run.Edit, Again: i > 0}) {
				return
			}
		}
	}
}
