package embedded

import (
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/server/api/historyservice/v1"
	"go.temporal.io/server/api/matchingservice/v1"
	"go.temporal.io/server/chasm"
	"go.temporal.io/server/common"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/clock"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/rpc/interceptor"
	"go.temporal.io/server/service/frontend"
	"go.temporal.io/server/service/history"
	"go.temporal.io/server/service/history/replication"
	"go.temporal.io/server/service/matching"
	"go.temporal.io/server/temporal"
	"go.uber.org/fx"
	"google.golang.org/grpc"
)

// Both are recorded in the database, and so can never change.
const (
	clusterName   = "active"
	historyShards = 1
)

// startServices starts Temporal's frontend, history and matching services. Its
// worker service is left out: transactions use none of its system workflows.
func startServices(db *database, n *network, options Options) (stop func() error, err error) {
	serverLog := &serverLogger{to: options.Logger}
	// Static hosts, unlike gossip, leave no dead members to wait for after a crash.
	hosts := map[primitives.ServiceName]static.Hosts{
		primitives.FrontendService: static.SingleLocalHost(n.frontend.address),
		primitives.HistoryService:  static.SingleLocalHost(n.history.address),
		primitives.MatchingService: static.SingleLocalHost(n.matching.address),
		primitives.WorkerService:   static.SingleLocalHost(loopbackIP + ":3"), // required, and never dialled
	}

	server, err := temporal.NewServerFx(
		fx.Options(temporal.TopLevelModule, frontendService(n), historyService(n, newWriter(db, serverLog)), matchingService(n),
			fx.Replace([]trace.SpanExporter{}), // OTEL_* variables are meant for the program around us
		),
		temporal.ForServices(nil), // the stock providers give no say in how services connect
		temporal.WithConfig(serverConfig(db, n.frontend.address)),
		temporal.WithStaticHosts(hosts),
		temporal.WithDynamicConfigClient(tuning(options.Retention)),
		temporal.WithLogger(serverLog),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return authorization.NewNoopClaimMapper() }),
	)
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return nil, err
	}
	return func() error {
		serverLog.stopping.Store(true)
		return server.Stop()
	}, nil
}

// Direct calls pass the interceptors that validate, retry and convert errors.
// They skip those for metrics, rate limits, authorization and other clusters.

func frontendService(n *network) fx.Option {
	return provideService(primitives.FrontendService, n, n.frontend, frontend.Module,
		fx.Supply([]grpc.UnaryServerInterceptor{useOurTaskTimeout}),
		fx.Invoke(func(handler frontend.Handler, logger log.Logger,
			errors *interceptor.ServiceErrorInterceptor, namespaces *interceptor.NamespaceValidatorInterceptor,
			visibility *chasm.ChasmVisibilityInterceptor, retry *interceptor.RetryableInterceptor,
		) {
			workflowservice.RegisterWorkflowServiceServer(n.frontend.direct, handler)
			n.frontend.direct.interceptor = chain(errors.Intercept, interceptor.NewFrontendServiceErrorInterceptor(logger),
				namespaces.NamespaceValidateIntercept, namespaces.StateValidationIntercept, visibility.Intercept, retry.Intercept)
		}),
	)
}

func historyService(n *network, writer *writer) fx.Option {
	return provideService(primitives.HistoryService, n, n.history, history.QueueModule, history.Module, replication.Module,
		fx.Decorate(func(stock persistence.DataStoreFactory) persistence.DataStoreFactory {
			return storeFactory{stock, writer}
		}),
		fx.Invoke(func(handler *history.Handler,
			errors *interceptor.ServiceErrorInterceptor, engine *chasm.ChasmEngineInterceptor,
			visibility *chasm.ChasmVisibilityInterceptor, retry *interceptor.RetryableInterceptor,
		) {
			historyservice.RegisterHistoryServiceServer(n.history.direct, handler)
			n.history.direct.interceptor = chain(errors.Intercept, engine.Intercept, visibility.Intercept, retry.Intercept)
		}),
	)
}

func matchingService(n *network) fx.Option {
	return provideService(primitives.MatchingService, n, n.matching, matching.Module,
		fx.Invoke(func(handler *matching.Handler, errors *interceptor.ServiceErrorInterceptor, retry *interceptor.RetryableInterceptor) {
			matchingservice.RegisterMatchingServiceServer(n.matching.direct, handler)
			n.matching.direct.interceptor = chain(errors.Intercept, retry.Intercept)
		}),
	)
}

// provideService builds a service from Temporal's modules, at self on the network.
func provideService(name primitives.ServiceName, n *network, self *endpoint, modules ...fx.Option) fx.Option {
	return fx.Provide(func(params temporal.ServiceProviderParamsCommon) (temporal.ServicesGroupOut, error) {
		app := fx.New(
			params.GetCommonServiceOptions(name),
			fx.Options(modules...),
			fx.Decorate(func(stock common.RPCFactory) common.RPCFactory { return rpcFactory{stock, n, self} }),
			fx.Decorate(func() clock.TimeSource { return steadyTime{} }),
			fx.Decorate(resource.Empty), // the stock one fails for a user who is not in /etc/passwd
			// The last hook starts last and stops first.
			fx.Invoke(func(life fx.Lifecycle) { life.Append(fx.StartStopHook(self.direct.start, self.direct.stop)) }),
		)
		return temporal.NewService(app, name, params.Logger), app.Err()
	})
}

func serverConfig(db *database, address string) *config.Config {
	onLoopback := config.Service{RPC: config.RPC{BindOnIP: loopbackIP}}
	return &config.Config{
		Global: config.Global{Membership: config.Membership{BroadcastAddress: loopbackIP}},
		Persistence: config.Persistence{
			NumHistoryShards: historyShards,
			DefaultStore:     "main",
			VisibilityStore:  "visibility",
			DataStores: map[string]config.DataStore{
				"main":       {SQL: db.config()},
				"visibility": {SQL: db.config()},
			},
		},
		ClusterMetadata: &cluster.Config{
			CurrentClusterName:       clusterName,
			MasterClusterName:        clusterName,
			FailoverVersionIncrement: 10,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: address},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		PublicClient:        config.PublicClient{HostPort: address},
		Services: map[string]config.Service{
			string(primitives.FrontendService): onLoopback,
			string(primitives.HistoryService):  onLoopback,
			string(primitives.MatchingService): onLoopback,
		},
	}
}
