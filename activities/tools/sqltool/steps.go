package sqltool

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

// The database has one row for each statement, written in that statement's own transaction.

// Its states. They are of one length, so that SQLite changes one in place.
const (
	// open is never committed.
	open = "open"
	done = "done"
	// held has the rows that the statement would change.
	held = "held"
	// void is undone, or never ran and now cannot.
	void = "void"
)

type stored struct{ state, output, changes string }

// keyOf has the arguments in it, since a store that was restored from a backup may give a key to another call.
func keyOf(call tools.Call) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%s %s %s", call.Key, call.Tool, call.Args)))
}

// sql puts in the name of the table.
func (d *Database) sql(statement string) string {
	return strings.Replace(statement, "STEPS", d.Engine.Dialect().Steps, 1)
}

// claim returns a key's row, and makes it in the given state if there is none. It waits for a try that is still under way.
func (d *Database) claim(tx rows.Tx, key, transaction, state string) (_ stored, isNew bool, err error) {
	made, err := tx.Exec(d.sql("INSERT INTO STEPS (key, store, transaction_id, at, state) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (key) DO NOTHING RETURNING key"),
		key, d.Node.Store, transaction, time.Now().UnixMilli(), state)
	if err != nil || made != nil {
		return stored{state: state}, made != nil, err
	}
	found, err := tx.Exec(d.sql("SELECT state, output, changes FROM STEPS WHERE key = $1"), key)
	if err != nil {
		return stored{}, false, err
	} else if found == nil {
		return stored{}, false, &rows.Error{Text: "the statement's record has just been removed", Passing: true}
	}
	return stored{found[0][0], found[0][1], found[0][2]}, false, nil
}

func (d *Database) save(tx rows.Tx, key string, step stored, set rows.Set) error {
	_, err := tx.Exec(d.sql("UPDATE STEPS SET state = $2, output = $3, changes = $4 WHERE key = $1"), key, step.state, step.output, set.Encode())
	return err
}

// Tidy forgets the rows of transactions that have ended, and removes those that were captured before a time and are no longer needed.
func (d *Database) Tidy(ctx context.Context, before time.Time) error {
	d.claims.dropEnded(d.Node.Standing)
	if d.ReadOnly {
		return nil
	}
	old, err := d.Engine.Read(ctx, d.sql("SELECT key, transaction_id FROM STEPS WHERE at < $1 AND store = $2"), before.UnixMilli(), d.Node.Store)
	var keys []any
	for _, step := range old {
		if d.Node.Standing(step[1]) == Forgotten {
			keys = append(keys, step[0])
		}
	}
	// A few at a time, since on SQLite the application waits meanwhile.
	const atOnce = 100
	for ; err == nil && len(keys) > 0; keys = keys[min(len(keys), atOnce):] {
		err = d.remove(ctx, keys[:min(len(keys), atOnce)])
	}
	return err
}

func (d *Database) remove(ctx context.Context, keys []any) error {
	tx, err := d.Engine.Begin(ctx, true)
	if err != nil {
		return err
	}
	defer tx.Close()
	for _, key := range keys {
		if _, err := tx.Exec(d.sql("DELETE FROM STEPS WHERE key = $1"), key); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// shownRows are those of the statement whose diff was read last, so that paging decodes them once.
type shownRows struct {
	key string
	set rows.Set
}

func (d *Database) load(ctx context.Context, key string) (rows.Set, error) {
	found, err := d.Engine.Read(ctx, d.sql("SELECT changes FROM STEPS WHERE key = $1"), key)
	if err != nil {
		return nil, err
	} else if found == nil {
		return nil, errGone
	}
	return rows.Decode(found[0][0])
}

var errGone = &rows.Error{Text: "its captured rows are no longer in the database"}

// Rows implements tools.Database.
func (d *Database) Rows(ctx context.Context, key string, skip int, yield func(tools.RowChange) bool) (problem string) {
	last := d.shown.Load()
	if last == nil || last.key != key {
		set, err := d.load(ctx, key)
		if err != nil {
			return d.Secrets.Mask(err.Error())
		}
		last = &shownRows{key, set}
		d.shown.Store(last)
		time.AfterFunc(time.Minute, func() { d.shown.CompareAndSwap(last, nil) })
	}
	for _, table := range last.set {
		for _, change := range table.Changes[min(skip, len(table.Changes)):] {
			name, before, after := table.Show(change)
			if !yield(tools.RowChange{Name: d.Secrets.Mask(name), Before: d.Secrets.MaskJSON(before), After: d.Secrets.MaskJSON(after)}) {
				return ""
			}
		}
		skip = max(skip-len(table.Changes), 0)
	}
	return ""
}
