package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/internal/githead"
	"github.com/agenttx-go/agenttx/worker/hooks"
)

func newHook() *cobra.Command {
	cmd := usesLocalNode(&cobra.Command{Use: "hook", Short: "Begin a prompt's transaction; Claude Code runs this", Hidden: true})
	// Status 2 would block the prompt, and plain text would be added to it.
	answer := func(cmd *cobra.Command, err error) error {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(hooks.Tell(err))
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return answer(cmd, notCaptured(err)) })
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return answer(cmd, onPrompt(cmd)) }
	return cmd
}

func notCaptured(err error) error {
	return fmt.Errorf("this turn is not captured, and cannot be undone: %w", err)
}

func onPrompt(cmd *cobra.Command) error {
	event := &hooks.Event{}
	if err := json.NewDecoder(cmd.InOrStdin()).Decode(event); err != nil {
		return notCaptured(fmt.Errorf("the hook's input is no JSON: %w", err))
	}
	node, err := openLocalNode(cmd)
	if err != nil {
		return notCaptured(err)
	}
	defer node.Close()
	root, err := node.root(cmp.Or(os.Getenv("CLAUDE_PROJECT_DIR"), event.Cwd, "."))
	if err != nil {
		return notCaptured(err)
	}
	return hooks.Prompt(cmd.Context(), node, event, root, githead.Of(cmd.Context(), root), node.settings.OwnerKey())
}
