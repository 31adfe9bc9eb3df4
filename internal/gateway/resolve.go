package gateway

import (
	"context"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/workflows"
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
		return nil, refused(workflows.Ended(header.Outcome, header.Reason))
	}
	reply := &agenttxv1.ResolveTransactionResponse{}
	if reply.Resolved, err = s.Activities.Resolve(ctx, req); err != nil {
		return nil, err
	}
	if err := s.signal(ctx, header.Id, workflows.SignalRecheck); err != nil {
		return nil, err
	}
	// What follows is usually quick, and the reply is more useful after it.
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		var patience time.Duration
		err := s.store.View(header.Id, func(tx *store.Tx) error {
			reply.Status = s.status(tx)
			reply.Residue, reply.Undelivered = firstFew(activities.ResidueIn(tx)), firstFew(activities.Undelivered(tx))
			if tx.Header.Unseen || reply.Status == workflows.RollingBack {
				patience = 5 * time.Second
			} else if slices.ContainsFunc(reply.Undelivered, func(d *agenttxv1.Delivery) bool { return !d.Parked }) {
				patience = time.Second
			}
			return nil
		})
		if err != nil || time.Since(began) >= patience {
			return reply, err
		}
	}
}
