package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/history"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func newDiff() *cobra.Command {
	request := &pb.DiffTransactionRequest{}
	cmd := &cobra.Command{Use: "diff [ID]", Short: "Show what a transaction changes, and the digest that approves it", Args: cobra.MaximumNArgs(1)}
	cmd.Flags().BoolVar(&request.Stat, "stat", false, "count the changes of each kind, and list none")
	cmd.Flags().StringVar(&request.PageToken, "page", "", "go on from the token that the page before has printed")
	limit := cmd.Flags().Uint32("limit", 100, "the most changes to show; 0 is all")
	cmd.MarkFlagsMutuallyExclusive("stat", "page")
	cmd.MarkFlagsMutuallyExclusive("stat", "limit")
	return callsNode(cmd, func(node *client.Client, args []string) error {
		if len(args) == 0 {
			work, err := history.Here(cmd.Context(), node).ToUndo()
			if errors.Is(err, client.ErrNoNode) {
				return err
			} else if err != nil {
				return fmt.Errorf("%w; name one by its id", err)
			}
			args = []string{work.TransactionId}
		}
		request.TransactionId = args[0]
		continued := request.PageToken != ""
		diff, err := readDiff(cmd.Context(), node, request, *limit)
		if err != nil {
			return err
		}
		return show(cmd, diff, report.Diff(diff, continued))
	})
}

// readDiff joins pages until it has limit changes, or with 0 all of them. The node refuses a page of another diff.
func readDiff(ctx context.Context, node *client.Client, request *pb.DiffTransactionRequest, limit uint32) (diff *pb.DiffTransactionResponse, err error) {
	const largestPage = 1000
	for {
		request.PageSize = largestPage
		if limit > 0 {
			request.PageSize = min(largestPage, limit-uint32(len(diff.GetChanges())))
		}
		page, err := node.DiffTransaction(ctx, request)
		if err != nil {
			return nil, err
		}
		if diff == nil {
			diff = page
		} else {
			diff.Changes, diff.NextPageToken = append(diff.Changes, page.Changes...), page.NextPageToken
		}
		if diff.NextPageToken == "" || limit > 0 && uint32(len(diff.Changes)) >= limit {
			return diff, nil
		}
		request.PageToken = diff.NextPageToken
	}
}
