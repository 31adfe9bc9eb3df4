package rows

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
)

// Manner says how an undo goes about its work.
type Manner struct {
	// Force overwrites values that were changed since. It breaks no foreign key.
	Force bool
	// Reinsert deletes and inserts rows in place of updating them, for unique values that have changed places.
	Reinsert bool
	// Holder names another open transaction that has changed a row, if there is one.
	Holder func(table *Changed, row []Value) string
}

// Undo puts a statement's rows back. After an error, the transaction must be rolled back.
func (s Set) Undo(tx Tx, manner Manner) error {
	var plans []*plan
	var clashes []string
	for _, changed := range s {
		p := &plan{Manner: manner, changed: changed, found: make(map[Row][]Placed, len(changed.Changes)), set: map[int]bool{}, inserts: map[int][][]Value{}}
		if err := p.run(tx); err != nil {
			return err
		}
		plans, clashes = append(plans, p), append(clashes, p.clashes...)
	}
	// A REPLACE, or an update that leaves its partition, is a delete and an insert of what is really one row.
	for _, p := range plans {
		if p.gone != nil && !manner.Force && slices.ContainsFunc(plans, func(other *plan) bool { return other.bringsBack && other.table.Whole == p.table.Whole }) {
			clashes = append(clashes, p.deletedSince(p.gone).Error())
		}
	}
	if len(clashes) > 1 {
		return clash("%d rows clash. First, %s. Next, %s", len(clashes), clashes[0], clashes[1])
	} else if clashes != nil {
		return clash("%s", clashes[0])
	}
	for _, p := range plans {
		if err := p.checkLinks(tx); err != nil {
			return err
		}
	}
	return nil
}

// plan is the undo of one table.
type plan struct {
	Manner
	changed *Changed
	// table has first the captured columns that are still there, which `now` describes, and then any new ones.
	table *Table
	now   Changed
	// wanted are the step's changes backwards, and moves what is really to be done.
	wanted, moves []move
	// found has, by their identity, the rows that are there and that no move has taken yet.
	found   map[Row][]Placed
	writes  Writes
	set     map[int]bool
	inserts map[int][][]Value
	// gone is an inserted row that is no longer there, and bringsBack means that a deleted one returns.
	gone       []Value
	bringsBack bool
	// clashes are all found before any is told, since a person who overwrites one overwrites all.
	clashes []string
}

func clash(format string, args ...any) error { return Refuse(hints.Conflict, "", format, args...) }

func (p *plan) run(tx Tx) error {
	table, err := tx.Table(p.changed.Table)
	if err != nil {
		return err
	} else if table == nil {
		return Refuse(hints.MissingSchemaObject, "", "the table %.64s is gone", p.changed.Label)
	}
	if err := p.align(*table); err != nil {
		return err
	}
	if err := p.find(tx); err != nil {
		return err
	}
	// Rows that the step left come first, since one of them may have a deleted row's key.
	for _, deleted := range []bool{false, true} {
		decide := p.takeBack
		if deleted {
			decide = p.bringBack
		}
		for _, m := range p.wanted {
			if (m.from == nil) != deleted {
				continue
			}
			err := decide(m)
			if refusal, ok := errors.AsType[*Error](err); ok && refusal.Hint.Category == hints.Conflict {
				p.clashes = append(p.clashes, refusal.Text)
			} else if err != nil {
				return err
			}
		}
	}
	if p.clashes != nil {
		return nil
	}
	p.writes.Set, p.writes.Insert = slices.Sorted(maps.Keys(p.set)), slices.Collect(maps.Values(p.inserts))
	return tx.Write(p.table, &p.writes)
}

// align allows for columns that have been added or dropped since the step.
func (p *plan) align(table Table) error {
	var kept, lost []int
	added := slices.Clone(table.Columns)
	p.now = Changed{Table: p.changed.Table, Label: p.changed.Label}
	for i, column := range p.changed.Columns {
		at := slices.IndexFunc(added, func(other Column) bool { return other.Name == column.Name })
		if at < 0 {
			lost = append(lost, i)
			continue
		}
		kept, p.now.Columns, added = append(kept, i), append(p.now.Columns, added[at]), slices.Delete(added, at, at+1)
	}
	for _, i := range p.changed.Key {
		if !slices.Contains(kept, i) {
			return Refuse(hints.MissingSchemaObject, "", "the key column '%.48s' of %.48s is gone", p.changed.Columns[i].Name, p.changed.Label)
		}
		p.now.Key = append(p.now.Key, slices.Index(kept, i))
	}
	table.Columns = slices.Concat(p.now.Columns, added)
	p.table = &table

	count := len(p.changed.Changes)
	p.wanted, p.moves = make([]move, 0, count), make([]move, 0, count)
	for _, change := range p.changed.Changes {
		m := move{change.After.Values(), change.Before.Values()}
		for _, i := range lost {
			// It may only have been renamed.
			if column := p.changed.Columns[i]; !p.Force && column.isData() && m.to != nil && (m.from == nil && m.to[i] != "" || m.from != nil && m.from[i] != m.to[i]) {
				return clash("the column '%.48s' of the row %s is gone", column.Name, p.changed.NameOf(m.to))
			}
		}
		if lost != nil {
			m = move{pickFrom(m.from, kept), pickFrom(m.to, kept)}
		}
		if !slices.Equal(m.from, m.to) {
			p.wanted = append(p.wanted, m)
		}
	}
	return nil
}

func pickFrom(row []Value, places []int) []Value {
	if row == nil {
		return nil
	}
	return Pick(row, places)
}

