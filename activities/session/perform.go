package session

import (
	"context"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
)

// perform runs a step in the outside world, or goes on with one that a crash
// cut short. The step has then succeeded or failed, unless there is an error or s.erases is set.
func (r *runner) perform(ctx context.Context, s *step) error {
	resumed := s.action != nil
	if !resumed {
		if err := s.plan(ctx); err != nil || s.action == nil {
			return err
		}
	}
	call := s.call()
	call.Before, call.BeforeHeaders = []byte(s.action.Before), []byte(s.action.BeforeHeaders)
	save := func() error {
		return r.update(func(tx *store.Tx) { tx.SetAction(s.action) })
	}
	if s.tool.Kind == tools.ReadOnly {
		save = nil
	}
	progress := s.action.Progress
	if err := s.try(ctx, tries{tool: s.tool, action: s.tool.Do, call: call, progress: progress, save: save, approved: s.entry.Releases != 0}); err != nil {
		return err
	}
	s.take(progress)
	// After a crash, what is there may be anybody's.
	if progress.Outcome == string(tools.OK) && !progress.Accepted && !resumed && len(s.tool.Restores) > 0 {
		return s.noteAfter(ctx)
	}
	return nil
}

// plan makes the step's action: it reserves a file, and reads what the undo will need.
func (s *step) plan(ctx context.Context) error {
	call := s.call()
	action := &record.Action{
		Turn:      s.entry.Turn,
		Step:      s.entry.Step,
		Tool:      s.tool.Name,
		Declared:  s.tool.declared,
		CallId:    s.entry.CallId,
		Arguments: string(s.args),
		Key:       s.key,
		Resource:  s.tool.resource(call),
		Locks:     s.locks,
		Root:      s.root,
		Progress:  &record.Progress{},
	}
	if s.tool.builtin && action.Resource != "" {
		holder, fresh, err := s.Store.LockFile(s.id, action.Resource)
		if fresh {
			s.reserved = action.Resource
		}
		if err != nil || s.refuseHeld(action.Resource, holder) {
			return err
		}
	}
	if s.tool.Before != nil {
		call.Phase, call.Data = tools.PhaseBefore, nil
		read := &record.Progress{}
		if err := s.try(ctx, tries{tool: s.tool, action: s.tool.Before, call: call, progress: read}); err != nil {
			return err
		}
		s.entry.Failure = read.Failure
		if read.Failure != nil {
			return nil
		}
		action.Before, action.BeforeHeaders = read.Output, read.Headers
	}
	if err := s.checkFolder(action); err != nil || s.erases != "" {
		return err
	}
	if err := s.lockFiles(action); err != nil || s.entry.Failure != nil {
		return err
	}
	s.action = action
	return nil
}

// settleAction keeps the step's action for as long as anything of it may have happened.
func (s *step) settleAction(tx *store.Tx) {
	if s.tool != nil && s.tool.Kind == tools.ReadOnly {
		return
	}
	s.entry.Acted = s.action != nil && !s.entry.Held && mayHaveHappened(s.action.Progress)
	if s.entry.Acted {
		tx.SetAction(s.action)
		return
	}
	if s.action != nil {
		tx.DropAction(store.IDOf(s.action))
	}
	if s.reserved != "" {
		tx.UnlockFile(s.reserved)
	}
}

func mayHaveHappened(progress *record.Progress) bool {
	return progress.Outcome == string(tools.OK) || progress.InDoubt || progress.InFlight
}
