package client

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/agenttx-go/agenttx/internal/terminal"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

var (
	// ErrRolledBack says that a saga, or a transaction that awaited approval, was undone. It never runs again.
	ErrRolledBack = errors.New("rolled back")
	// ErrSuspended says that a saga stopped and is still open. Run resumes it.
	ErrSuspended = errors.New("suspended")
	// ErrChanged says that the code does not match the steps of an earlier run.
	ErrChanged = errors.New("the code has changed")
	// ErrEnded says that [Client.Open] was given the id of a transaction that has been committed or undone.
	ErrEnded = errors.New("the transaction has ended")
	// ErrHoldLost says that this process may no longer run the transaction's functions.
	ErrHoldLost = errors.New("the hold on the transaction was lost")
)

// StepError is the failure of a step. It does not wrap a function's own error,
// as a resumed saga has only the text of that.
type StepError struct {
	// Step is the name of a saga's step, or else of the tool.
	Step string
	// Text is the tool's own error, with secrets masked.
	Text string
	// Hint is one line on what to do.
	Hint string
	// Category is the kind of failure, such as "missing_record".
	Category string
	// Reply is the node's whole answer, with the cause and any offer. It has only
	// a Message if a model's call was not run, and is nil in a saga.
	Reply *pb.ExecuteStepResponse
}

func (e *StepError) Error() string { return fmt.Sprintf("step %q failed: %s", e.Step, e.Text) }

// BusyError says that another process held a transaction for as long as this one would wait.
type BusyError struct {
	TransactionID string
	Waited        time.Duration
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("transaction %q is busy: another caller still held it after %v", e.TransactionID, e.Waited)
}

// ConflictError says that a commit found that what a step used has changed
// since. Nothing was committed or undone, and the transaction is still open.
type ConflictError struct {
	TransactionID string
	// StaleStep is the step to send again, with [Replaces].
	StaleStep uint32
	// Message is the node's account, which is fit to give a model.
	Message string
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("transaction %q met a conflict: %s", e.TransactionID, e.Message)
}

// ResidueError says that something may remain that should not: a call that is
// in doubt or cannot be undone, or an undo that failed.
type ResidueError struct {
	TransactionID string
	Residue       []*pb.Residue
}

func (e *ResidueError) Error() string {
	var problems []string
	advice := "resume it to try the undo again, or undo it by hand and"
	for _, r := range e.Residue {
		state := "is not undone"
		if r.NeedsPerson {
			state, advice = "is in doubt", "check what happened, undo it by hand, and"
		}
		subject := "the transaction"
		if r.StepId != 0 {
			subject = fmt.Sprintf("step %d (%q)", r.StepId, r.ToolName)
		}
		problems = append(problems, fmt.Sprintf("%s %s: %q", subject, state, r.Problem))
	}
	return fmt.Sprintf("%s; %s run `agenttx resolve %s`", strings.Join(problems, "; "), advice, terminal.Argument(e.TransactionID, "ID"))
}

// Refused marks a function's error: nothing happened, and another try would not help.
//
// The node judges an unmarked error by its type, causes and status, and then by its
// text. A timeout, a lost connection, an HTTP 5xx or an unreadable answer is unknown.
func Refused(err error) error { return mark(err, pb.CallOutcome_CALL_OUTCOME_REFUSED) }

// Retry marks a function's error: nothing happened, and another try may help.
func Retry(err error) error { return mark(err, pb.CallOutcome_CALL_OUTCOME_RETRY) }

// Unknown marks a function's error: the effect may have happened.
func Unknown(err error) error { return mark(err, pb.CallOutcome_CALL_OUTCOME_UNKNOWN) }

type marked struct {
	error
	outcome pb.CallOutcome
}

func (m marked) Unwrap() error { return m.error }

func mark(err error, outcome pb.CallOutcome) error {
	if err == nil {
		return nil
	}
	return marked{err, outcome}
}
