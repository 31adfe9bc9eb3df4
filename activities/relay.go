package activities

import (
	"sync"
	"time"
)

// relayWait is how long a step waits for the activity that its workflow has announced.
const relayWait = 2 * time.Second

// Relayed is a step that the gateway hands straight to a Follow activity.
type Relayed struct {
	Step   Step
	StepID uint32
	CallID string
	Digest string

	// answer takes nil if the step must go to the workflow.
	answer chan *Account
}

// Relay joins the gateway to the Follow activities of its node, with at most
// one line for each transaction. The zero value is ready.
type Relay struct {
	mu    sync.Mutex
	lines map[string]*relayLine
}

type relayLine struct {
	// after is the digest of the call that the line's steps follow.
	after  string
	steps  chan *Relayed
	closed chan struct{}
}

// Open makes the line for a Follow activity that the call with this digest may
// start. An activity that finds no line takes no steps.
func (r *Relay) Open(id, digest string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lines == nil {
		r.lines = map[string]*relayLine{}
	}
	r.lines[id] = &relayLine{after: digest, steps: make(chan *Relayed), closed: make(chan struct{})}
}

// Close ends a transaction's Follow activity, if it has one, so that its workflow can take a call.
func (r *Relay) Close(id string) { r.close(id, r.line(id)) }

// CloseAll ends every Follow activity.
func (r *Relay) CloseAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range r.lines {
		close(line.closed)
	}
	clear(r.lines)
}

// Offer returns the account of a step that succeeded. With nil, the step must be
// sent to the workflow, which knows by its call id what has become of it.
func (r *Relay) Offer(id string, step *Relayed) *Account {
	line := r.line(id)
	if line == nil {
		return nil
	}
	step.answer = make(chan *Account, 1)
	select {
	case line.steps <- step:
		return <-step.answer
	case <-line.closed:
	case <-time.After(relayWait):
	}
	return nil
}

func (r *Relay) line(id string) *relayLine {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lines[id]
}

func (r *Relay) close(id string, line *relayLine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if line != nil && r.lines[id] == line {
		delete(r.lines, id)
		close(line.closed)
	}
}
