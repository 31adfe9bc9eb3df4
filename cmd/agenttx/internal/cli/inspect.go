package cli

import (
	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
)

func newInspect() *cobra.Command {
	var view report.View
	cmd := &cobra.Command{Use: "inspect ID", Short: "Draw a transaction's steps, failures, jumps and undos as a tree", Args: oneArgument}
	cmd.Flags().BoolVar(&view.All, "all", false, "fold no steps and cut no values")
	cmd.Flags().Var((*stepFlag)(&view.Step), "step", "show only the tries of this step, in full")
	callsNode(cmd, func(node *client.Client, args []string) error {
		story, err := node.Inspect(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return show(cmd, story, report.Story(story, view))
	})
	cmd.MarkFlagsMutuallyExclusive("step", "json")
	return cmd
}
