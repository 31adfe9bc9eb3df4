package activities

import (
	"context"
	"encoding/json"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
)

// rig stands in for a workflow that has begun a transaction. Its tool "book" counts its calls.
type rig struct {
	*Activities
	t        *testing.T
	ticket   store.Ticket
	bookings int
}

func newRig(t *testing.T) *rig {
	r, quiet := &rig{t: t, ticket: store.Ticket{Transaction: "tx", Run: "run", Epoch: 1, Durable: true}}, slog.New(slog.DiscardHandler)
	s, err := store.Open(store.Options{Dir: t.TempDir(), Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	_, err = s.Claim(&r.ticket, store.Claim{})
	require.NoError(t, err)
	book := &tools.Tool{Name: "book", Kind: tools.Irreversible, Do: tools.ActionFunc(func(context.Context, tools.Call) tools.Result {
		r.bookings++
		return tools.Done(nil)
	})}
	toolbox, err := NewToolbox(nil, []*tools.Tool{book}, nil)
	require.NoError(t, err)
	r.Activities = New(t.Context(), Options{Store: s, Toolbox: toolbox, Logger: quiet, StepTimeout: followSlice})
	return r
}

// attempt does not move the ticket on, as if the workflow never heard the answer.
func (r *rig) attempt(request Request) *Response {
	r.t.Helper()
	request.Ticket = r.ticket
	response, err := r.Execute(r.t.Context(), request)
	require.NoError(r.t, err)
	return response
}

// offer hands a booking to the Follow activity.
func (r *rig) offer(callID string) <-chan *Account {
	account := make(chan *Account, 1)
	go func() {
		account <- r.Relay.Offer("tx", &Relayed{Step: Step{Tool: "book"}, CallID: callID, Digest: callID})
	}()
	return account
}

func booking(turn uint64, step uint32) Request {
	return Request{Run: &Run{First: step, Last: step, Turn: turn, Steps: []Step{{Tool: "book"}}, CallID: "c", Digest: "c", KeepReply: true, InlineBytes: 100}}
}

// The workflow counts no step for a recalled reply, and would lose this one.
func TestAnActivityThatIsTriedAgainReportsItsStepAndNotItsOwnReply(t *testing.T) {
	r := newRig(t)
	first := r.attempt(booking(1, 1))
	require.True(t, first.Ran.ReplyKept)
	again := r.attempt(booking(1, 1))
	require.Equal(t, first.Ran, again.Ran)

	r.ticket.Epoch, r.ticket.Revision = 3, again.Revision
	var resent Account
	require.NoError(t, json.Unmarshal(r.attempt(booking(2, 2)).Ran.Recalled.Outcome, &resent))
	require.Equal(t, Account{Outputs: first.Ran.Outputs, FirstStep: 1, FirstEntry: 1, Next: 2}, resent)
	require.Equal(t, 1, r.bookings)
}

func TestAFollowThatIsTriedAgainTakesNoLaterCallsLine(t *testing.T) {
	r, follow := newRig(t), Request{Follow: &Follow{After: "earlier", First: 1, Last: 1, Turn: 1}}
	r.Relay.Open("tx", "earlier")
	taken := r.offer("a")
	first := r.attempt(follow)
	require.NotNil(t, <-taken)

	r.Relay.Open("tx", "later")
	left := r.offer("b")
	require.Equal(t, first, r.attempt(follow))
	r.Relay.Close("tx")
	require.Nil(t, <-left)
	require.Equal(t, 1, r.bookings)
}

// Temporal recovers an activity's panic. The step's sender holds up every later call, a rollback too.
func TestAPanicInAFollowLeavesNoStepWaiting(t *testing.T) {
	r := newRig(t)
	r.Toolbox = nil
	r.Relay.Open("tx", "earlier")
	account := r.offer("a")
	require.Panics(t, func() { r.attempt(Request{Follow: &Follow{After: "earlier", First: 1, Last: 9, Turn: 1}}) })
	require.Nil(t, <-account)
	require.Nil(t, r.Relay.line("tx"), "the next attempt would start again from the first step")
}

// The Follow activity has the transaction's turn, so Unfollow must not wait for that.
func TestUnfollowClosesTheLineOutOfTurn(t *testing.T) {
	r := newRig(t)
	r.Relay.Open("tx", "earlier")
	unlock, err := r.turns.Lock(t.Context(), "tx")
	require.NoError(t, err)
	defer unlock()
	r.attempt(Request{Unfollow: true})
	require.Nil(t, r.Relay.line("tx"))
}
