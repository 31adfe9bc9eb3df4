package txn

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// These types are stored, and are what Temporal's callers send. A released field keeps its name and meaning.

// Start is the workflow's input, and the form of a plan file.
type Start struct {
	AgentID  string            `json:"agent_id,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Policy   Policy            `json:"policy,omitzero"`
	Steps    []Step            `json:"steps,omitempty"`
	// Commit means that the steps commit, or are all undone at the first failure.
	Commit bool `json:"commit,omitempty"`
}

// Plan is the signals that would do what the input asks.
func (s Start) Plan() (signals []*Request) {
	for first := 0; first < len(s.Steps); first += MaxBatchSteps {
		batch := Call{StepID: uint32(first + 1), Steps: s.Steps[first:min(first+MaxBatchSteps, len(s.Steps))]}
		signals = append(signals, NewRequest(Steps, batch, BySignal))
	}
	if s.Commit {
		signals = append(signals, NewRequest(Commit, Call{}, BySignal))
	}
	return signals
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

// Call is the content of a request. Each kind takes only its own fields.
type Call struct {
	// TransactionID may be given to a workflow, as in the API, and must then be its id.
	TransactionID string `json:"transaction_id,omitempty"`
	// StepID is 0 for "the next one".
	StepID uint32 `json:"step_id,omitempty"`
	Step
	CallID       string  `json:"call_id,omitempty"`
	Replay       bool    `json:"replay,omitempty"`
	Replaces     uint32  `json:"replaces,omitempty"`
	UpdateCopies bool    `json:"update_copies,omitempty"`
	Careful      bool    `json:"careful,omitempty"`
	Steps        []Step  `json:"steps,omitempty"`
	ToStep       uint32  `json:"to_step,omitempty"`
	OnlyStep     uint32  `json:"only_step,omitempty"`
	KeepWork     bool    `json:"keep_work,omitempty"`
	Reason       string  `json:"reason,omitempty"`
	RequestID    string  `json:"request_id,omitempty"`
	Verdict      Verdict `json:"verdict,omitzero"`
	// Following are calls that the sender will make next. They are only a hint, and are not stored.
	Following []Call `json:"-"`
}

// replays reports that the call is a repair, after which the kept calls run.
func (c *Call) replays() bool { return c.Replay || c.Replaces != 0 }

// Channel is how a request came.
type Channel string

// The channels. Only a signal's sender sees no reply.
const (
	ByAPI    Channel = "api"
	ByUpdate Channel = "update"
	BySignal Channel = "signal"
)

// Request is a call that waits for its turn, or has it.
type Request struct {
	Kind Kind    `json:"kind"`
	Call Call    `json:"call"`
	By   Channel `json:"by"`
	// Digest is equal for a call and its unchanged repeat.
	Digest string `json:"digest,omitempty"`
	// Update is the id of the update that waits for the reply.
	Update string `json:"update,omitempty"`
	// Fault says why the call could not be read. It is refused in its turn.
	Fault string `json:"fault,omitempty"`
	// Behind is what has happened while it waited.
	Behind Setbacks `json:"behind,omitzero"`
}

// NewRequest makes the request for a call. One with a call id is known by its tool and arguments.
func NewRequest(kind Kind, call Call, by Channel) *Request {
	same := Call{StepID: call.StepID, Step: call.Step, Replay: call.Replay, Steps: call.Steps, ToStep: call.ToStep, OnlyStep: call.OnlyStep, Verdict: call.Verdict}
	if call.CallID != "" {
		same = Call{CallID: call.CallID, Tool: call.Tool, Arguments: call.Arguments}
	}
	same.Replaces, same.UpdateCopies = call.Replaces, call.UpdateCopies
	sum := sha256.Sum256(append(Encode(same), kind...))
	return &Request{Kind: kind, Call: call, By: by, Digest: hex.EncodeToString(sum[:16])}
}

// steps are the call's own.
func (r *Request) steps() []Step {
	if r.Kind == OneStep {
		return []Step{r.Call.Step}
	}
	return r.Call.Steps
}

// Setbacks are what the sender of a waiting call could not know of.
type Setbacks struct {
	// Failure: a step failed. Refusal: a step was not run. Rewind: steps were taken back.
	Failure bool `json:"failure,omitempty"`
	Refusal bool `json:"refusal,omitempty"`
	Rewind  bool `json:"rewind,omitempty"`
}

// Add includes more setbacks.
func (s *Setbacks) Add(more Setbacks) {
	*s = Setbacks{s.Failure || more.Failure, s.Refusal || more.Refusal, s.Rewind || more.Rewind}
}

// Encode is for this package's types, which always encode.
func Encode(value any) json.RawMessage {
	data, err := jsonval.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
