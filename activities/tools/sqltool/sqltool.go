// Package sqltool makes tools of a user's database. A statement is one of the database's
// transactions, which also stores each row that it changed, so that it can be undone. See docs/sql.md.
package sqltool

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/postgres"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/sqlite"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// DefaultMaxRows is how many rows a statement may change without a person.
const DefaultMaxRows = 1000

// Config is a database as a tools file gives it.
type Config struct {
	Name, Description, URL string
	// Dir is where a relative path starts.
	Dir                string
	MaxRows            int
	ReadOnly, Approval bool
	Timeout            time.Duration
	Secrets            *remote.Secrets
	Node               Node
}

// Node is what a database needs to know of the node.
type Node struct {
	// Store tells this node's steps from those of others.
	Store    string
	Standing func(transaction string) Standing
}

// Standing is how far a transaction is.
type Standing int

// The standings.
const (
	// Working means that its rows are its own.
	Working Standing = iota
	// Idle means that it is open, and yields them.
	Idle
	Ended
	// Forgotten means that it can no longer be undone or reverted.
	Forgotten
)

// Database is a tools.Database.
type Database struct {
	Config
	Engine rows.Engine
	// statements has, by tool, how a call becomes a statement.
	statements map[string]statementOf
	claims     claims
	shown      atomic.Pointer[shownRows]
}

type statementOf func(tools.Call) (rows.Statement, *tools.Result)

// New connects to nothing yet. Its error never has the URL.
func New(config Config) (*Database, error) {
	d := &Database{Config: config, statements: map[string]statementOf{}}
	switch scheme, rest, _ := strings.Cut(config.URL, ":"); strings.ToLower(scheme) {
	case "postgres", "postgresql":
		engine, err := postgres.New(config.Name, "postgres:"+rest)
		if err != nil {
			return nil, err
		}
		d.Engine = engine
	case "sqlite":
		// Programs disagree on whether three slashes start a relative path.
		if rest == "" || rest == ":memory:" || strings.HasPrefix(rest, "//") {
			return nil, errors.New("write sqlite: and then a file's path, as in sqlite:shop.db or sqlite:/srv/shop.db")
		} else if !filepath.IsAbs(rest) {
			rest = filepath.Join(config.Dir, rest)
		}
		path, err := filepath.Abs(rest)
		d.Engine = sqlite.New(path)
		return d, err
	default:
		return nil, errors.New("it must be postgres://… or sqlite:PATH")
	}
	return d, nil
}

// Name is that in the tools file.
func (d *Database) Name() string { return d.Config.Name }

// Tools are schema, query and, unless the database is read-only, execute.
func (d *Database) Tools() []*tools.Tool {
	dialect := d.Engine.Dialect()
	about := fmt.Sprintf("the %s database %s", dialect.Name, d.Name())
	tool := func(suffix, schema, format string, args ...any) *tools.Tool {
		compiled, _ := tools.NewSchema([]byte(schema)) // they are fixed
		description := strings.TrimSpace(fmt.Sprintf(format, args...) + " " + d.Description)
		return &tools.Tool{Name: d.Name() + suffix, Description: description, Schema: compiled, NoReferencesIn: "sql"}
	}
	const takesSQL = `{"type":"object","required":["sql"],"additionalProperties":false,"properties":{
		"sql":{"type":"string","minLength":1,"description":"One statement, with $1, $2 and so on in place of values."},
		"params":{"type":"array","items":{"type":["string","number","boolean","null","array","object"]},"description":"Those values, in order."}}}`

	schema := tool(".schema", `{"type":"object","additionalProperties":false,"properties":{"table":{"type":"string","description":"Only this one."}}}`,
		"Lists the tables and views of %s, with their columns and keys.", about)
	d.attach(schema, true, func(call tools.Call) (rows.Statement, *tools.Result) {
		return rows.Statement{SQL: dialect.Schema, Params: []*jsonval.Value{jsonval.Parse(call.Args).Get("table")}}, nil
	})
	query := tool(".query", takesSQL, "Runs one SELECT on %s, and returns up to %d rows.", about, rows.MaxOutputRows)
	d.attach(query, true, d.given(true))
	if d.ReadOnly {
		return []*tools.Tool{schema, query}
	}
	waits := fmt.Sprintf("One that changes more than %d rows waits for a person.", d.MaxRows)
	if d.Approval {
		waits = "It waits for a person."
	}
	execute := tool(".execute", takesSQL, "Runs one INSERT, UPDATE or DELETE on %s, which can be undone. Use RETURNING to get ids. %s", about, waits)
	d.attach(execute, false, d.given(false))
	return []*tools.Tool{schema, query, execute}
}

func (d *Database) attach(tool *tools.Tool, reads bool, statement statementOf) {
	d.statements[tool.Name] = statement
	if tool.OnFailure == "" {
		tool.OnFailure = "report"
	}
	if tool.Timeout == 0 {
		tool.Timeout = d.Timeout
	}
	if reads {
		tool.Kind, tool.Do = tools.ReadOnly, d.Secrets.Guard(d.query)
		return
	}
	tool.Kind, tool.Idempotent, tool.Database = tools.Reversible, true, d
	tool.Do, tool.Undo = execution{d}, d.Secrets.Guard(d.undo)
	// No file's path has a NUL.
	tool.Lane = func(tools.Call) string { return "\x00" + d.Name() }
	if d.Approval {
		tool.Approval = tools.Always
	}
}

