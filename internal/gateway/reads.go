package gateway

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/workflows"
)

// GetTransaction asks the workflow, since after a crash the store can be a step ahead of it.
func (s *Service) GetTransaction(ctx context.Context, req *agenttxv1.GetTransactionRequest) (*agenttxv1.GetTransactionResponse, error) {
	view, err := s.state(ctx, req.TransactionId)
	if err != nil {
		return nil, err
	}
	reply := &agenttxv1.GetTransactionResponse{
		TransactionId: req.TransactionId,
		Status:        view.Status,
		NextStepId:    view.NextStepID,
		Constraints:   view.Constraints,
		GlobalResets:  view.GlobalResets,
		AgentId:       view.AgentID,
		Missing:       view.Missing,
	}
	err = s.store.View(req.TransactionId, func(tx *store.Tx) error {
		const framing = 8
		room := maxReplyBytes - proto.Size(reply) - framing
		for step := max(view.NextStepID, 1) - 1; step > 0; step-- {
			call := tx.At(step).Call
			entry := &agenttxv1.ContextEntry{StepId: step, ToolName: call.GetTool(), RawContext: call.GetContext()}
			if room -= proto.Size(entry) + framing; room < 0 {
				reply.ContextOmitted = step
				break
			}
			reply.Context = append(reply.Context, entry)
		}
		return nil
	})
	slices.Reverse(reply.Context)
	return reply, err
}

// state is the workflow's view of a transaction that has not ended.
func (s *Service) state(ctx context.Context, id string) (*workflows.View, error) {
	header, err := s.header(ctx, id)
	if err != nil {
		return nil, err
	} else if header.Closed {
		return nil, refused(workflows.Ended(header.Outcome, header.Reason))
	}
	answer, err := s.Temporal.QueryWorkflowWithOptions(ctx, &client.QueryWorkflowWithOptionsRequest{
		WorkflowID:           id,
		QueryType:            workflows.QueryState,
		QueryRejectCondition: enumspb.QUERY_REJECT_CONDITION_NOT_OPEN,
	})
	if err != nil && !workflowGone(err) {
		return nil, unavailable(err)
	}
	if err != nil || answer.QueryRejected != nil {
		if header, err = s.store.Header(id); err != nil {
			return nil, err
		}
		return nil, refused(s.orphaned(header))
	}
	var view workflows.View
	if err := answer.QueryResult.Get(&view); err != nil {
		return nil, err
	}
	if slices.Contains(finalStatuses, view.Status) {
		return nil, refused(workflows.Ended(view.Status, view.Reason))
	}
	return &view, s.catchUp(&view)
}

// catchUp adds what the workflow has yet to hear of: steps that have run back to back, or a restore.
func (s *Service) catchUp(view *workflows.View) error {
	return s.store.View(view.TransactionID, func(tx *store.Tx) error {
		if view.BackToBack {
			view.NextStepID = tx.Steps() + 1
		}
		if view.BackToBack || tx.Header.Restored {
			view.Status = s.status(tx)
		}
		return nil
	})
}

// status is what the store knows of a transaction's status, which costs no call to its workflow.
func (s *Service) status(tx *store.Tx) string {
	if ended(tx.Header) {
		return tx.Header.Outcome
	}
	for residue := range activities.ResidueIn(tx) {
		if !residue.GoesOn || tx.Header.Outcome != "" {
			return workflows.NeedsAttention
		}
	}
	for action := range tx.Doomed(nil) {
		if action.Problem == "" {
			return workflows.RollingBack
		}
	}
	switch {
	case tx.Header.Outcome != "":
		return workflows.RollingBack
	case s.Activities.Busy(tx.Header.Id) || s.lines.Busy(tx.Header.Id):
		return workflows.Executing
	case tx.Idle():
		return workflows.Idle
	}
	return workflows.Active
}

func (s *Service) summary(tx *store.Tx) *agenttxv1.TransactionSummary {
	header := tx.Header
	summary := &agenttxv1.TransactionSummary{
		TransactionId: header.Id,
		AgentId:       header.AgentId,
		Status:        s.status(tx),
		BeganAt:       timestamp(header.BeganUnixMilli),
		EndedAt:       timestamp(header.EndedUnixMilli),
		Dropped:       header.GivenUp,
	}
	if header.Outcome == "" {
		summary.NextStepId = tx.Steps() + 1
	}
	if header.Closed {
		return summary
	}
	for range activities.ResidueIn(tx) {
		summary.Residue++
	}
	for delivery := range activities.Undelivered(tx) {
		if summary.Undelivered++; delivery.Parked {
			summary.Parked++
		}
	}
	return summary
}

func timestamp(unixMilli int64) string {
	if unixMilli == 0 {
		return ""
	}
	return time.UnixMilli(unixMilli).UTC().Format("2006-01-02T15:04:05.000Z")
}

var (
	openStatuses  = []string{workflows.Active, workflows.Idle, workflows.Executing, workflows.RollingBack, workflows.Committing, workflows.NeedsAttention}
	finalStatuses = []string{store.Committed, store.RolledBack, store.Failed}
)

// ListTransactions lists this node's transactions, newest first.
func (s *Service) ListTransactions(_ context.Context, req *agenttxv1.ListTransactionsRequest) (*agenttxv1.ListTransactionsResponse, error) {
	// A page ends early rather than search the whole store for a rare match.
	const maxSearched = 100_000
	status := strings.ToUpper(strings.ReplaceAll(req.Status, "-", "_"))
	if all := slices.Concat(openStatuses, finalStatuses); status != "" && !slices.Contains(all, status) {
		return nil, fail(connect.CodeInvalidArgument, "status must be one of %s, not %.40q", strings.Join(all, ", "), req.Status)
	}
	below, err := strconv.ParseUint(cmp.Or(req.PageToken, "0"), 10, 64)
	if err != nil {
		return nil, errPageToken
	}
	reply, searched, size := &agenttxv1.ListTransactionsResponse{}, 0, int(min(cmp.Or(req.PageSize, 100), 1000))
	err = s.store.Each(slices.Contains(openStatuses, status), below, func(tx *store.Tx) bool {
		if searched++; len(reply.Transactions) == size || searched > maxSearched {
			reply.NextPageToken = strconv.FormatUint(tx.Header.Number+1, 10)
			return false
		}
		if (req.AgentId == "" || req.AgentId == tx.Header.AgentId) && (status == "" || status == s.status(tx)) {
			reply.Transactions = append(reply.Transactions, s.summary(tx))
		}
		return true
	})
	return reply, err
}

var errPageToken = fail(connect.CodeInvalidArgument, "page_token is not one that this method gave")

// ListTools lists the node's tools, and those of a transaction's caller.
func (s *Service) ListTools(ctx context.Context, req *agenttxv1.ListToolsRequest) (*agenttxv1.ListToolsResponse, error) {
	reply := &agenttxv1.ListToolsResponse{}
	reply.Tools, reply.Channels = s.Activities.Toolbox.List()
	set := &record.Toolset{}
	if req.TransactionId != "" {
		if err := s.view(ctx, req.TransactionId, func(tx *store.Tx) error { set = tx.Toolset(); return nil }); err != nil {
			return nil, err
		}
	}
	reply.Tools = append(reply.Tools, set.Tools...)
	if req.ForModel {
		reply.Tools = forModel(reply.Tools, s.Activities.Toolbox.Shown(set))
	}
	return reply, nil
}

// firstFew keeps a list in a reply short.
func firstFew[T any](all iter.Seq[T]) (few []T) {
	const most = 100
	for item := range all {
		if few = append(few, item); len(few) == most {
			break
		}
	}
	return few
}
