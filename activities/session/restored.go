package session

import (
	"slices"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/internal/txn"
)

const restoredProblem = "the transaction was restored from a backup, and the world may have moved on since: check its outside steps"

// MarkRestored holds back, in a store that was restored from a backup, whatever
// could repeat or contradict what happened in the world after it was taken.
func MarkRestored(s *store.Store) error {
	var failed error
	if err := s.NoteRestore(); err != nil {
		return err
	}
	err := s.Each(true, 0, func(open *store.Tx) bool {
		failed = s.Update(open.Header.Id, func(tx *store.Tx) error {
			tx.Header.Restored = tx.Header.Outcome != txn.Committed && (anyToUndo(tx, 1) || len(tx.State().Approval.Held) > 0 || tx.Header.Reverts != "")
			if tx.Header.Reverts != "" && tx.Header.Outcome == txn.Committed {
				if err := holdUndos(tx); err != nil {
					return err
				}
			}
			tx.Header.RestoredLength, tx.Header.Unseen = tx.Length(), true
			tx.Touch()
			for effect := range tx.Effects(0) {
				store.ParkRestored(effect)
				tx.SetEffect(effect)
				tx.Spill()
			}
			return nil
		})
		return failed == nil
	})
	if err != nil {
		return err
	}
	return failed
}

// LeaveToPerson keeps the node from undoing the outside steps of a transaction
// that may have committed in a newer copy of the store.
func LeaveToPerson(s *store.Store, id string) (err error) {
	// ToUndo does not list what the same update has marked.
	for more := true; more && err == nil; {
		err = s.Update(id, func(tx *store.Tx) error { more = tx.Header.Outcome != txn.Committed && tx.MarkToUndo(1); return nil })
	}
	if err != nil {
		return err
	}
	return s.Update(id, holdUndos)
}

func holdUndos(tx *store.Tx) error {
	for action := range tx.ToUndo(nil) {
		// Files go back with the store's data, and their undo overwrites no later change.
		if !slices.Contains(builtin.Names(), action.Tool) {
			action.Problem, action.NeedsPerson = "the transaction may have committed after this copy of the store was made: check the step, and undo it yourself if it should not stand", true
			tx.SaveUndo(action)
			tx.Spill()
		}
	}
	return nil
}