func (p *plan) hasKey(row []Value) bool {
	_, isKey := namedBy(p.now.Columns, p.now.Key, row)
	return isKey
}

// find reads the rows that the step left, and those that now have the key of one that it deleted.
func (p *plan) find(tx Tx) error {
	for _, isKey := range []bool{true, false} {
		var sought [][]Value
		for _, m := range p.wanted {
			row := m.from
			if row == nil && isKey {
				row = m.to
			}
			if row == nil || p.hasKey(row) != isKey {
				continue
			}
			// Equal rows are told apart by where they are, and a key must be asked for once.
			identity := p.now.Identity(row)
			if _, asked := p.found[identity]; !asked || !isKey {
				sought, p.found[identity] = append(sought, row), nil
			}
		}
		if sought == nil {
			continue
		}
		by, _ := namedBy(p.now.Columns, p.now.Key, sought[0])
		err := tx.Find(p.table, by, isKey, sought, func(row Placed) {
			identity := p.now.Identity(row.Values)
			if others, asked := p.found[identity]; asked && p.hasKey(row.Values) == isKey {
				p.found[identity] = append(others, row)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) take(like []Value) (row Placed, found bool) {
	identity := p.now.Identity(like)
	rows := p.found[identity]
	if len(rows) == 0 {
		return row, false
	}
	p.found[identity] = rows[1:]
	return rows[0], true
}

// changedSince names a column that the step wrote, and that holds neither what it left nor what it found.
func (p *plan) changedSince(m move, now []Value) string {
	for i, column := range p.now.Columns {
		ours := m.from != nil && now[i] == m.from[i] || m.to != nil && now[i] == m.to[i]
		if written := m.from == nil || m.to == nil || m.from[i] != m.to[i]; written && !ours && column.isData() && !column.Stamp {
			return column.Name
		}
	}
	// A row that is to go takes with it what has been put in newer columns.
	for i := len(p.now.Columns); i < len(now) && m.to == nil; i++ {
		if column := p.table.Columns[i]; column.isData() && now[i] != "" && strings.TrimSuffix(now[i].Data(), ".0") != strings.TrimSuffix(column.Default, ".0") {
			return column.Name
		}
	}
	return ""
}

// takeBack plans for a row that the step inserted or updated.
func (p *plan) takeBack(m move) error {
	row, found := p.take(m.from)
	if !found {
		return p.missing(m)
	}
	if column := p.changedSince(m, row.Values); column != "" && !p.Force {
		return clash("someone else has since changed '%.48s' in the row %s", column, p.now.NameOf(m.from))
	} else if m.to == nil {
		p.remove(row)
		return nil
	}
	touched := false
	for i, column := range p.now.Columns {
		touched = touched || column.isData() && row.Values[i] != m.from[i]
	}
	merged, reinsert, differs := slices.Clone(row.Values), p.Reinsert, false
	for i, column := range p.now.Columns {
		if m.from[i] != m.to[i] && merged[i] == m.to[i] && column.isData() && !column.Stamp {
			if err := p.alreadyBack(m.from); err != nil {
				return err
			}
		}
		// A clock of whole seconds may not have moved for another's change.
		theirs := column.Stamp && (merged[i] != m.from[i] || touched && column.Touched && !strings.Contains(merged[i].Data(), "."))
		if m.from[i] == m.to[i] || merged[i] == m.to[i] || theirs {
			continue
		}
		merged[i], reinsert, differs = m.to[i], reinsert || column.Fixed, differs || !column.Derived
		if !column.Derived && !column.Fixed {
			p.set[i] = true
		}
	}
	switch {
	case !differs:
	case reinsert:
		p.remove(row)
		p.insert(merged)
	default:
		p.writes.Update, p.moves = append(p.writes.Update, Placed{row.Place, merged}), append(p.moves, move{row.Values, merged})
	}
	return nil
}

// alreadyBack refuses to count on an open transaction's change, since its undo would bring the step's work back.
func (p *plan) alreadyBack(row []Value) error {
	if holder := p.Holder(&p.now, row); holder != "" && !p.Force {
		return clash("the row %s has since been changed by the open transaction %.64s", p.now.NameOf(row), holder)
	}
	return nil
}

func (p *plan) missing(m move) error {
	switch sure := p.hasKey(m.from) && !p.table.Filtered; {
	case !sure:
		return Refuse(hints.MissingRecord, "", "the row %s cannot be found as the step left it", p.now.NameOf(m.from))
	case m.to == nil:
		p.gone = m.from
		return p.alreadyBack(m.from)
	case p.Force:
		p.insert(m.to)
	default:
		return p.deletedSince(m.from)
	}
	return nil
}

func (p *plan) deletedSince(row []Value) error {
	return clash("someone else has since deleted the row %s, or changed its key", p.now.NameOf(row))
}

// bringBack plans for a row that the step deleted.
func (p *plan) bringBack(m move) error {
	var row Placed
	taken := false
	if p.hasKey(m.to) {
		row, taken = p.take(m.to)
	}
	switch {
	case !taken:
	case p.changedSince(m, row.Values) == "":
		return p.alreadyBack(m.to)
	case !p.Force:
		return clash("someone else has since made another row %s", p.now.NameOf(m.to))
	default:
		p.remove(row)
	}
	p.insert(m.to)
	p.bringsBack = true
	return nil
}

func (p *plan) remove(row Placed) {
	p.writes.Delete, p.moves = append(p.writes.Delete, row), append(p.moves, move{from: row.Values})
}

func (p *plan) insert(values []Value) {
	p.inserts[len(values)], p.moves = append(p.inserts[len(values)], values), append(p.moves, move{to: values})
}
