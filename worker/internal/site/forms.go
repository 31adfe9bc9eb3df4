package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/worker/internal/gateway"
)

const maxFormBytes = 1 << 20

// act carries out a form. If all went well, the transaction's page shows the outcome, and reloading it repeats nothing.
func (s *site) act(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		showProblem(w, http.StatusBadRequest, err)
		return
	}
	id, form := r.URL.Query().Get("id"), r.PostForm
	for _, values := range form {
		values[0] = strings.ToValidUTF8(strings.ReplaceAll(values[0], "\r\n", "\n"), "\ufffd")
	}
	ctx := gateway.Presenting(r.Context(), strings.TrimSpace(form.Get("token")))
	var err error
	switch action := form.Get("action"); action {
	case "approve":
		err = s.approve(ctx, id, form)
	case "reject":
		_, err = s.API.RejectTransaction(ctx, &pb.RejectTransactionRequest{TransactionId: id, Digest: form.Get("digest"), Name: form.Get("name"), Reason: form.Get("reason")})
	case "rollback":
		err = s.rollBack(ctx, id, form)
	case "resolve", "restore", "retry", "drop":
		err = s.resolve(ctx, id, action, form)
	case "check-revert":
		if err = s.showDryRun(w, r, id); err == nil {
			return
		}
	case "revert":
		err = s.revert(ctx, id, form)
	default:
		err = connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("there is no action %.40q", action))
	}
	switch {
	case err == nil:
		http.Redirect(w, r, PathOf(id), http.StatusSeeOther)
		return
	case errinfo.Of(err).Reason == errinfo.DiffChanged:
		err = incomplete("Nothing was done, because the transaction has changed since you saw it. This is how it is now.")
	case connect.CodeOf(err) == connect.CodePermissionDenied && s.HasApproverToken:
		err = connect.NewError(connect.CodePermissionDenied, errors.New("nothing was done, because the approver token is missing or wrong"))
	}
	s.transaction(w, r, err)
}

// incomplete is for a form that did not get all that it asked for.
func incomplete(message string) error {
	return connect.NewError(connect.CodeFailedPrecondition, errors.New(message))
}

func (s *site) approve(ctx context.Context, id string, form url.Values) error {
	reply, err := s.API.ApproveTransaction(ctx, &pb.ApproveTransactionRequest{TransactionId: id, Digest: form.Get("digest"), Name: form.Get("name"), Reason: form.Get("reason")})
	if err == nil && !reply.Committed {
		return incomplete(reply.Message)
	}
	return err
}

func (s *site) rollBack(ctx context.Context, id string, form url.Values) error {
	reply, err := s.API.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: id, Reason: cmp.Or(form.Get("reason"), "rolled back on the node's page")})
	if err == nil && !reply.RolledBack {
		return incomplete("It is not fully undone. What may remain is listed below.")
	}
	return err
}

func (s *site) resolve(ctx context.Context, id, how string, form url.Values) error {
	step, err := strconv.ParseUint(form.Get("step"), 10, 32)
	if err != nil {
		return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("step must be a step's number, not %.40q", form.Get("step")))
	}
	reply, err := s.API.ResolveTransaction(ctx, &pb.ResolveTransactionRequest{
		TransactionId: id, StepId: uint32(step), Restore: how == "restore", Retry: how == "retry", Drop: how == "drop",
	})
	if err == nil && reply.Resolved == 0 {
		return incomplete("That settled nothing. This is how the transaction is now.")
	}
	return err
}

// showDryRun comes by POST, since a dry run may ask outside services.
func (s *site) showDryRun(w http.ResponseWriter, r *http.Request, id string) error {
	story, err := s.API.InspectTransaction(r.Context(), &pb.InspectTransactionRequest{TransactionId: id, PageSize: 1})
	if err != nil {
		return err
	}
	check, err := s.API.RevertTransaction(r.Context(), &pb.RevertTransactionRequest{TransactionId: id, DryRun: true})
	if err != nil {
		return err
	} else if check.RevertId != "" {
		return incomplete(check.Message)
	}
	render(w, http.StatusOK, "revert", struct {
		*pb.RevertTransactionResponse
		ID         string
		NeedsToken bool
	}{check, id, s.HasApproverToken && story.Approval != nil})
	return nil
}

func (s *site) revert(ctx context.Context, id string, form url.Values) error {
	reply, err := s.API.RevertTransaction(ctx, &pb.RevertTransactionRequest{TransactionId: id, Partial: form.Has("partial"), Reason: form.Get("reason")})
	if err == nil && !reply.Reverted {
		return incomplete(strings.Join(append([]string{reply.Message}, reply.Conflicts...), "\n"))
	}
	return err
}
