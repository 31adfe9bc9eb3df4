package cli

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/backup"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	"github.com/agenttx-go/agenttx/config"
)

func newBackup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a stopped node's data folder into one file; - is standard output",
		Args:  oneArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := loadComplete(cmd)
			if err != nil {
				return err
			}
			var manifest backup.Manifest
			switch logger := settings.Logger(cmd.ErrOrStderr()); {
			case args[0] != "-":
				manifest, err = backup.WriteFile(cmd.Context(), settings, args[0], logger)
			case term.IsTerminal(int(os.Stdout.Fd())):
				err = errors.New("a backup is not for a terminal: name a file, or redirect the output")
			default:
				manifest, err = backup.Write(cmd.Context(), settings, cmd.OutOrStdout(), logger)
				cmd.SetOut(cmd.ErrOrStderr())
			}
			if err != nil {
				return err
			}
			text := &report.Text{}
			text.Linef("Backed up %s. Open transactions: %d.", settings.DataDir, manifest.Open)
			noteOmissions(text, manifest)
			return show(cmd, manifest, text)
		},
	}
	config.AddStorageFlags(cmd.Flags())
	addJSONFlag(cmd)
	return cmd
}

func newRestore() *cobra.Command {
	var newCluster bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Unpack a backup into an empty data folder; - is standard input",
		Args:  oneArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := loadComplete(cmd)
			if err != nil {
				return err
			}
			from := os.Stdin
			if args[0] != "-" {
				if from, err = os.Open(args[0]); err != nil {
					return err
				}
				defer from.Close()
			}
			manifest, err := backup.Restore(cmd.Context(), settings, from, newCluster, settings.Logger(cmd.ErrOrStderr()))
			if err != nil {
				return err
			}
			text := &report.Text{}
			text.Linef("Restored %s as it was at %s. Open transactions: %d.", settings.DataDir, manifest.TakenAt.Format(time.RFC3339), manifest.Open)
			noteOmissions(text, manifest)
			if sandbox := filepath.Join(settings.DataDir, manifest.Sandbox); manifest.Sandbox != "" && sandbox != settings.FSRoot {
				text.Linef("The sandbox is %s: give that to the node as --fs-root.", sandbox)
			}
			if manifest.Open > 0 {
				text.Linef("Start the node, and agenttx list shows those that wait for agenttx resolve.")
			}
			return show(cmd, manifest, text)
		},
	}
	config.AddStorageFlags(cmd.Flags())
	cmd.Flags().BoolVar(&newCluster, "new-cluster", false, "the cluster that had the open transactions' workflows is lost: end them, and let the node start on another")
	addJSONFlag(cmd)
	return cmd
}

func loadComplete(cmd *cobra.Command) (config.Settings, error) {
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return settings, err
	}
	return settings.Complete()
}

func noteOmissions(text *report.Text, manifest backup.Manifest) {
	if manifest.Sandbox == "" {
		text.Linef("The sandbox lies outside the data folder, and is not in the backup.")
	}
	if manifest.Outbox == "" {
		text.Linef("The outbox lies outside the data folder, and is not in the backup.")
	}
	if !manifest.Temporal {
		text.Linef("The workflows are on an outside cluster, and are not in the backup.")
	}
}
