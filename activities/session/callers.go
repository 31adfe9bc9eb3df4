package session

import (
	"slices"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// callerFor names who is to make a try of a function, or is empty. An undo or a
// delivery that the holder cannot make goes to a server, unless it is a saga's own step, which only that code knows.
func (j *job) callerFor(t tries) (holder string, err error) {
	callers := j.Toolbox.Callers
	holder = callers.Holder(j.id)
	if t.call.Phase != tools.PhaseUndo && t.tool.Kind != tools.Deferred {
		return holder, nil
	}
	err = j.Store.View(j.id, func(tx *store.Tx) error {
		set := tx.Toolset()
		current := slices.ContainsFunc(set.Tools, func(tool *agenttxv1.Tool) bool { return tool.Name == t.tool.Name })
		if current && holder == "" {
			holder = callers.Server(tx.Header.AgentId, t.tool.declared)
		} else if !current && slices.Contains(set.Retired, t.tool.Name) {
			// In a turn, the holder has only the tools that it gave.
			if server := callers.Server(tx.Header.AgentId, t.tool.declared); server != "" || set.Turns {
				holder = server
			}
		}
		return nil
	})
	return holder, err
}

// RecheckLeftovers makes every transaction that has something left to undo or deliver try again.
func (all *Sessions) RecheckLeftovers() error {
	var waiting []string
	err := all.Store.Each(true, 0, func(tx *store.Tx) bool {
		if tx.Header.Turn > 0 && (firstToUndo(tx, nil) != nil || deliveryOf(tx).Retry) {
			waiting = append(waiting, tx.Header.Id)
		}
		return true
	})
	for i := 0; err == nil && i < len(waiting); i++ {
		err = all.Recheck(waiting[i])
	}
	return err
}
