package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"uuid"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/plan"
	"github.com/agenttx-go/agenttx/internal/terminal"
)

func newRun() *cobra.Command {
	cmd := &cobra.Command{Use: "run PLAN", Short: "Run the steps of a YAML or JSON file in one transaction", Args: oneArgument}
	id := cmd.Flags().String("id", "", "the transaction's id; if it exists, the plan goes on where it stopped")
	return callsNode(cmd, func(node *client.Client, args []string) error {
		if *id == "" && cmd.Flags().Changed("id") {
			return errors.New("--id is empty: name the transaction, or leave the flag out to begin a new one")
		}
		steps, err := plan.Read(args[0])
		if err != nil {
			return err
		}
		progress := &progress{out: cmd.ErrOrStderr(), id: cmp.Or(*id, uuid.New().String()), total: len(steps.Steps)}
		result, err := (&plan.Run{Node: node, Plan: steps, ID: progress.id, Progress: progress.set}).Do(cmd.Context())
		progress.clear()
		if err != nil {
			return err
		}
		return cmp.Or(show(cmd, result, result.Text()),
			exitIf(result.HasLeftovers(), exitLeftovers),
			exitIf(result.Interrupted && !result.Succeeded(), exitInterrupted),
			exitIf(result.AwaitsApproval(), exitWaiting),
			exitIf(!result.Succeeded(), exitFailed))
	})
}

// progress names the transaction before any step runs, and then draws a bar on a terminal.
type progress struct {
	out   io.Writer
	id    string
	total int
	bar   *progressbar.ProgressBar
}

func (p *progress) set(done int) {
	if p.bar == nil {
		verb := "Running"
		if done > 0 {
			verb = fmt.Sprintf("Resuming, after step %d,", done)
		}
		fmt.Fprintln(p.out, verb, "transaction", terminal.Line(p.id))
		p.bar = progressbar.NewOptions(p.total, progressbar.OptionSetWriter(p.out), progressbar.OptionSetVisibility(terminal.Is(p.out)),
			progressbar.OptionShowCount(), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	}
	_ = p.bar.Set(done) // A bar that cannot be drawn is no reason to stop.
}

func (p *progress) clear() {
	if p.bar != nil && terminal.Is(p.out) {
		_ = p.bar.Clear()
	}
}
