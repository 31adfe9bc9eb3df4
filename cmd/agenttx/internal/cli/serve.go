package cli

import (
	"errors"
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
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := config.Load(cmd.Flags())
			if err != nil {
				return err
			}
			go manageHeap(cmd.Context())
			addThreadsForSyncs()
			node, err := worker.Start(cmd.Context(), settings)
			if err != nil {
				return err
			}
			printReady(cmd.OutOrStdout(), node, settings)
			select {
			case <-cmd.Context().Done():
			case <-node.Failed():
			}
			return errors.Join(node.Err(), node.Close())
		},
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

func printReady(out io.Writer, node *worker.Node, settings config.Settings) {
	lines := fmt.Sprintf("  API       %s\n  Temporal  %s\n", node.Address(), node.TemporalAddress())
	lines += fmt.Sprintf("  Page      %s\n", node.PageURL())
	if node.UIURL() != "" {
		lines += fmt.Sprintf("  Web UI    %s\n", node.UIURL())
	}
	lines += fmt.Sprintf("  Data      %s\n", settings.DataDir)
	if settings.ToolsFile != "" {
		lines += fmt.Sprintf("  Tools     %s\n", settings.ToolsFile)
	}
	_, _ = fmt.Fprintf(out, "%sagenttx is ready. Ctrl-C stops it.\n", lines)
}
