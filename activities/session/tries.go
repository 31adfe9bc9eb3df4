package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/pause"
	"github.com/agenttx-go/agenttx/internal/steady"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	defaultTries = 3
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 5 * time.Second
	// maxRetryAfter is the longest that a service may ask a waiting caller to wait.
	maxRetryAfter = time.Minute
	// returnGrace is how long an action may take to notice that its time is up.
	returnGrace = 3 * time.Second
)

// errNoCaller means that the tool is the caller's and nobody holds the transaction.
var errNoCaller = errors.New("no caller holds the transaction")

// errResolved stops the tries of an undo or a delivery that a person has settled meanwhile.
var errResolved = errors.New("a person has settled it")

// tries is one execution of an action: a step's, an undo's or a delivery's.
type tries struct {
	tool     *tool
	action   tools.Action
	call     tools.Call
	progress *record.Progress
	// approved marks a held call, which its agent may no longer wait for.
	approved bool
	// limit is 0 for the tool's own.
	limit int
	// save stores the progress before each try. It is nil if repeating a try does no harm.
	save func() error
}

// over reports that no more tries are due.
func (t tries) over() bool {
	repeatable := t.tool.repeatable() || t.call.Phase != tools.PhaseDo
	switch tools.Outcome(t.progress.Outcome) {
	case tools.OK, tools.Refused:
		return true
	case tools.Unknown:
		if !repeatable {
			return true
		}
	}
	return int(t.progress.Counted) >= cmp.Or(t.limit, t.tool.Tries, defaultTries)
}

// try makes tries until one settles the matter or they run out. The caller
// stores the progress of the last one.
func (j *job) try(ctx context.Context, t tries) error {
	progress, save := t.progress, t.save
	if save == nil {
		save = func() error { return nil }
	}
	t.call.UndoKey = cmp.Or(t.call.UndoKey, undoKey(t.call.Key, 0))
	for progress.InFlight || !t.over() {
		run := rejoin(t)
		if !progress.InFlight {
			if t.tool.declared != nil {
				holder, err := j.callerFor(t.tool, t.approved || t.call.Phase == tools.PhaseUndo || t.call.Phase == tools.PhaseDo && t.tool.Kind == tools.Deferred)
				if holder == "" {
					return cmp.Or(err, errNoCaller)
				}
				progress.Holder = holder
			}
			if err := cmp.Or(ctx.Err(), j.life.Err()); err != nil {
				return err
			}
			run, progress.InFlight = t.action.Run, true
			progress.Begun++
			if err := save(); err != nil {
				return err
			}
		}
		t.call.ID = fmt.Sprintf("%s-%s-%d", derive(t.call.Transaction, t.call.Step, t.call.Key), t.call.Phase, progress.Begun)
		t.call.Holder, t.call.InDoubt = progress.Holder, t.call.InDoubt || progress.InDoubt
		if progress.Partial != "" {
			t.call.Partial = []byte(progress.Partial)
		}
		result := j.within(t.tool, run, t.call).For(t.call)
		if err := j.life.Err(); err != nil && result.Outcome != tools.OK {
			return err // as after a crash, the try stays in flight
		}
		if result.Outcome != tools.OK && result.Hint == nil {
			result.Hint = new(j.Explainer.ExplainCall(result.Error, t.call.Args))
		}
		j.note(progress, result, t.call.Phase == tools.PhaseBefore && t.tool.builtin)
		if t.over() || result.RetryAfter > maxRetryAfter {
			break
		}
		if err := save(); err != nil {
			return err
		}
		if !result.Interrupted {
			pause.For(ctx, max(result.RetryAfter, min(firstBackoff<<min(max(progress.Counted, 1)-1, 16), maxBackoff)))
		}
	}
	return nil
}

type runFunc = func(context.Context, tools.Call) tools.Result

// rejoin learns what it can of a try that was in flight when the node stopped.
func rejoin(t tries) runFunc {
	if rejoiner, ok := t.action.(tools.Rejoiner); ok {
		return rejoiner.Rejoin
	}
	return func(context.Context, tools.Call) tools.Result {
		result := tools.Refuse(hints.New(hints.ConnectionFailure, "", "", "The node stopped while this tool was running. Send the step again, unless the transaction waits for a person."))
		// A built-in tool's work stops with the node, and a crash is no fault of its own.
		result.Outcome, result.Unanswered, result.Interrupted = tools.Unknown, !t.tool.builtin, t.tool.builtin
		return result
	}
}

