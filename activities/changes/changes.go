// Package changes reads a transaction's journal as net changes: each a thing's
// name with its value before and after, or a call of something outside. A diff
// prints them, and a revert applies them backwards where the "after" still holds.
package changes

import (
	"bytes"
	"iter"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// The kinds of change, besides the keys and records that builtin.Show names.
const (
	File   = "file"
	Call   = "call"
	Held   = "held"
	Effect = "effect"
	// Row is a row of a user's database. Those of a statement are kept there, and follow its call.
	Row = "row"
)

// Value is what a thing holds, if it exists.
type Value struct {
	Exists bool
	Bytes  []byte
}

func (v Value) equal(other Value) bool {
	return v.Exists == other.Exists && bytes.Equal(v.Bytes, other.Bytes)
}

// Change is one net change. Its Kind is empty for the store's own indexes.
type Change struct {
	Kind, Name    string
	Step          uint32
	Before, After Value
	// Write is set for a change of the store, and Edit for a file.
	Write *store.NetWrite
	Edit  folder.Edit
	// Entry is set for a call, with Action if that has run. Effect is set for an effect.
	Entry  *record.Entry
	Action *record.Action
	Effect *record.Effect
	// Leftover marks a call that is residue.
	Leftover bool
	// Again marks a further change of a file, which somebody else had changed in between.
	Again bool
	// Uncaptured marks a file or folder that a command has changed, and whose contents were not kept.
	Uncaptured bool
}

// At lists the changes that a standing step is the last to make.
func At(tx *store.Tx, files *builtin.Set, step uint32) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for write := range tx.NetWrites(step) {
			if change, changed := stored(write, step); changed && !yield(change) {
				return
			}
		}
		for _, effect := range tx.Staged(step) {
			if !yield(Change{Kind: Effect, Name: effect.Name, Step: step, Effect: effect}) {
				return
			}
		}
		outside(tx, files, tx.At(step), yield)
	}
}

// Leftover lists, newest first, the statements that no longer stand and whose rows are still in their databases.
func Leftover(tx *store.Tx) (changes []Change) {
	if tx.Header.Reverts != "" {
		return nil
	}
	for action := range tx.ToUndo(nil) {
		if rows := action.Progress.GetRows(); rows.GetDatabase() != "" {
			entry := &record.Entry{Step: action.Step, Rows: rows, Output: action.Progress.Output}
			changes = append(changes, Change{Kind: Call, Name: action.Tool, Step: action.Step, Entry: entry, Action: action, Leftover: true})
		}
	}
	return changes
}

func stored(write store.NetWrite, step uint32) (_ Change, changed bool) {
	change := Change{Step: step, Write: &write, Before: Value{write.Before.GetLive(), write.Before.GetValue()}, After: Value{!write.Deleted, write.Value}}
	change.Kind, change.Name, _ = builtin.Show(string(write.Key), nil)
	return change, write.Before == nil || !change.Before.equal(change.After)
}

func outside(tx *store.Tx, files *builtin.Set, entry *record.Entry, yield func(Change) bool) {
	change := Change{Kind: Call, Name: entry.Call.GetTool(), Step: entry.Step, Entry: entry, Action: tx.ActionOf(entry)}
	switch {
	case entry.Held:
		change.Kind = Held
		yield(change)
	case !entry.Acted:
	case tx.Header.Reverts != "":
		undone(tx, files, entry, yield)
	case FilesOf(files, change.Action) != nil:
		netFiles(tx, files, entry, change.Action, yield)
	default:
		yield(change)
	}
}

// Arguments are a call's, with the references filled in that can be.
func (c Change) Arguments(tx *store.Tx) string {
	if c.Action != nil {
		return c.Action.Arguments
	}
	resolved, err := trace.Resolve(tx, c.Step, jsonval.Parse(trace.Sent(c.Entry.Call)), 0)
	if err != nil {
		return trace.Sent(c.Entry.Call) // a held call before it has run, and has not given what this one refers to
	}
	return string(resolved)
}
