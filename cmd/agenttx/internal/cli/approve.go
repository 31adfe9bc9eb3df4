package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	"github.com/agenttx-go/agenttx/internal/terminal"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func newApprove() *cobra.Command {
	request := &pb.ApproveTransactionRequest{}
	cmd := &cobra.Command{Use: "approve ID --digest DIGEST", Short: "Run the held calls of a transaction that awaits approval, and commit it"}
	cmd.Flags().StringVar(&request.Digest, "digest", "", "the diff that you have seen, as agenttx diff names it")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, for the record")
	cmd.Flags().StringVar(&request.Name, "name", "", "who you are, for the record")
	cmd.Args = cobra.MatchAll(oneArgument, func(_ *cobra.Command, args []string) error {
		if strings.TrimSpace(request.Digest) == "" {
			return fmt.Errorf("an approval names the diff that you have seen: read `agenttx diff %s`, and give its digest as --digest", terminal.Argument(args[0], "ID"))
		}
		return nil
	})
	return callsNodeAsApprover(cmd, func(node *client.Client, args []string) error {
		request.TransactionId = args[0]
		reply, err := node.ApproveTransaction(cmd.Context(), request)
		if err != nil {
			return err
		}
		unfinished := reply.Status == txn.Committing
		return cmp.Or(show(cmd, reply, report.Approval(request.TransactionId, reply)),
			exitIf(reply.Committed && (unfinished || len(reply.DispatchErrors) > 0), exitLeftovers),
			exitIf(unfinished, exitWaiting),
			exitIf(!reply.Committed, exitFailed))
	})
}
