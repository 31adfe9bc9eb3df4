package session

import (
	"fmt"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/trace"
)

// takeBackFiles locks again the files that the transaction yielded while it
// was idle. If one was used meanwhile, it says so and how to go on.
func (j *job) takeBackFiles() (conflict string, err error) {
	use, err := j.Store.TakeBack(j.id, func(tx *store.Tx, file string) uint32 { return trace.FileWriter(tx, tx.Steps()+1, file) })
	return describeUse(use), err
}

func describeUse(use *store.Use) string {
	if use == nil {
		return ""
	}
	advice := "Wait until that one ends."
	if use.Committed {
		advice = "Your change may be gone. Read the file again, and make it anew if needed."
	}
	return fmt.Sprintf("While this transaction was idle, transaction %.40s wrote its file '%.48s'. %s", use.By, use.File, advice)
}

// conflictOf says why a step may not write, or is empty.
func (r *runner) conflictOf(tx *store.Tx, s *step) string {
	if r.conflict != "" || !r.tookBack || !s.tool.builtin {
		return r.conflict
	}
	// No write of it stands, but this one was planned before the other's.
	return describeUse(tx.UseOf(s.tool.resource(s.call())))
}
