package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/mcphost"
	"github.com/agenttx-go/agenttx/config"
)

// goRunBinary matches where go run keeps what it builds.
var goRunBinary = regexp.MustCompile(`[/\\]go-build\d*[/\\]`)

func newConnect() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "connect HOST",
		Short: "Print the settings that add agenttx to an MCP host",
		Long: "Print the settings that add agenttx to an MCP host: " + strings.Join(mcphost.Names(), ", ") + ".\n" +
			"The flags given here are passed on to agenttx mcp.",
		ValidArgs: mcphost.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			host, err := mcphost.Find(strings.Join(args, " "))
			if err != nil {
				return err
			}
			settings, err := loadForMCP(cmd.Flags())
			if err != nil {
				return err
			}
			command, err := mcpCommandLine(cmd.Flags())
			if err != nil {
				return err
			}

			// Only the settings go to standard output, so that it can be piped.
			notes := cmd.ErrOrStderr()
			if goRunBinary.MatchString(command[0]) {
				_, _ = fmt.Fprint(notes, "Warning: this binary is a temporary one from go run. Run go install ./cmd/agenttx, then agenttx connect.\n\n")
			}
			if settings.Token != "" {
				_, _ = fmt.Fprint(notes, "The token is not printed. Keep it in the --config file, or set AGENTTX_TOKEN in the host's env for this server.\n\n")
			}
			_, _ = fmt.Fprintf(notes, "%s\n\n", host.Where)
			_, err = fmt.Fprintln(cmd.OutOrStdout(), host.Settings(command))
			return err
		},
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

// mcpCommandLine is the command for a host to run. A host has its own folder
// and environment, so paths are absolute and AGENTTX_* variables become flags.
func mcpCommandLine(flags *pflag.FlagSet) ([]string, error) {
	self, err := os.Executable()
	flags.VisitAll(func(flag *pflag.Flag) {
		value := os.Getenv(config.Variable(flag.Name))
		if flag.Changed {
			value = flag.Value.String()
		}
		if value == "" || err != nil {
			return
		}
		if flag.Value.Type() == "path" && !strings.HasPrefix(value, "~") {
			value, err = filepath.Abs(value)
		}
		if err == nil {
			err = flags.Set(flag.Name, value)
		}
	})
	return append([]string{self, "mcp"}, givenFlags(flags)...), err
}
