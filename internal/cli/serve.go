package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker"
)

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node: Temporal, its web UI, the store and the API",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := config.Load(cmd.Flags())
			if err != nil {
				return err
			}
			node, err := worker.Start(cmd.Context(), settings)
			if err != nil {
				return err
			}
			printAddresses(cmd.OutOrStdout(), node)
			<-cmd.Context().Done()
			return node.Close()
		},
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

func printAddresses(out io.Writer, node *worker.Node) {
	lines := fmt.Sprintf("  API       %s\n  Temporal  %s\n", node.Address(), node.TemporalAddress())
	if node.UIURL() != "" {
		lines += fmt.Sprintf("  Web UI    %s\n", node.UIURL())
	}
	_, _ = fmt.Fprintf(out, "%sagenttx is ready. Ctrl-C stops it.\n", lines)
}
