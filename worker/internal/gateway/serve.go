package gateway

import (
	"cmp"
	"context"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/tools/caller"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// nextServedCall is NextCall for a process that serves every transaction that nobody holds.
func (s *Service) nextServedCall(ctx context.Context, req *agenttxv1.NextCallRequest) (*agenttxv1.NextCallResponse, error) {
	if req.Holder == "" {
		return nil, fail(connect.CodeInvalidArgument, "holder is missing")
	} else if err := cmp.Or(txn.CheckSize("holder", len(req.Holder), txn.MaxIDBytes), txn.CheckSize("agent_id", len(req.AgentId), txn.MaxIDBytes)); err != nil {
		return nil, invalid(err)
	}
	key := caller.ServerKey(req.Holder)
	isNew, done := s.callers().Serve(req.Holder, req.AgentId, req.Tools)
	defer done()
	if report := req.Report; report != nil {
		_ = s.callers().Report(key, req.Holder, report.Id, resultOf(report)) // it has the hold now
	}
	if isNew && len(req.Tools) > 0 {
		if err := s.Sessions.RecheckLeftovers(); err != nil {
			return nil, refused(session.ErrStopping)
		}
	}
	ctx, cancel := waitFor(ctx, req.WaitMs)
	defer cancel()
	call, _ := s.callers().Next(ctx, key, req.Holder, req.Running) // if a stop has ended the hold, it asks again
	return &agenttxv1.NextCallResponse{Call: call}, nil
}
