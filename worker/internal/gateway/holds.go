package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/caller"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (s *Service) callers() *caller.Hub { return s.Sessions.Toolbox.Callers }

func checkHolder(id, holder string) error {
	if holder == "" {
		return fail(connect.CodeInvalidArgument, "holder is missing")
	}
	return cmp.Or(checkID(id), invalid(txn.CheckSize("holder", len(holder), txn.MaxIDBytes)))
}

func waitFor(ctx context.Context, millis uint32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(time.Duration(millis)*time.Millisecond, time.Minute))
}

// holdError is nil for a hold that ended with its transaction.
func (s *Service) holdError(id string, err error) error {
	if !errors.Is(err, caller.ErrNotHolder) {
		return err
	}
	if header, lookup := s.store.Header(id); lookup == nil && header.Closed {
		return nil
	} else if s.draining.Load() {
		return connect.NewError(connect.CodeUnavailable, session.ErrStopping) // the next start gives the hold back
	}
	return connect.NewError(connect.CodeFailedPrecondition, err)
}

// HoldTransaction takes the hold, and wakes whatever waited for a caller.
func (s *Service) HoldTransaction(ctx context.Context, req *agenttxv1.HoldTransactionRequest) (*agenttxv1.HoldTransactionResponse, error) {
	id := req.TransactionId
	if err := checkHolder(id, req.Holder); err != nil {
		return nil, err
	}
	if _, err := s.header(ctx, id); err != nil {
		return nil, err
	}
	waiting, cancel := waitFor(ctx, req.WaitMs)
	defer cancel()
	if !s.callers().Take(waiting, id, req.Holder) {
		if s.draining.Load() {
			return nil, refused(session.ErrStopping)
		}
		return &agenttxv1.HoldTransactionResponse{}, nil
	}
	err := s.store.Update(id, func(tx *store.Tx) error {
		if tx.Header.Closed {
			return refused(txn.Ended(tx.Header.Outcome, tx.Header.Reason))
		}
		tx.SetHolder(req.Holder)
		return nil
	})
	if err == nil {
		err = s.Sessions.Recheck(id)
	}
	if err != nil {
		s.callers().Release(id, req.Holder)
		return nil, err
	}
	return &agenttxv1.HoldTransactionResponse{Held: true}, nil
}

// holdNew takes the hold on a transaction that has just begun. It reports false if somebody has used that meanwhile.
func (s *Service) holdNew(ctx context.Context, tx *store.Tx, holder string) (held bool) {
	now, cancel := waitFor(ctx, 0)
	defer cancel()
	header := tx.Header
	// A call that is stored after this write finds the holder, and one that was stored before it has left a mark.
	held = header.Holder == "" && header.Turn == 0 && header.Received == 0 && s.callers().Take(now, header.Id, holder)
	if held {
		tx.SetHolder(holder)
	}
	return held
}

// InheritHolds keeps, for a short while after a restart, each hold for the caller that had it.
func (s *Service) InheritHolds(ctx context.Context) error {
	return s.store.Each(true, 0, func(tx *store.Tx) bool {
		if tx.Header.Holder != "" {
			s.callers().Take(ctx, tx.Header.Id, tx.Header.Holder)
		}
		return true
	})
}

// KeepHold stays open for as long as the holder lives.
func (s *Service) KeepHold(ctx context.Context, req *agenttxv1.KeepHoldRequest) (*agenttxv1.KeepHoldResponse, error) {
	err := checkHolder(req.TransactionId, req.Holder)
	if err == nil && req.Release {
		s.callers().Release(req.TransactionId, req.Holder)
	} else if err == nil {
		err = s.holdError(req.TransactionId, s.callers().Keep(ctx, req.TransactionId, req.Holder))
	}
	return &agenttxv1.KeepHoldResponse{}, err
}

// NextCall waits for a call that the holder must run.
func (s *Service) NextCall(ctx context.Context, req *agenttxv1.NextCallRequest) (*agenttxv1.NextCallResponse, error) {
	if req.TransactionId == "" {
		return s.nextServedCall(ctx, req)
	} else if err := checkHolder(req.TransactionId, req.Holder); err != nil {
		return nil, err
	}
	if report := req.Report; report != nil {
		// If the hold is lost, Next says so.
		_ = s.callers().Report(req.TransactionId, req.Holder, report.Id, resultOf(report))
	}
	ctx, cancel := waitFor(ctx, req.WaitMs)
	defer cancel()
	call, err := s.callers().Next(ctx, req.TransactionId, req.Holder, req.Running)
	if lost := s.holdError(req.TransactionId, err); lost != nil {
		return nil, lost
	} else if err != nil {
		<-ctx.Done() // the transaction is over, and an answer at once would make a polling loop spin
	}
	return &agenttxv1.NextCallResponse{Call: call}, nil
}

// ReportCall passes on how a call ended.
func (s *Service) ReportCall(_ context.Context, req *agenttxv1.ReportCallRequest) (*agenttxv1.ReportCallResponse, error) {
	if req.TransactionId == "" && req.Holder != "" {
		// Without the hold, nothing waits for it.
		_ = s.callers().Report(caller.ServerKey(req.Holder), req.Holder, req.Id, resultOf(req))
		return &agenttxv1.ReportCallResponse{}, nil
	} else if err := checkHolder(req.TransactionId, req.Holder); err != nil {
		return nil, err
	}
	err := s.callers().Report(req.TransactionId, req.Holder, req.Id, resultOf(req))
	return &agenttxv1.ReportCallResponse{}, s.holdError(req.TransactionId, err)
}

func resultOf(report *agenttxv1.ReportCallRequest) tools.Result {
	switch report.Outcome {
	case agenttxv1.CallOutcome_CALL_OUTCOME_OK:
	case agenttxv1.CallOutcome_CALL_OUTCOME_UNSPECIFIED:
		if report.Error != "" || report.Facts != nil {
			return tools.Failed("", report.Error, report.Facts)
		}
	case agenttxv1.CallOutcome_CALL_OUTCOME_REFUSED:
		return tools.Failed(tools.Refused, report.Error, report.Facts)
	case agenttxv1.CallOutcome_CALL_OUTCOME_RETRY:
		return tools.Failed(tools.Retry, report.Error, report.Facts)
	default:
		return tools.Failed(tools.Unknown, report.Error, report.Facts)
	}
	switch {
	case report.OutputLost && report.Error != "":
		return tools.Unkept(report.Error)
	case report.UndoJson != "" && !jsonval.Parse(report.UndoJson).IsObject():
		return tools.Unkept("undo_json is not a JSON object")
	}
	return tools.Result{Outcome: tools.OK, Output: []byte(report.OutputJson), Headers: []byte(report.UndoJson), TooLarge: report.OutputLost}
}
