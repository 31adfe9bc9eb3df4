package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func newRollback() *cobra.Command {
	request := &pb.RollbackTransactionRequest{ToStep: new(uint32)}
	cmd := &cobra.Command{Use: "rollback ID", Short: "Undo a transaction and end it, or undo some of its steps", Args: oneArgument}
	cmd.Flags().Var((*stepFlag)(request.ToStep), "to-step", "undo this step and later ones, and stay open")
	cmd.Flags().Var((*stepFlag)(&request.OnlyStep), "only", "undo this step alone, keep the later ones, and stay open")
	cmd.MarkFlagsMutuallyExclusive("to-step", "only")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, for the record")
	return callsNode(cmd, func(node *client.Client, args []string) error {
		request.TransactionId = args[0]
		reply, err := node.RollbackTransaction(cmd.Context(), request)
		if err != nil {
			return err
		}
		return cmp.Or(show(cmd, reply, report.Rollback(request, reply)), exitIf(!reply.RolledBack, exitLeftovers))
	})
}
