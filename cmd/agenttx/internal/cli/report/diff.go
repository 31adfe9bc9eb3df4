package report

import (
	"github.com/agenttx-go/agenttx/internal/difftext"
	"github.com/agenttx-go/agenttx/internal/terminal"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Diff lists a transaction's changes. continued means that it does not start with the first, and so has no counts.
func Diff(diff *pb.DiffTransactionResponse, continued bool) *Text {
	text, id := &Text{}, terminal.Argument(diff.TransactionId, "ID")
	text.Linef("%s  %s", diff.TransactionId, diff.Status)
	if !continued {
		text.Linef("%s", difftext.Summary(diff))
		if diff.CountedSteps < diff.Steps {
			text.Linef("--stat counts them all.")
		}
	}
	for _, change := range diff.Changes {
		text.Linef("")
		text.Linef("%s", difftext.Heading(change))
		// Indented, an agent's text cannot pass for a heading or for advice.
		for _, line := range difftext.Lines(change) {
			text.Linef("    %s", line)
		}
	}
	text.Linef("")
	text.Leftovers(diff.TransactionId, diff.Residue, nil)
	if diff.NextPageToken != "" {
		text.Linef("There is more than these %d. --limit 0 shows all, or go on with: agenttx diff %s --page %s", len(diff.Changes), id, diff.NextPageToken)
	}
	text.Linef("Digest: %s", diff.Digest)
	if diff.Status == txn.AwaitingApproval {
		text.Linef("Approve it with: agenttx approve %s --digest %s", id, diff.Digest)
		text.Linef("Or hand it back: agenttx reject %s --reason TEXT", id)
	}
	return text
}
