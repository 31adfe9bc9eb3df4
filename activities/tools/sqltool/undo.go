package sqltool

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

// backwards runs work in a transaction for undos. If rows get in each other's way, it starts again in the slower manner.
func (d *Database) backwards(ctx context.Context, transaction string, force bool, work func(rows.Tx, rows.Manner) error) (err error) {
	if err := d.claims.load(ctx, d); err != nil {
		return err
	}
	holder := func(table *rows.Changed, row []rows.Value) string {
		return d.claims.latest(transaction, idOf(table, row), d.Node.Standing)
	}
	for _, reinsert := range []bool{false, true} {
		tx, notBegun := d.Engine.Begin(ctx, true)
		if notBegun != nil {
			return notBegun
		}
		err = func() error {
			defer tx.Close()
			return work(tx, rows.Manner{Force: force, Reinsert: reinsert, Holder: holder})
		}()
		if refusal, ok := errors.AsType[*rows.Error](err); !ok || !refusal.Duplicate {
			break
		}
	}
	return err
}

// takeBack undoes a statement once. One that may never have run is kept from running.
func (d *Database) takeBack(tx rows.Tx, manner rows.Manner, key, transaction string, inDoubt bool) error {
	step, isNew, err := d.claim(tx, key, transaction, void)
	if isNew && !inDoubt {
		return errGone
	} else if err != nil || step.state != done {
		return err
	}
	// Only one of two undos that meet here finds it done.
	if ours, err := tx.Exec(d.sql("UPDATE STEPS SET state = $2 WHERE key = $1 AND state = $3 RETURNING key"), key, void, done); ours == nil {
		return err
	}
	set, err := rows.Decode(step.changes)
	if err != nil {
		return err
	}
	return set.Undo(tx, manner)
}

func (d *Database) undo(ctx context.Context, call tools.Call) tools.Result {
	key := keyOf(call)
	err := d.backwards(ctx, call.Transaction, call.Force, func(tx rows.Tx, manner rows.Manner) error {
		if err := d.takeBack(tx, manner, key, call.Transaction, call.StepInDoubt); err != nil {
			return err
		}
		return tx.Commit() // whether or not its answer is lost, another try finds out
	})
	if err != nil {
		return failed(err)
	}
	d.claims.release(key)
	return tools.Done(nil)
}

// CheckUndo implements tools.Database.
func (d *Database) CheckUndo(ctx context.Context, transaction string, keys []string) (failing int, problem string) {
	err := d.claims.load(ctx, d)
	for failing = len(keys) - 1; err == nil && failing >= 0; failing-- {
		var set rows.Set
		if set, err = d.load(ctx, keys[failing]); err != nil {
			break
		} else if row, holder := d.claims.holder(transaction, set, d.Node.Standing); holder != "" {
			return failing, d.Secrets.Mask(fmt.Sprintf("the row %s has been changed by the open transaction %.64s", row, holder))
		}
	}
	if err == nil {
		err = d.backwards(ctx, transaction, false, func(tx rows.Tx, manner rows.Manner) error {
			for i, key := range slices.Backward(keys) {
				failing = i
				if err := d.takeBack(tx, manner, key, transaction, false); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err != nil {
		return max(failing, 0), d.Secrets.Mask(failed(err).Error)
	}
	return 0, ""
}
