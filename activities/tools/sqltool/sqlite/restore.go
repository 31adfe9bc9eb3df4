package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

// list joins a format for each name, which it gets quoted and with its number from `first` on.
func list(names []string, format, separator string, first int) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = fmt.Sprintf(format, rows.Quote(name), first+i)
	}
	return strings.Join(parts, separator)
}

func where(names []string, first int) string {
	return " WHERE " + list(names, "%s = ?%d", " AND ", first)
}

// each runs one statement with each of some lists of values.
func (t *tx) each(sql string, count int, values func(int) []rows.Value, row func([]rows.Value) bool) (failedAt int, err error) {
	if count == 0 {
		return 0, nil
	}
	s, err := t.prepare(sql)
	if err != nil {
		return 0, err
	}
	defer s.finalize()
	for i := range count {
		if err := cmp.Or(s.run(values(i), row), t.ctx.Err()); err != nil {
			return i, err
		}
	}
	return 0, nil
}

func (t *tx) Find(table *rows.Table, by []int, isKey bool, sought [][]rows.Value, yield func(rows.Placed)) error {
	all, place := names(table.Columns), table.Detail.(*detail).place
	var placeAt []int
	for _, name := range place {
		placeAt = append(placeAt, slices.Index(all, name))
	}
	placed := func(row []rows.Value) bool {
		yield(rows.Placed{Place: rows.Join(rows.Pick(row, placeAt)), Values: row})
		return true
	}
	selectAll := "SELECT " + list(all, "%[1]s", ", ", 0) + " FROM " + rows.Quote(table.Name)
	if isKey {
		_, err := t.each(selectAll+where(rows.Pick(all, by), 1), len(sought), func(i int) []rows.Value { return rows.Pick(sought[i], by) }, placed)
		return err
	}

	// Rows without a key are where they were, unless VACUUM has numbered them anew.
	var found [][]rows.Value
	var like []rows.Value
	if slices.Max(placeAt) < len(sought[0]) {
		_, err := t.each(selectAll+where(place, 1), len(sought), func(i int) []rows.Value { like = sought[i]; return rows.Pick(like, placeAt) },
			func(row []rows.Value) bool {
				if slices.Equal(rows.Pick(row, by), rows.Pick(like, by)) {
					found = append(found, row)
				}
				return true
			})
		if err != nil {
			return err
		}
	}
	if len(found) < len(sought) {
		_, err := t.each(selectAll, 1, func(int) []rows.Value { return nil }, placed)
		return err
	}
	for _, row := range found {
		placed(row)
	}
	return nil
}

// Write says OR ABORT, since a table can ask for a row in the way to be replaced.
func (t *tx) Write(table *rows.Table, w *rows.Writes) error {
	name, place := rows.Quote(table.Name), table.Detail.(*detail).place
	naming := func(err error, row func() []rows.Value) error {
		if refusal, ok := errors.AsType[*rows.Error](err); ok {
			values := row()
			refusal.Text += ", for the row " + (&rows.Changed{Label: table.Label, Columns: table.Columns[:len(values)]}).NameOf(values)
		}
		return err
	}
	if _, err := t.each("DELETE FROM "+name+where(place, 1), len(w.Delete), func(i int) []rows.Value { return w.Delete[i].Place.Values() }, nil); err != nil {
		return err
	}
	update := "UPDATE OR ABORT " + name + " SET " + list(names(rows.Pick(table.Columns, w.Set)), "%s = ?%d", ", ", 1) + where(place, len(w.Set)+1)
	at, err := t.each(update, len(w.Update), func(i int) []rows.Value {
		return append(rows.Pick(w.Update[i].Values, w.Set), w.Update[i].Place.Values()...)
	}, nil)
	if err != nil {
		return naming(err, func() []rows.Value { return w.Update[at].Values })
	}
	for _, alike := range w.Insert {
		var written []int
		var values []string
		for i, column := range table.Columns[:len(alike[0])] {
			if column.Derived {
				continue
			}
			written = append(written, i)
			value := "?" + strconv.Itoa(len(written))
			if column.Hidden {
				value = fmt.Sprintf("(SELECT %s WHERE NOT EXISTS (SELECT 1 FROM %s WHERE %s = %[1]s))", value, name, column.Name)
			}
			values = append(values, value)
		}
		insert := fmt.Sprintf("INSERT OR ABORT INTO %s (%s) VALUES (%s)", name, list(names(rows.Pick(table.Columns, written)), "%[1]s", ", ", 0), strings.Join(values, ", "))
		if at, err := t.each(insert, len(alike), func(i int) []rows.Value { return rows.Pick(alike[i], written) }, nil); err != nil {
			return naming(err, func() []rows.Value { return alike[at] })
		}
	}
	return nil
}

// Has asks for many values at once, so that a side without an index is not read for each.
func (t *tx) Has(side rows.Side, _ []rows.Column, values [][]rows.Value) ([]bool, error) {
	const maxParams = 30000
	has, width := make([]bool, len(values)), len(side.Columns)
	if side.Untyped {
		values = slices.Concat(values, retyped(values))
	}
	var equal []string
	for i, column := range side.Columns {
		equal = append(equal, fmt.Sprintf("t.%s = v.column%d COLLATE %s", rows.Quote(column), i+2, rows.Quote(side.Collations[i])))
	}
	for start := 0; start < len(values); start += maxParams / width {
		some := values[start:min(start+maxParams/width, len(values))]
		tuples := make([]string, len(some))
		for i := range some {
			tuples[i] = "(" + strconv.Itoa(start+i) + strings.Repeat(",?", width) + ")"
		}
		sql := fmt.Sprintf("SELECT DISTINCT v.column1 FROM (VALUES %s) v JOIN %s t ON %s", strings.Join(tuples, ","), side.From, strings.Join(equal, " AND "))
		_, err := t.each(sql, 1, func(int) []rows.Value { return slices.Concat(some...) }, func(row []rows.Value) bool {
			i, _ := strconv.Atoi(row[0].Data())
			has[i%len(has)] = true
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return has, nil
}

// retyped has each number as text, and each whole number's text as that number.
func retyped(values [][]rows.Value) (others [][]rows.Value) {
	for _, row := range values {
		row = slices.Clone(row)
		for i, value := range row {
			whole, _ := strconv.ParseInt(value.Data(), 10, 64)
			if value.Kind() == rows.Number {
				row[i] = rows.Text.Of(value.Data())
			} else if value == rows.Text.Of(strconv.FormatInt(whole, 10)) {
				row[i] = rows.Number.Of(value.Data())
			}
		}
		others = append(others, row)
	}
	return others
}
