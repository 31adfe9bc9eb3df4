package postgres

import (
	"cmp"
	"context"
	_ "embed" // for the script
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

//go:embed setup.sql
var setupScript string

// Setup installs capture for the role that a node connects as.
type Setup struct {
	database *Database
	role     string
}

// SetupFor takes an empty role for that of the URL.
func (d *Database) SetupFor(role string) Setup {
	return Setup{d, cmp.Or(role, d.config.ConnConfig.User)}
}

// Grant is the statement that only a superuser can run.
func (s Setup) Grant() string {
	return "GRANT SET ON PARAMETER session_replication_role TO " + rows.Quote(s.role) + ";"
}

func (s Setup) script() string { return strings.ReplaceAll(setupScript, ":role", rows.Quote(s.role)) }

// Script is all that Install runs, and the grants that it leaves to others.
func (s Setup) Script() string {
	return s.script() + "\n-- As a superuser. It lets an undo put rows back without firing triggers.\n" + s.Grant() +
		"\n\n-- The role also needs SELECT, INSERT, UPDATE and DELETE on each table that a statement\n" +
		"-- may change, also by a cascade or a trigger, and SELECT on the tables that they are linked to.\n"
}

// Installed is how a set-up has left the database.
type Installed struct {
	Captured int
	// Skipped are the tables that belong to another role.
	Skipped []string
	// MayUndo is false until a superuser has run Setup.Grant.
	MayUndo bool
}

// Install can be run again at any time.
func (s Setup) Install(ctx context.Context) (done Installed, err error) {
	conn, err := pgx.ConnectConfig(ctx, s.database.config.ConnConfig)
	if err != nil {
		return done, err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, s.script()); err != nil {
		return done, err
	}
	_, _ = conn.Exec(ctx, s.Grant()) // MayUndo tells whether it was allowed
	err = conn.QueryRow(ctx, `SELECT count(g.oid), coalesce(array_agg(c.oid::regclass::text ORDER BY c.relname) FILTER (WHERE g.oid IS NULL), '{}'),
			has_parameter_privilege($1, 'session_replication_role', 'SET')
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN pg_trigger g ON g.tgrelid = c.oid AND g.tgname = 'agenttx_capture' AND g.tgenabled = 'A'
		WHERE c.relkind = 'r' AND n.nspname !~ '^(pg_|information_schema$|agenttx_capture$)'`, s.role).Scan(&done.Captured, &done.Skipped, &done.MayUndo)
	return done, err
}

// Remove takes out the schema, and with it the triggers.
func (d *Database) Remove(ctx context.Context) error {
	_, err := d.plain.Exec(ctx, dialect.Remove)
	return err
}
