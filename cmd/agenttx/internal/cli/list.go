package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/githead"
	"github.com/agenttx-go/agenttx/internal/terminal"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func newList() *cobra.Command {
	filter := &pb.ListTransactionsRequest{Metadata: map[string]string{}}
	cmd := &cobra.Command{Use: "list", Short: "List transactions, newest first", Args: noArguments}
	cmd.Flags().StringVar(&filter.Status, "status", "", "only those with this status, such as active, awaiting_approval or needs_attention")
	cmd.Flags().StringVar(&filter.AgentId, "agent", "", "only those of this agent")
	cmd.Flags().Var(entriesFlag(filter.Metadata), "metadata", "only those with this entry in their metadata; may be repeated")
	limit := cmd.Flags().Uint32("limit", 100, "the most to list; 0 is all")
	all := cmd.Flags().Bool("all", false, "also those of other folders, where this one has transactions of its own")
	return callsNode(cmd, func(node *client.Client, _ []string) error {
		if here, _ := githead.Top("."); !*all {
			found, _ := node.ListTransactions(cmd.Context(), &pb.ListTransactionsRequest{FsRoot: here, PageSize: 1}) // the list itself tells of an error
			if own := found.GetTransactions(); len(own) > 0 && config.Within(own[0].FsRoot, here) {
				filter.FsRoot = here
				fmt.Fprintf(cmd.ErrOrStderr(), "These are the transactions of %s. --all lists every one.\n", terminal.Line(here))
			}
		}
		list, err := gather(cmd.Context(), node.ListTransactions, filter, *limit)
		if err != nil {
			return err
		}
		return show(cmd, list, report.Transactions(list))
	})
}

// lister reads one page of transactions.
type lister func(context.Context, *pb.ListTransactionsRequest) (*pb.ListTransactionsResponse, error)

// gather joins pages until it has limit transactions, or with 0 all of them.
func gather(ctx context.Context, list lister, filter *pb.ListTransactionsRequest, limit uint32) (*pb.ListTransactionsResponse, error) {
	const largestPage = 1000
	all, request := &pb.ListTransactionsResponse{}, proto.CloneOf(filter)
	for {
		request.PageSize, request.PageToken = largestPage, all.NextPageToken
		if limit > 0 {
			request.PageSize = min(largestPage, limit-uint32(len(all.Transactions)))
		}
		page, err := list(ctx, request)
		if err != nil {
			return nil, err
		}
		all.Transactions, all.NextPageToken = append(all.Transactions, page.Transactions...), page.NextPageToken
		if all.NextPageToken == "" || limit > 0 && uint32(len(all.Transactions)) >= limit {
			return all, nil
		}
	}
}
