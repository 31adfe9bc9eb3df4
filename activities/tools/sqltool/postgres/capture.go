package postgres

import (
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

// run runs a user's statement. Unless it must run to its end, it is cut off once the output is full.
func (t *tx) run(statement rows.Statement, toEnd bool) (output *rows.Output, affected int, err error) {
	conn := t.conn.Conn().PgConn()
	prepared, err := conn.Prepare(t.ctx, "", statement.SQL, nil)
	if codeOf(err) == "42601" && statement.Params != nil && !strings.Contains(statement.SQL, "$1") {
		return nil, 0, statement.CheckParams(0) // it has another driver's placeholders
	} else if err != nil {
		return nil, 0, t.failure(err)
	} else if err := statement.CheckParams(len(prepared.ParamOIDs)); err != nil {
		return nil, 0, err
	}
	params := make([][]byte, len(statement.Params))
	for i, param := range statement.Params {
		oid := prepared.ParamOIDs[i]
		if _, builtIn := t.conn.Conn().TypeMap().TypeForOID(oid); !builtIn && (param.IsList() || param.IsObject()) {
			// A domain reads what its base type does.
			base, err := t.Exec("SELECT typbasetype::text FROM pg_type WHERE oid = $1", oid)
			if err != nil {
				return nil, 0, err
			}
			oid = uint32(number(base[0][0]))
		}
		params[i] = paramText(param, oid)
	}
	var names []string
	for _, field := range prepared.Fields {
		names = append(names, field.Name)
	}
	output = rows.NewOutput(names)
	result := conn.ExecParams(t.ctx, statement.SQL, params, prepared.ParamOIDs, nil, nil)
	for result.NextRow() {
		output.Add(func(i int) string {
			return outputJSON(t.conn.Conn().TypeMap(), result.FieldDescriptions()[i].DataTypeOID, result.Values()[i])
		})
		if output.Truncated && !toEnd {
			_ = conn.Conn().Close() // the server has no other way to be told
			_, _ = result.Close()
			return output, 0, nil
		}
	}
	tag, err := result.Close()
	if !tag.Select() {
		affected = int(tag.RowsAffected())
	}
	return output, affected, t.failure(err)
}

// written is how often the session has written a table, catalogs included. That may count earlier transactions.
type written struct {
	name            string
	inserts, others int
	isCatalog       bool
}

func (t *tx) written() (map[string]written, error) {
	found, err := t.Exec(`SELECT oid::text, format('%I.%I', (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname), inserts::text, others::text
		FROM (SELECT oid, relnamespace, relname, relkind, pg_stat_get_xact_tuples_inserted(oid) AS inserts,
				pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid) AS others FROM pg_class WHERE relkind IN ('r', 'm', 'f')) c
		WHERE inserts + others > 0
			OR relkind = 'f' AND oid IN (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock')`)
	counts := map[string]written{}
	for _, row := range found {
		// A foreign table has no counts, and shows by its lock.
		inserts, others := number(row[2]), number(row[3])
		counts[row[0]] = written{row[1], inserts, max(others, 1-inserts), strings.HasPrefix(row[1], "pg_catalog.")}
	}
	return counts, err
}

func (t *tx) Capture(statement rows.Statement) (*rows.Captured, error) {
	ready, err := t.Exec(`SELECT set_config('agenttx.capture', 'on', true), current_setting('track_counts'), has_parameter_privilege('session_replication_role', 'SET')::text`)
	switch {
	case err != nil:
		return nil, err
	case ready[0][1] != "on":
		return nil, rows.Refuse(hints.PermissionDenied, "", "Nothing was run, since the database has track_counts off, and a change could then go unseen. Ask a person.")
	case ready[0][2] != "true":
		return nil, rows.Refuse(hints.PermissionDenied, "", "Nothing was run, since the node's role could not undo it. Ask a person to run: agenttx sql setup %s", t.name)
	}
	if err := t.deferAgain(); err != nil {
		return nil, err
	}
	t.immediate = true
	before, err := t.written()
	if err != nil {
		return nil, err
	}
	captured := &rows.Captured{Writes: map[*rows.Table][]rows.Change{}}
	if captured.Output, captured.Affected, err = t.run(statement, true); err != nil {
		return nil, err
	}
	// Deferred triggers run while capture is on. Then nothing that the statement has set is left for us, or for the next one.
	if err := t.script("SET CONSTRAINTS ALL IMMEDIATE; RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; SELECT pg_advisory_unlock_all(); " + t.settings()); err != nil {
		return nil, err
	}
	after, err := t.written()
	if err != nil {
		return nil, err
	}
	tables, most, err := t.tablesWritten(before, after)
	if err != nil {
		return nil, err
	}
	return captured, t.takeWrites(captured, tables, most)
}

// deferAgain lets a statement that is tried out after others run as it will by itself.
func (t *tx) deferAgain() error {
	if !t.immediate {
		return nil
	}
	// A name stands for all the constraints of a schema that have it.
	names, err := t.Exec(`SELECT string_agg(name, ', ') FROM (SELECT format('%s.%I', connamespace::regnamespace, conname) AS name FROM pg_constraint
		WHERE has_schema_privilege(connamespace, 'USAGE') GROUP BY connamespace, conname HAVING bool_and(condeferred)) c`)
	if err != nil || names[0][0] == "" {
		return err
	}
	return t.script("SET CONSTRAINTS " + names[0][0] + " DEFERRED")
}

// tablesWritten returns each table and its number of writes by its oid, and refuses any that has no capture.
func (t *tx) tablesWritten(before, after map[string]written) (tables map[string]*rows.Table, most map[string]int, err error) {
	tables, most = map[string]*rows.Table{}, map[string]int{}
	for oid, now := range after {
		if now.isCatalog && now != before[oid] {
			return nil, nil, rows.Refuse(hints.PermissionDenied, "", "The statement was rolled back, since it changed the schema, emptied a table or wrote a large object. Only changes of rows can be undone.")
		}
	}
	for oid, now := range after {
		was := before[oid]
		if now == was || now.name == "agenttx_capture.writes" && now.others == was.others {
			continue
		}
		table, err := t.Table(now.name)
		switch {
		case err != nil:
			return nil, nil, err
		case table == nil || strings.HasPrefix(now.name, "agenttx_capture."):
			return nil, nil, rows.Uncaptured(now.name, "it is no ordinary table of the database")
		case !table.Detail.(*detail).Captured:
			return nil, nil, rows.Uncaptured(table.Label, "a person must first run agenttx sql setup "+t.name)
		}
		tables[oid], most[oid] = table, now.inserts+now.others-was.inserts-was.others
	}
	return tables, most, nil
}

// takeWrites empties the trigger's table. More rows in it than writes were made can only be forged.
func (t *tx) takeWrites(captured *rows.Captured, tables map[string]*rows.Table, most map[string]int) error {
	conn := t.conn.Conn().PgConn()
	result := conn.ExecParams(t.ctx, "DELETE FROM agenttx_capture.writes WHERE xact = pg_current_xact_id() RETURNING relation, before, after", nil, nil, nil, nil)
	var refusal error
	for bytes := 0; refusal == nil && result.NextRow(); {
		values := result.Values()
		table := tables[string(values[0])]
		if len(captured.Writes[table]) >= most[string(values[0])] {
			refusal = rows.Uncaptured("agenttx_capture.writes", "it is no ordinary table of the database")
			break
		}
		before, readBefore := parseRecord(values[1], table.Columns)
		after, readAfter := parseRecord(values[2], table.Columns)
		captured.Writes[table] = append(captured.Writes[table], rows.Change{Before: before, After: after})
		bytes += len(before) + len(after)
		if !readBefore || !readAfter {
			refusal = rows.Uncaptured(table.Label, "its rows could not be read")
		} else if bytes > rows.MaxCapturedBytes {
			refusal = rows.ErrTooLarge
		}
	}
	if _, err := result.Close(); err != nil {
		return t.failure(err)
	}
	return refusal
}
