package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/errinfo"
	"github.com/agenttx-go/agenttx/internal/peer"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// approver says who sent a request, or why they may not decide.
func (s *Service) approver(ctx context.Context, name string) (by string, err error) {
	if s.ApproverToken != "" {
		if by = "the approver token"; !sameToken(presented(ctx), s.ApproverToken) {
			return "", fail(connect.CodePermissionDenied, "only the node's --approver-token may decide this (commands read AGENTTX_APPROVER_TOKEN)")
		}
	} else if id, err := peer.FromContext(ctx).User(); err != nil || !isOwnUser(id) {
		return "", fail(connect.CodePermissionDenied, "only the node's own user, on its machine, may decide this. To let others, or where the system cannot tell the user, start it with --approver-token")
	} else if account, err := user.LookupId(fmt.Sprint(id)); err == nil {
		by = "user " + account.Username
	} else {
		by = fmt.Sprint("user ", id)
	}
	if name != "" {
		by = fmt.Sprintf("%s, as %q", by, name)
	}
	return by, invalid(txn.CheckSize("name", len(name), txn.MaxIDBytes))
}

func isOwnUser(id uint32) bool { return id == uint32(os.Geteuid()) || id == 0 }

// ApproveTransaction runs the held calls, and commits.
func (s *Service) ApproveTransaction(ctx context.Context, req *agenttxv1.ApproveTransactionRequest) (*agenttxv1.ApproveTransactionResponse, error) {
	// A held function may have to wait for its caller, which the approver need not.
	const patience = 30 * time.Second
	by, err := s.approver(ctx, req.Name)
	if err != nil {
		return nil, err
	} else if req.Digest == "" {
		return nil, fail(connect.CodeInvalidArgument, "digest is missing: an approval names the diff that was seen")
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	call := &txn.Call{Reason: req.Reason, Verdict: txn.Verdict{By: by, Digest: strings.ToLower(strings.TrimSpace(req.Digest))}}
	answer, failure := s.submit(waiting, req.TransactionId, txn.Approve, call, 0, session.Sender{})
	reply := &agenttxv1.ApproveTransactionResponse{}
	err = s.view(ctx, req.TransactionId, func(tx *store.Tx) error {
		reply.Status = s.Sessions.Status(tx)
		latest := session.LatestApproval(tx)
		switch {
		case failure == nil:
			reply.Committed, reply.DispatchErrors, reply.Message = true, answer.Outcome.Delivered.Errors, "It is approved and committed."
		case errinfo.Of(failure).Reason == errinfo.Returned:
			reply.Message = "It was approved, and has gone back to its agent: " + latest.GetReason() + "."
		case errors.Is(failure, context.DeadlineExceeded) && latest.GetEvent() == txn.Approved && latest.GetDigest() == call.Verdict.Digest:
			reply.Committed = tx.Header.Outcome == txn.Committed
			reply.Message = "It is approved, and its calls are still running. A held function runs once a process has the transaction open, or serves that function."
		default:
			return failure
		}
		return nil
	})
	return reply, err
}

// RejectTransaction drops the held calls, and hands the transaction back.
func (s *Service) RejectTransaction(ctx context.Context, req *agenttxv1.RejectTransactionRequest) (*agenttxv1.RejectTransactionResponse, error) {
	by, err := s.approver(ctx, req.Name)
	if strings.TrimSpace(req.Reason) == "" {
		err = cmp.Or(err, fail(connect.CodeInvalidArgument, "reason is missing: the agent needs to know what to change"))
	}
	if err != nil {
		return nil, err
	}
	call := &txn.Call{Reason: req.Reason, Verdict: txn.Verdict{By: by, Digest: strings.ToLower(strings.TrimSpace(req.Digest))}}
	reply, err := s.submit(ctx, req.TransactionId, txn.Reject, call, 0, session.Sender{})
	if err != nil {
		return nil, err
	}
	return &agenttxv1.RejectTransactionResponse{Dropped: reply.Outcome.Dropped}, nil
}
