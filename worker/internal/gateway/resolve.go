package gateway

import (
	"context"
	"time"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// ResolveTransaction writes a person's decision straight to the store, so that it waits behind no call.
func (s *Service) ResolveTransaction(ctx context.Context, req *agenttxv1.ResolveTransactionRequest) (*agenttxv1.ResolveTransactionResponse, error) {
	if req.Retry && req.Drop || req.Restore && (req.Retry || req.Drop) {
		return nil, fail(connect.CodeInvalidArgument, "give at most one of restore, retry and drop")
	}
	header, err := s.header(ctx, req.TransactionId)
	if err != nil {
		return nil, err
	} else if header.Closed {
		return nil, refused(txn.Ended(header.Outcome, header.Reason))
	}
	if req.OnlyFileClashes {
		if err := s.store.View(header.Id, s.Sessions.CheckFileClashes); err != nil {
			return nil, asAPI(err)
		}
	}
	reply := &agenttxv1.ResolveTransactionResponse{}
	if reply.Resolved, err = s.Sessions.Resolve(ctx, req); err != nil {
		return nil, err
	}
	// What follows is usually quick, and the reply is more useful after it.
	for began := time.Now(); s.Sessions.Settling(header.Id) && time.Since(began) < 5*time.Second; {
		time.Sleep(5 * time.Millisecond)
	}
	return reply, s.store.View(header.Id, func(tx *store.Tx) error {
		reply.Status = s.Sessions.Status(tx)
		reply.Residue, reply.Undelivered = firstFew(session.ResidueIn(tx)), firstFew(session.Undelivered(tx))
		return nil
	})
}