// given takes the statement from the call's arguments.
func (d *Database) given(reads bool) statementOf {
	return func(call tools.Call) (statement rows.Statement, refusal *tools.Result) {
		args := jsonval.Parse(call.Args)
		statement.SQL = args.Get("sql").Text()
		for _, param := range args.Get("params").Members() {
			statement.Params = append(statement.Params, param.Value)
		}
		if err := d.check(statement.SQL, reads); err != nil {
			return statement, new(failed(err))
		}
		return statement, d.checkLists(statement)
	}
}

var (
	inOneParam   = lazy.Regexp(`(?i)\bin\s*\(\s*(?:\?\d*|[$:@]\w+)\s*\)`)
	setsSequence = lazy.Regexp(`(?i)\bsetval"?\s*\(`)
)

// checkLists refuses NOT IN ($1) with a list, which would be compared as one text and so match every row.
func (d *Database) checkLists(statement rows.Statement) *tools.Result {
	if !slices.ContainsFunc(statement.Params, (*jsonval.Value).IsList) || !inOneParam().MatchString(statement.SQL) {
		return nil
	}
	return new(failed(rows.Refuse(hints.InvalidValue, "sql", "Nothing was run: IN ($1) takes one value, not a list. Write %s.", d.Engine.Dialect().InList)))
}

// Fix makes a tool of one statement. Each of params is a JSON value that may have templates.
func (d *Database) Fix(tool *tools.Tool, reads bool, sql string, params []*jsonval.Value) error {
	d.attach(tool, reads, func(call tools.Call) (statement rows.Statement, refusal *tools.Result) {
		statement.SQL = sql
		scope := remote.NewScope(call, d.Secrets)
		for _, param := range params {
			resolved, err := scope.Payload([]byte(param.Raw()))
			if err != nil {
				return statement, new(scope.Unsent(err))
			}
			statement.Params = append(statement.Params, jsonval.Parse(resolved))
		}
		return statement, d.checkLists(statement)
	})
	return d.check(sql, reads)
}

// check refuses a statement by its first word, before the database sees it.
func (d *Database) check(sql string, reads bool) error {
	verb, _ := d.Engine.Dialect().Verb(sql)
	is := func(verbs string) bool { return slices.Contains(strings.Fields(verbs), verb) }
	refuse := func(format string, args ...any) error { return rows.Refuse(hints.InvalidValue, "sql", format, args...) }
	switch writes := is("INSERT UPDATE DELETE MERGE REPLACE CALL"); {
	case strings.ContainsRune(sql, 0):
		return refuse("The sql has a NUL character. Send such a value in params.")
	case setsSequence().MatchString(sql):
		return refuse("setval cannot be undone, and was not run. Ask a person.")
	case is("SELECT WITH VALUES TABLE"), reads && is("EXPLAIN SHOW"), writes && !reads:
		return nil
	case writes:
		return refuse("%s", rows.OnlyReads)
	case is("EXPLAIN SHOW"):
		return refuse("%s only reads. Send it to %s.query.", verb, d.Name())
	case is("TRUNCATE"):
		return refuse("TRUNCATE cannot be undone, and was not run. Use DELETE.")
	case is("BEGIN START COMMIT END ROLLBACK ABORT SAVEPOINT RELEASE PREPARE"):
		return refuse("%s was not run: each statement is a database transaction of its own. Send the statements as steps, and commit or roll back this transaction.", verb)
	case is("CREATE ALTER DROP GRANT REVOKE COMMENT REINDEX REFRESH"):
		return refuse("%s changes the schema, which cannot be undone, and was not run. Ask a person.", verb)
	case is("PRAGMA"):
		return refuse("PRAGMA was not run. Use %s.schema, or read one as a table, such as pragma_table_info('orders').", d.Name())
	}
	return refuse("Nothing was run: a statement starts with SELECT, INSERT, UPDATE, DELETE or WITH, and this one with '%.32s'.", verb)
}

func (d *Database) query(ctx context.Context, call tools.Call) tools.Result {
	statement, refusal := d.statements[call.Tool](call)
	if refusal != nil {
		return *refusal
	}
	output, err := d.Engine.Query(ctx, statement)
	if err != nil {
		return failed(err)
	}
	if table := jsonval.Parse(call.Args).Get("table"); call.Tool == d.Name()+".schema" && table != nil && output.IsEmpty() {
		return tools.Refuse(hints.New(hints.MissingSchemaObject, "table", table.Text(), "There is no such table. Leave 'table' out to list them all."))
	}
	return tools.Done(output.JSON())
}

// failed is the result of a try that has committed nothing.
func failed(err error) tools.Result {
	refusal, answered := errors.AsType[*rows.Error](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return tools.Refuse(hints.New(hints.Timeout, "", "", "The database did not finish in time, and nothing was changed. It may be waiting for a lock: try again, or with fewer rows."))
	case answered && !refusal.Passing:
		return tools.Result{Outcome: tools.Refused, Error: refusal.Text, Hint: refusal.Hint}
	}
	return tools.Result{Outcome: tools.Retry, Error: err.Error()}
}
