package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agenttx-go/agenttx/internal/pause"
	"github.com/agenttx-go/agenttx/internal/terminal"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

var (
	// ErrHeld says that a call has no result, since it runs only once a person has approved the commit.
	ErrHeld = errors.New("held until a person approves the commit")
	// ErrAwaitingApproval says that nothing is committed yet, and nothing was undone. See [Tx.AwaitDecision].
	ErrAwaitingApproval = errors.New("awaiting approval")
)

// HandedBackError says that a person rejected a commit, or approved one that could
// not be carried out. The transaction is open, and its next commit needs approval too.
type HandedBackError struct {
	TransactionID string
	// Rejected means that By rejected it, and its held calls were dropped.
	// Otherwise a held call failed, or the commit met a conflict.
	Rejected bool
	By       string
	// Reason is fit to give a model.
	Reason string
}

func (e *HandedBackError) Error() string {
	if e.Rejected {
		return fmt.Sprintf("transaction %q was rejected by %s: %s", e.TransactionID, e.By, e.Reason)
	}
	return fmt.Sprintf("transaction %q was approved, and could not commit: %s", e.TransactionID, e.Reason)
}

// AwaitDecision waits for a person's decision on a commit that returned
// [ErrAwaitingApproval], in this turn or an earlier one. Meanwhile this process
// runs the approved calls of the transaction's functions.
//
// Once it has committed, the result is nil or an [*UndeliveredError]. After a
// [*HandedBackError] it takes steps again. If it was undone instead, the error
// wraps [ErrRolledBack]. When ctx ends, the request for approval stands.
func (tx *Tx) AwaitDecision(ctx context.Context) error {
	const longestWait = time.Second
	request := &pb.InspectTransactionRequest{TransactionId: tx.id, PageSize: 1}
	for wait := firstPause; ; wait = min(2*wait, longestWait) {
		state, err := await(ctx, tx.hold, tx.client.InspectTransaction, request)
		if err != nil {
			return err
		}
		switch state.Status {
		case "AWAITING_APPROVAL", "COMMITTING", "EXECUTING", "ROLLING_BACK":
			pause.For(ctx, wait)
		default:
			return tx.decision(state)
		}
	}
}

// decision reads the state of a transaction that is at rest, and does not await approval.
func (tx *Tx) decision(state *pb.InspectTransactionResponse) error {
	switch event := state.Approval.GetEvent(); {
	case committed(state):
		tx.committed.Store(true)
		return tx.undelivered(describeDeliveries(state.Undelivered))
	case undone(state):
		return fmt.Errorf("transaction %q was %w: %s", tx.id, ErrRolledBack, cmp.Or(state.EndReason, "no reason was given"))
	case state.Status == "NEEDS_ATTENTION":
		return &ResidueError{TransactionID: tx.id, Residue: state.Residue}
	case event == "REJECTED", event == "RETURNED":
		tx.next.Store(0)
		return &HandedBackError{TransactionID: tx.id, Rejected: event == "REJECTED", By: state.Approval.By, Reason: state.Approval.Reason}
	}
	return fmt.Errorf("transaction %q does not await approval: it has not been committed since it last changed", tx.id)
}

func (tx *Tx) awaitingApproval() error {
	return fmt.Errorf("transaction %q is not committed, but %w: see `agenttx diff %s`", tx.id, ErrAwaitingApproval, terminal.Argument(tx.id, "ID"))
}

// withApprover reports that a person has yet to decide, or that their approval is being carried out.
func withApprover(state *pb.InspectTransactionResponse) bool {
	return state.GetStatus() == "AWAITING_APPROVAL" || state.GetStatus() == "COMMITTING" && state.Approval != nil
}

// leftToApprover returns the error of work that ended with err and must not be undone, since a person has the say. Otherwise it is nil.
func (tx *Tx) leftToApprover(ctx context.Context, err error) error {
	asked := tx.askedApproval.Load()
	if asked && errors.Is(err, ErrAwaitingApproval) {
		return err
	} else if !asked && !tx.resumed {
		return nil
	}
	switch state, unknown := tx.state(ctx); {
	case state.GetStatus() == "AWAITING_APPROVAL":
		return errors.Join(err, tx.awaitingApproval())
	case withApprover(state), unknown != nil && asked:
		return errors.Join(err, fmt.Errorf("transaction %q was not undone, since a person was asked to approve it", tx.id))
	}
	return nil
}
