package activities

import (
	"fmt"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/trace"
)

// takeBackFiles locks again the files that the transaction yielded while it
// was idle. If one was used meanwhile, it says so and how to go on.
func (j *job) takeBackFiles() (conflict string, err error) {
	use, err := j.Store.TakeBack(&j.ticket, func(tx *store.Tx, file string) bool {
		return trace.FileWriter(tx, tx.Steps()+1, file) != 0
	})
	if use == nil {
		return "", err
	}
	advice := "Wait until that one ends."
	if use.Committed {
		advice = "Read the file again, and then go on."
	}
	return fmt.Sprintf("While this transaction was idle, transaction %.64s wrote its file '%.64s'. %s", use.By, use.File, advice), err
}
