// Package sessiontest drives sessions command by command, for tests that must
// choose the moment of each, or that have no use for Temporal.
package sessiontest

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// unheard is Temporal and an observer that take no notice.
type unheard struct{}

func (unheard) Wake(context.Context, string, string, *session.Progress) error { return nil }
func (unheard) Check(context.Context, string, string) error                   { return nil }
func (unheard) Contact() (time.Time, error)                                   { return time.Time{}, nil }
func (unheard) Began(*record.Header)                                          {}
func (unheard) Stepped(string, *record.Entry, time.Duration)                  {}
func (unheard) Moved(string, txn.Move)                                        {}
func (unheard) Finished(string, time.Duration, uint32)                        {}
func (unheard) Ended(*record.Header)                                          {}

// New returns sessions that wake no workflow, and that stop with the test.
func New(t *testing.T, options session.Options) *session.Sessions {
	options.Workflows, options.Observer, options.Logger = unheard{}, unheard{}, slog.New(slog.DiscardHandler)
	options.PageOf = func(id string) string { return "/" + id }
	sessions := session.New(t.Context(), options)
	t.Cleanup(sessions.Wait)
	return sessions
}

// Workflow stands in for one run.
type Workflow struct {
	session.Run
	// Progress is the latest.
	Progress *session.Progress

	t        *testing.T
	sessions *session.Sessions
	// reply is that of the call in progress.
	reply chan *txn.Outcome
}

// Begin claims a transaction.
func Begin(t *testing.T, sessions *session.Sessions, id string) *Workflow {
	w := &Workflow{Transaction: id, ID: "run-1", Progress: &session.Progress{}, t: t, sessions: sessions}
	w.Obey(session.Command{Open: &session.Open{}})
	return w
}

// Obey runs one command.
func (w *Workflow) Obey(command session.Command) *session.Progress {
	w.t.Helper()
	var err error
	// Unless a test says otherwise, no signal is on its way.
	command.Heard, command.Synced = w.Progress.Heard, cmp.Or(command.Synced, math.MaxInt64)
	w.Progress, err = w.sessions.Obey(w.t.Context(), w.Run, command)
	require.NoError(w.t, err)
	return w.Progress
}

// Send makes a call through the API, and does not wait for it.
func (w *Workflow) Send(kind txn.Kind, call txn.Call) {
	reply := make(chan *txn.Outcome, 1)
	w.reply = reply
	go func() {
		answer, _ := w.sessions.Submit(w.t.Context(), w.Transaction, txn.NewRequest(kind, call, txn.ByAPI), session.Sender{})
		reply <- answer.Outcome
	}()
}

// Call starts all that a call needs, and returns its outcome, or nil if a failure waits for Decide.
func (w *Workflow) Call(kind txn.Kind, call txn.Call) *txn.Outcome {
	w.Send(kind, call)
	return w.Finish()
}

// Finish is the rest of Call, after Send.
func (w *Workflow) Finish() *txn.Outcome {
	for w.Obey(session.Command{}); w.Progress.Undecided == nil; w.Obey(session.Command{Due: w.Progress.Due}) {
		if w.Progress.Due.Op != "" {
			continue
		}
		select {
		case outcome := <-w.reply:
			return outcome
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

// Decide answers the failure that waits, and finishes its call. It returns nil if there is none.
func (w *Workflow) Decide(decision txn.Decision) *txn.Outcome {
	if w.Progress.Undecided == nil {
		return nil
	}
	w.Obey(session.Command{Due: w.Progress.Due, Decision: decision})
	return w.Finish()
}
