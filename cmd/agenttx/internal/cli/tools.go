package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func newTools() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tools [--check FILE | --draft COMMAND... | --draft URL]",
		Short: "List a node's tools, check a tools file, or draft one for an MCP server",
	}
	check := cmd.Flags().String("check", "", "find the mistakes in this tools `FILE`, without a node")
	draft := cmd.Flags().Bool("draft", false, "print a tools file for the MCP server whose command or URL follows")
	// What follows a server's command is the server's.
	cmd.Flags().SetInterspersed(false)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if !*draft {
			return noArguments(cmd, args)
		} else if len(args) == 0 {
			return errors.New("--draft needs an MCP server: its URL, or its command and arguments")
		}
		return nil
	}
	callsNode(cmd, func(node *client.Client, args []string) error {
		if *draft {
			return draftTools(cmd, args)
		} else if cmd.Flags().Changed("check") {
			return checkTools(cmd, *check)
		}
		list, err := node.ListTools(cmd.Context(), &pb.ListToolsRequest{})
		if err != nil {
			return err
		}
		return show(cmd, list, report.Tools(list))
	})
	cmd.MarkFlagsMutuallyExclusive("draft", "check")
	cmd.MarkFlagsMutuallyExclusive("draft", "json")
	return cmd
}

func draftTools(cmd *cobra.Command, server []string) error {
	file, err := toolsfile.Draft(cmd.Context(), server...)
	if err == nil {
		_, err = cmd.OutOrStdout().Write(file)
	}
	return err
}

func checkTools(cmd *cobra.Command, path string) error {
	if err := toolsfile.Check(path, builtin.Names()); err != nil {
		return err
	}
	text := &report.Text{}
	text.Linef("%s has no mistakes.", path)
	return show(cmd, map[string]bool{"valid": true}, text)
}
