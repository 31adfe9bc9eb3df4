package gateway

import (
	"cmp"
	"context"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// bookmark is where a page starts: at an entry, and a number of bytes into its output.
type bookmark struct {
	entry  uint32
	offset int
}

// InspectTransaction reads a page of a transaction's journal.
func (s *Service) InspectTransaction(ctx context.Context, req *agenttxv1.InspectTransactionRequest) (reply *agenttxv1.InspectTransactionResponse, err error) {
	from := bookmark{entry: 1}
	if req.PageToken != "" {
		if _, err := fmt.Sscanf(req.PageToken, "%d.%d", &from.entry, &from.offset); err != nil || from.entry == 0 || from.offset < 0 {
			return nil, errPageToken
		}
	}
	err = s.view(ctx, req.TransactionId, func(tx *store.Tx) error {
		summary := s.summary(tx)
		reply = &agenttxv1.InspectTransactionResponse{
			TransactionId:  summary.TransactionId,
			Status:         summary.Status,
			AgentId:        summary.AgentId,
			NextStepId:     summary.NextStepId,
			BeganAt:        summary.BeganAt,
			EndedAt:        summary.EndedAt,
			EndReason:      tx.Header.Reason,
			DetailsRemoved: tx.Header.Purged,
			Reverts:        summary.Reverts,
			RevertedBy:     summary.RevertedBy,
		}
		if tx.Header.Purged {
			return nil
		}
		reply.Metadata, reply.Approval = tx.Setup().Metadata, session.LatestApproval(tx)
		reply.Residue, reply.Undelivered = firstFew(session.ResidueIn(tx)), firstFew(session.Undelivered(tx))
		reply.Dropped = firstFew(session.Dropped(tx))
		return fillPage(tx, reply, from, min(cmp.Or(req.PageSize, 1000), 10_000))
	})
	return reply, err
}

func fillPage(tx *store.Tx, reply *agenttxv1.InspectTransactionResponse, from bookmark, size uint32) error {
	const framing = 32
	room := maxReplyBytes - proto.Size(reply) - framing
	for at := from; at.entry <= tx.Length(); at = (bookmark{entry: at.entry + 1}) {
		entry := tx.Entry(at.entry)
		if at.offset > len(entry.Output) || at.offset > 0 && !utf8.ValidString(entry.Output[at.offset:]) {
			return errPageToken
		}
		part := describe(tx, entry, at.offset)
		room -= proto.Size(part) + framing
		if at != from && (room < 0 || at.entry-from.entry == size) {
			reply.NextPageToken = fmt.Sprintf("%d.0", at.entry)
			return nil
		}
		reply.Steps, reply.Decisions = append(reply.Steps, part.Steps...), append(reply.Decisions, part.Decisions...)
		reply.PendingChanges = append(reply.PendingChanges, part.PendingChanges...)
		if room < 0 {
			// Only an output can be larger than a page.
			step := part.Steps[0]
			cut := max(len(step.OutputJson)+room, 0)
			for cut > 0 && !utf8.RuneStart(step.OutputJson[cut]) {
				cut--
			}
			step.OutputJson, step.OutputContinues = step.OutputJson[:cut], true
			reply.NextPageToken = fmt.Sprintf("%d.%d", at.entry, at.offset+cut)
			return nil
		}
	}
	return nil
}

// describe is what one entry adds to a page.
func describe(tx *store.Tx, entry *record.Entry, offset int) *agenttxv1.InspectTransactionResponse {
	if entry.Decision != nil {
		entry.Decision.Sequence = entry.Id
		return &agenttxv1.InspectTransactionResponse{Decisions: []*agenttxv1.Decision{entry.Decision}}
	}
	if entry.Call.Tool == txn.Blank {
		return &agenttxv1.InspectTransactionResponse{}
	}
	step := &agenttxv1.StepRecord{
		Sequence:   entry.Id,
		StepId:     entry.Step,
		ToolName:   entry.Call.Tool,
		CallId:     cmp.Or(entry.Call.ModelCallId, entry.CallId),
		Literal:    entry.Call.Literal,
		State:      "UNDONE",
		OutputJson: entry.Output[offset:],
		Replayed:   entry.Replayed,
		Held:       entry.Held,
		Failure:    entry.Failure,
	}
	part := &agenttxv1.InspectTransactionResponse{Steps: []*agenttxv1.StepRecord{step}}
	stands := entry.Failure == nil && tx.Stands(entry.Step, entry.Id)
	switch {
	case stands && entry.Held:
		step.State = "HELD"
	case stands:
		step.State = "COMPLETED"
	case entry.Failure != nil:
		step.State = "FAILED"
	case entry.Held && tx.At(entry.Step).Releases == entry.Id:
		step.State = "APPROVED"
	}
	if !stands || tx.Header.Reverts != "" {
		if action := tx.ActionOf(entry); action.GetSettled()+action.GetProblem() != "" {
			step.Undo = &agenttxv1.Undo{State: cmp.Or(action.Settled, "RESIDUE"), Tries: action.UndoTries, Error: action.Problem}
		}
	}
	if offset > 0 {
		return part
	}
	step.ArgumentsJson, step.RawContext = entry.Call.Arguments, entry.Call.Context
	if stands && tx.Header.Outcome == "" {
		part.PendingChanges = pendingChanges(entry.Step, tx.Footprint(entry.Id))
	}
	return part
}

func pendingChanges(step uint32, footprint *record.Footprint) (changes []*agenttxv1.PendingChange) {
	for _, write := range footprint.Writes {
		key, kind := string(write.Key), "put"
		if write.Deleted {
			kind = "delete"
		} else if write.Added {
			kind = "add"
		}
		if !builtin.IsIndex(key) {
			changes = append(changes, &agenttxv1.PendingChange{StepId: step, Kind: kind, Name: builtin.Describe(key)})
		}
	}
	for _, effect := range footprint.Effects {
		changes = append(changes, &agenttxv1.PendingChange{StepId: step, Kind: "effect", Name: effect.Name})
	}
	return changes
}
