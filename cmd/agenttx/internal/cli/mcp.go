package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"os/user"
	"runtime"
	"syscall"

	"connectrpc.com/connect"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/launch"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/githead"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/worker/mcpserver"
)

func newMCP() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve MCP over stdio, starting a node if none is running",
		Long: "Serve MCP over standard input and output, for a host that starts this command.\n" +
			"It uses the node at --listen-addr. If none is there, it starts one with these settings, which goes on running.",
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return serveMCP(cmd.Context(), cmd.Flags()) },
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

func serveMCP(ctx context.Context, flags *pflag.FlagSet) error {
	settings, err := loadForMCP(flags)
	if err != nil {
		return err
	}
	api, err := dial(settings, client.WithResendFor(0))
	if err != nil {
		return err
	}
	defer api.Close()

	// A node on another machine, or behind a URL, is only waited for.
	options := mcpserver.Options{API: api, DataDir: settings.DataDir, Revive: func(context.Context) error { return nil }}
	options.Prepare = func(ctx context.Context, req *pb.BeginTransactionRequest) error {
		return chooseRoot(ctx, api, settings, req)
	}
	if onThisMachine(settings.ListenAddr) {
		node := launcher(api, settings, flags)
		node.Env = append(node.Env, config.StartedForHost+"=1")
		options.Revive = node.Ensure
		go func() {
			if err := node.Ensure(ctx); err != nil && ctx.Err() == nil {
				settings.Logger(os.Stderr).Error("there is no node yet", "error", err)
			}
		}()
	}
	// A reply to a host that has died must fail, so that it is noted as unseen, and not end the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if err := mcpserver.New(ctx, options).Serve(ctx, &mcp.StdioTransport{}); ctx.Err() == nil {
		return err
	}
	return nil
}

func launcher(api *client.Client, settings config.Settings, flags *pflag.FlagSet) *launch.Node {
	return &launch.Node{Client: api, DataDir: settings.DataDir, Args: givenFlags(flags), Env: []string{config.Variable("token") + "=" + settings.Token}}
}

// chooseRoot gives a host's transaction that host's folder, whichever host has started the node.
func chooseRoot(ctx context.Context, api *client.Client, settings config.Settings, req *pb.BeginTransactionRequest) error {
	node, err := checkNode(ctx, api, settings)
	if err != nil || !settings.Given("fs-root") && !node.StartedForHost {
		return err
	}
	if onThisMachine(settings.ListenAddr) {
		_ = os.MkdirAll(settings.FSRoot, 0o700) // the node says if it is missing
	}
	req.FsRoot, req.OwnerKey = settings.FSRoot, settings.OwnerKey()
	// The node's own sandbox is not named, so that it can move with its data folder.
	if settings.FSRoot == node.Settings["fs-root"] && settings.FSRoot == settings.Workspace() {
		req.FsRoot = ""
	} else if head := githead.Of(ctx, settings.FSRoot); head != "" {
		req.Metadata = map[string]string{githead.Key: head, "goal": req.Metadata["goal"]}
	}
	return nil
}

// checkNode refuses a running node that lacks a setting which this command was given.
func checkNode(ctx context.Context, api *client.Client, settings config.Settings) (*pb.DescribeNodeResponse, error) {
	node, err := api.DescribeNode(ctx, &pb.DescribeNodeRequest{})
	switch {
	case connect.CodeOf(err) == connect.CodeUnimplemented:
		err = errors.New("the running node is of an earlier release: stop it, and this one starts in its place")
	case err != nil:
		return nil, err
	default:
		err = settings.CheckRunning(node.Settings)
	}
	if err != nil {
		return nil, connect.NewError(connect.CodeFailedPrecondition, err)
	}
	return node, nil
}

// loadForMCP finds the same data folder as other commands, also when a host passes no environment.
func loadForMCP(flags *pflag.FlagSet) (config.Settings, error) {
	if _, err := os.UserHomeDir(); err != nil {
		variable := "HOME"
		if runtime.GOOS == "windows" {
			variable = "USERPROFILE"
		}
		if account, err := user.Current(); err == nil {
			_ = os.Setenv(variable, account.HomeDir) // without it, Complete asks for --data-dir
		}
	}
	settings, err := config.Load(flags)
	if err != nil {
		return settings, err
	}
	if _, port, _ := net.SplitHostPort(settings.ListenAddr); port == "0" {
		return settings, errors.New("a node on port 0 could not be found again: give --listen-addr a fixed port")
	}
	return settings.Complete()
}

// givenFlags repeats a command's flags, except the token, which other users could read there.
func givenFlags(flags *pflag.FlagSet) (args []string) {
	flags.Visit(func(flag *pflag.Flag) {
		if flag.Name != "token" && config.IsFlag(flag.Name) {
			args = append(args, fmt.Sprintf("--%s=%s", flag.Name, flag.Value))
		}
	})
	return args
}
