package cluster

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// resourceHeader is a routing hint, into which the SDK copies the workflow id.
const resourceHeader = "temporal-resource-id"

// AnyWorkflowID lets a client use ids that are not printable ASCII, which gRPC refuses in a header.
func AnyWorkflowID() grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		headers, _ := metadata.FromOutgoingContext(ctx)
		if strings.ContainsFunc(strings.Join(headers.Get(resourceHeader), ""), func(r rune) bool { return r < ' ' || r > '~' }) {
			headers.Delete(resourceHeader)
			ctx = metadata.NewOutgoingContext(ctx, headers)
		}
		return invoke(ctx, method, request, reply, conn, options...)
	})
}
