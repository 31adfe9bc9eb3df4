package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/history"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	"github.com/agenttx-go/agenttx/internal/terminal"
)

func newUndo() *cobra.Command {
	return newGoingBack(history.Undo, "Take back this folder's latest transaction, open or committed", (*history.Folder).ToUndo)
}

func newRedo() *cobra.Command {
	return newGoingBack(history.Redo, "Return the files that the latest undo took back", (*history.Folder).ToRedo)
}

// goingBack is one undo or redo.
type goingBack struct {
	cmd              *cobra.Command
	name             string
	yes, force, keep bool
}

func newGoingBack(name, short string, find func(*history.Folder) (*history.Work, error)) *cobra.Command {
	g := &goingBack{name: name, cmd: usesLocalNode(&cobra.Command{Use: name, Short: short, Args: noArguments})}
	flags := g.cmd.Flags()
	flags.BoolVarP(&g.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&g.keep, "keep", false, "leave the files that clash with later changes as they are, and do the rest")
	flags.BoolVar(&g.force, "force", false, "go ahead although git's HEAD has moved and, without --keep, overwrite the files that clash")
	g.cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		node, err := openLocalNode(cmd)
		if err != nil {
			return err
		}
		defer node.Close()
		folder := &history.Folder{Context: cmd.Context(), API: node.Client, OwnerKey: node.settings.OwnerKey(), DataDir: node.settings.DataDir, Ensure: node.ensure}
		if folder.Root, err = node.root("."); err != nil {
			return err
		}
		// Whoever runs it again after a crash does not mean the transaction before.
		if cutOff, err := folder.FinishCutOff(); err != nil {
			return err
		} else if cutOff != nil {
			g.say("%s: %s", cutOff.TransactionId, cutOff.Goal)
			g.say("That %s was cut off, and the node has finished what it had begun. Nothing else was done: check your files before you run agenttx %s again.", cutOff.AgentId, g.name)
			return exitFailed
		}
		work, err := find(folder)
		if err != nil {
			return err
		}
		return g.run(folder, work)
	}
	return g.cmd
}

func (g *goingBack) say(format string, args ...any) {
	fmt.Fprintln(g.cmd.OutOrStdout(), terminal.Line(fmt.Sprintf(format, args...)))
}

func (g *goingBack) run(folder *history.Folder, work *history.Work) error {
	moved, err := folder.HeadMoved(work)
	if err == nil && work.Running > 0 {
		err = folder.Settle(work)
	}
	if err != nil {
		return err
	}
	g.list(work)
	switch {
	case moved != "" && !g.force:
		flags := "--force"
		if work.Clashes > 0 {
			flags += " --keep"
		}
		g.say("Nothing was done: git's HEAD has moved since, %s. Move it back with git, or go ahead all the same: agenttx %s %s", moved, g.name, flags)
		return exitFailed
	case work.Clashes > 0 && !g.force && !g.keep:
		g.say("Nothing was done, since later changes clash. agenttx %s --keep leaves those files and does the rest. --force overwrites them.", g.name)
		return exitFailed
	case !g.yes && terminal.Is(os.Stdin) && !g.confirmed():
		g.say("Nothing was done.")
		return exitFailed
	}
	result, err := folder.TakeBack(work, g.name, g.force && !g.keep)
	if err != nil {
		return err
	}
	return g.report(work, result)
}

func (g *goingBack) report(work *history.Work, result history.Result) error {
	if len(result.Left) > 0 {
		text := &report.Text{}
		text.Linef("Not everything was taken back.")
		text.Leftovers(result.LeftIn, result.Left, nil)
		fmt.Fprint(g.cmd.OutOrStdout(), text)
		return exitLeftovers
	}
	incomplete := exitIf(len(work.CannotUndo) > 0, exitLeftovers)
	if result.Changes == 0 && len(result.CannotUndo) == 0 {
		g.say("No file was changed. The next %s takes the one before it.", g.name)
		return incomplete
	}
	done, back := "Undone", "agenttx redo returns the files"
	if g.name == history.Redo {
		done, back = "Redone", "agenttx undo takes it back again"
	}
	switch kept := g.keep && work.Clashes > 0; {
	case kept && incomplete != nil:
		done += ", but for the files that clash and what was not captured"
	case kept:
		done += ", but for the files that clash"
	case incomplete != nil:
		done += ", but for what was not captured"
	}
	if len(result.CannotUndo) > 0 {
		back += ", but for " + strings.Join(result.CannotUndo, ", ")
	}
	g.say("%s. %s.", done, back)
	return incomplete
}

func (g *goingBack) list(work *history.Work) {
	const most = 200
	g.say("%s: %s", work.TransactionId, cmp.Or(work.Goal, work.AgentId))
	verbs := map[string]string{"created": "remove", "deleted": "bring back", "changed": "change back"}
	shown := work.Files[:min(len(work.Files), max(most, int(work.Clashes)))]
	for _, file := range shown {
		if file.Clash != "" {
			g.say("  %-11s  %s: %s", "CLASH", file.Path, file.Clash)
		} else {
			g.say("  %-11s  %s", verbs[file.Action], file.Path)
		}
	}
	if more := int(work.Count) - len(shown); more > 0 {
		g.say("  and %d more, which agenttx diff %s --limit 0 shows", more, terminal.Argument(work.TransactionId, "ID"))
	}
	for _, name := range work.CannotUndo {
		g.say("  %-11s  %s: it was not captured", "CANNOT", name)
	}
	if work.Others > 0 {
		g.say("  and %d changes that are not of files, which redo cannot return. agenttx diff shows them", work.Others)
	}
}

func (g *goingBack) confirmed() bool {
	fmt.Fprint(g.cmd.OutOrStdout(), "A file that you saved while a command ran may be among these. Go ahead? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(g.cmd.InOrStdin()).ReadString('\n') // no answer is no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-g.cmd.Context().Done():
		return false
	}
}
