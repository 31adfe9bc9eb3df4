package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/activities/changes"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// revertCheck finds out what a revert would do, and changes nothing.
type revertCheck struct {
	job
	found *agenttxv1.RevertTransactionResponse
	// restoring has, by subject, the last call whose undo writes back what it read. Earlier ones would find its values.
	restoring map[string]*record.Action
	// left has, by the values that such calls left, the last step to leave them. A subject may not tell that two are about one thing.
	left map[string]uint32
	// statements has, by database, the steps that changed it.
	statements map[string][]*record.Entry
	// triesFiles is false if files that clash are to become residue.
	triesFiles bool
}

func newRevertCheck(all *Sessions, id string) *revertCheck {
	return &revertCheck{job{all, id}, &agenttxv1.RevertTransactionResponse{Counts: map[string]uint32{}}, map[string]*record.Action{}, map[string]uint32{}, map[string][]*record.Entry{}, false}
}

// CheckRevert lists what stands in the way of taking a committed transaction back, and what cannot be.
func (all *Sessions) CheckRevert(ctx context.Context, id string, pastClashes bool) (*agenttxv1.RevertTransactionResponse, error) {
	c := newRevertCheck(all, id)
	c.triesFiles = !pastClashes
	if err := all.Store.View(id, c.inside); err != nil {
		return nil, err
	}
	for _, action := range c.restoring {
		if err := c.outside(ctx, action); err != nil {
			return nil, err
		}
	}
	for name, entries := range c.statements {
		c.found.Conflicts = listed(c.found.Conflicts, c.rowConflict(ctx, name, entries))
	}
	return c.found, nil
}

// Irreversible is the part of CheckRevert that still holds after the revert. It is empty once the details are removed.
func (all *Sessions) Irreversible(tx *store.Tx) []string {
	c := newRevertCheck(all, tx.Header.Id)
	_ = c.inside(tx) // a refusal lists nothing
	return c.found.Irreversible
}

func listed(list []string, line string) []string {
	const most = 100
	if line == "" || len(list) == most {
		return list
	}
	return append(list, line)
}

func (c *revertCheck) inside(tx *store.Tx) error {
	if refusal := whyNoRevert(tx); refusal != "" {
		return txn.Refuse(txn.FailedPrecondition, "%s", refusal).Refusal
	}
	delivery, inDoubt := DeliveryStates(tx), map[uint32]bool{}
	for effect := range tx.GivenUp() {
		inDoubt[effect.Step] = effect.Progress != nil && mayHaveHappened(effect.Progress)
	}
	var trial changes.Trial
	if c.triesFiles {
		var err error
		if trial, err = changes.TryUndo(tx, c.Toolbox.Files); err != nil {
			return txn.Refuse(txn.FailedPrecondition, "its files cannot be checked: %v", err).Refusal
		}
	}
	for step := uint32(1); step <= tx.Steps(); step++ {
		for change := range changes.At(tx, c.Toolbox.Files, step) {
			conflict, irreversible := "", ""
			switch {
			case change.Write != nil && change.Write.Before == nil && !change.Write.Added:
				return txn.Refuse(txn.FailedPrecondition, "%s", fromFormat1).Refusal
			case change.Write != nil:
				conflict = change.Revert(tx, tx.Outsider().NewView())
			case change.Again:
				continue
			case change.Uncaptured:
				irreversible = fmt.Sprintf("%q was not captured", change.Name)
			case change.Kind == changes.File:
				conflict = fileConflict(tx, change, trial)
			case change.Kind == changes.Call:
				irreversible = c.whyIrreversible(change.Entry, change.Action)
				if irreversible != "" {
					break
				}
				conflict = c.lockConflict(change)
				if rows := change.Entry.Rows; rows != nil {
					c.statements[rows.Database] = append(c.statements[rows.Database], change.Entry)
					c.found.Counts[changes.Row] += rows.Count
				}
				if len(c.Toolbox.find(change.Action.Tool, change.Action.Declared).Restores) > 0 {
					c.restoring[trace.NameOf(change.Entry).Subject] = change.Action
					c.left[derive(change.Action.After)] = step
				}
			case delivery(step) == "sent":
				irreversible = "it has been sent"
			case inDoubt[step]:
				irreversible = "it may have been sent before it was dropped"
			default:
				continue
			}
			// An index has changed only if its row has, and that is named.
			if change.Kind != "" {
				c.found.Conflicts = listed(c.found.Conflicts, conflict)
			}
			if irreversible != "" {
				c.found.Irreversible = listed(c.found.Irreversible, fmt.Sprintf("%s: %s", trace.NameOf(tx.At(step)), irreversible))
			} else if change.Kind != "" {
				c.found.Counts[change.Kind]++
			}
		}
	}
	return nil
}

