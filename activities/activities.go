// Package activities does the work that a transaction's workflow decides on:
// it runs steps, undoes them, commits and delivers. Every activity is safe to
// run twice, and one that comes late changes nothing.
package activities

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/outbox"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/keyed"
	"github.com/agenttx-go/agenttx/internal/pause"
)

// ErrorDisowned is the type of the one error that is not retried: the workflow
// run may not act on its transaction.
const ErrorDisowned = "Disowned"

// HeartbeatInterval is how often a long activity shows that it is alive.
const HeartbeatInterval = time.Second

// Options are what activities work with.
type Options struct {
	Store     *store.Store
	Toolbox   *Toolbox
	Outbox    *outbox.File
	Explainer *hints.Explainer
	Logger    *slog.Logger
	Defaults  Defaults
	// StepTimeout bounds one try of a tool that has no timeout of its own.
	StepTimeout time.Duration
	// UndoTries is how often an undo is tried before the caller is answered.
	UndoTries int
	// LateTryWait is how long a try that got no answer may take to land.
	LateTryWait time.Duration
}

// Activities are one node's activities.
type Activities struct {
	Options
	Relay Relay
	// life ends when the node stops. A try runs on it and not on its activity's
	// context, because one that is cut short has an unknown outcome.
	life    context.Context
	started time.Time
	// turns lets one activity at a time work on a transaction, so that a retry
	// waits for the attempt that Temporal has given up on.
	turns keyed.Locks[struct{}]
	// running is read-locked by each activity, for Wait.
	running sync.RWMutex
}

// New returns the activities of a node that runs until life ends.
func New(life context.Context, options Options) *Activities {
	return &Activities{Options: options, life: life, started: time.Now()}
}

// Wait returns, after life has ended, when no activity uses the store any more.
func (a *Activities) Wait() {
	a.running.Lock()
	defer a.running.Unlock()
}

// Busy reports whether a step of a transaction is running.
func (a *Activities) Busy(id string) bool { return a.Store.Working.Busy(id) }

// Serve is the node's one activity function. It is registered as the dynamic
// activity, so that a workflow can name each activity after what it does.
func (a *Activities) Serve(ctx context.Context, input converter.EncodedValues) (*Response, error) {
	var request Request
	if err := input.Get(&request); err != nil {
		return nil, fmt.Errorf("decode the request: %w", err)
	}
	if request.Ticket.Durable {
		defer heartbeat(ctx)()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()

	response, err := a.Execute(ctx, request)
	if errors.Is(err, store.ErrDisowned) || errors.Is(err, store.ErrNotFound) {
		return nil, temporal.NewNonRetryableApplicationError(err.Error(), ErrorDisowned, nil)
	}
	if err != nil && ctx.Err() == nil && a.life.Err() == nil {
		a.Logger.Error("activity failed and will be tried again", "transaction_id", request.Ticket.Transaction, "error", err)
	}
	return response, err
}

func heartbeat(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	first := time.AfterFunc(HeartbeatInterval, func() {
		for ctx.Err() == nil {
			activity.RecordHeartbeat(ctx)
			pause.For(ctx, HeartbeatInterval)
		}
	})
	return func() { first.Stop(); cancel() }
}

// job is one request in progress.
type job struct {
	*Activities
	ticket store.Ticket
}

var errHalted = errors.New("the transaction waits for a person")

// Execute carries out one request.
func (a *Activities) Execute(ctx context.Context, request Request) (*Response, error) {
	a.running.RLock()
	defer a.running.RUnlock()
	if err := a.life.Err(); err != nil {
		return nil, fmt.Errorf("the node is stopping: %w", err)
	}
	if request.Unfollow {
		a.Relay.Close(request.Ticket.Transaction)
		return &Response{Revision: request.Ticket.Revision}, nil
	}
	unlock, err := a.turns.Lock(ctx, request.Ticket.Transaction)
	if err != nil {
		return nil, err
	}
	defer unlock()

	j, response := &job{a, request.Ticket}, &Response{}
	switch {
	case request.Open != nil:
		response.Opened, err = j.open(request.Open)
	case request.Park != nil:
		err = j.apply(func(tx *store.Tx) error { request.Park.Into(tx); return nil })
	case request.Run != nil:
		response.Ran, err = j.newRunner(request.Run).run(ctx)
	case request.Vet != nil:
		response.Vetted, err = j.vet(request.Vet)
	case request.Follow != nil:
		response.Followed, err = j.follow(ctx, request.Follow)
	case request.Rewind != nil:
		response.Rewound, err = j.rewind(request.Rewind)
	case request.Undo != nil:
		response.Undone, err = j.undo(ctx, request.Undo)
	case request.Remember != nil:
		err = j.remember(request.Remember)
	case request.Commit:
		response.Settled, err = j.commit()
	case request.Deliver:
		response.Delivered, err = j.deliver(ctx)
	case request.Uptime:
		response.UptimeMillis, err = time.Since(a.started).Milliseconds(), j.apply(refuseIfRestored)
	default:
		err = errors.New("the request has no operation that this node knows")
	}
	if errors.Is(err, errHalted) {
		return &Response{Halted: true, Revision: request.Ticket.Revision}, nil
	}
	response.Revision = j.ticket.Revision
	return response, err
}

func (j *job) apply(change func(*store.Tx) error) error { return j.Store.Apply(&j.ticket, change) }
