package postgres

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

// SQLSTATEs. captureOff is raised by setup.sql.
const (
	undefinedTable  = "42P01"
	undefinedSchema = "3F000"
	notAllowed      = "42501"
	captureOff      = "AT001"
)

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// failure words the server's error with its fields, which hints are made from.
func (d *Database) failure(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return err
	case refusal.Code == "57014":
		return context.DeadlineExceeded
	case refusal.Code == captureOff:
		return rows.Refuse(hints.PermissionDenied, "", "The statement was rolled back, since it turned off capture or triggers. Leave those settings alone.")
	case refusal.Code == "42601" && refusal.Routine == "exec_parse_message":
		return rows.ErrSeveral
	case refusal.Code == "25006":
		return rows.Refuse(hints.PermissionDenied, "sql", "%s", rows.OnlyReads)
	}
	text := "ERROR: " + refusal.Message + " (SQLSTATE " + refusal.Code + ")"
	for _, field := range [][2]string{{"DETAIL", refusal.Detail}, {"HINT", refusal.Hint}, {"COLUMN NAME", refusal.ColumnName}} {
		if field[1] != "" {
			text += "\n" + field[0] + ": " + field[1]
		}
	}
	failure := &rows.Error{Text: text, Duplicate: refusal.Code == "23505" || refusal.Code == "23P01"}
	// A lost connection, a deadlock or a serialization failure, a lack of resources, a restart, a lock.
	for _, class := range []string{"08", "40", "53", "57P", "55P03"} {
		failure.Passing = failure.Passing || strings.HasPrefix(refusal.Code, class)
	}
	return failure
}
