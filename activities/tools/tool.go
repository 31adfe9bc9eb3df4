// Package tools defines the one interface that every kind of tool stands
// behind. Each kind lives in a package below this one.
package tools

import (
	"context"
	"encoding/json"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
)

// MaxResultBytes is the size of the largest tool result.
const MaxResultBytes = 8 << 20

// Kind says what taking a step back means for a tool.
type Kind string

// The kinds of tool.
const (
	// ReadOnly has nothing to undo and is safe to repeat.
	ReadOnly Kind = "read_only"
	// Reversible has an undo, which may run more than once.
	Reversible Kind = "reversible"
	// Deferred is only staged by its step, and runs after commit.
	Deferred Kind = "deferred"
	// Irreversible runs at once and cannot be undone.
	Irreversible Kind = "irreversible"
	// Private touches only Call.Data, which goes back with the transaction.
	Private Kind = "private"
)

// Tool is something that a step can call. The node, not the tool, records
// intents, counts tries, backs off and decides when to undo.
type Tool struct {
	Name        string
	Description string
	Kind        Kind
	// Schema, if set, is checked against the resolved arguments before anything runs.
	Schema *Schema
	// Idempotent promises that tries with the same Call.Key act once.
	Idempotent bool
	// Timeout bounds one try, and Tries their number. Zero means the node's default.
	Timeout time.Duration
	Tries   int
	// OnFailure is "rewind", "report", or empty to follow the policy.
	OnFailure string
	// Locks name what a call must have to itself, such as "order:${args.order_id}". Its transaction keeps them until it ends.
	Locks []string
	// Approval, if set, holds each call whose arguments match it until a person approves the commit. See Always.
	Approval *Schema
	// MaxArgumentBytes, if set, lowers the limit on resolved arguments.
	MaxArgumentBytes int
	// NoReferencesIn names an argument that is code, into which no step's output may be put.
	NoReferencesIn string
	// Database, if set, has the rows that each call changes.
	Database Database

	// Before, if set, runs once, and its output is stored before the first try of Do.
	Before Action
	Do     Action
	Undo   Action
	// UndoNeedsResult means that a try with an unknown outcome cannot be undone.
	UndoNeedsResult bool
	// UndoByKey means that Undo finds the call by Call.Key, so that repeating
	// it cannot harm a later step.
	UndoByKey bool
	// UndoSendsKey means that the service may answer a repeat of Call.UndoKey without acting.
	UndoSendsKey bool
	// Restores are the paths, in the output of Before, whose values Undo writes back.
	// The node reads them again after Do and before Undo, so that Undo erases nobody's later change.
	Restores [][]string
	// Lane names what a call overwrites. Undos in one lane run strictly newest
	// first. If nil, a tool with a Before is one lane and others have none.
	Lane func(Call) string
}

// Action makes one try. It never retries, and it returns when ctx ends.
type Action interface {
	Run(ctx context.Context, call Call) Result
}

// ActionFunc makes a function an Action.
type ActionFunc func(ctx context.Context, call Call) Result

// Run calls f.
func (f ActionFunc) Run(ctx context.Context, call Call) Result { return f(ctx, call) }

// Rejoiner is an Action whose tries outlive the node's process.
type Rejoiner interface {
	// Rejoin waits for a try that began before the node restarted. It starts
	// nothing, and answers Unknown if it cannot learn how the try ended.
	Rejoin(ctx context.Context, call Call) Result
}

// Checker is an Action that can tell, without acting, that a call cannot work.
// The node asks when the call is staged, while the agent can still correct it.
type Checker interface {
	// Check returns nil for a call that may work.
	Check(call Call) *hints.Hint
}

// Phase says which of a tool's actions a call is for.
type Phase string

// The phases.
const (
	PhaseBefore Phase = "before"
	PhaseDo     Phase = "do"
	PhaseUndo   Phase = "undo"
)

