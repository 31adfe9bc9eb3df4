package mcpserver

import (
	"context"
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/internal/difftext"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// diff is diff_transaction.
func (s *Server) diff(ctx context.Context, in *input) result {
	const pageSize, maxBytesEach = 20, 2 << 10
	req := &pb.DiffTransactionRequest{TransactionId: in.word("transaction_id"), PageToken: in.word("page_token"), PageSize: pageSize}
	if in.err != nil {
		return refusal(in.err)
	}
	reply, err := ask(ctx, s, s.API.DiffTransaction, req)
	if err != nil {
		return refusal(err)
	}
	var shown []string
	for _, change := range reply.Changes {
		for _, text := range []*string{change.Before, change.After, &change.UnifiedDiff, &change.ArgumentsJson, &change.OutputJson} {
			if text != nil {
				kept := prefix(*text, maxBytesEach)
				*text, change.OmittedBytes = kept, change.OmittedBytes+uint64(len(*text)-len(kept))
			}
		}
		shown = append(shown, lines(difftext.Heading(change), strings.Join(difftext.Lines(change), "\n")))
	}
	r := result{fields: fieldsOf(reply), detail: lines(shown...), message: fmt.Sprintf("The transaction is %s.", reply.Status)}
	if req.PageToken == "" {
		r.message += " " + difftext.Summary(reply)
	}
	if reply.NextPageToken != "" {
		r.message += fmt.Sprintf(" For more, call again with page_token %q.", reply.NextPageToken)
	}
	return r
}
