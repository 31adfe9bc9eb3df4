package embedded

import (
	"context"
	"sync"

	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/rpc/interceptor"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// maxDirectBytes is gRPC's default limit on a request. A larger one goes the
// long way, so that it is refused just as an outside cluster would refuse it.
const maxDirectBytes = 4 << 20

// directService runs a service's unary methods on the caller's goroutine. One
// update is seven calls between the SDK and the services, and HTTP/2 would take
// more time than the work they ask for.
//
// Caller and handler still share nothing: messages are encoded and decoded, and
// of the context only the deadline, cancellation and metadata cross.
type directService struct {
	// methods and interceptor are set before any service starts.
	methods     map[string]directMethod
	interceptor grpc.UnaryServerInterceptor

	// stopped is write-locked unless the service runs. Calls hold a read lock.
	stopped sync.RWMutex
	ctx     context.Context
	cancel  context.CancelFunc
}

type directMethod struct {
	server  any
	handler grpc.MethodHandler
}

func newDirectService() *directService {
	d := &directService{methods: map[string]directMethod{}}
	ctx := grpc.NewContextWithServerTransportStream(context.Background(), noStream{})
	d.ctx, d.cancel = context.WithCancel(interceptor.AddTelemetryContext(ctx, metrics.NoopMetricsHandler))
	d.stopped.Lock()
	return d
}

// RegisterService implements [grpc.ServiceRegistrar].
func (d *directService) RegisterService(service *grpc.ServiceDesc, server any) {
	for _, method := range service.Methods {
		d.methods["/"+service.ServiceName+"/"+method.MethodName] = directMethod{server, method.Handler}
	}
}

func (d *directService) start() { d.stopped.Unlock() }

// stop cancels the calls in progress and waits for them.
func (d *directService) stop() {
	d.cancel()
	d.stopped.Lock()
}

// intercept is a client's last interceptor. What it cannot serve goes over gRPC.
func (d *directService) intercept(ctx context.Context, name string, request, reply any,
	conn *grpc.ClientConn, overGRPC grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if method, ok := d.methods[name]; ok {
		wire, err := proto.Marshal(request.(proto.Message))
		if err == nil && len(wire) <= maxDirectBytes && d.stopped.TryRLock() {
			defer d.stopped.RUnlock()
			return d.call(ctx, method, wire, reply.(proto.Message))
		}
	}
	return overGRPC(ctx, name, request, reply, conn, options...)
}

func (d *directService) call(caller context.Context, method directMethod, request []byte, reply proto.Message) error {
	if err := caller.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	ctx, cancel := d.handlerContext(caller)
	defer cancel()
	defer context.AfterFunc(caller, cancel)()

	decode := func(into any) error { return proto.Unmarshal(request, into.(proto.Message)) }
	response, err := method.handler(method.server, ctx, decode, d.interceptor)
	switch {
	case err != nil && caller.Err() != nil:
		return status.FromContextError(caller.Err()).Err()
	case err != nil && d.ctx.Err() != nil:
		return status.Error(codes.Unavailable, "Temporal is stopping")
	case err != nil:
		return err
	}
	wire, err := proto.Marshal(response.(proto.Message))
	if err != nil {
		return status.Errorf(codes.Internal, "encode the reply: %v", err)
	}
	return proto.Unmarshal(wire, reply)
}

func (d *directService) handlerContext(caller context.Context) (context.Context, context.CancelFunc) {
	headers, _ := metadata.FromOutgoingContext(caller)
	ctx := metadata.NewIncomingContext(d.ctx, headers)
	if deadline, ok := caller.Deadline(); ok {
		return context.WithDeadline(ctx, deadline)
	}
	return context.WithCancel(ctx)
}

// noStream drops the headers and trailers of a reply. They carry metrics, and
// hints for task queues with several partitions.
type noStream struct{}

func (noStream) Method() string               { return "" }
func (noStream) SetHeader(metadata.MD) error  { return nil }
func (noStream) SendHeader(metadata.MD) error { return nil }
func (noStream) SetTrailer(metadata.MD) error { return nil }

// chain makes one interceptor of several, the first outermost.
func chain(interceptors ...grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	if len(interceptors) == 1 {
		return interceptors[0]
	}
	first, rest := interceptors[0], chain(interceptors[1:]...)
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return first(ctx, request, info, func(ctx context.Context, request any) (any, error) {
			return rest(ctx, request, info, handler)
		})
	}
}