// Call is the input of one try.
type Call struct {
	Transaction string
	Step        uint32
	Tool        string
	Phase       Phase
	// ID is unique to this try, and the same when the try is rejoined.
	ID string
	// Key is the same for every try of one execution. So is UndoKey for its undo,
	// until that has been refused or, if it finds the call by Key, must run anew.
	Key, UndoKey string
	// InDoubt means that an earlier try of this action may have worked, or may still be running.
	InDoubt bool
	// Partial is the latest Result.Partial of an earlier try of this action, or nil.
	Partial json.RawMessage
	// StepInDoubt tells an undo that its step may not have happened, or not yet.
	StepInDoubt bool
	// Args is a JSON object with its references resolved. For a channel it is the payload.
	Args json.RawMessage
	// Before is the output of Tool.Before.
	Before json.RawMessage
	// Result is the output of Do, for Undo. It is nil if no try answered.
	Result json.RawMessage
	// BeforeHeaders and ResultHeaders are the Result.Headers that came with Before and Result.
	BeforeHeaders, ResultHeaders json.RawMessage
	// Force tells an undo to overwrite changes made from outside, because a person said so.
	Force bool
	// Preview asks a Database what the call would change after the Earlier ones, which are held too.
	Preview bool
	Earlier []Call
	// Approved marks a held call that now runs. Seen is the Rows.Digest that the person was shown, if any.
	Approved bool
	Seen     string
	// Root is the transaction's own folder, if it has one.
	Root string
	// Only, if set, has the places of the edits that an undo of many files is to take. Waits has the files that it must leave alone.
	Only  []uint32
	Waits map[string]bool
	// Holder names the caller that runs the transaction's own tools, if any.
	Holder string
	// Alongside tells that caller that other calls run at the same time.
	Alongside bool
	// Data is the transaction's view of the node's store. Only built-in tools get it.
	Data Data
}

// Outcome is how a try ended.
type Outcome string

// The outcomes.
const (
	// OK means that it happened.
	OK Outcome = "ok"
	// Refused means that nothing happened and another try would not help.
	Refused Outcome = "refused"
	// Retry means that nothing happened and another try may help.
	Retry Outcome = "retry"
	// Unknown means that it may have happened.
	Unknown Outcome = "unknown"
)

// Result is the end of one try. Nothing in it may hold a secret from the
// environment, because all of it is stored.
type Result struct {
	Outcome Outcome
	// Output is valid JSON when the outcome is OK.
	Output json.RawMessage
	// Headers is a JSON object, or nil: what the tool's later actions need of an OK answer besides its output.
	Headers json.RawMessage
	// Accepted marks an OK whose work may be done only later, as after HTTP 202.
	Accepted bool
	// Absent marks an undo's OK that found nothing to take back.
	Absent bool
	// TooLarge marks an OK whose output passed MaxResultBytes and was dropped.
	TooLarge bool
	// Error is the tool's own account of a failure, from which a hint is made.
	// An HTTP answer reads "HTTP <status>: <body>".
	Error string
	// Hint, if set, is used instead of one made from Error.
	Hint *hints.Hint
	// Partial is JSON that tells later tries which parts of a failed one are done.
	Partial json.RawMessage
	// Unanswered marks an Unknown that may still land: a timeout, a lost
	// connection, a gateway's 502 or 504. A 500 or a panic is over when it is told.
	Unanswered bool
	// Contended marks a Refused that an earlier try may have caused, as with HTTP 409. See Result.For.
	Contended bool
	// Settles marks a failure which proves that no earlier try has happened, or can.
	Settles bool
	// Rows comes with the OK of a tool that has a Database.
	Rows *Rows
	// RetryAfter is the pause that the service asked for.
	RetryAfter time.Duration
	// Interrupted marks a try that ended because the process that runs the
	// tool is gone. It does not count against Tool.Tries.
	Interrupted bool
}

// Done is the result of a try that happened.
func Done(output json.RawMessage) Result { return Result{Outcome: OK, Output: output} }

// Refuse is the result of a try that changed nothing, for a cause that the tool can name.
func Refuse(hint hints.Hint) Result {
	return Result{Outcome: Refused, Error: hint.Text, Hint: &hint}
}

// Data is the node's store as one step sees it: the latest commit, overlaid
// with the transaction's own writes. If the store fails, the node discards the
// step and runs it again, so these methods return no errors.
type Data interface {
	Get(key string) (value []byte, found bool)
	Put(key string, value []byte)
	Delete(key string)
	// Add adds a number to a key without reading it, or reports false if it holds something else.
	Add(key, amount string) bool
	// Scan visits, in order, the keys that have the prefix and sort after
	// `after`, until visit returns false.
	Scan(prefix, after string, visit func(key string, value []byte) bool)
	// Stage queues an effect for after commit, unless the transaction has one with this key.
	Stage(channel, idempotencyKey string, payload json.RawMessage)
	// WroteFile and ReadFile let tracing follow a value through the sandbox.
	WroteFile(path string)
	ReadFile(path string)
	// SawFile notes what the agent now takes a file to hold.
	SawFile(path, digest string)
}
