package embedded

import (
	"context"
	"database/sql/driver"
	"errors"

	"modernc.org/sqlite"
)

// maxStatements is well above the number that Temporal's own code has. Searches add their own.
const maxStatements = 256

// connector opens connections that parse each statement once. Parsing takes
// SQLite longer than running most of Temporal's statements.
type connector string

func (connector) Driver() driver.Driver { return &sqlite.Driver{} }

func (dsn connector) Connect(context.Context) (driver.Conn, error) {
	conn, err := dsn.Driver().Open(string(dsn))
	if err != nil {
		return nil, err
	}
	return &preparing{conn.(sqliteConn), map[string]statement{}}, nil
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// preparing keeps its statements. Temporal reads all of a query's rows before
// it sends the next, so none is in use twice.
type preparing struct {
	sqliteConn
	statements map[string]statement
}

func (c *preparing) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	prepared, err := c.prepared(query)
	if err != nil {
		return nil, err
	}
	return prepared.ExecContext(ctx, args)
}

func (c *preparing) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	prepared, err := c.prepared(query)
	if err != nil {
		return nil, err
	}
	return prepared.QueryContext(ctx, args)
}

func (c *preparing) Close() error { return errors.Join(c.forget(), c.sqliteConn.Close()) }

func (c *preparing) prepared(query string) (statement, error) {
	if known := c.statements[query]; known != nil {
		return known, nil
	}
	if len(c.statements) == maxStatements {
		if err := c.forget(); err != nil {
			return nil, err
		}
	}
	prepared, err := c.Prepare(query)
	if err != nil {
		return nil, err
	}
	c.statements[query] = prepared.(statement)
	return c.statements[query], nil
}

func (c *preparing) forget() (err error) {
	for _, prepared := range c.statements {
		err = errors.Join(err, prepared.Close())
	}
	clear(c.statements)
	return err
}
