package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
)

func newStop() *cobra.Command {
	cmd := &cobra.Command{Use: "stop", Short: "Stop the node that another command has started in the background", Args: noArguments}
	config.AddFlags(cmd.Flags())
	for name := range config.Default().Shown() {
		cmd.Flags().Lookup(name).Hidden = name != "listen-addr" && name != "data-dir"
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := loadForMCP(cmd.Flags())
		if err != nil {
			return err
		}
		api, err := dial(settings, client.WithResendFor(0))
		if err != nil {
			return err
		}
		defer api.Close()
		if err := launcher(api, settings, cmd.Flags()).Stop(cmd.Context()); err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "No node is running now. Its transactions are kept.")
		return err
	}
	return cmd
}
