package session

import (
	"cmp"
	"fmt"

	"github.com/agenttx-go/agenttx/activities/changes"
	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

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
