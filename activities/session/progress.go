package session

import (
	"encoding/json"

	"github.com/agenttx-go/agenttx/internal/txn"
)

// These types pass between a session and its workflow, and so are in
// histories. A released field keeps its name and meaning.

// Op is a kind of work that the workflow starts.
type Op string

// The kinds. Those that act outside the store are regular activities, and the others local ones.
const (
	// OpRecord finds its work done: it puts entries of the journal in the history.
	OpRecord Op = "record"
	// OpAdmit gives a request its turn, and with that makes a commit or a rollback.
	OpAdmit   Op = "admit"
	OpDecide  Op = "decide"
	OpStep    Op = "step"
	OpUndo    Op = "undo"
	OpDeliver Op = "deliver"
)

// Outside reports whether the work acts outside the store.
func (op Op) Outside() bool { return op == OpStep || op == OpUndo || op == OpDeliver }

// Due is work that waits for the workflow. A command that names other work than is due is stale, and does nothing.
type Due struct {
	Op Op `json:"op"`
	// Position is the length of the journal that the work follows, or for OpRecord the last entry to record.
	Position uint32 `json:"position"`
	// Name and Summary are for the web UI.
	Name    string `json:"name,omitempty"`
	Summary string `json:"summary,omitempty"`
}

// Run names the workflow run that a command comes from.
type Run struct{ Transaction, ID string }

// Command is the input of every activity. Without Open, Mail or Due it only asks for the progress.
type Command struct {
	// Store is the one that the run has claimed its transaction in, or is empty before that.
	Store string `json:"store"`
	// Heard is the number of entries that the history has.
	Heard uint32 `json:"heard,omitempty"`
	// Synced is the version of the latest progress that came through the history, as a wake or a regular
	// activity's result. Every signal that was sent before that progress has been handed over.
	Synced int64 `json:"synced,omitempty"`

	Open *Open `json:"open,omitempty"`
	Mail *Mail `json:"mail,omitempty"`
	Due  Due   `json:"due,omitzero"`
	// Decision and Planner go with OpDecide.
	Decision txn.Decision    `json:"decision,omitzero"`
	Planner  json.RawMessage `json:"planner,omitempty"`

	// End asks for everything to be undone. Idle asks for that if the idle time has passed.
	End  *txn.Ending `json:"end,omitempty"`
	Idle bool        `json:"idle,omitempty"`
	// Outcome asks only how the transaction ended, which a run that does not own it may do too.
	Outcome bool `json:"outcome,omitempty"`
	// Awaited are the updates that wait for their replies, by id.
	Awaited []Awaited `json:"awaited,omitempty"`
}

// Open claims a transaction for a run.
type Open struct {
	Start txn.Start `json:"start,omitzero"`
	// Heir is the run that this one continues, if any.
	Heir string `json:"heir,omitempty"`
	// Adopt takes the transaction over from a run that closed without finishing it.
	Adopt bool `json:"adopt,omitempty"`
}

// Mail is signals and updates, in the order in which they came.
type Mail struct {
	// Signals is how many of the run's signals came before these.
	Signals  uint64        `json:"signals"`
	Messages []txn.Message `json:"messages"`
}

// Awaited is an update that has been handed over.
type Awaited struct {
	ID   string   `json:"id"`
	Kind txn.Kind `json:"kind"`
}

// Progress is the result of every activity, and the input of a wake.
type Progress struct {
	// Version is higher in a later one.
	Version int64 `json:"version"`
	// Store and Agent answer an Open.
	Store string `json:"store,omitempty"`
	Agent string `json:"agent,omitempty"`
	Heard uint32 `json:"heard,omitempty"`
	Standing
	// Failure says why the activity's work failed, if it did. It becomes the activity's error.
	Failure string `json:"-"`
	// Step is the step that the activity stands for, if that is one.
	Step *Recorded `json:"step,omitempty"`

	Due       Due            `json:"due,omitzero"`
	Undecided *txn.Undecided `json:"undecided,omitempty"`
	// Again, in a wake, means that the activity which the workflow waits for may be lost.
	Again bool `json:"again,omitempty"`
	// The workflow is to come back after these times, unless they are 0.
	IdleMillis  int64 `json:"idle_ms,omitempty"`
	RetryMillis int64 `json:"retry_ms,omitempty"`

	// MoreReplies means that others did not fit.
	Replies     []UpdateReply `json:"replies,omitempty"`
	MoreReplies bool          `json:"more_replies,omitempty"`
	// Ending means that the transaction has an outcome, or is about to.
	Ending bool `json:"ending,omitempty"`
	// Final is set once nothing is left to do. Cancelled means that the workflow's cancellation ended it.
	Final     *txn.View `json:"final,omitempty"`
	Cancelled bool      `json:"cancelled,omitempty"`
}

// Recorded is a step as a history shows it. Large values stay in the journal.
type Recorded struct {
	Step      uint32          `json:"step_id"`
	Tool      string          `json:"tool_name"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Output    json.RawMessage `json:"output,omitempty"`
	Hint      string          `json:"hint,omitempty"`
}

// UpdateReply answers an update.
type UpdateReply struct {
	ID      string          `json:"id"`
	Reply   json.RawMessage `json:"reply,omitempty"`
	Refusal *txn.Refusal    `json:"refusal,omitempty"`
}
