package rows

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/agenttx-go/agenttx/activities/hints"
)

// An undo fires no trigger, and so the database checks no foreign key for it. This file does.

// move is a row as an undo finds it and as it leaves it. Either may be nil.
type move struct{ from, to []Value }

// placesOf is nil if a name is not among the columns.
func placesOf(columns []Column, names []string) (places []int) {
	for _, name := range names {
		i := slices.IndexFunc(columns, func(column Column) bool { return column.Name == name })
		if i < 0 {
			return nil
		}
		places = append(places, i)
	}
	return places
}

// moved lists, once each, the values that some columns come to hold, or with `leaving` cease to.
func moved(moves []move, places []int, leaving bool) (values [][]Value) {
	seen := map[Row]bool{}
	for _, m := range moves {
		here, there := m.to, m.from
		if leaving {
			here, there = there, here
		}
		if here == nil || slices.ContainsFunc(places, func(i int) bool { return i >= len(here) || here[i] == "" }) ||
			there != nil && !slices.ContainsFunc(places, func(i int) bool { return here[i] != there[i] }) {
			continue
		}
		picked := Pick(here, places)
		if row := Join(picked); !seen[row] {
			values, seen[row] = append(values, picked), true
		}
	}
	return values
}

// sift keeps the values that a side has, or those that it lacks.
func sift(tx Tx, side Side, from []Column, values [][]Value, present bool) (kept [][]Value, err error) {
	if len(values) == 0 {
		return nil, nil
	}
	has, err := tx.Has(side, from, values)
	for i := range has {
		if has[i] == present {
			kept = append(kept, values[i])
		}
	}
	return kept, err
}

// Keep nets a statement's writes, and refuses those that could not be undone.
func Keep(tx Tx, captured *Captured) (set Set, err error) {
	for _, table := range slices.SortedFunc(maps.Keys(captured.Writes), func(a, b *Table) int { return strings.Compare(a.Name, b.Name) }) {
		changed := &Changed{Table: table.Name, Label: table.Label, Columns: table.Columns, Key: table.Key, Changes: Net(captured.Writes[table])}
		if len(changed.Changes) == 0 {
			continue
		} else if err := changed.checkWayBack(tx, table); err != nil {
			return nil, err
		}
		set = append(set, changed)
	}
	return set, nil
}

func (c *Changed) checkWayBack(tx Tx, table *Table) error {
	refuse := func(format string, args ...any) error {
		return Refuse(hints.PermissionDenied, "", "The statement was rolled back, since it could not be undone: "+format+". Ask a person.", args...)
	}
	needs := map[string]bool{
		"SELECT": true, "UPDATE": true,
		"DELETE": slices.ContainsFunc(c.Changes, func(change Change) bool { return change.Before == "" }),
		"INSERT": slices.ContainsFunc(c.Changes, func(change Change) bool { return change.After == "" }),
	}
	// Most links need no look at the rows.
	moves := sync.OnceValue(func() (all []move) {
		for _, change := range c.Changes {
			all = append(all, move{change.After.Values(), change.Before.Values()})
		}
		return all
	})
	for _, privilege := range table.Lacks {
		if needs[privilege] {
			return refuse("the node's role lacks %s on %.48s", privilege, table.Label)
		}
	}
	for _, link := range table.Children {
		places := placesOf(c.Columns, link.Parent.Columns)
		if places == nil || (link.Child.Unreadable || link.Parent.Unreadable) && moved(moves(), places, true) != nil {
			return refuse("the node cannot check which rows of %.48s refer to %.48s", link.Child.Label, table.Label)
		}
	}
	for _, link := range table.Parents {
		places := placesOf(c.Columns, link.Child.Columns)
		if places == nil || link.Parent.Unreadable && moved(moves(), places, false) != nil {
			return refuse("the node cannot check which rows of %.48s are referred to by %.48s", link.Parent.Label, table.Label)
		} else if !link.Unchecked {
			continue
		}
		// A parent that this statement has deleted counts too, which does no harm: the same undo brings it back.
		orphans, err := sift(tx, link.Parent, Pick(c.Columns, places), moved(moves(), places, false), false)
		if err != nil {
			return err
		}
		for _, orphan := range orphans {
			if c.Orphans == nil {
				c.Orphans = map[string][]Row{}
			}
			c.Orphans[link.Name] = append(c.Orphans[link.Name], Join(orphan))
		}
	}
	return nil
}

// checkLinks runs once every table has been written.
func (p *plan) checkLinks(tx Tx) error {
	broken := func(link Link, side Side, values []Value, format string) error {
		name := (&Changed{Label: side.Label, Columns: Pick(p.table.Columns, placesOf(p.table.Columns, side.Columns))}).NameOf(values)
		return Refuse(hints.ForeignKeyViolation, "", "it would break a foreign key: %s", fmt.Sprintf(format, name, link.Child.Label, link.Parent.Label))
	}
	for _, link := range p.table.Parents {
		places, allowed := placesOf(p.table.Columns, link.Child.Columns), map[Row]bool{}
		for _, orphan := range p.changed.Orphans[link.Name] {
			allowed[orphan] = true
		}
		values := slices.DeleteFunc(moved(p.moves, places, false), func(values []Value) bool { return allowed[Join(values)] })
		orphans, err := sift(tx, link.Parent, Pick(p.table.Columns, places), values, false)
		if err != nil {
			return err
		} else if orphans != nil {
			return broken(link, link.Child, orphans[0], "the row %[1]s would refer to a row of %[3]s that is gone")
		}
	}
	for _, link := range p.table.Children {
		places := placesOf(p.table.Columns, link.Parent.Columns)
		from := Pick(p.table.Columns, places)
		gone, err := sift(tx, link.Parent, from, moved(p.moves, places, true), false)
		if err == nil {
			gone, err = sift(tx, link.Child, from, gone, true)
		}
		if err != nil {
			return err
		} else if gone != nil {
			return broken(link, link.Parent, gone[0], "a row of %[2]s now refers to the row %[1]s")
		}
	}
	return nil
}
