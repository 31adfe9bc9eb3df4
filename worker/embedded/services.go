package embedded

import (
	"log/slog"

	"go.temporal.io/server/common"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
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
func startServices(db *database, n *network, logger *slog.Logger) (stop func() error, err error) {
	serverLog := &serverLogger{to: logger}
	// Static hosts, unlike gossip, leave no dead members to wait for after a crash.
	hosts := map[primitives.ServiceName]static.Hosts{}
	for _, name := range temporal.DefaultServices {
		service := primitives.ServiceName(name)
		hosts[service] = static.SingleLocalHost(n.address(service))
	}

	server, err := temporal.NewServerFx(
		fx.Options(
			temporal.TopLevelModule,
			provideService(n, primitives.MatchingService, matching.Module),
			provideService(n, primitives.HistoryService, history.QueueModule, history.Module, replication.Module),
			provideService(n, primitives.FrontendService, frontend.Module, fx.Supply([]grpc.UnaryServerInterceptor(nil))),
		),
		temporal.ForServices(nil), // the stock providers give no say in how services connect
		temporal.WithConfig(serverConfig(db, n.address(primitives.FrontendService))),
		temporal.WithStaticHosts(hosts),
		temporal.WithDynamicConfigClient(tuning()),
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

// provideService builds a service from Temporal's modules, on our network.
func provideService(n *network, name primitives.ServiceName, modules ...fx.Option) fx.Option {
	return fx.Provide(func(params temporal.ServiceProviderParamsCommon) (temporal.ServicesGroupOut, error) {
		app := fx.New(
			params.GetCommonServiceOptions(name),
			fx.Options(modules...),
			fx.Decorate(func(stock common.RPCFactory) common.RPCFactory {
				return rpcFactory{RPCFactory: stock, network: n, service: name, logger: params.Logger}
			}),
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
