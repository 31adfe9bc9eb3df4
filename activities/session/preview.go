package session

import (
	"github.com/agenttx-go/agenttx/activities/changes"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
)

// A statement that is held is run and rolled back, so that a person sees its rows.

// planPreview marks a held statement to be tried out, unless it or one before it has values that are not known yet.
func (r *runner) planPreview(tx *store.Tx, s *step) {
	if s.tool.Database == nil || s.refersToHeld {
		return
	}
	for _, step := range r.state.Approval.Held {
		entry := tx.At(step)
		if tool := r.Toolbox.find(entry.Call.Tool, entry.Declared); tool == nil || tool.Database != s.tool.Database {
			continue
		} else if entry.Rows == nil {
			return
		}
		s.earlier = append(s.earlier, tools.Call{Step: step, Tool: entry.Call.Tool, Args: []byte(changes.Change{Step: step, Entry: entry}.Arguments(tx))})
	}
	s.previews = true
}

// preview leaves no intent, since it leaves nothing to undo.
func (r *runner) preview(s *step) error {
	call, tried := s.call(), &record.Progress{}
	call.Preview, call.Earlier = true, s.earlier
	if err := s.try(r.life, tries{tool: s.tool, action: s.tool.Do, call: call, progress: tried}); err != nil {
		return err
	}
	s.take(tried)
	return r.update(func(tx *store.Tx) { r.finish(tx, s) })
}

// take puts the end of a step's last try into its entry.
func (s *step) take(progress *record.Progress) {
	entry := s.entry
	entry.Failure, entry.Output, entry.Rows = progress.Failure, "", nil
	if entry.Failure == nil {
		entry.Output, entry.Rows = progress.Output, progress.Rows
	}
	if entry.Rows != nil {
		entry.Rows.Database = s.tool.Database.Name()
	}
	entry.Held = entry.Rows.GetDigest() != ""
}
