package sqltool

import (
	"context"
	"errors"
	"strconv"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// execution is the Do of a statement that writes.
type execution struct{ *Database }

func (e execution) Run(ctx context.Context, call tools.Call) tools.Result {
	return e.Secrets.Clean(e.try(ctx, call, true))
}

// Rejoin asks the database how the try ended.
func (e execution) Rejoin(ctx context.Context, call tools.Call) tools.Result {
	result := e.Secrets.Clean(e.try(ctx, call, false))
	if result.Outcome != tools.OK && !result.Settles {
		result.Outcome = tools.Unknown
	}
	return result
}

func (d *Database) try(ctx context.Context, call tools.Call, start bool) (result tools.Result) {
	statement, refusal := d.statements[call.Tool](call)
	if refusal != nil {
		refusal.Settles = true
		return *refusal
	} else if err := d.claims.load(ctx, d); err != nil {
		return failed(err)
	}
	tx, err := d.Engine.Begin(ctx, false)
	if err != nil {
		return failed(err)
	}
	defer func() { tx.Close() }()
	key := keyOf(call)
	step, isNew, err := d.claim(tx, key, call.Transaction, open)
	if err != nil {
		return failed(err)
	}
	// From here on it is known what any earlier try has done.
	defer func() { result.Settles = result.Outcome != tools.Unknown }()
	if !isNew {
		return d.repeat(key, step)
	} else if !start {
		return tools.Result{Outcome: tools.Retry, Interrupted: true, Error: "the node stopped before the statement was committed"}
	}

	captured, set, err := d.capture(tx, call, statement)
	if err != nil {
		return failed(err)
	}
	count := max(set.Count(), captured.Affected)
	output := captured.Output.JSON("rows_changed", strconv.Itoa(count))
	state := done
	switch {
	case call.Seen != "" && call.Seen != set.Digest():
		return failed(rows.Refuse(hints.Conflict, "", "It was rolled back: it now changes other rows, or other values, than those in the diff that was approved."))
	case call.Seen == "" && call.Approved && count > d.MaxRows:
		return failed(rows.Refuse(hints.Conflict, "", "It was rolled back: it changes %d rows, which were not in the diff that was approved.", count))
	case call.Preview || call.Seen == "" && count > d.MaxRows:
		tx.Close()
		state, output = held, jsonval.Object("held", "true", "would_change_rows", strconv.Itoa(count))
		again, err := d.Engine.Begin(ctx, false)
		if err != nil {
			return failed(err)
		}
		tx = again
		if _, _, err := d.claim(tx, key, call.Transaction, open); err != nil {
			return failed(err)
		}
	default:
		if err := d.claims.take(call.Transaction, key, set, d.Node.Standing); err != nil {
			return failed(err)
		}
	}

	if err = d.save(tx, key, state, output, set); err == nil {
		err = tx.Commit()
		if _, answered := errors.AsType[*rows.Error](err); err != nil && !answered && state == done {
			return tools.Result{Outcome: tools.Unknown, Error: err.Error()}
		}
	}
	if err != nil {
		d.claims.release(key)
		return failed(err)
	}
	return d.resultOf(key, state, output, set)
}

// capture runs the statement, after the held ones that will run before it.
func (d *Database) capture(tx rows.Tx, call tools.Call, statement rows.Statement) (*rows.Captured, rows.Set, error) {
	for _, earlier := range call.Earlier {
		statement, _ := d.statements[earlier.Tool](earlier) // it has passed before
		if _, err := tx.Capture(statement); err != nil {
			if refusal, ok := errors.AsType[*rows.Error](err); ok && !refusal.Passing {
				err = rows.Refuse(hints.Conflict, "", "The held step %d must run before this one, and now fails. Replace or undo it. %s", earlier.Step, refusal.Text)
			}
			return nil, nil, err
		}
	}
	captured, err := tx.Capture(statement)
	if err != nil {
		return nil, nil, err
	}
	set, err := rows.Keep(tx, captured)
	return captured, set, err
}

// repeat answers as the try that was committed did.
func (d *Database) repeat(key string, step stored) tools.Result {
	if step.state == void {
		return tools.Refuse(hints.New(hints.Conflict, "", "", "This try of the statement has been undone. Send it again."))
	}
	set, err := rows.Decode(step.changes)
	if err != nil {
		return tools.Result{Outcome: tools.Unknown, Error: err.Error()}
	}
	return d.resultOf(key, step.state, []byte(step.output), set)
}

func (d *Database) resultOf(key, state string, output []byte, set rows.Set) tools.Result {
	result := tools.Done(output)
	result.Rows = &tools.Rows{Key: key, Count: set.Count()}
	if state == held {
		result.Rows.Digest = set.Digest()
	}
	return result
}
