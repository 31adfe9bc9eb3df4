package cli

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/githead"
)

// localNode is the node on this machine, for a command that works in a folder. It is started if need be.
type localNode struct {
	*client.Client
	settings config.Settings
	// ensure starts it again if it has gone.
	ensure func(context.Context) error
}

// usesLocalNode gives cmd every setting, since it may have to start the node. Its help shows only the usual ones.
func usesLocalNode(cmd *cobra.Command) *cobra.Command {
	config.AddFlags(cmd.Flags())
	for name := range config.Default().Shown() {
		cmd.Flags().Lookup(name).Hidden = name != "listen-addr" && name != "data-dir" && name != "fs-root"
	}
	cmd.Flags().Lookup("fs-root").Usage = "the folder to work in (default the repository around the working folder, or else that folder)"
	return cmd
}

func openLocalNode(cmd *cobra.Command) (*localNode, error) {
	settings, err := loadForMCP(cmd.Flags())
	if err != nil {
		return nil, err
	} else if !onThisMachine(settings.ListenAddr) {
		return nil, errors.New("the node must be on this machine, where the files are")
	}
	probe, err := dial(settings, client.WithResendFor(0))
	if err != nil {
		return nil, err
	}
	starter := launcher(probe, settings, cmd.Flags())
	starter.Env = append(starter.Env, config.StartedForHost+"=1")
	node := &localNode{settings: settings, ensure: starter.Ensure}
	if node.Client, err = dial(settings); err == nil {
		err = node.ensure(cmd.Context())
	}
	if err == nil {
		_, err = checkNode(cmd.Context(), probe, settings)
	}
	return node, err
}

// root is the folder whose files a command in dir works on.
func (n *localNode) root(dir string) (string, error) {
	if n.settings.Given("fs-root") {
		return filepath.EvalSymlinks(n.settings.FSRoot)
	}
	return githead.Top(dir)
}
