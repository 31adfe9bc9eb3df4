package session

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/changes"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// A revert is a transaction whose steps mirror those of a committed one. They write
// the earlier values back, and take over the outside actions, which are undone once it has committed.

// SetUpRevert makes a new transaction the one that takes another back.
func SetUpRevert(tx *store.Tx, of string) {
	original := tx.Other(of)
	if tx.Header.Reverts != "" || original == nil {
		return
	}
	set := original.Toolset()
	for _, tool := range set.Tools {
		set.Retired = append(set.Retired, tool.Name)
	}
	tx.SetToolset(&record.Toolset{Retired: set.Retired})
	tx.Header.Root = original.Header.Root
	tx.Header.Reverts, tx.Header.Restored = of, original.CameFromBackup() && anyToUndo(original, 1)
}

// mirror takes as many of those steps as fit in one write.
func (s *session) mirror(tx *store.Tx) {
	original, doing := tx.Other(tx.Header.Reverts), s.state.Doing
	conflict := ""
	if original.Header.Purged {
		conflict = "the transaction's details have just been removed"
	} else if instead := s.state.Obstacle(); instead != nil {
		s.state.Stop(instead)
		return
	}
	files := changes.Reverting{}
	for conflict == "" && doing.Mirrored < original.Steps() {
		if tx.Full() {
			return
		}
		doing.Mirrored++
		conflict = s.mirrorStep(tx, original, original.At(doing.Mirrored), files)
	}
	s.state.Mirrored(conflict, s.rewind(tx))
}

func (s *session) mirrorStep(tx, original *store.Tx, of *record.Entry, files changes.Reverting) (conflict string) {
	view, wrote := tx.NewView(), false
	for change := range changes.At(original, s.Toolbox.Files, of.Step) {
		if change.Write != nil {
			wrote, conflict = true, cmp.Or(conflict, change.Revert(original, view))
		}
	}
	action := proto.CloneOf(original.ActionOf(of))
	undoes := action != nil && s.whyIrreversible(of, action) == ""
	if edits := changes.FilesOf(s.Toolbox.Files, action); undoes && edits != nil {
		places := files.Places(original, s.Toolbox.Files, action)
		undoes = places != nil
		if len(places) < len(edits.Edits) {
			action.Only = places
		}
	}
	if conflict != "" || !wrote && !undoes {
		return conflict
	}
	name := trace.NameOf(of)
	entry := &record.Entry{Step: s.state.Next, Turn: s.state.Turn, Output: "{}", Acted: undoes, Call: &record.Call{
		Tool: "revert " + name.Tool, Literal: true, Arguments: string(jsonval.Object("name", jsonval.Quote(name.Subject), "step", fmt.Sprint(of.Step))),
	}}
	if undoes {
		action.Turn, action.Step, entry.Rows = entry.Turn, entry.Step, of.Rows
		tx.TakeOver(action)
	}
	tx.AppendStep(entry, view)
	s.state.Next++
	return ""
}

// whyIrreversible is empty for a call that has happened and can be undone.
func (j *job) whyIrreversible(entry *record.Entry, action *record.Action) string {
	switch tool := j.Toolbox.find(action.Tool, action.Declared); {
	case tool == nil:
		return "the node no longer has its tool"
	case tool.Undo == nil:
		return "it cannot be undone"
	case entry.Call.Declared != nil:
		return "only its saga's code had its undo"
	}
	return ""
}

// Reversible reports whether a call that is done or held could be undone.
func (all *Sessions) Reversible(tx *store.Tx, entry *record.Entry) bool {
	tool := all.Toolbox.find(entry.Call.Tool, entry.Declared)
	if action := tx.ActionOf(entry); action != nil {
		tool = all.Toolbox.find(action.Tool, action.Declared)
	}
	return tool != nil && tx.Header.Reverts == "" && (tool.Undo != nil || tool.builtin && tool.publicKind() == tools.Reversible)
}
