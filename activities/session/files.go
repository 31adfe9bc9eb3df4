package session

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/activities/changes"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// writesKnownFile is false for a path that refers to a held call, since such a reference stays as it is written.
func (s *step) writesKnownFile() bool {
	return s.tool.builtin && s.tool.Lane != nil && (!s.refersToHeld || !strings.Contains(jsonval.Parse(s.args).Get("path").Text(), "${"))
}

// filesOf names the files that a step has changed or, if it is held, is to write.
func (j *job) filesOf(tx *store.Tx, entry *record.Entry) (resources []string) {
	if tool := j.Toolbox.find(entry.Call.Tool, entry.Declared); entry.Held && tool != nil && tool.builtin && tool.Lane != nil {
		args := changes.Change{Step: entry.Step, Entry: entry}.Arguments(tx)
		return []string{tool.resource(tools.Call{Tool: tool.Name, Root: tx.Header.Root, Args: []byte(args)})}
	}
	for _, edit := range changes.Edits(j.Toolbox.Files, tx.ActionOf(entry)) {
		resources = append(resources, builtin.Resource(tx.Header.Root, edit.Path))
	}
	return resources
}

// staleRead says that a step would write over a change which its agent has not seen, or is empty.
func (s *step) staleRead(tx *store.Tx) string {
	if !s.writesKnownFile() || s.tool.Name == "fs.move" {
		return ""
	}
	resource := s.tool.resource(s.call())
	seen := trace.FileSeer(tx, s.entry.Step, resource)
	if seen == 0 || trace.FileWriter(tx, s.entry.Step, resource) > seen {
		return ""
	}
	path, now := s.Toolbox.Files.Fingerprint(s.root, s.args)
	// Where the file is gone, nothing can be lost.
	if now == "" || now == tx.At(seen).Found || builtin.IsAbsent(now) {
		return ""
	}
	return fmt.Sprintf("The file '%.80s' has changed since step %d read or wrote it, so nothing was written. Read it again, and keep what others have changed.", path, seen)
}

// lockFiles reserves what a step of many files is about to change, or fails the step.
func (s *step) lockFiles(action *record.Action) (err error) {
	if !s.tool.builtin || s.tool.Name == builtin.Capture || !builtin.IsOfMany(action.Before) {
		return nil
	}
	var made string
	err = s.Store.View(s.id, func(tx *store.Tx) error {
		for _, edit := range changes.Edits(s.Toolbox.Files, action) {
			resource := builtin.Resource(s.root, edit.Path)
			if s.refuseHeld(resource, tx.FileHolder(resource)) {
				break
			} else if made == "" && edit.Action() == "created" && edit.After.UID >= 0 {
				made = resource
			}
		}
		return nil
	})
	if made != "" && err == nil && s.entry.Failure == nil {
		var holder string
		holder, _, err = s.Store.LockFile(s.id, made)
		s.refuseHeld(made, holder)
	}
	return err
}

// block makes the undos of older steps wait for an action that is not undone.
func (p *pass) block(action *record.Action) {
	if action.Resource != "" {
		p.blocked[action.Resource] = true
	}
	for _, edit := range changes.Edits(p.Toolbox.Files, action) {
		p.blocked[builtin.Resource(action.Root, edit.Path)] = true
	}
}

// noteLeft keeps how far the undo of many files has got, and reports that the rest only waits for newer undos.
func noteLeft(action *record.Action, undo *record.Progress) (waits bool) {
	var undone builtin.Undone
	if undo.Outcome == string(tools.Refused) && json.Unmarshal([]byte(undo.Partial), &undone) == nil {
		action.Only = undone.Left
	}
	return undone.Waits
}

// readsPastClashes reports that the next step is a look-up, and that only clashes stop the transaction: it may help to settle them.
func (r *runner) readsPastClashes(tx *store.Tx) bool {
	own := r.state.Upcoming().Own
	if !r.state.OnlyClashes() || own == nil {
		return false
	}
	tool := r.Toolbox.findIn(tx, own.Tool, own.Declared)
	return tool != nil && tool.publicKind() == tools.ReadOnly
}

// CheckFileClashes refuses a transaction whose residue is anything else than files that clash with later changes.
func (all *Sessions) CheckFileClashes(tx *store.Tx) error {
	found := false
	for action := range tx.ToUndo(nil) {
		found = true
		if changes.FilesOf(all.Toolbox.Files, action) == nil || !action.WouldOverwrite && action.Problem != waitsForNewer {
			return txn.Refuse(txn.FailedPrecondition, "step %d (%s) is no clash of files, so a person must settle it with agenttx resolve", action.Step, action.Tool).Refusal
		}
	}
	if !found || tx.Header.Restored {
		return txn.Refuse(txn.FailedPrecondition, "the transaction has no clash of files to settle").Refusal
	}
	return nil
}
