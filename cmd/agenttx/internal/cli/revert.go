package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func newRevert() *cobra.Command {
	request := &pb.RevertTransactionRequest{}
	cmd := &cobra.Command{Use: "revert ID", Short: "Take a committed transaction back, in a new one", Args: oneArgument}
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only say what would happen")
	cmd.Flags().BoolVar(&request.Partial, "partial", false, "go ahead although some of it, such as a sent mail, cannot be taken back")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, for the record")
	return callsNodeAsApprover(cmd, func(node *client.Client, args []string) error {
		request.TransactionId = args[0]
		reply, err := node.RevertTransaction(cmd.Context(), request)
		if err != nil {
			return err
		}
		refused := len(reply.Conflicts) > 0 || len(reply.Irreversible) > 0 && !request.Partial && reply.RevertId == ""
		return cmp.Or(show(cmd, reply, report.Revert(request, reply, refused)),
			exitIf(refused, exitFailed),
			exitIf(reply.RevertId != "" && !reply.Reverted, exitLeftovers))
	})
}
