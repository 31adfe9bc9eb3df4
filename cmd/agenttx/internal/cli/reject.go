package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func newReject() *cobra.Command {
	request := &pb.RejectTransactionRequest{}
	cmd := &cobra.Command{Use: "reject ID --reason TEXT", Short: "Drop the held calls of a transaction that awaits approval, and hand it back"}
	cmd.Flags().StringVar(&request.Reason, "reason", "", "what the agent should change")
	cmd.Flags().StringVar(&request.Name, "name", "", "who you are, for the record")
	cmd.Flags().StringVar(&request.Digest, "digest", "", "reject it only if it still has this diff")
	cmd.Args = cobra.MatchAll(oneArgument, func(*cobra.Command, []string) error {
		if strings.TrimSpace(request.Reason) == "" {
			return errors.New("a rejection needs --reason, which tells the agent what to change")
		} else if cmd.Flags().Changed("digest") && strings.TrimSpace(request.Digest) == "" {
			return errors.New("--digest is empty: name the diff, or leave the flag out to reject whichever it has")
		}
		return nil
	})
	return callsNodeAsApprover(cmd, func(node *client.Client, args []string) error {
		request.TransactionId = args[0]
		reply, err := node.RejectTransaction(cmd.Context(), request)
		if err != nil {
			return err
		}
		return show(cmd, reply, report.Rejection(request.TransactionId, reply))
	})
}
