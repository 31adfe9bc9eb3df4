package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/cli/report"
)

func transactionCommands() []*cobra.Command {
	return []*cobra.Command{newDemo(), newRun(), newInspect(), newList(), newRollback(), newResolve(), newTools(), newHint()}
}

// callsNode gives cmd the flags that find a node, and --json, and makes run its action.
func callsNode(cmd *cobra.Command, run func(node *client.Client, args []string) error) *cobra.Command {
	config.AddClientFlags(cmd.Flags())
	addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := config.Load(cmd.Flags())
		if err != nil {
			return err
		}
		node, err := dial(settings)
		if err != nil {
			return err
		}
		defer node.Close()
		return run(node, args)
	}
	return cmd
}

func addJSONFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print JSON") }

// show prints value if the command was given --json, and else text.
func show(cmd *cobra.Command, value any, text *report.Text) error {
	asJSON, err := cmd.Flags().GetBool("json")
	if asJSON {
		return report.JSON(cmd.OutOrStdout(), value)
	}
	if err == nil {
		_, err = fmt.Fprint(cmd.OutOrStdout(), text)
	}
	return err
}

// exitIf ends a command that has printed its report.
func exitIf(condition bool, code exitCode) error {
	if condition {
		return code
	}
	return nil
}
