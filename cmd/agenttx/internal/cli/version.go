package cli

import (
	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	"github.com/agenttx-go/agenttx/internal/version"
)

func newVersion() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version, and what it was built with",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info, text := version.Read(), &report.Text{}
			text.Linef("agenttx %s (%s, %s, Temporal %s)", info.Version, info.Platform, info.Go, info.Temporal)
			return show(cmd, info, text)
		},
	}
	addJSONFlag(cmd)
	return cmd
}