const fromFormat1 = "the transaction is from before format 2 of the store, which did not keep the values that it replaced"

func whyNoRevert(tx *store.Tx) string {
	switch header := tx.Header; {
	case header.Outcome != txn.Committed:
		return "only a committed transaction can be reverted; to undo an open one, roll it back"
	case header.Purged:
		return "the transaction's details were removed after the retention time, so it can no longer be reverted"
	case header.Reverts != "":
		return "the transaction is itself a revert, and the calls that it undid cannot be made again"
	case tx.InFormat1():
		return fromFormat1
	case !header.Closed:
		return "the transaction still has effects to deliver or residue: wait for them, or settle them with agenttx resolve"
	}
	return ""
}

func fileConflict(tx *store.Tx, change changes.Change, trial changes.Trial) string {
	if holder := tx.FileHolder(builtin.Resource(tx.Header.Root, change.Name)); holder != "" {
		return fmt.Sprintf("file %q has been written by the open transaction %.64s", change.Name, holder)
	} else if why := trial.Clashes[change.Name]; why != "" {
		return fmt.Sprintf("file %q: %s", change.Name, why)
	}
	return ""
}

func (c *revertCheck) lockConflict(change changes.Change) string {
	for _, name := range change.Action.Locks {
		if holder := c.locks.Holder(name); holder != "" && holder != c.id {
			return fmt.Sprintf("the lock '%.48s' of %s has been taken by the open transaction %.64s", name, trace.NameOf(change.Entry), holder)
		}
	}
	return ""
}

func (c *revertCheck) rowConflict(ctx context.Context, name string, entries []*record.Entry) string {
	database := c.Toolbox.Databases[name]
	if database == nil {
		return fmt.Sprintf("the node no longer writes to the database %q", name)
	}
	var keys []string
	for _, entry := range entries {
		keys = append(keys, entry.Rows.Key)
	}
	ctx, cancel := context.WithTimeout(ctx, max(c.StepTimeout, c.Toolbox.find(entries[0].Call.Tool, nil).Timeout))
	defer cancel()
	if failing, problem := database.CheckUndo(ctx, c.id, keys); problem != "" {
		return fmt.Sprintf("step %d (%s) cannot be undone: %s", entries[failing].Step, entries[failing].Call.Tool, problem)
	}
	return ""
}

func (c *revertCheck) outside(ctx context.Context, action *record.Action) error {
	tool := c.Toolbox.find(action.Tool, action.Declared)
	now, failure, err := c.readAgain(ctx, tool, action)
	call := fmt.Sprintf("step %d (%s)", action.Step, action.Tool)
	switch {
	case err != nil:
		return err
	case failure != nil:
		c.found.Conflicts = listed(c.found.Conflicts, fmt.Sprintf("what %s changed cannot be read: %s", call, brief(failure)))
	case c.left[derive(now.digests())] > action.Step:
		// It is checked just before its undo.
	case len(action.After) > 0 && !slices.Equal(now.digests(), action.After) && !slices.Equal(now.digests(), readingOf(tool, action.Before).digests()):
		c.found.Conflicts = listed(c.found.Conflicts, fmt.Sprintf("what %s wrote has been changed since", call))
	}
	return nil
}

// DeliveryStates returns what has become of each step's effect. That is empty before the commit.
func DeliveryStates(tx *store.Tx) func(step uint32) string {
	if tx.Header.Outcome != txn.Committed {
		return func(uint32) string { return "" }
	}
	states := map[uint32]string{}
	for effect := range tx.Effects(0) {
		states[effect.Step] = "undelivered"
	}
	for effect := range tx.GivenUp() {
		states[effect.Step] = "dropped"
	}
	return func(step uint32) string {
		if state, found := states[step]; found {
			return state
		}
		return "sent"
	}
}
