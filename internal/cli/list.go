package cli

import (
	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/internal/cli/report"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func newList() *cobra.Command {
	filter := &pb.ListTransactionsRequest{}
	cmd := &cobra.Command{Use: "list", Short: "List transactions, newest first", Args: noArguments}
	cmd.Flags().StringVar(&filter.Status, "status", "", "only those with this status, such as active or needs_attention")
	cmd.Flags().StringVar(&filter.AgentId, "agent", "", "only those of this agent")
	limit := cmd.Flags().Uint32("limit", 100, "the most to list; 0 is all")
	return callsNode(cmd, func(node *client.Client, _ []string) error {
		list, err := report.Gather(cmd.Context(), node.ListTransactions, filter, *limit)
		if err != nil {
			return err
		}
		return show(cmd, list, report.Transactions(list))
	})
}
