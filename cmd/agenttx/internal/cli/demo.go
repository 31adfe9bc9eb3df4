package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/demo"
	"github.com/agenttx-go/agenttx/internal/terminal"
)

func newDemo() *cobra.Command {
	return &cobra.Command{
		Use:   "demo [shop]",
		Short: "Watch a failure be traced and undone, or an agent at work on a SQLite shop, on a temporary node",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && !slices.Equal(args, []string{"shop"}) {
				return fmt.Errorf("there is no demo %q: run agenttx demo, or agenttx demo shop", strings.Join(args, " "))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			tell := demo.Run
			if len(args) > 0 {
				tell = demo.Shop
			}
			return tell(cmd.Context(), cmd.OutOrStdout(), terminal.Is(cmd.OutOrStdout()))
		},
	}
}
