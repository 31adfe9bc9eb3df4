package embedded

import (
	"context"
	"net"
	"sync"

	"go.temporal.io/server/common"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/rpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
)

// History and matching have no port. These addresses only name them.
const (
	historyAddress  = loopbackIP + ":1"
	matchingAddress = loopbackIP + ":2"
	pipeBytes       = 64 << 10
)

// network connects the services. Only the frontend can be reached from outside
// the process.
type network struct {
	port  net.Listener
	pipes map[string]*bufconn.Listener

	mu    sync.Mutex
	conns []*grpc.ClientConn
}

func newNetwork(port net.Listener) *network {
	return &network{port: port, pipes: map[string]*bufconn.Listener{
		historyAddress:  bufconn.Listen(pipeBytes),
		matchingAddress: bufconn.Listen(pipeBytes),
	}}
}

func (n *network) address(service primitives.ServiceName) string {
	switch service {
	case primitives.HistoryService:
		return historyAddress
	case primitives.MatchingService:
		return matchingAddress
	default:
		return n.port.Addr().String()
	}
}

func (n *network) dialOptions(address string) []grpc.DialOption {
	pipe, ok := n.pipes[address]
	if !ok {
		return nil
	}
	return []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
	}
}

// dial returns a connection that is closed with the network.
func (n *network) dial(address string) (*grpc.ClientConn, error) {
	conn, err := rpc.Dial(address, nil, log.NewNoopLogger(), metrics.NoopMetricsHandler, n.dialOptions(address)...)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns = append(n.conns, conn)
	return conn, nil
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
	service primitives.ServiceName
	logger  log.Logger
}

func (f rpcFactory) GetGRPCListener() net.Listener {
	if pipe, ok := f.network.pipes[f.network.address(f.service)]; ok {
		return pipe
	}
	return f.network.port
}

func (f rpcFactory) CreateHistoryGRPCConnection(string) *grpc.ClientConn {
	return f.connect(primitives.HistoryService)
}

func (f rpcFactory) CreateMatchingGRPCConnection(string) *grpc.ClientConn {
	return f.connect(primitives.MatchingService)
}

func (f rpcFactory) CreateLocalFrontendGRPCConnection() *grpc.ClientConn {
	return f.connect(primitives.FrontendService)
}

func (f rpcFactory) connect(service primitives.ServiceName) *grpc.ClientConn {
	conn, err := f.network.dial(f.network.address(service))
	if err != nil {
		f.logger.Fatal("dial " + string(service) + ": " + err.Error()) // only bad options fail here
	}
	return conn
}
