package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
)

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
