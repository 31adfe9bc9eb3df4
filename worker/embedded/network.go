package embedded

import (
	"context"
	"net"
	"sync"

	"go.temporal.io/server/common"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/rpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
)

// network connects the services. Only the frontend has a port.
type network struct {
	frontend, history, matching *endpoint
	// allowedUsers may use that port, besides this process's user and root.
	allowedUsers []uint32

	mu    sync.Mutex
	conns []*grpc.ClientConn
}

// endpoint is how one service is reached: directly, or else through listener.
type endpoint struct {
	address     string
	listener    net.Listener
	direct      *directService
	dialOptions []grpc.DialOption
}

func newNetwork(port net.Listener, allowedUsers []uint32) *network {
	return &network{
		frontend: newEndpoint(port.Addr().String(), port),
		history:  newPipeEndpoint(loopbackIP + ":1"),
		matching: newPipeEndpoint(loopbackIP + ":2"),

		allowedUsers: allowedUsers,
	}
}

func newEndpoint(address string, listener net.Listener) *endpoint {
	direct := newDirectService()
	return &endpoint{address, listener, direct, []grpc.DialOption{grpc.WithChainUnaryInterceptor(direct.intercept)}}
}

// newPipeEndpoint listens in memory. Its address is only a name.
func newPipeEndpoint(address string) *endpoint {
	pipe := bufconn.Listen(64 << 10)
	e := newEndpoint(address, pipe)
	e.dialOptions = append(e.dialOptions,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }))
	return e
}

// dial returns a connection that is closed with the network.
func (n *network) dial(to *endpoint) *grpc.ClientConn {
	conn, err := rpc.Dial(to.address, nil, log.NewNoopLogger(), metrics.NoopMetricsHandler, to.dialOptions...)
	if err != nil {
		panic(err) // it connects later, and only checks the options above
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns = append(n.conns, conn)
	return conn
}

func (n *network) close() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, conn := range n.conns {
		_ = conn.Close() // a service may have closed it
	}
	return nil
}

// rpcFactory puts one service on the network.
type rpcFactory struct {
	common.RPCFactory
	network *network
	self    *endpoint
}

func (f rpcFactory) GetGRPCListener() net.Listener { return f.self.listener }

func (f rpcFactory) GetFrontendGRPCServerOptions() ([]grpc.ServerOption, error) {
	return admitToGRPC(f.network.allowedUsers), nil
}

func (f rpcFactory) CreateHistoryGRPCConnection(string) *grpc.ClientConn {
	return f.network.dial(f.network.history)
}

func (f rpcFactory) CreateMatchingGRPCConnection(string) *grpc.ClientConn {
	return f.network.dial(f.network.matching)
}

func (f rpcFactory) CreateLocalFrontendGRPCConnection() *grpc.ClientConn {
	return f.network.dial(f.network.frontend)
}
