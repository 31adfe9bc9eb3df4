package session

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/activities/changes"
	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/hints"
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

func (s *step) overwritesFile() bool {
	return s.tool != nil && s.writesKnownFile() && (s.tool.Name == "fs.write" || s.tool.Name == "fs.delete")
}

// noteOverwritten keeps the fingerprint of what a step's undo should restore or, for a folder,
// its action's Before. The action forgets that once undone.
func (s *step) noteOverwritten(tx *store.Tx) {
	if !s.entry.Acted || !s.overwritesFile() {
		return
	} else if before := s.action.Before; builtin.IsOfMany(before) {
		tx.SetRestoredAs(derive(s.action.Key, jsonval.Parse(before).Get("path").Text()), before)
		return
	}
	for _, edit := range changes.Edits(s.Toolbox.Files, s.action) {
		tx.SetRestoredAs(derive(s.action.Key, edit.Path), builtin.FingerprintOf(edit.Before))
	}
}

// noteMeant keeps the fingerprint of what a failed step was meant to overwrite, for its replay.
func (s *step) noteMeant(tx *store.Tx) {
	entry := s.entry
	if entry.Failure == nil || entry.Releases != 0 || !s.overwritesFile() {
		return
	}
	// The other arguments may be what failed.
	sent, _ := parseArguments(trace.Sent(entry.Call))
	if !sent.Get("path").IsString() {
		return
	}
	args, err := trace.Resolve(tx, entry.Step, jsonval.Parse(jsonval.Object("path", sent.Get("path").Raw())), maxResolvedBytes)
	if err != nil {
		return
	}
	path, now := s.Toolbox.Files.Fingerprint(s.root, args)
	resource := builtin.Resource(s.root, path)
	seen := trace.FileSeer(tx, entry.Step, resource)
	switch {
	case entry.Replayed:
		entry.Found = s.inPlaceOf.sentFor(tx, path)
	case seen != 0 && trace.FileWriter(tx, entry.Step, resource) <= seen:
		entry.Found = tx.At(seen).Found
	default:
		entry.Found = now
	}
}

// sentFor is the fingerprint of what a kept call was meant to overwrite at a path, or empty if that is not known.
func (k *keptCall) sentFor(tx *store.Tx, path string) string {
	if k.Held || k.Failure != nil {
		return k.Found
	}
	return tx.RestoredAs(derive(tx.ActionOf(k.Entry).GetKey(), path))
}

// erasesChange says why a replayed write of a whole file must go back to the agent, or is empty.
// staleRead cannot tell, since the reads before it have been replayed too.
func (s *step) erasesChange(tx *store.Tx) string {
	if s.entry.Failure != nil || !s.overwritesFile() {
		return ""
	}
	path, now := s.Toolbox.Files.Fingerprint(s.root, s.args)
	kept, resource := s.inPlaceOf, s.tool.resource(s.call())
	if now == "" || builtin.IsAbsent(now) || s.leftByReplay(tx, resource, now) {
		return ""
	}
	expected := kept.sentFor(tx, path)
	if expected == "" && kept.Failure != nil {
		// Its path was not known then.
		expected = tx.Entry(tx.At(trace.FileSeer(tx, s.entry.Step, resource)).Origin).Found
	}
	// One that was refused for what the file holds has not been corrected.
	if now == cmp.Or(expected, now) && kept.Failure.GetCategory() != string(hints.Conflict) {
		return ""
	}
	return fmt.Sprintf("it would overwrite '%.80s', which may have changed since the call was sent. Read the file again, and keep what has changed", path)
}

// leftByReplay reports that a file is as a replayed write has left it. That write has passed the same check.
func (s *step) leftByReplay(tx *store.Tx, resource, fingerprint string) bool {
	writer := tx.At(trace.FileWriter(tx, s.entry.Step, resource))
	return writer.Replayed && writer.Call.Tool == "fs.write" && writer.Found == fingerprint
}

// checkFolder is erasesChange for a replayed delete of a folder, whose files are known only once it is planned.
func (s *step) checkFolder(action *record.Action) error {
	if !s.entry.Replayed || !s.overwritesFile() || !builtin.IsOfMany(action.Before) {
		return nil
	}
	return s.Store.View(s.id, func(tx *store.Tx) error {
		sentFor := s.inPlaceOf.sentFor(tx, jsonval.Parse(action.Before).Get("path").Text())
		if sentFor == "" {
			return nil
		}
		deleted := &folder.Changes{}
		if builtin.IsOfMany(sentFor) {
			deleted = cmp.Or(changes.FilesOf(s.Toolbox.Files, &record.Action{Tool: action.Tool, Before: sentFor}), deleted)
		}
		for _, edit := range changes.Edits(s.Toolbox.Files, action) {
			was, _ := deleted.Find(edit.Path)
			if edit.Before.Kind == folder.Dir || edit.Before.Kind == was.Before.Kind && edit.Before.Hash == was.Before.Hash {
				continue
			}
			if !s.leftByReplay(tx, builtin.Resource(s.root, edit.Path), builtin.FingerprintOf(edit.Before)) {
				s.erases = fmt.Sprintf("it would delete '%.80s', which may be new or have changed since the call was sent. Look at the folder again, and keep what has changed", edit.Path)
				break
			}
		}
		return nil
	})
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
