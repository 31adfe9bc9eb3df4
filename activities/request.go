package activities

import (
	"encoding/json"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/errinfo"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// These types are in workflows' histories. A released field keeps its name and meaning.

// Request is the input of every activity: a ticket and one operation.
type Request struct {
	Open     *Open     `json:"open,omitempty"`
	Park     *Park     `json:"park,omitempty"`
	Run      *Run      `json:"run,omitempty"`
	Vet      *Vet      `json:"vet,omitempty"`
	Follow   *Follow   `json:"follow,omitempty"`
	Rewind   *Rewind   `json:"rewind,omitempty"`
	Undo     *Undo     `json:"undo,omitempty"`
	Remember *Remember `json:"remember,omitempty"`
	// Commit publishes the steps that stand, and Deliver makes one round of tries at their effects.
	Commit  bool `json:"commit,omitempty"`
	Deliver bool `json:"deliver,omitempty"`
	// Unfollow ends the Follow activity that is running.
	Unfollow bool `json:"unfollow,omitempty"`
	// Uptime asks how long the node has been running, for the idle clock.
	Uptime bool `json:"uptime,omitempty"`

	Ticket store.Ticket `json:"ticket"`
}

// Response is the output of every activity.
type Response struct {
	Opened    *Opened    `json:"opened,omitempty"`
	Ran       *Ran       `json:"ran,omitempty"`
	Vetted    *Vetted    `json:"vetted,omitempty"`
	Followed  *Followed  `json:"followed,omitempty"`
	Rewound   *Rewound   `json:"rewound,omitempty"`
	Undone    *Undone    `json:"undone,omitempty"`
	Settled   *Settled   `json:"settled,omitempty"`
	Delivered *Delivered `json:"delivered,omitempty"`
	// UptimeMillis answers Request.Uptime.
	UptimeMillis int64 `json:"uptime_ms,omitempty"`
	// Halted means that nothing was done, because the transaction was restored
	// from a backup and waits for a person.
	Halted bool `json:"halted,omitempty"`

	// Revision goes on the next ticket.
	Revision uint64 `json:"revision"`
}

// Open claims the transaction for a workflow run.
type Open struct {
	AgentID  string            `json:"agent_id,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Heir     string            `json:"heir,omitempty"`
	Adopt    bool              `json:"adopt,omitempty"`
}

// Opened answers Open.
type Opened struct {
	Store    string   `json:"store"`
	Epoch    uint64   `json:"epoch,omitempty"`
	Defaults Defaults `json:"defaults"`
	Settled  Settled  `json:"settled,omitzero"`
}

// Defaults are the node's settings for a transaction that gives none.
type Defaults struct {
	MaxLocalDepth   uint32  `json:"max_local_depth"`
	MaxGlobalResets uint32  `json:"max_global_resets"`
	BudgetFactor    float64 `json:"replay_budget_factor"`
	IdleTimeoutSecs uint32  `json:"idle_timeout_secs"`
	MaxConstraints  int     `json:"max_constraints"`
}

// Settled is a transaction's outcome, or empty.
type Settled struct {
	Outcome string `json:"outcome,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Steps   uint32 `json:"steps,omitempty"`
	// Effects says that some are still to be delivered.
	Effects bool `json:"effects,omitempty"`
	// NoRoom or Taken says why a commit was not tried. Taken is about a file that was yielded.
	NoRoom string `json:"no_room,omitempty"`
	Taken  string `json:"taken,omitempty"`
}

// Step is a tool call.
type Step struct {
	Tool string `json:"tool_name,omitempty"`
	// Arguments should be an object. Text that is not JSON travels as a string.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Context   string          `json:"raw_context,omitempty"`
	OnFailure string          `json:"on_failure,omitempty"`
	// Declared makes this a call of a tool that the caller runs.
	Declared *agenttxv1.Tool `json:"tool,omitempty"`
	// Literal means that the arguments hold no references.
	Literal bool `json:"literal,omitempty"`
	// Model is set if a model wrote the call.
	Model ModelCall `json:"model,omitzero"`
}

// ModelCall is a model's own id for a call, which may be empty, and a digest of what it wrote.
type ModelCall struct {
	ID     string `json:"id,omitempty"`
	Digest string `json:"digest"`
}

// Park moves large steps into the store, so that only their tools' names stay in the history.
type Park struct {
	Name  string `json:"name"`
	Steps []Step `json:"steps"`
}

// Run runs steps in order, until one fails. It may stop early and be asked for the rest.
type Run struct {
	// First is the step to start at, and Last the one to stop after.
	First uint32 `json:"first"`
	Last  uint32 `json:"last"`
	// Steps are the calls from First on, unless they are parked or kept.
	Steps []Step `json:"steps,omitempty"`
	// Parked names calls in the store, of which Offset is the one for First.
	Parked string `json:"parked,omitempty"`
	Offset int    `json:"offset,omitempty"`
	// InPlaceOf is set in a repair and its replay: the kept calls whose places the steps take.
	// Kept runs those calls themselves. KeptSince is the turn that first kept them.
	InPlaceOf Kept   `json:"in_place_of,omitempty"`
	Kept      bool   `json:"kept,omitempty"`
	KeptSince uint64 `json:"kept_since,omitempty"`
	// Waiting are kept calls whose places the steps do not take.
	Waiting Kept `json:"waiting,omitempty"`
	// UpdateCopies puts new values into kept calls that have old ones typed in.
	UpdateCopies bool `json:"update_copies,omitempty"`

	// Turn numbers the workflow's calls.
	Turn uint64 `json:"turn"`
	// CallID and Digest identify the call. If it was answered before, nothing runs.
	CallID string `json:"call_id,omitempty"`
	Digest string `json:"digest,omitempty"`
	// KeepReply says that the reply to a success is just its Account, with these
	// Constraints, and can be kept under the call id in the step's own write.
	KeepReply   bool     `json:"keep_reply,omitempty"`
	Constraints []string `json:"constraints,omitempty"`
	// InlineBytes is the room for outputs in the answer.
	InlineBytes int `json:"inline_bytes"`
}

// Ran answers Run.
type Ran struct {
	// Outputs are of the steps that succeeded, whose entries count up from FirstEntry.
	Outputs    []Output `json:"outputs,omitempty"`
	FirstEntry uint32   `json:"first_entry,omitempty"`
	Failure    *Failure `json:"failure,omitempty"`
	ReplyKept  bool     `json:"reply_kept,omitempty"`
	// LookUps counts the steps among Outputs that only read.
	LookUps int `json:"look_ups,omitempty"`
	// Updated says, for the first few kept calls, which copies were updated.
	Updated []string `json:"updated,omitempty"`
	// Waiting names Run.Waiting, if a step has failed or written.
	Waiting Listed `json:"waiting,omitzero"`
	// Resent means that the first kept call was already sent again, so the step was no repair.
	Resent bool `json:"resent,omitempty"`
	// Recalled is the earlier answer to this call id.
	Recalled *Recalled `json:"recalled,omitempty"`
	// Stale says why the next kept call must go back to the agent.
	Stale string `json:"stale,omitempty"`
	// NextKept is the tool of the next kept call, and NextName names that call.
	NextKept string     `json:"next_kept,omitempty"`
	NextName trace.Name `json:"next_name,omitzero"`
	// NeedsCaller means that the next step waits for a caller to take the hold.
	NeedsCaller bool `json:"needs_caller,omitempty"`
	// NoRoom says why the node takes no new work.
	NoRoom string `json:"no_room,omitempty"`
}

// Account is what a call's outcome says of the steps that succeeded.
type Account struct {
	// Outputs are the call's own, then replayed ones. Their steps and journal
	// entries count up from FirstStep and FirstEntry.
	Outputs     []Output `json:"outputs,omitempty"`
	FirstStep   uint32   `json:"first_step,omitempty"`
	FirstEntry  uint32   `json:"first_entry,omitempty"`
	Next        uint32   `json:"next_step_id"`
	Constraints []string `json:"constraints,omitempty"`
	// Repeated means that nothing ran, and the one output is that of an equal call by the model.
	Repeated bool `json:"repeated,omitempty"`
}

// Output is a step's output, or its size if it stays in the store.
type Output struct {
	JSON    json.RawMessage `json:"output,omitempty"`
	Omitted int             `json:"omitted_bytes,omitempty"`
	// Name is a replayed step's tool and subject.
	Name string `json:"name,omitempty"`
}

// Failure is what the planner and the agent need to know of a failed step.
type Failure struct {
	Hint     string         `json:"hint"`
	Category hints.Category `json:"category"`
	Step     uint32         `json:"step"`
	Tool     string         `json:"tool"`
	// Error is the start of the tool's own error, if that says more than the hint.
	Error string `json:"error,omitempty"`
	Cause uint32 `json:"cause_step,omitempty"`
	Why   string `json:"why,omitempty"`
	// Guess means that nothing proves the cause.
	Guess bool `json:"guess,omitempty"`
	// Subject goes with Tool. Replayed means that the node, not the agent, sent the call.
	Subject  string `json:"subject,omitempty"`
	Replayed bool   `json:"replayed,omitempty"`
	// InDoubt means that the call may have happened all the same.
	InDoubt bool `json:"in_doubt,omitempty"`
	// LookUp means that the call could have changed nothing.
	LookUp bool `json:"look_up,omitempty"`
	// Written is the latest standing step that changed something outside the store.
	Written uint32 `json:"written,omitempty"`
	// BadCall means an unknown tool, or malformed or invalid arguments.
	BadCall bool `json:"bad_call,omitempty"`
	// Irreversible is the latest standing step that cannot be undone.
	Irreversible uint32 `json:"irreversible,omitempty"`
	// OnFailure is the step's or else the tool's.
	OnFailure   string `json:"on_failure,omitempty"`
	Interrupted bool   `json:"interrupted,omitempty"`
}

// Recalled is what became of an earlier call with the same call id.
type Recalled struct {
	Outcome json.RawMessage `json:"outcome,omitempty"`
	// Refusal and Reason are set instead if that answer no longer applies.
	Refusal string         `json:"refusal,omitempty"`
	Reason  errinfo.Reason `json:"reason,omitempty"`
}

// Vet asks, before anything is undone, whether the call of Run can take the place of step Run.First.
type Vet struct {
	Run Run `json:"run"`
}

// Vetted answers Vet.
type Vetted struct {
	// Recalled and NoRoom are as in Ran.
	Recalled *Recalled `json:"recalled,omitempty"`
	NoRoom   string    `json:"no_room,omitempty"`
	// Fault is the hint for a call that is malformed.
	Fault string `json:"fault,omitempty"`
	// Obstacle says what stands in the way, such as a step that cannot be undone.
	Obstacle string `json:"obstacle,omitempty"`
	// Crossed are the outside writes after the step.
	Crossed Listed `json:"crossed,omitzero"`
	// Parked names the call as it must be run, if that is not as it was sent.
	Parked string `json:"parked,omitempty"`
}

// Listed are some steps, oldest first: the first few, and the number of the rest.
type Listed struct {
	Steps []trace.Name `json:"steps,omitempty"`
	More  uint32       `json:"more,omitempty"`
}

// Follow runs steps First to Last as the gateway hands them over. See follow.go.
type Follow struct {
	// After is the digest of the call that these steps follow.
	After       string   `json:"after"`
	First       uint32   `json:"first"`
	Last        uint32   `json:"last"`
	Turn        uint64   `json:"turn"`
	Constraints []string `json:"constraints,omitempty"`
}

// Followed answers Follow.
type Followed struct {
	// Steps succeeded. Tools names the first few, and Last is the last one's output.
	Steps uint32   `json:"steps"`
	Tools []string `json:"tools,omitempty"`
	Last  Output   `json:"last,omitzero"`
	// Unfinished is the step after them, if it has failed or was cut short.
	Unfinished *Unfinished `json:"unfinished,omitempty"`
}

// Unfinished is a call that is parked under its digest.
type Unfinished struct {
	Tool   string `json:"tool_name"`
	CallID string `json:"call_id"`
	Digest string `json:"digest"`
}

// Rewind takes the journal back. What the undone steps did outside is left to Undo.
type Rewind struct {
	// Strategy is a RollbackStrategy's name without its prefix. NONE is not recorded.
	Strategy string `json:"strategy"`
	// To is the step to resume at. With Outcome it is 0, and the transaction is settled.
	To      uint32 `json:"to"`
	Outcome string `json:"outcome,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Offer is a step that the agent will be offered to replace.
	Offer uint32 `json:"offer,omitempty"`
}

// Rewound answers Rewind.
type Rewound struct {
	// Tools are those of the first steps undone, from To on.
	Tools []string `json:"undone,omitempty"`
	// Ends names the first and the last step undone, or the only one.
	Ends []trace.Name `json:"ends,omitempty"`
	// Crossed is what replacing the offered step would undo and repeat.
	Crossed Listed `json:"crossed,omitzero"`
	// Next is the newest action to undo.
	Next *Pending `json:"next_undo,omitempty"`
}

// Pending is an action that waits to be undone.
type Pending struct {
	store.ActionID
	Tool string `json:"tool"`
}

// Undo takes back actions, newest first: those of the steps from From on, and any residue.
type Undo struct {
	// From is 0 for residue alone.
	From uint32 `json:"from,omitempty"`
	// At is where the pass has got to, and One stops it after that action.
	At  *store.ActionID `json:"at,omitempty"`
	One bool            `json:"one,omitempty"`
	// Blocked are the lanes in which a newer undo has failed in this pass.
	Blocked []string `json:"blocked,omitempty"`
	// Patient means that a caller waits, so each undo gets all its tries.
	Patient bool `json:"patient,omitempty"`
}

// Undone answers Undo.
type Undone struct {
	Ran     uint32   `json:"ran"`
	Next    *Pending `json:"next_undo,omitempty"`
	Blocked []string `json:"blocked,omitempty"`
	// Residue is set when the pass is over.
	Residue Residue `json:"residue,omitzero"`
}

// Residue is what may remain that should not.
type Residue struct {
	// Lines describe the first few, and count the rest.
	Lines []string `json:"lines,omitempty"`
	// Blocking means that the transaction takes no step and no commit.
	Blocking bool `json:"blocking,omitempty"`
	// Retry means that an undo has failed and may yet succeed.
	Retry bool `json:"retry,omitempty"`
	// AgainMillis is the time until an undo is due to be repeated, or 0.
	AgainMillis int64 `json:"again_ms,omitempty"`
}

// Delivered answers Request.Deliver.
type Delivered struct {
	// Sent counts the transaction's effects that have left so far.
	Sent uint32 `json:"sent"`
	// Errors describe the first few of the rest, and count the others.
	Errors []string `json:"errors,omitempty"`
	// Retry means that one of them is to be tried again.
	Retry bool `json:"retry,omitempty"`
}

// Remember keeps a call's outcome, so that it can be given again.
type Remember struct {
	Digest  string          `json:"digest,omitempty"`
	Outcome json.RawMessage `json:"outcome,omitempty"`
	// CallID keeps it under that id, for as long as Entry stands at Step if those are set.
	CallID string `json:"call_id,omitempty"`
	Step   uint32 `json:"step,omitempty"`
	Entry  uint32 `json:"entry,omitempty"`
	// Close keeps it as the final reply, and closes the transaction.
	Close bool `json:"close,omitempty"`
}
