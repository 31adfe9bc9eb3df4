package postgres

import (
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

// batch is many rows as one statement's parameters: an array for each column.
type batch struct {
	length int
	params [][]byte
}

// add returns the expression for a column of the batch.
func (b *batch) add(sqlType string, value func(row int) rows.Value) string {
	b.params = append(b.params, arrayOf(b.length, value))
	return fmt.Sprintf("u.c%d::%s", len(b.params), sqlType)
}

// from is the batch as the table u, whose column n numbers the rows from 1.
func (b *batch) from() string {
	var arrays, names []string
	for i := range b.params {
		arrays, names = append(arrays, fmt.Sprintf("$%d::text[]", i+1)), append(names, fmt.Sprintf("c%d", i+1))
	}
	return fmt.Sprintf("unnest(%s) WITH ORDINALITY u (%s, n)", strings.Join(arrays, ", "), strings.Join(names, ", "))
}

// each is planned anew for its parameters, since one row and a million want different plans.
func (t *tx) each(sql string, params [][]byte, row func([][]byte)) error {
	result := t.conn.Conn().PgConn().ExecParams(t.ctx, sql, params, nil, nil, nil)
	for result.NextRow() {
		row(result.Values())
	}
	_, err := result.Close()
	return t.failure(err)
}

func columnsOfT(columns []rows.Column) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = "t." + rows.Quote(column.Name)
	}
	return strings.Join(names, ", ")
}

func (t *tx) Find(table *rows.Table, by []int, isKey bool, sought [][]rows.Value, yield func(rows.Placed)) error {
	const maxArguments = 100
	b := &batch{length: len(sought)}
	var keys []string
	compared := columnsOfT(rows.Pick(table.Columns, by))
	if isKey {
		for _, i := range by {
			keys = append(keys, b.add(table.Columns[i].Type, func(row int) rows.Value { return sought[row][i] }))
		}
	} else {
		// Not every type has an equality, but each has a text.
		by = by[:min(len(by), maxArguments)]
		compared = "concat(" + columnsOfT(rows.Pick(table.Columns, by)) + `) COLLATE "C"`
		keys = append(keys, b.add("text", func(row int) rows.Value {
			var joined strings.Builder
			for _, i := range by {
				joined.WriteString(textOf(sought[row][i]))
			}
			return rows.Text.Of(joined.String())
		}))
	}
	sql := fmt.Sprintf("SELECT t.ctid, %s FROM ONLY %s t WHERE (%s) IN (SELECT %s FROM %s) FOR NO KEY UPDATE OF t",
		columnsOfT(table.Columns), table.Name, compared, strings.Join(keys, ", "), b.from())
	var row []byte
	return t.each(sql, b.params, func(values [][]byte) {
		row = row[:0]
		for i, column := range table.Columns {
			row = appendText(row, column.Kind, values[i+1])
		}
		yield(rows.Placed{Place: rows.Row(values[0]), Values: rows.Row(row).Values()})
	})
}

func placesOf(placed []rows.Placed) (b *batch, ctid string) {
	b = &batch{length: len(placed)}
	return b, b.add("tid", func(row int) rows.Value { return rows.Text.Of(string(placed[row].Place)) })
}

func (t *tx) Write(table *rows.Table, w *rows.Writes) error {
	var places []rows.Value
	// write makes sure that no row was left out, as row security would do without a word.
	write := func(b *batch, format string, args ...any) error {
		if b.length == 0 {
			return nil
		}
		before := len(places)
		err := t.each(fmt.Sprintf(format, args...)+" RETURNING t.ctid", b.params, func(values [][]byte) { places = append(places, rows.Text.Of(string(values[0]))) })
		if err == nil && len(places)-before != b.length {
			return rows.Refuse(hints.PermissionDenied, "", "the database did not let it write every row of %.64s", table.Label)
		}
		return err
	}

	b, ctid := placesOf(w.Delete)
	if err := write(b, "DELETE FROM ONLY %s t USING %s WHERE t.ctid = %s", table.Name, b.from(), ctid); err != nil {
		return err
	}
	b, ctid = placesOf(w.Update)
	var set []string
	for _, i := range w.Set {
		column := table.Columns[i]
		set = append(set, rows.Quote(column.Name)+" = "+b.add(column.Type, func(row int) rows.Value { return w.Update[row].Values[i] }))
	}
	if err := write(b, "UPDATE ONLY %s t SET %s FROM %s WHERE t.ctid = %s", table.Name, strings.Join(set, ", "), b.from(), ctid); err != nil {
		return err
	}
	for _, alike := range w.Insert {
		b = &batch{length: len(alike)}
		var names, values []string
		for i, column := range table.Columns[:len(alike[0])] {
			if !column.Derived {
				names, values = append(names, rows.Quote(column.Name)), append(values, b.add(column.Type, func(row int) rows.Value { return alike[row][i] }))
			}
		}
		err := write(b, "INSERT INTO %s AS t (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s", table.Name, strings.Join(names, ", "), strings.Join(values, ", "), b.from())
		if err != nil {
			return err
		}
	}
	return t.recheck(table, places)
}

func (t *tx) recheck(table *rows.Table, places []rows.Value) error {
	for _, check := range table.Detail.(*detail).Rechecks {
		broken := false
		err := t.each(check.SQL, [][]byte{arrayOf(len(places), func(i int) rows.Value { return places[i] })}, func([][]byte) { broken = true })
		if err != nil {
			return err
		} else if broken {
			return rows.Refuse(hints.UniqueViolation, "", "a row of %.64s is now in the way of one that it would put back, by the constraint %.64s", table.Label, check.Name)
		}
	}
	return nil
}

func (t *tx) Has(side rows.Side, from []rows.Column, values [][]rows.Value) ([]bool, error) {
	b := &batch{length: len(values)}
	var equal []string
	for i, name := range side.Columns {
		equal = append(equal, "t."+rows.Quote(name)+" = "+b.add(from[i].Type, func(row int) rows.Value { return values[row][i] }))
	}
	sql := "SELECT u.n FROM %s WHERE EXISTS (SELECT FROM %s t WHERE %s)"
	if side.Lock {
		sql = "SELECT u.n FROM %s JOIN %s t ON %s FOR KEY SHARE OF t"
	}
	has := make([]bool, len(values))
	return has, t.each(fmt.Sprintf(sql, b.from(), side.From, strings.Join(equal, " AND ")), b.params, func(row [][]byte) { has[number(string(row[0]))-1] = true })
}
