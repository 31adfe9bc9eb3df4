package gateway

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/changes"
	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/errinfo"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// countedSteps is how many steps the first page sums up, so that it takes no longer for a large transaction.
const countedSteps = 1000

// rowsPatience is how long a page waits for databases to give their rows.
const rowsPatience = 10 * time.Second

// DiffTransaction reads a page of a transaction's net changes.
func (s *Service) DiffTransaction(ctx context.Context, req *agenttxv1.DiffTransactionRequest) (reply *agenttxv1.DiffTransactionResponse, err error) {
	digest, step, skip := "", uint32(1), 0
	if req.PageToken != "" {
		if _, err := fmt.Sscanf(req.PageToken, "%d.%d.%s", &step, &skip, &digest); err != nil || step == 0 {
			return nil, errPageToken
		}
	}
	err = s.view(ctx, req.TransactionId, func(tx *store.Tx) error {
		if tx.Header.Purged {
			return fail(connect.CodeFailedPrecondition, "the transaction's details were removed after the retention time")
		} else if digest != "" && digest != tx.Digest() {
			return txn.RefuseFor(errinfo.Info{Reason: errinfo.DiffChanged}, "the transaction has changed since the first page: start again").Refusal
		}
		reply = &agenttxv1.DiffTransactionResponse{
			TransactionId: tx.Header.Id, Status: s.Sessions.Status(tx), Digest: tx.Digest(), Steps: tx.Steps(), Residue: firstFew(session.ResidueIn(tx)),
		}
		if req.Stat {
			s.count(tx, reply, tx.Steps())
			return nil
		} else if req.PageToken == "" {
			s.count(tx, reply, min(tx.Steps(), countedSteps))
		}
		s.fillDiff(ctx, tx, reply, step, skip, int(min(cmp.Or(req.PageSize, 100), 1000)))
		return nil
	})
	return reply, err
}

// changesAt has what is left over after the last step.
func (s *Service) changesAt(tx *store.Tx, step uint32) iter.Seq[changes.Change] {
	if step > tx.Steps() {
		return slices.Values(changes.Leftover(tx))
	}
	return changes.At(tx, s.files(), step)
}

func (s *Service) count(tx *store.Tx, reply *agenttxv1.DiffTransactionResponse, steps uint32) {
	reply.Counts, reply.CountedSteps = map[string]uint32{}, steps
	for step := uint32(1); step <= steps+1; step++ {
		if step > steps && steps < tx.Steps() {
			break
		}
		for change := range s.changesAt(tx, step) {
			if change.Kind != "" && !change.Again {
				reply.Counts[change.Kind]++
			}
			if rows := change.Entry.GetRows().GetCount(); rows > 0 {
				reply.Counts[changes.Row] += rows
			}
		}
	}
}

// fillDiff starts at a step, after some of its changes.
func (s *Service) fillDiff(ctx context.Context, tx *store.Tx, reply *agenttxv1.DiffTransactionResponse, step uint32, skip, size int) {
	const largestChange = 600 << 10
	ctx, cancel := context.WithTimeout(ctx, rowsPatience)
	defer cancel()
	room, delivery := maxReplyBytes-proto.Size(reply), session.DeliveryStates(tx)
	place := 0
	add := func(shown *agenttxv1.Change) (added bool) {
		if len(reply.Changes) == size || room < largestChange {
			reply.NextPageToken = fmt.Sprintf("%d.%d.%s", step, place-1, reply.Digest)
			return false
		}
		reply.Changes, room = append(reply.Changes, shown), room-proto.Size(shown)
		return true
	}
	for ; step <= tx.Steps()+1 && reply.NextPageToken == ""; step, skip, place = step+1, 0, 0 {
		for change := range s.changesAt(tx, step) {
			place++
			var shown *agenttxv1.Change
			if place > skip && change.Kind != "" {
				shown = s.describe(tx, change, delivery)
				if !add(shown) {
					return
				}
			}
			rows := int(change.Entry.GetRows().GetCount())
			skipped, end := max(skip-place, 0), place+rows
			if skipped >= rows {
				place = end
				continue
			}
			place += skipped
			problem := change.Rows(ctx, tx, s.Sessions.Toolbox.Databases, skipped, func(row *agenttxv1.Change) bool { place++; return add(row) })
			if problem != "" && shown == nil {
				shown = s.describe(tx, change, delivery)
				add(shown)
			}
			if problem != "" {
				shown.RowsUnknown = "they cannot be read now: " + problem
			}
			if reply.NextPageToken != "" {
				return
			}
			place = end
		}
	}
}

func (s *Service) describe(tx *store.Tx, change changes.Change, delivery func(step uint32) string) *agenttxv1.Change {
	shown := change.Describe(tx, s.files())
	switch change.Kind {
	case changes.Effect:
		shown.Delivery = delivery(change.Step)
	case changes.Call, changes.Held:
		shown.Reversible = !change.Leftover && s.Sessions.Reversible(tx, change.Entry)
	}
	if change.Kind == changes.Held {
		shown.MayHaveRun = session.MayHaveRun(tx, change.Entry)
		if change.Entry.Rows == nil && s.Sessions.Toolbox.IsStatement(change.Name) {
			shown.RowsUnknown = "it depends on a held call that has no result yet"
		}
	}
	return shown
}
