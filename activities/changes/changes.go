// Package changes reads a transaction's journal as net changes: each a thing's
// name with its value before and after, or a call of something outside. A diff
// prints them, and a revert applies them backwards where the "after" still holds.
package changes

import (
	"bytes"
	"iter"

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
	// Write is set for a change of the store, and Became for a file.
	Write  *store.NetWrite
	Became *builtin.File
	// Entry is set for a call, with Action if that has run. Effect is set for an effect.
	Entry  *record.Entry
	Action *record.Action
	Effect *record.Effect
	// Leftover marks a call that is residue.
	Leftover bool
}

// At lists the changes that a standing step is the last to make.
func At(tx *store.Tx, step uint32) iter.Seq[Change] {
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
		if change, changed := outside(tx, tx.At(step)); changed {
			yield(change)
		}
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

func outside(tx *store.Tx, entry *record.Entry) (_ Change, changed bool) {
	change := Change{Kind: Call, Name: entry.Call.GetTool(), Step: entry.Step, Entry: entry}
	if entry.Held {
		change.Kind = Held
	}
	if !entry.Acted {
		return change, entry.Held
	} else if tx.Header.Reverts != "" {
		return undone(tx, entry)
	}
	change.Action = tx.ActionOf(entry)
	if !IsFile(change.Action) {
		return change, true
	} else if trace.FileWriter(tx, tx.Steps()+1, change.Action.Resource) != entry.Step {
		return change, false
	}
	return OfFile(tx, change.Action.Resource)
}

// OfFile is the net change of a file that a standing step has written, by its actions' Resource.
func OfFile(tx *store.Tx, path string) (_ Change, changed bool) {
	last := tx.At(trace.FileWriter(tx, tx.Steps()+1, path))
	change := Change{Kind: File, Step: last.Step, Entry: last, Action: tx.ActionOf(last)}
	was, became, _ := versionsOf(change.Action)
	first := last.Step
	for earlier := first; earlier != 0; earlier = trace.FileWriter(tx, first, path) {
		first = earlier
	}
	if first != last.Step {
		was, _, _ = versionsOf(tx.ActionOf(tx.At(first)))
	}
	change.Name, change.Became = became.Path, &became
	change.Before, change.After = Value{was.Exists, was.Contents}, Value{became.Exists, became.Contents}
	return change, !change.Before.equal(change.After)
}

// IsFile reports whether an action has written or deleted a file.
func IsFile(action *record.Action) bool {
	_, _, isFile := versionsOf(action)
	return isFile
}

func versionsOf(action *record.Action) (was, became builtin.File, isFile bool) {
	if action == nil || action.Declared != nil {
		return was, became, false
	}
	return builtin.FileVersions(action.Tool, []byte(action.Arguments), []byte(action.Before))
}

// Arguments are a call's, with the references filled in that can be.
func (c Change) Arguments(tx *store.Tx) string {
	if c.Action != nil {
		return c.Action.Arguments
	}
	resolved, _ := trace.Resolve(tx, c.Step, jsonval.Parse(trace.Sent(c.Entry.Call)), 0) // they resolved when the step was taken
	return string(resolved)
}