// within makes one try, and gives up on it if it ignores its deadline.
func (j *job) within(tool *tool, run runFunc, call tools.Call) tools.Result {
	timeout := cmp.Or(tool.Timeout, j.StepTimeout)
	ctx, cancel := context.WithTimeout(j.life, timeout)
	defer cancel()
	if tool.declared != nil {
		return run(ctx, call) // it only waits for the caller
	}
	done := make(chan tools.Result, 1)
	go func() { done <- guarded(ctx, run, call) }()
	select {
	case result := <-done:
		return result
	case <-ctx.Done():
	}
	select {
	case result := <-done:
		return result
	case <-time.After(returnGrace):
		result := tools.Refuse(hints.New(hints.Timeout, "", "", fmt.Sprintf("The tool did not answer within %s. Try again.", timeout)))
		result.Outcome, result.Unanswered = tools.Unknown, true
		return result
	}
}

// guarded turns a panic into an unknown outcome.
func guarded(ctx context.Context, run runFunc, call tools.Call) (result tools.Result) {
	defer func() {
		if cause := recover(); cause != nil {
			result = tools.Result{Outcome: tools.Unknown, Error: fmt.Sprintf("panic: %v", cause)}
		}
	}()
	return run(ctx, call)
}

// note records the end of a try. A built-in tool's earlier state is not held to the limit on results.
func (j *job) note(progress *record.Progress, result tools.Result, anySize bool) {
	progress.InFlight, progress.Outcome, progress.Failure = false, string(result.Outcome), nil
	progress.NotBeforeUnixMilli = 0
	if result.RetryAfter > 0 {
		progress.NotBeforeUnixMilli = steady.Now().Add(min(result.RetryAfter, time.Hour)).UnixMilli()
	}
	if !result.Interrupted {
		progress.Counted++
	}
	if result.Outcome == tools.Unknown {
		progress.InDoubt = true
		progress.Unanswered = progress.Unanswered || result.Unanswered
	}
	if result.Settles {
		progress.InDoubt, progress.Unanswered = false, false
	}
	if rows := result.Rows; rows != nil {
		progress.Rows = &record.Rows{Key: rows.Key, Count: uint32(rows.Count), Digest: rows.Digest}
	}
	if result.Outcome != tools.OK {
		progress.Partial = cmp.Or(string(result.Partial), progress.Partial)
		progress.Failure = j.explain(result)
		return
	}
	progress.InDoubt, progress.Unanswered = false, false
	progress.Headers, progress.Accepted, progress.Absent = string(result.Headers), result.Accepted, result.Absent
	if len(result.Output) == 0 {
		result.Output = []byte("{}")
	}
	output, err := jsonval.Compact(result.Output)
	if result.TooLarge || len(result.Output) > tools.MaxResultBytes && !anySize || err != nil {
		if result.Hint == nil {
			result = tooLarge()
		}
		progress.Failure = j.explain(tools.Refuse(*result.Hint))
		return
	}
	progress.Output = strings.ToValidUTF8(string(output), "\uFFFD")
}

func tooLarge() tools.Result {
	return tools.Refuse(hints.New(hints.InvalidValue, "", "",
		fmt.Sprintf("The tool's result is over %d MiB or is not JSON, and cannot be kept. Ask it for less.", tools.MaxResultBytes>>20)))
}

// explain turns a failed try into what is stored and shown of it.
func (j *job) explain(result tools.Result) *agenttxv1.Failure {
	const maxStoredBytes = 16 << 10
	if result.Hint == nil {
		result.Hint = new(j.Explainer.Explain(result.Error))
	}
	failure := &agenttxv1.Failure{
		Hint:        clip(result.Hint.Text, maxStoredBytes),
		Category:    string(result.Hint.Category),
		Key:         clip(result.Hint.Key, maxStoredBytes),
		Value:       clip(result.Hint.Value, maxStoredBytes),
		Interrupted: result.Interrupted,
	}
	failure.Error = failure.Hint
	if result.Error != result.Hint.Text {
		failure.Error = clip(hints.Mask(result.Error), maxStoredBytes)
	}
	return failure
}

// clip keeps both ends of a long text, since an error's cause may be at either, as valid UTF-8.
func clip(text string, maxBytes int) string {
	if len(text) > maxBytes {
		text = text[:maxBytes/2] + " … " + text[len(text)-maxBytes/2:]
	}
	return strings.ToValidUTF8(text, "")
}
