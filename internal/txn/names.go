// Package txn is the pure part of a transaction: what can be asked of it, its
// state, what each event does to that, and how the replies are worded. It has
// no I/O, clock or randomness.
package txn

import (
	"fmt"
	"strings"
)

// Kind is a sort of call, and the name of the update or signal that carries it.
type Kind string

// The calls.
const (
	OneStep  Kind = "step"
	Steps    Kind = "steps"
	Commit   Kind = "commit"
	Rollback Kind = "rollback"
	// These come only through the API.
	Approve Kind = "approve"
	Reject  Kind = "reject"
	Revert  Kind = "revert"
)

func (k Kind) commits() bool { return k == Commit || k == Approve || k == Revert }

// RunsSteps is true of one step and of a batch.
func (k Kind) RunsSteps() bool { return k == OneStep || k == Steps }

// The statuses of an open transaction.
const (
	Active           = "ACTIVE"
	Executing        = "EXECUTING"
	RollingBack      = "ROLLING_BACK"
	Committing       = "COMMITTING"
	NeedsAttention   = "NEEDS_ATTENTION"
	AwaitingApproval = "AWAITING_APPROVAL"
	// Idle is Active past the node's idle timeout.
	Idle = "IDLE"
)

// The outcomes of a transaction, which are also its final statuses.
const (
	Committed  = "COMMITTED"
	RolledBack = "ROLLED_BACK"
	Failed     = "FAILED"
)

// The values of on_failure.
const (
	OnFailureRewind = "rewind"
	OnFailureReport = "report"
)

// Strategy is a way back. Its name is the API's, without the prefix.
type Strategy string

// The strategies.
const (
	// None reports a failure and undoes no other step.
	None Strategy = "NONE"
	// LocalBacktrack resumes at the failed step or shortly before it.
	LocalBacktrack Strategy = "LOCAL_BACKTRACK"
	// DependencyJump resumes at the step that the bad value came from.
	DependencyJump Strategy = "DEPENDENCY_JUMP"
	// GlobalReset undoes everything and resumes at step 1.
	GlobalReset Strategy = "GLOBAL_RESET"
	// Abort undoes everything and ends the transaction.
	Abort Strategy = "ABORT"
	// Manual is a move that somebody asked for.
	Manual Strategy = "MANUAL"
)

// Name is how a message speaks of a step. A number alone means little to a model.
type Name struct {
	Step uint32 `json:"step"`
	Tool string `json:"tool"`
	// Subject is the argument that best tells the step from others, or empty.
	Subject string `json:"subject,omitempty"`
}

// Call reads like: fs.write "notes.txt".
func (n Name) Call() string {
	if n.Subject == "" {
		return n.Tool
	}
	return fmt.Sprintf("%s %q", n.Tool, n.Subject)
}

// String reads like: step 3 (fs.write "notes.txt").
func (n Name) String() string {
	return strings.TrimSuffix(fmt.Sprintf("step %d (%s)", n.Step, n.Call()), " ()")
}

// Capital is String at the start of a sentence.
func (n Name) Capital() string { return capital(n.String()) }

// MaxListed is how many steps a message lists.
const MaxListed = 20

// Listed are some steps, oldest first: the first few, and the number of the rest.
type Listed struct {
	Steps []Name `json:"steps,omitempty"`
	More  uint32 `json:"more,omitempty"`
}
