package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"uuid"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/githead"
	"github.com/agenttx-go/agenttx/internal/terminal"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// As a shell has them, so that they are not taken for the command's own.
const (
	exitNotCaptured exitCode = 125
	exitNotRun      exitCode = 127
)

func newExec() *cobra.Command {
	cmd := usesLocalNode(&cobra.Command{Use: "exec [--id ID] -- COMMAND...", Short: "Run a command so that what it does to this folder can be undone"})
	id := cmd.Flags().String("id", "", "add a step to this transaction, which is begun if it is new and stays open (default one of its own, which is committed)")
	cmd.Flags().SetInterspersed(false)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name a command, as in: agenttx exec -- rm -r build")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		say := func(format string, args ...any) {
			fmt.Fprintln(cmd.ErrOrStderr(), "agenttx:", terminal.Line(fmt.Sprintf(format, args...)))
		}
		command := exec.Command(args[0], args[1:]...)
		if command.Err != nil {
			say("%v", command.Err)
			return exitNotRun
		}
		capture := &pb.CaptureFilesRequest{TransactionId: cmp.Or(*id, "exec-"+uuid.New().String()[:8]), CaptureId: uuid.New().String(), Label: strings.Join(args, " ")}
		node, err := beginCapture(cmd, capture)
		if err != nil {
			say("the command was not run: %s", errorText(err))
			return exitNotCaptured
		}
		defer node.Close()

		command.Stdin, command.Stdout, command.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		status, err := runPassingSignals(command)
		if err != nil {
			say("%v", err)
		}

		// A Ctrl-C was meant for the command.
		ctx := context.WithoutCancel(cmd.Context())
		capture.End = true
		var step *pb.CaptureFilesResponse
		if err = node.ensure(ctx); err == nil {
			step, err = node.CaptureFiles(ctx, capture)
		}
		if err == nil && *id == "" {
			_, err = node.CommitTransaction(ctx, &pb.CommitTransactionRequest{TransactionId: capture.TransactionId})
		}
		if err != nil {
			say("the command has run, but its step is not complete: %s", errorText(err))
			return cmp.Or(status, exitNotCaptured)
		} else if len(step.CannotUndo) > 0 {
			say("this also changed what is not captured, and cannot be undone: %s", strings.Join(step.CannotUndo, ", "))
		}
		return exitIf(status != 0, status)
	}
	return cmd
}

func beginCapture(cmd *cobra.Command, capture *pb.CaptureFilesRequest) (*localNode, error) {
	ctx := cmd.Context()
	node, err := openLocalNode(cmd)
	if err != nil {
		return nil, err
	}
	root, err := node.root(".")
	if err != nil {
		return nil, err
	} else if here, _ := os.Getwd(); !config.Within(root, here) {
		return nil, fmt.Errorf("the working folder is not inside --fs-root %s, so what it does there would not be captured", root)
	}
	_, err = node.BeginTransaction(ctx, &pb.BeginTransactionRequest{
		TransactionId: capture.TransactionId, AgentId: "exec", FsRoot: root, OwnerKey: node.settings.OwnerKey(), Policy: &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))},
		Metadata: map[string]string{"goal": fmt.Sprintf("%.200s", strings.ToValidUTF8(capture.Label, "")), githead.Key: githead.Of(ctx, root)},
	})
	if err == nil {
		capture.Label = fmt.Sprintf("%.1000s", strings.ToValidUTF8(capture.Label, ""))
		_, err = node.CaptureFiles(ctx, capture)
	}
	return node, err
}

// runPassingSignals outlives the command. A terminal sends Ctrl-C to both by itself.
func runPassingSignals(command *exec.Cmd) (exitCode, error) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	if err := command.Start(); err != nil {
		return exitNotRun, err
	}
	done := make(chan struct{})
	go func() {
		_ = command.Wait() // its state says how it ended
		close(done)
	}()
	for {
		select {
		case got := <-signals:
			if got != os.Interrupt || !terminal.Is(os.Stdin) && !terminal.Is(os.Stderr) {
				_ = command.Process.Signal(got) // it may have ended
			}
		case <-done:
			if status, ok := command.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return exitCode(128 + int(status.Signal())), nil
			}
			return exitCode(command.ProcessState.ExitCode()), nil
		}
	}
}
