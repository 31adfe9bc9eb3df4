package rows

import (
	"context"
	"fmt"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// MaxCapturedBytes is the size of all that one statement may change, before and after.
const MaxCapturedBytes = 256 << 20

// Engine is a database. Its methods, and those of its transactions, stop when their context ends.
type Engine interface {
	Dialect() Dialect
	// Query runs a statement so that the database refuses any write.
	Query(context.Context, Statement) (*Output, error)
	// Read selects from the table of steps. If there is none, it finds nothing.
	Read(ctx context.Context, sql string, args ...any) ([][]string, error)
	// Begin starts a transaction. In one for an undo, no trigger, rule or foreign key acts.
	Begin(ctx context.Context, undo bool) (Tx, error)
	// Remove runs Dialect.Remove.
	Remove(context.Context) error
	Close()
}

// Dialect is what differs in the SQL of engines.
type Dialect struct {
	// Name is for models, and Steps is the table of steps.
	Name, Steps string
	// Schema selects "name" and "definition" of each table and view, or of the one that $1 names.
	Schema string
	// InList is how to ask whether a value is in the list $1.
	InList string
	// Remove takes out all that agenttx has put into the database.
	Remove string
	// NestsComments means that /* counts inside a comment.
	NestsComments bool
}

// Statement is one that an agent or a tools file has written.
type Statement struct {
	SQL    string
	Params []*jsonval.Value
}

// Tx is a transaction of the database.
type Tx interface {
	// Exec runs a statement on the table of steps. Its arguments are strings, []byte and int64, and it returns only text and bytes.
	Exec(sql string, args ...any) ([][]string, error)
	// Capture runs a statement, and fails unless it has seen all that the statement changed.
	Capture(Statement) (*Captured, error)
	// Table is nil if there is none of that name.
	Table(name string) (*Table, error)
	// Find locks and yields at least the rows that have a sought row's values in the columns `by`.
	// isKey means that those are unique. Sought rows may lack the table's last columns.
	Find(table *Table, by []int, isKey bool, sought [][]Value, yield func(Placed)) error
	// Write deletes, updates and inserts, in that order. Rows that collide give an Error with Duplicate set.
	Write(*Table, *Writes) error
	// Has reports whether a side has a row with each of some values, which are from columns like `from`. It locks a parent.
	Has(side Side, from []Column, values [][]Value) ([]bool, error)
	Commit() error
	// Close rolls back what is not committed. It may be called again.
	Close()
}

// Captured is what a statement has done.
type Captured struct {
	Output *Output
	// Affected is the database's own count, which leaves out cascades.
	Affected int
	// Writes are in any order, and may have a row several times.
	Writes map[*Table][]Change
	// Numbered has the tables whose new rows got the next keys, which a second trial would get too.
	Numbered map[string]bool
}

// Placed is a row, and where the engine finds it again within the transaction.
type Placed struct {
	Place  Row
	Values []Value
}

// Writes is what an undo does to one table.
type Writes struct {
	Delete []Placed
	// Update sets the columns Set.
	Update []Placed
	Set    []int
	// Insert has rows of one length. The columns after that get their defaults.
	Insert [][][]Value
}

// Table is a table as it is now.
type Table struct {
	// Name is as Tx.Table takes it, and Label for people.
	Name, Label string
	// Whole is equal for the partitions of one table.
	Whole   string
	Columns []Column
	// Key is the places of the columns that tell rows apart, if there are such.
	Key []int
	// Parents are the foreign keys that start at it, and Children those that end at it.
	Parents, Children []Link
	// Lacks are the privileges on it that the node does not have.
	Lacks []string
	// Filtered means that row security may hide rows.
	Filtered bool
	// Detail is the engine's own.
	Detail any
}

// Column is stored with the rows, so its fields keep their names.
type Column struct {
	Name, Type string
	Kind       Kind
	// Derived is computed by the database, and Fixed cannot be set by an update.
	Derived, Fixed bool
	// Hidden is SQLite's rowid where no column names it. It comes back if it is free.
	Hidden bool
	// Stamp is a time that a trigger keeps, and Touched one whose trigger fires on each update of the row.
	Stamp, Touched bool
	// Default is the text that old rows got when it was added, unless that is not known.
	Default string
}

// Link is a foreign key.
type Link struct {
	Name          string
	Child, Parent Side
	// Unchecked means that a row may already lack its parent.
	Unchecked bool
}

// Side is one end of a foreign key.
type Side struct {
	// From is the table as a statement names it.
	From, Label string
	Columns     []string
	// Collations are the parent's, where an engine needs to be told them.
	Collations []string
	// Untyped means that it may hold a parent's number as text, or the reverse.
	Untyped bool
	// Unreadable means that the node cannot see the rows that it must, and Lock that it may and should lock them.
	Unreadable, Lock bool
}

// Error is an answer after which nothing has been committed. Any other error may be a lost connection.
type Error struct {
	Text string
	// Hint, if set, is used instead of one made from Text.
	Hint *hints.Hint
	// Passing means that another try may work.
	Passing   bool
	Duplicate bool
}

func (e *Error) Error() string { return e.Text }

// Refuse is an error whose cause is known.
func Refuse(category hints.Category, key, format string, args ...any) *Error {
	text := fmt.Sprintf(format, args...)
	return &Error{Text: text, Hint: new(hints.New(category, key, "", text))}
}

// Uncaptured refuses a statement whose change of a table could not be undone.
func Uncaptured(table, why string) *Error {
	return Refuse(hints.PermissionDenied, "", "The statement was rolled back, since it changed %.48s without capture: %s.", table, why)
}

// The refusals that every engine has.
var (
	ErrSeveral  = Refuse(hints.InvalidValue, "sql", "The sql has several statements, and none was run. Send each as a step of its own.")
	ErrTooLarge = Refuse(hints.InvalidValue, "", "The statement was rolled back, since its rows are over %d MiB before and after. Change them in parts.", MaxCapturedBytes>>20)
)

// CheckParams refuses a statement that has another number of values than it takes.
func (s Statement) CheckParams(takes int) error {
	if len(s.Params) != takes {
		return Refuse(hints.InvalidValue, "params", "The statement takes %d params, and %d were given. Write them as $1, $2 and so on, outside quotes.", takes, len(s.Params))
	}
	return nil
}

// OnlyReads is the advice for a write that was sent as a query.
const OnlyReads = "A query only reads, and this one would write. Send it to the database's execute tool, if it has one."
