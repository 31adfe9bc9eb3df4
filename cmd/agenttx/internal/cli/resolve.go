package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func newResolve() *cobra.Command {
	request := &pb.ResolveTransactionRequest{}
	cmd := &cobra.Command{Use: "resolve ID", Short: "Say that residue was put right by hand, or settle parked effects", Args: oneArgument}
	cmd.Flags().BoolVar(&request.Restore, "restore", false, "put back the earlier state of what somebody has changed since, losing that change")
	cmd.Flags().BoolVar(&request.Retry, "retry", false, "send parked effects again")
	cmd.Flags().BoolVar(&request.Drop, "drop", false, "give up parked effects or, if there are none, the one that is being retried")
	cmd.Flags().Var((*stepFlag)(&request.StepId), "step", "only what belongs to this step")
	cmd.MarkFlagsMutuallyExclusive("restore", "retry", "drop")
	return callsNode(cmd, func(node *client.Client, args []string) error {
		request.TransactionId = args[0]
		reply, err := node.ResolveTransaction(cmd.Context(), request)
		if err != nil {
			return err
		}
		left := len(reply.Residue)+len(reply.Undelivered) > 0
		return cmp.Or(show(cmd, reply, report.Resolution(request, reply)), exitIf(left, exitLeftovers))
	})
}
