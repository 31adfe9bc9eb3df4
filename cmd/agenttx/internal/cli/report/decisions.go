package report

import (
	"github.com/agenttx-go/agenttx/internal/difftext"
	"github.com/agenttx-go/agenttx/internal/storytext"
	"github.com/agenttx-go/agenttx/internal/terminal"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Awaits tells how to decide on a transaction that awaits approval.
func (t *Text) Awaits(id string) {
	t.Linef("Nothing is committed until a person approves it. See what it changes with: agenttx diff %s", terminal.Argument(id, "ID"))
}

// ApprovalEvent says what happened, who did it, when and why.
func ApprovalEvent(event *pb.Approval) string {
	return storytext.Approval(event, localTime(event.At))
}

// Approval says what came of one.
func Approval(id string, reply *pb.ApproveTransactionResponse) *Text {
	text := &Text{}
	text.Linef("%s", reply.Message)
	if reply.Committed {
		text.Linef("%s is %s.", id, txn.Committed)
	} else {
		text.Linef("%s is %s, and not committed.", id, reply.Status)
	}
	text.list("undelivered", reply.DispatchErrors)
	if reply.Status != txn.Committed || len(reply.DispatchErrors) > 0 {
		text.Linef("See where it stands with: agenttx inspect %s", terminal.Argument(id, "ID"))
	}
	return text
}

// Rejection says what one has dropped.
func Rejection(id string, reply *pb.RejectTransactionResponse) *Text {
	text := &Text{}
	text.Linef("%s is rejected, with %s dropped. Nothing is committed.", id, Count(reply.Dropped, "held call"))
	return text
}

// Revert says what was taken back or would be, and what stands in the way or stays.
func Revert(request *pb.RevertTransactionRequest, reply *pb.RevertTransactionResponse, refused bool) *Text {
	text := &Text{}
	text.Linef("%s", reply.Message)
	if counts := difftext.Counts(reply.Counts); counts != "" && len(reply.Conflicts) == 0 {
		if reply.Reverted {
			text.Linef("Taken back: %s.", counts)
		} else {
			text.Linef("To take back: %s.", counts)
		}
	}
	text.list("changed since", reply.Conflicts)
	text.list("cannot be taken back", reply.Irreversible)
	if reply.RevertId != "" {
		text.Linef("The revert is transaction %s, which is %s.", reply.RevertId, reply.Status)
		text.Leftovers(reply.RevertId, reply.Residue, nil)
	}
	if refused && len(reply.Conflicts) == 0 {
		text.Linef("Take back the rest with: agenttx revert %s --partial", terminal.Argument(request.TransactionId, "ID"))
	}
	return text
}

// list adds lines of a reply under a label, unless there are none.
func (t *Text) list(label string, lines []string) {
	if len(lines) == 0 {
		return
	} else if len(lines) == mostInReply {
		label += " (the first 100)"
	}
	items := branch{label: label}
	for _, line := range lines {
		items.addf("%s", line)
	}
	t.tree("", []branch{items})
}
