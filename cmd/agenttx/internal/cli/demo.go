package cli

import (
	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/demo"
	"github.com/agenttx-go/agenttx/internal/terminal"
)

func newDemo() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch a failure be traced to an earlier step and undone, on a temporary node",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return demo.Run(cmd.Context(), cmd.OutOrStdout(), terminal.Is(cmd.OutOrStdout()))
		},
	}
}
