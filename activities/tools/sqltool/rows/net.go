package rows

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// Change is one row before and after.
type Change struct{ Before, After Row }

// Net joins the writes of each row into one change. Their order does not matter,
// since a trigger sees a nested write before the one that caused it.
func Net(writes []Change) []Change {
	type image struct {
		// surplus is how many more writes leave it than reach it, and first is one of those, counted from 1.
		surplus, first int32
	}
	images, next := make(map[Row]image, 2*len(writes)), make([]int32, len(writes))
	for i, write := range slices.Backward(writes) {
		from := images[write.Before]
		next[i], images[write.Before] = from.first, image{from.surplus + 1, int32(i + 1)}
		to := images[write.After]
		images[write.After] = image{to.surplus - 1, to.first}
	}
	follow := func(start Row) Change {
		for row := start; ; {
			at := images[row]
			if at.first == 0 {
				return Change{start, row}
			}
			images[row] = image{at.surplus, next[at.first-1]}
			row = writes[at.first-1].After
			if row == "" {
				return Change{start, row}
			}
		}
	}
	net := make([]Change, 0, len(writes))
	for _, write := range writes {
		at := images[write.Before]
		if write.Before != "" && at.surplus <= 0 {
			continue
		}
		images[write.Before] = image{at.surplus - 1, at.first}
		if change := follow(write.Before); change != (Change{}) {
			net = append(net, change)
		}
	}
	// What is left are rows that end as they began.
	for _, write := range writes {
		if images[write.Before].first != 0 {
			net = append(net, follow(write.Before))
		}
	}
	return net
}

// Changed is a statement's net changes of one table. It is stored with gob, so its fields keep their names.
type Changed struct {
	Table, Label string
	Columns      []Column
	Key          []int
	Changes      []Change
	// Orphans has, by foreign key, the values that had no parent anyway. They may come back without one.
	Orphans map[string][]Row
}

// Set is all that a statement has changed, by table.
type Set []*Changed

// Encode makes what is stored in the database.
func (s Set) Encode() []byte {
	var stored bytes.Buffer
	_ = gob.NewEncoder(&stored).Encode(s) // it has no value that gob refuses
	return stored.Bytes()
}

// Decode reverses Encode.
func Decode(stored string) (s Set, err error) {
	if err := gob.NewDecoder(strings.NewReader(stored)).Decode(&s); err != nil {
		return nil, &Error{Text: "its captured rows cannot be read: " + err.Error()}
	}
	return s, nil
}

// Count is the number of rows.
func (s Set) Count() (count int) {
	for _, table := range s {
		count += len(table.Changes)
	}
	return count
}

func (c Column) isData() bool { return !c.Derived && !c.Hidden }

// namedBy returns the columns that tell a row from the others: its key, or else all of them.
func namedBy(columns []Column, key []int, values []Value) (by []int, isKey bool) {
	if len(key) > 0 && !slices.ContainsFunc(key, func(i int) bool { return values[i] == "" }) {
		return key, true
	}
	for i, column := range columns {
		if column.isData() {
			by = append(by, i)
		}
	}
	return by, false
}

// Identity is equal for two versions of one row.
func (c *Changed) Identity(values []Value) Row {
	by, isKey := namedBy(c.Columns, c.Key, values)
	if isKey && len(by) == 1 {
		return Row(values[by[0]]) // the usual case needs no copy
	}
	return Join(Pick(values, by))
}

// NameOf reads like: orders id=7.
func (c *Changed) NameOf(values []Value) string {
	const maxColumns = 4
	by, _ := namedBy(c.Columns, c.Key, values)
	name := c.Label
	for _, i := range by[:min(len(by), maxColumns)] {
		name += fmt.Sprintf(" %s=%.48s", c.Columns[i].Name, values[i].JSON())
	}
	return name
}

// Show gives a row's name, and as JSON the columns that have changed. A side is empty if the row was absent.
func (c *Changed) Show(change Change) (name, before, after string) {
	was, became := change.Before.Values(), change.After.Values()
	object := func(values []Value) string {
		if values == nil {
			return ""
		}
		var pairs []string
		for i, column := range c.Columns {
			if !column.Hidden && (was == nil || became == nil || was[i] != became[i]) {
				pairs = append(pairs, column.Name, values[i].JSON())
			}
		}
		return string(jsonval.Object(pairs...))
	}
	if was == nil {
		return c.NameOf(became), "", object(became)
	}
	return c.NameOf(was), object(was), object(became)
}
