package gateway

import (
	"context"
	"fmt"
	"uuid"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/terminal"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// revertedBy names the transaction that has taken one back, or is empty. A revert that was begun may have come to nothing.
func revertedBy(tx *store.Tx) string {
	if revert := tx.Other(tx.Header.RevertedBy); revert != nil && revert.Header.Outcome == txn.Committed {
		return revert.Header.Id
	}
	return ""
}

// RevertTransaction takes a committed transaction back, unless that has been done.
func (s *Service) RevertTransaction(ctx context.Context, req *agenttxv1.RevertTransactionRequest) (*agenttxv1.RevertTransactionResponse, error) {
	if err := txn.CheckSize("reason", len(req.Reason), txn.MaxReasonBytes); err != nil {
		return nil, invalid(err)
	}
	var original *record.Header
	reply := &agenttxv1.RevertTransactionResponse{}
	err := s.view(ctx, req.TransactionId, func(tx *store.Tx) error {
		if original, reply.RevertId = tx.Header, revertedBy(tx); reply.RevertId != "" {
			reply.Irreversible = s.Sessions.Irreversible(tx)
		}
		return nil
	})
	if err == nil && original.ApprovalEntry != 0 && !req.DryRun {
		_, err = s.approver(ctx, "") // an agent must not overrule the person who approved
	}
	if err == nil && reply.RevertId == "" {
		reply, err = s.Sessions.CheckRevert(ctx, req.TransactionId, req.PastClashes)
	}
	switch {
	case err != nil:
		return nil, asAPI(err)
	case reply.RevertId != "":
	case len(reply.Conflicts) > 0:
		// What has changed may be the work of a revert that has just committed.
		if err := s.store.View(original.Id, func(tx *store.Tx) error { reply.RevertId = revertedBy(tx); return nil }); err != nil || reply.RevertId == "" {
			reply.Message = "Nothing was done, because later work has changed the same things."
			return reply, err
		}
		reply.Conflicts = nil
	case len(reply.Irreversible) > 0 && !req.Partial:
		reply.Message = "Nothing was done, because some of it cannot be taken back. To take back the rest, ask for a partial revert."
		return reply, nil
	case req.DryRun:
		reply.Message = "It can be reverted. Nothing was done."
		return reply, nil
	default:
		if reply.RevertId, err = s.runRevert(ctx, original, req.Reason); err != nil {
			return nil, err
		}
	}
	return reply, s.store.View(reply.RevertId, func(tx *store.Tx) error { s.describeRevert(tx, reply); return nil })
}

// runRevert begins the transaction that takes one back, or goes on with the open one.
func (s *Service) runRevert(ctx context.Context, original *record.Header, reason string) (id string, err error) {
	release, err := s.admit(len(reason), false)
	if err != nil {
		return "", err
	}
	release()
	err = s.store.Update(original.Id, func(tx *store.Tx) error {
		if earlier := tx.Other(tx.Header.RevertedBy); tx.Header.RevertedBy == "" || earlier != nil && earlier.Header.Outcome != "" && earlier.Header.Outcome != txn.Committed {
			tx.Header.RevertedBy = "revert-" + uuid.New().String()
			tx.Touch()
		}
		id = tx.Header.RevertedBy
		return nil
	})
	if err != nil {
		return "", err
	}
	setUp := func(tx *store.Tx) { session.SetUpRevert(tx, original.Id) }
	start := txn.Start{AgentID: original.AgentId, Metadata: map[string]string{"goal": "Revert " + original.Id}, Policy: txn.Policy{IdleTimeoutSecs: new(uint32(0))}}
	if reason != "" {
		start.Metadata["reason"] = reason
	}
	isNew, err := s.startWorkflow(ctx, id, start, setUp)
	if err == nil && !isNew {
		_, err = s.resume(ctx, id, func(tx *store.Tx) error { setUp(tx); return nil })
	}
	if err == nil {
		err = s.Sessions.Recheck(id) // its workflow may have been quicker than setUp
	}
	if err == nil {
		_, err = s.submit(ctx, id, txn.Revert, &txn.Call{}, 0, session.Sender{})
	}
	switch connect.CodeOf(err) {
	case connect.CodeAlreadyExists, connect.CodeNotFound, connect.CodeFailedPrecondition, connect.CodeAborted:
		return id, nil // its state says why
	}
	return id, err
}

func (s *Service) describeRevert(tx *store.Tx, reply *agenttxv1.RevertTransactionResponse) {
	header := tx.Header
	reply.Status, reply.Residue = s.Sessions.Status(tx), firstFew(session.ResidueIn(tx))
	reply.Reverted = reply.Status == txn.Committed
	switch resolve := "agenttx resolve " + terminal.Argument(header.Id, "ID"); {
	case reply.Reverted && session.AnyResolved(tx):
		reply.Message = "It is reverted, except for residue that was resolved and left as it was."
	case reply.Reverted && len(reply.Irreversible) > 0:
		reply.Message = "It is reverted, except for what cannot be taken back."
	case reply.Reverted:
		reply.Message = "It is reverted."
	case header.Outcome == txn.Committed && len(reply.Residue) == 0:
		reply.Message = "Its keys and records are back, and its other steps are being undone."
	case header.Outcome == txn.Committed:
		reply.Message = fmt.Sprintf("Its keys and records are back, but not everything is undone. A failed undo is tried again; settle the rest with %s.", resolve)
	case header.Outcome != "":
		reply.Conflicts, reply.Message = []string{header.Reason}, "Nothing was done, because later work has changed the same things."
	default:
		reply.Message = fmt.Sprintf("Nothing was done. The store was restored from a backup, and the transaction may have been reverted after that was made. "+
			"Check its outside steps, run %s, and revert it again.", resolve)
	}
}
