// Package worker puts a node together: a store, tools, a Temporal worker and
// the API. A Go program can run one in its own process with Start.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/worker/embedded"
	"github.com/agenttx-go/agenttx/worker/internal/cluster"
	"github.com/agenttx-go/agenttx/worker/internal/gateway"
	"github.com/agenttx-go/agenttx/worker/internal/observe"
)

// Node is a running node.
type Node struct {
	settings  config.Settings
	logger    *slog.Logger
	goTools   []*tools.Tool
	databases map[string]*sqltool.Database
	// allowedUsers are the ids of settings.AllowUsers.
	allowedUsers []uint32

	// life ends when the node has drained, and cuts short whatever still runs.
	life context.Context
	end  context.CancelFunc
	// failed ends, with a cause, if the node can no longer work.
	failed context.Context
	fail   context.CancelCauseFunc
	// closers are run in reverse.
	closers []func() error

	store    *store.Store
	temporal client.Client
	// searchable means that the cluster has the workflows' search attributes.
	searchable bool
	// server is nil with an outside cluster.
	server   *embedded.Server
	sessions *session.Sessions
	service  *gateway.Service
	api      apiServer
	observer *observe.Observer
	janitor  *janitor
	reach    *cluster.Reach
	claim    cluster.Claim
	probe    cluster.Probe

	temporalAddress, uiURL string
}

// Option changes how a node is put together.
type Option func(*Node)

// WithTools adds tools that are written in Go.
func WithTools(own ...*tools.Tool) Option {
	return func(n *Node) { n.goTools = append(n.goTools, own...) }
}

// WithLogger replaces the logger that the settings describe.
func WithLogger(logger *slog.Logger) Option { return func(n *Node) { n.logger = logger } }

// Start returns a node once all of it is ready. ctx limits only the start.
func Start(ctx context.Context, settings config.Settings, options ...Option) (*Node, error) {
	settings, err := settings.Complete()
	if err != nil {
		return nil, err
	}
	n := &Node{settings: settings, logger: settings.Logger(os.Stderr), reach: cluster.NewReach()}
	for _, option := range options {
		option(n)
	}
	n.janitor = newJanitor(n)
	n.life, n.end = context.WithCancel(context.Background())
	n.failed, n.fail = context.WithCancelCause(context.Background())

	// What is quick and often wrong comes first.
	for _, part := range []func(context.Context) error{
		n.checkSettings, n.lockDataDir, n.listen, n.openStore, n.connectTemporal, n.claimQueue, n.upgrade, n.loadTools, n.work,
	} {
		if err := part(ctx); err != nil {
			return nil, errors.Join(err, n.Close())
		}
	}
	return n, nil
}

// Address is the host and port of the API.
func (n *Node) Address() string { return n.api.listener.Addr().String() }

// TemporalAddress is the host and port of Temporal.
func (n *Node) TemporalAddress() string { return n.temporalAddress }

// UIURL is the address of the embedded web UI, or empty.
func (n *Node) UIURL() string { return n.uiURL }

// Failed is closed if the node can no longer work, and should be closed.
func (n *Node) Failed() <-chan struct{} { return n.failed.Done() }

// Err says why the node has failed, or is nil.
func (n *Node) Err() error { return context.Cause(n.failed) }

// Close lets calls and tools in progress finish, and stops the node. Open
// transactions go on when it is started again.
func (n *Node) Close() (err error) {
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	n.closers = nil
	n.end()
	return err
}

func (n *Node) onClose(closer func() error) { n.closers = append(n.closers, closer) }

func (n *Node) checkSettings(context.Context) (err error) {
	if n.allowedUsers, err = n.settings.AllowedUserIDs(); err != nil {
		return err
	}
	if err := errors.Join(n.settings.CheckExposure(), n.settings.CheckSync()); err != nil || n.settings.ToolsFile == "" {
		return err
	}
	return toolsfile.Check(n.settings.ToolsFile, n.reservedNames())
}

func (n *Node) reservedNames() []string {
	names := builtin.Names()
	for _, tool := range n.goTools {
		names = append(names, tool.Name)
	}
	return names
}

func (n *Node) lockDataDir(context.Context) error {
	unlock, err := LockDataDir(n.settings.DataDir)
	if err == nil {
		n.onClose(unlock)
	}
	return err
}

func (n *Node) openStore(context.Context) (err error) {
	if n.store, err = OpenStore(n.settings, n.logger); err != nil {
		return fmt.Errorf("data folder %s: %w", n.settings.DataDir, err)
	}
	n.onClose(n.store.Close)
	return n.store.Upgrade()
}
