package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	temporalworker "go.temporal.io/sdk/worker"

	"github.com/agenttx-go/agenttx/activities/tools/activitytool"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/sdktuning"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/worker/embedded"
	"github.com/agenttx-go/agenttx/worker/internal/cluster"
	"github.com/agenttx-go/agenttx/worker/internal/gateway"
	"github.com/agenttx-go/agenttx/workflows"
)

var keywords = []string{workflows.StatusAttribute, workflows.AgentAttribute}

func (n *Node) connectTemporal(ctx context.Context) error {
	options, err := n.findTemporal(ctx)
	if err != nil {
		return err
	}
	n.temporalAddress, n.settings.Namespace = options.HostPort, options.Namespace
	options.DataConverter = workflows.Converter()
	options.FailureConverter = temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{DataConverter: options.DataConverter})
	sdktuning.Client(&options)
	options.Logger = log.NewStructuredLogger(slog.New(quiet{n.logger.Handler(), n.life}))
	if n.temporal, err = cluster.Dial(ctx, options, n.logger); err != nil {
		return err
	}
	n.onClose(func() error { n.temporal.Close(); return nil })
	if n.searchable, err = cluster.HasKeywords(ctx, n.temporal, keywords...); err != nil {
		n.logger.Warn("cannot look for the search attributes, so Temporal's list will not show statuses and agents", "error", err)
	} else if !n.searchable {
		n.logger.Info("Temporal's list will show statuses and agents once the namespace has these Keyword search attributes", "names", keywords)
	}
	return nil
}

// findTemporal starts the embedded server, unless the settings name an outside cluster.
func (n *Node) findTemporal(ctx context.Context) (client.Options, error) {
	if !n.settings.Embedded() {
		options, err := cluster.Options(n.settings)
		options.ConnectionOptions.DialOptions = append(n.reach.DialOptions(), cluster.AnyWorkflowID())
		return options, err
	}
	server, err := embedded.Start(ctx, embedded.Options{
		Dir:        filepath.Join(n.settings.DataDir, config.TemporalDir),
		Port:       n.settings.TemporalPort,
		UIPort:     n.settings.UIPort,
		AllowUsers: n.allowedUsers,
		Namespace:  n.settings.Namespace,
		Keywords:   keywords,
		SyncWrites: n.settings.SyncWrites,
		Retention:  n.settings.Retention,
		Logger:     n.logger,
	})
	if err != nil {
		return client.Options{}, err
	}
	n.onClose(server.Close)
	n.server, n.uiURL = server, server.UIURL()
	return server.ClientOptions(), nil
}

// quiet passes on the SDK's errors, and the rest of what it says only at debug level.
type quiet struct {
	slog.Handler
	life context.Context
}

func (q quiet) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelError && q.life.Err() == nil || q.Handler.Enabled(ctx, slog.LevelDebug)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler {
	return quiet{q.Handler.WithAttrs(attrs), q.life}
}

// tuneSDK sets what the SDK keeps for the whole process.
var tuneSDK = sync.OnceFunc(func() {
	// Otherwise the SDK hashes the binary, which takes longer than all the rest of a start.
	temporalworker.SetBinaryChecksum("agenttx")
	// A transaction that is not among these is loaded from its short history.
	temporalworker.SetStickyWorkflowCacheSize(2048)
})

// work starts the worker, the API and the upkeep. They stop in the order that lets calls finish.
func (n *Node) work(context.Context) error {
	ownerKey, err := n.settings.NewOwnerKey()
	if err != nil {
		return err
	}
	n.service = gateway.New(gateway.Options{
		Node:     &agenttxv1.DescribeNodeResponse{Settings: n.settings.Shown(), StartedForHost: os.Getenv(config.StartedForHost) != "", Pid: uint32(os.Getpid())},
		OwnerKey: ownerKey, CheckRoot: n.settings.CheckRoot,
		Temporal: n.temporal, TaskQueue: n.settings.TaskQueue, Sessions: n.sessions, MaxPendingCalls: n.settings.MaxPendingCalls, ApproverToken: n.settings.ApproverToken,
	})
	if err := errors.Join(n.service.InheritHolds(n.life), n.sessions.InheritLocks()); err != nil {
		return err
	}
	n.reach.Regain() // the time spent starting is no agent's idle time
	upkeep := n.startUpkeep()
	n.onClose(func() error {
		n.end()
		n.store.StopWaiting()
		upkeep.Wait()
		n.sessions.Wait()
		return n.api.close()
	})

	tuneSDK()
	options := sdktuning.Worker()
	options.Interceptors = []interceptor.WorkerInterceptor{workflows.Interceptor()}
	options.OnFatalError = func(err error) { n.fail(fmt.Errorf("the Temporal worker has stopped: %w", err)) }
	// After a restart, this is how long a task waits for the worker that is gone.
	options.StickyScheduleToStartTimeout = 2 * time.Second
	// Tools have had their time in drain. This is for the last results to reach Temporal.
	options.WorkerStopTimeout = time.Second
	worker := temporalworker.New(n.temporal, n.settings.TaskQueue, options)
	workflows.Register(worker, n.sessions, n.service)
	activitytool.Register(worker)
	cluster.Register(worker)
	if err := worker.Start(); err != nil {
		return fmt.Errorf("start the worker: %w", err)
	}
	n.onClose(func() error {
		if !n.drain() {
			n.logger.Warn("stopping while tools still run, so their outcome is unknown", "drain_timeout", n.settings.DrainTimeout.String())
		}
		worker.Stop()
		return nil
	})
	n.probe.Client, n.probe.TaskQueue = n.temporal, n.settings.TaskQueue
	n.serve()
	return nil
}
