package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func newCommit() *cobra.Command {
	cmd := &cobra.Command{Use: "commit ID", Short: "Commit a transaction, such as one of agenttx exec", Args: oneArgument}
	return callsNode(cmd, func(node *client.Client, args []string) error {
		reply, err := node.CommitTransaction(cmd.Context(), &pb.CommitTransactionRequest{TransactionId: args[0], Careful: true, KeepWork: true})
		if err != nil {
			return err
		}
		text := &report.Text{}
		if reply.Committed {
			text.Linef("%s is COMMITTED.", args[0])
		} else {
			text.Linef("%s awaits approval.", args[0])
		}
		for _, problem := range reply.DispatchErrors {
			text.Linef("Not sent yet: %s", problem)
		}
		return cmp.Or(show(cmd, reply, text), exitIf(!reply.Committed, exitWaiting), exitIf(len(reply.DispatchErrors) > 0, exitLeftovers))
	})
}
