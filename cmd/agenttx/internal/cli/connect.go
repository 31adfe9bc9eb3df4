package cli

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/mcphost"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker/hooks"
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
			if withHooks, _ := cmd.Flags().GetBool("hooks"); withHooks {
				if host, err = hooksFor(host, settings); err != nil {
					return err
				}
				command[1] = "hook"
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
	cmd.Flags().Bool("hooks", false, "print hooks that make claude-code's own edits and commands undoable, in place of the MCP server")
	return cmd
}

func hooksFor(host mcphost.Host, settings config.Settings) (mcphost.Host, error) {
	address, port, _ := net.SplitHostPort(settings.ListenAddr)
	switch {
	case host.Name != "claude-code":
		return host, errors.New("only claude-code has such hooks; with another host, have commands run through agenttx exec")
	case !onThisMachine(settings.ListenAddr) || settings.TLSCert != "":
		return host, errors.New("hooks need a node on this machine, without TLS")
	case address == "" || net.ParseIP(address).IsUnspecified():
		address = "127.0.0.1"
	}
	return mcphost.Hooks("http://"+net.JoinHostPort(address, port)+hooks.Path, settings.Token != ""), nil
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
		if value == "" || err != nil || !config.IsFlag(flag.Name) {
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
