package sqltool

import (
	"context"
	"hash/maphash"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

// claims keep a row for the open transaction that has changed it. They are in
// memory, and after a start are read from the captured rows.
type claims struct {
	loaded atomic.Bool
	mu     sync.Mutex
	// byRow has the latest claim on each row, by a hash of its table and key.
	byRow map[uint64]*claim
	byKey map[string]*claim
}

// claim is the rows of one statement.
type claim struct {
	transaction string
	rows        []uint64
	// covers has the earlier claims on some of them.
	covers   map[uint64]*claim
	released bool
}

var seed = maphash.MakeSeed()

// touched is a row that a statement has changed, before or after.
type touched struct {
	table  *rows.Changed
	values []rows.Value
	// isFresh marks an insert into a table without a key, which an equal row does not stand in the way of.
	isFresh bool
}

func idOf(table *rows.Changed, values []rows.Value) uint64 {
	return maphash.String(seed, table.Table) ^ maphash.String(seed, string(table.Identity(values)))
}

func rowsOf(set rows.Set) iter.Seq2[uint64, touched] {
	return func(yield func(uint64, touched) bool) {
		var values []rows.Value
		for _, table := range set {
			for _, change := range table.Changes {
				var previous uint64
				for _, row := range []rows.Row{change.Before, change.After} {
					if row == "" {
						continue
					}
					values = row.AppendTo(values[:0])
					id := idOf(table, values)
					if id != previous && !yield(id, touched{table, values, table.Key == nil && change.Before == ""}) {
						return
					}
					previous = id
				}
			}
		}
	}
}

func (c *claims) load(ctx context.Context, d *Database) error {
	if c.loaded.Load() {
		return nil
	}
	steps, err := d.Engine.Read(ctx, d.sql("SELECT key, transaction_id FROM STEPS WHERE store = $1 AND state = $2 ORDER BY at"), d.Node.Store, done)
	if err != nil {
		return err
	}
	found := &claims{byRow: map[uint64]*claim{}, byKey: map[string]*claim{}}
	for _, step := range steps {
		if d.Node.Standing(step[1]) > Idle {
			continue
		}
		set, err := d.load(ctx, step[0])
		if err != nil {
			return err
		}
		var ids []uint64
		for id := range rowsOf(set) {
			ids = append(ids, id)
		}
		found.add(step[1], step[0], ids)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.loaded.Load() {
		c.byRow, c.byKey = found.byRow, found.byKey
		c.loaded.Store(true)
	}
	return nil
}

func (c *claims) add(transaction, key string, ids []uint64) {
	added := &claim{transaction: transaction, rows: ids, covers: map[uint64]*claim{}}
	for _, id := range ids {
		if earlier := c.byRow[id]; earlier != nil && earlier != added {
			added.covers[id] = earlier
		}
		c.byRow[id] = added
	}
	c.byKey[key] = added
}

// inTheWay returns the ids of a statement's rows, or the first row that another transaction has.
func (c *claims) inTheWay(transaction string, set rows.Set, standing func(string) Standing) (ids []uint64, row, holder string) {
	free := map[string]bool{transaction: true}
	ids = make([]uint64, 0, set.Count())
	for id, changed := range rowsOf(set) {
		if other := c.byRow[id]; other != nil && !free[other.transaction] && !changed.isFresh {
			if standing(other.transaction) == Working {
				return nil, changed.table.NameOf(changed.values), other.transaction
			}
			free[other.transaction] = true
		}
		ids = append(ids, id)
	}
	return ids, "", ""
}

func (c *claims) holder(transaction string, set rows.Set, standing func(string) Standing) (row, holder string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, row, holder = c.inTheWay(transaction, set, standing)
	return row, holder
}

// latest names the transaction that changed a row last, if that is another one and still open.
func (c *claims) latest(transaction string, row uint64, standing func(string) Standing) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if other := c.byRow[row]; other != nil && other.transaction != transaction && standing(other.transaction) <= Idle {
		return other.transaction
	}
	return ""
}

// take is called before the statement commits, while the database still keeps others from its rows.
func (c *claims) take(transaction, key string, set rows.Set, standing func(string) Standing) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(key)
	ids, row, holder := c.inTheWay(transaction, set, standing)
	if holder != "" {
		return rows.Refuse(hints.Conflict, "", "The row %.64s was changed by the open transaction %.64s, so nothing was changed. Wait until that one ends or is idle.", row, holder)
	}
	c.add(transaction, key, ids)
	return nil
}

func (c *claims) release(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(key)
}

func (c *claims) drop(key string) {
	dropped := c.byKey[key]
	if dropped == nil {
		return
	}
	delete(c.byKey, key)
	dropped.released = true
	for _, id := range dropped.rows {
		if c.byRow[id] != dropped {
			continue
		}
		earlier := dropped.covers[id]
		for earlier != nil && earlier.released {
			earlier = earlier.covers[id]
		}
		c.byRow[id] = earlier
		if earlier == nil {
			delete(c.byRow, id)
		}
	}
	dropped.rows = nil
}

func (c *claims) dropEnded(standing func(string) Standing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, claim := range c.byKey {
		if standing(claim.transaction) > Idle {
			c.drop(key)
		}
	}
}
