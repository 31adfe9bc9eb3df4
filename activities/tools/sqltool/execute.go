package sqltool

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/pause"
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
	defer tx.Close()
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

	captured, trial, err := d.capture(tx, call, statement)
	if err != nil {
		return failed(err)
	}
	set := trial.Set
	count := max(set.Count(), captured.Affected)
	switch {
	case call.Seen != "" && !set.Matches(call.Seen):
		return failed(rows.Refuse(hints.Conflict, "", "It was rolled back: it now changes other rows, or other values, than those in the diff that was approved. Replace it with the same call to get a new diff."))
	case call.Seen == "" && call.Approved && count > d.MaxRows:
		return failed(rows.Refuse(hints.Conflict, "", "It was rolled back: it changes %d rows, which were not in the diff that was approved.", count))
	case call.Preview || call.Seen == "" && count > d.MaxRows:
		tx.Close()
		return d.hold(ctx, call, statement, trial, count)
	}
	if err := d.claims.take(call.Transaction, key, set, d.Node.Standing); err != nil {
		return failed(err)
	}
	step = stored{state: done, output: string(captured.Output.JSON("rows_changed", strconv.Itoa(count)))}
	if err = d.save(tx, key, step, set); err == nil {
		err = tx.Commit()
		if _, answered := errors.AsType[*rows.Error](err); err != nil && !answered {
			return tools.Result{Outcome: tools.Unknown, Error: err.Error()}
		}
	}
	if err != nil {
		d.claims.release(key)
		return failed(err)
	}
	return resultOf(key, step, set)
}

// hold tries a statement out once more, and stores the rows of its first trial.
func (d *Database) hold(ctx context.Context, call tools.Call, statement rows.Statement, trial rows.Trial, count int) tools.Result {
	key, set := keyOf(call), trial.Set
	claimed := func(work func(rows.Tx) error) error {
		tx, err := d.Engine.Begin(ctx, false)
		if err != nil {
			return err
		}
		defer tx.Close()
		if _, _, err := d.claim(tx, key, call.Transaction, open); err != nil {
			return err
		}
		return work(tx)
	}
	var again, later rows.Trial
	err := claimed(func(tx rows.Tx) (err error) { _, again, err = d.capture(tx, call, statement); return err })
	// Others may write during the wait, so this trial counts only for times.
	if deadline, _ := ctx.Deadline(); err == nil && time.Until(deadline) > 2*time.Second && set.Times() != nil {
		pause.For(ctx, time.Second)
		err = claimed(func(tx rows.Tx) (err error) { _, later, err = d.capture(tx, call, statement); return err })
	}
	step := stored{state: held, output: string(jsonval.Object("count", strconv.Itoa(count), "digest", jsonval.Quote(trial.Digest(again, later.Set))))}
	if err == nil {
		err = claimed(func(tx rows.Tx) error {
			if err := d.save(tx, key, step, set); err != nil {
				return err
			}
			return tx.Commit()
		})
	}
	if err != nil {
		return failed(err)
	}
	return resultOf(key, step, set)
}

// capture runs the statement, after the held ones that will run before it.
func (d *Database) capture(tx rows.Tx, call tools.Call, statement rows.Statement) (_ *rows.Captured, trial rows.Trial, err error) {
	for _, earlier := range call.Earlier {
		statement, _ := d.statements[earlier.Tool](earlier) // it has passed before
		captured, err := tx.Capture(statement)
		if err != nil {
			if refusal, ok := errors.AsType[*rows.Error](err); ok && !refusal.Passing {
				err = rows.Refuse(hints.Conflict, "", "The held step %d must run before this one, and now fails. Replace or undo it. %s", earlier.Step, refusal.Text)
			}
			return nil, trial, err
		}
		for table, writes := range captured.Writes {
			trial.Earlier = append(trial.Earlier, &rows.Changed{Table: table.Name, Columns: table.Columns, Changes: writes})
		}
	}
	captured, err := tx.Capture(statement)
	if err != nil {
		return nil, trial, err
	}
	trial.Numbered = captured.Numbered
	trial.Set, err = rows.Keep(tx, captured)
	return captured, trial, err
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
	return resultOf(key, step, set)
}

func resultOf(key string, step stored, set rows.Set) tools.Result {
	result := tools.Done([]byte(step.output))
	result.Rows = &tools.Rows{Key: key, Count: set.Count()}
	if trial := jsonval.Parse(step.output); step.state == held {
		result.Output, result.Rows.Digest = jsonval.Object("held", "true", "would_change_rows", trial.Get("count").Raw()), trial.Get("digest").Text()
	}
	return result
}
