// Package cli is the agenttx command line. Each command is a file.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
)

// Main runs the command that the process's arguments name, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks a command to finish, and a second one ends the process.
	context.AfterFunc(ctx, stop)

	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "agenttx:", err)
		return 1
	}
	return 0
}

func newRoot() *cobra.Command {
	// With no command, agenttx serves.
	root := newServe()
	root.Use, root.Short = "agenttx", "Transactions for AI agents' tool calls"
	root.SilenceUsage, root.SilenceErrors = true, true
	root.AddCommand(newServe())
	root.AddCommand(slices.Concat(transactionCommands(), mcpCommands(), operatorCommands())...)
	return root
}
