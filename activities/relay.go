package activities

import (
	"encoding/json"
	"sync"
	"time"
)

// relayWait is how long a step waits for the activity that its workflow has announced.
const relayWait = 250 * time.Millisecond

// Relayed is a step that the gateway hands straight to a Follow activity.
type Relayed struct {
	Step   Step
	StepID uint32
	CallID string
	Digest string
	// Outcome makes the reply that is kept under the call id.
	Outcome func(step uint32, ran *Ran, constraints []string) json.RawMessage

	// answer takes the outcome, or nil if the step must go to the workflow.
	answer chan json.RawMessage
}

// Relay joins the gateway to the Follow activities of its node. The zero value is ready.
type Relay struct {
	mu    sync.Mutex
	lines map[string]*relayLine
}

type relayLine struct {
	steps  chan *Relayed
	closed chan struct{}
	// followed is set once the activity has come.
	followed bool
}

// Expect says that a workflow has started a Follow activity, which may not be running yet.
func (r *Relay) Expect(id string) {
	line := r.open(id, false)
	time.AfterFunc(relayWait, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !line.followed {
			r.close(id, line)
		}
	})
}

func (r *Relay) open(id string, followed bool) *relayLine {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lines == nil {
		r.lines = map[string]*relayLine{}
	}
	if r.lines[id] == nil {
		r.lines[id] = &relayLine{steps: make(chan *Relayed), closed: make(chan struct{})}
	}
	r.lines[id].followed = r.lines[id].followed || followed
	return r.lines[id]
}

// Close ends a transaction's Follow activity, if it has one, so that its workflow can take a call.
func (r *Relay) Close(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.close(id, r.lines[id])
}

func (r *Relay) close(id string, line *relayLine) {
	if line != nil && r.lines[id] == line {
		delete(r.lines, id)
		close(line.closed)
	}
}

// Offer returns the outcome of a step that succeeded. With nil, the step must be
// sent to the workflow, which knows by its call id what has become of it.
func (r *Relay) Offer(id string, step *Relayed) json.RawMessage {
	r.mu.Lock()
	line := r.lines[id]
	r.mu.Unlock()
	if line == nil {
		return nil
	}
	step.answer = make(chan json.RawMessage, 1)
	select {
	case line.steps <- step:
		return <-step.answer
	case <-line.closed:
		return nil
	}
}
