package gateway

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// GetTransaction returns the state of an open transaction.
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
		reply.Approval = session.LatestApproval(tx)
		room := maxReplyBytes - proto.Size(reply) - framing
		for step := max(view.NextStepID, 1) - 1; step > 0; step-- {
			call := tx.At(step).Call
			if call.GetTool() == txn.Blank {
				continue
			}
			entry := &agenttxv1.ContextEntry{StepId: step, ToolName: call.GetTool(), RawContext: call.GetContext(), Subject: subjectOf(tx.At(step))}
			room -= proto.Size(entry) + framing
			if room < 0 {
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

// subjectOf gives a path whole.
func subjectOf(entry *record.Entry) string {
	if path := jsonval.Parse(entry.Call.GetArguments()).Get("path"); path.IsString() && strings.HasPrefix(entry.Call.Tool, "fs.") {
		return fmt.Sprintf("%.1024s", path.Text())
	}
	return trace.NameOf(entry).Subject
}

// state is that of a transaction which has not ended.
func (s *Service) state(ctx context.Context, id string) (view txn.View, err error) {
	err = s.with(ctx, id, func() (err error) {
		view, err = s.Sessions.Confirm(id)
		if slices.Contains(finalStatuses, view.Status) {
			return txn.Ended(view.Status, view.Reason)
		} else if view.Status != "" {
			return nil // a read needs no Temporal
		}
		return err
	})
	return view, err
}

func (s *Service) summary(tx *store.Tx) *agenttxv1.TransactionSummary {
	header := tx.Header
	summary := &agenttxv1.TransactionSummary{
		TransactionId: header.Id,
		AgentId:       header.AgentId,
		Status:        s.Sessions.Status(tx),
		BeganAt:       timestamp(header.BeganUnixMilli),
		EndedAt:       timestamp(header.EndedUnixMilli),
		Dropped:       header.GivenUp,
		Reverts:       header.Reverts,
		FsRoot:        header.Root,
		RevertedBy:    revertedBy(tx),
	}
	if !header.Purged {
		const maxRunes = 200
		summary.Goal = fmt.Sprintf("%.*s", maxRunes, tx.Setup().Metadata["goal"])
	}
	if header.Outcome == "" {
		summary.NextStepId = tx.Steps() + 1
	}
	if header.Closed {
		return summary
	}
	for range session.ResidueIn(tx) {
		summary.Residue++
	}
	for delivery := range session.Undelivered(tx) {
		summary.Undelivered++
		if delivery.Parked {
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
	openStatuses  = []string{txn.Active, txn.Idle, txn.Executing, txn.RollingBack, txn.Committing, txn.AwaitingApproval, txn.NeedsAttention}
	finalStatuses = []string{txn.Committed, txn.RolledBack, txn.Failed}
)

const anyOpen = "OPEN"

// ListTransactions lists this node's transactions, newest first.
func (s *Service) ListTransactions(_ context.Context, req *agenttxv1.ListTransactionsRequest) (*agenttxv1.ListTransactionsResponse, error) {
	// A page ends early rather than search the whole store for a rare match.
	const maxSearched = 100_000
	status := strings.ToUpper(strings.ReplaceAll(req.Status, "-", "_"))
	if all := slices.Concat(openStatuses, finalStatuses); status != "" && status != anyOpen && !slices.Contains(all, status) {
		return nil, fail(connect.CodeInvalidArgument, "status must be one of %s, not %.40q", strings.Join(all, ", "), req.Status)
	}
	below, err := strconv.ParseUint(cmp.Or(req.PageToken, "0"), 10, 64)
	if err != nil {
		return nil, errPageToken
	}
	reply, searched, size := &agenttxv1.ListTransactionsResponse{}, 0, int(min(cmp.Or(req.PageSize, 100), 1000))
	err = s.store.Each(status == anyOpen || slices.Contains(openStatuses, status), below, func(tx *store.Tx) bool {
		searched++
		if len(reply.Transactions) == size || searched > maxSearched {
			reply.NextPageToken = strconv.FormatUint(tx.Header.Number+1, 10)
			return false
		}
		if (req.AgentId == "" || req.AgentId == tx.Header.AgentId) && (req.FsRoot == "" || overlap(req.FsRoot, tx.Header.Root)) &&
			(status == "" || status == anyOpen && tx.Header.Outcome == "" || status == s.Sessions.Status(tx)) && hasMetadata(tx, req.Metadata) {
			reply.Transactions = append(reply.Transactions, s.summary(tx))
		}
		return true
	})
	return reply, err
}

func hasMetadata(tx *store.Tx, wanted map[string]string) bool {
	if len(wanted) == 0 {
		return true
	}
	metadata := tx.Setup().Metadata
	for key, value := range wanted {
		if stored, found := metadata[key]; !found || stored != value {
			return false
		}
	}
	return true
}

var errPageToken = fail(connect.CodeInvalidArgument, "page_token is not one that this method gave")

// ListTools lists the node's tools, and those of a transaction's caller.
func (s *Service) ListTools(ctx context.Context, req *agenttxv1.ListToolsRequest) (*agenttxv1.ListToolsResponse, error) {
	reply := &agenttxv1.ListToolsResponse{}
	reply.Tools, reply.Channels = s.Sessions.Toolbox.List()
	set := &record.Toolset{}
	if req.TransactionId != "" {
		if err := s.view(ctx, req.TransactionId, func(tx *store.Tx) error { set = tx.Toolset(); return nil }); err != nil {
			return nil, err
		}
	}
	reply.Tools = append(reply.Tools, set.Tools...)
	if req.ForModel {
		reply.Tools = forModel(reply.Tools, s.Sessions.Toolbox.Shown(set))
	}
	return reply, nil
}

// firstFew keeps a list in a reply short.
func firstFew[T any](all iter.Seq[T]) (few []T) {
	const most = 100
	for item := range all {
		few = append(few, item)
		if len(few) == most {
			break
		}
	}
	return few
}
