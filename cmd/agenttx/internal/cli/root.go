// Package cli is the agenttx command line. Each command is a file, and the
// packages below this one do the work of the larger ones.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/internal/terminal"
)

// exitCode is a process's exit status. As an error, it ends a command that has already said why.
type exitCode int

const (
	exitError       exitCode = 1
	exitUsage       exitCode = 2
	exitFailed      exitCode = 3
	exitLeftovers   exitCode = 4
	exitWaiting     exitCode = 5
	exitInterrupted exitCode = 130
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// exitIf ends a command that has printed its report.
func exitIf(condition bool, code exitCode) error {
	if condition {
		return code
	}
	return nil
}

// Main runs the command that the process's arguments name, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks a command to finish, and a second one ends the process.
	context.AfterFunc(ctx, stop)

	root, code := newRoot(), exitUsage
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateFlagGroups()
		if err == nil {
			code = exitError // The command line has been understood.
		}
		return err
	}
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if chosen, said := errors.AsType[exitCode](err); said {
		return int(chosen)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err, code = errors.New("interrupted"), exitInterrupted
	}
	fmt.Fprintln(os.Stderr, "agenttx:", errorText(err))
	return int(code)
}

func errorText(err error) string {
	answer, fromNode := errors.AsType[*connect.Error](err)
	if !fromNode {
		return terminal.Lines(err.Error())
	}
	// The node's answers are one line, so any line break is a user's.
	return terminal.Line(strings.Replace(err.Error(), answer.Code().String()+": ", "", 1))
}

func newRoot() *cobra.Command {
	// With no command, agenttx serves.
	root := newServe()
	root.Use, root.Short = "agenttx", "Transactions for AI agents' tool calls"
	root.SilenceUsage, root.SilenceErrors = true, true
	root.Args = unknownCommand
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(
		newServe(), newDemo(), newRun(), newInspect(), newList(), newRollback(), newResolve(),
		newDiff(), newApprove(), newReject(), newRevert(),
		newExec(), newCommit(), newUndo(), newRedo(), newHook(), newStop(),
		newTools(), newSQL(), newHint(), newMCP(), newConnect(), newBackup(), newRestore(), newVersion(),
	)
	return root
}
