package embedded

import (
	"context"
	"net"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/agenttx-go/agenttx/internal/peer"
)

// admitToGRPC refuses other users' calls, but for health checks. A tap sees
// every call, streams and unknown methods too, before its body is read.
func admitToGRPC(allowed []uint32) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(peerCredentials{insecure.NewCredentials()}),
		grpc.InTapHandle(func(ctx context.Context, call *tap.Info) (context.Context, error) {
			if strings.HasPrefix(call.FullMethodName, "/grpc.health.v1.Health/") {
				return ctx, nil
			}
			if err := caller(ctx).Admit(allowed); err != nil {
				return ctx, status.Error(codes.PermissionDenied, err.Error())
			}
			return ctx, nil
		}),
	}
}

// peerCredentials hand each connection's peer to its calls, and change nothing on the wire.
type peerCredentials struct {
	credentials.TransportCredentials
}

type peerInfo struct {
	credentials.AuthInfo
	peer *peer.Peer
}

func (c peerCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(raw)
	return conn, peerInfo{info, peer.Of(raw)}, err
}

func caller(ctx context.Context) *peer.Peer {
	if from, ok := grpcpeer.FromContext(ctx); ok {
		if info, ok := from.AuthInfo.(peerInfo); ok {
			return info.peer
		}
	}
	return peer.Of(nil) // which has no user
}

// admitToUI refuses other users' requests, but for health checks. Temporal
// cannot, since the UI calls it as the node's own user.
func admitToUI(allowed []uint32, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != "/healthz" || r.Method != http.MethodGet {
			if err := peer.FromContext(r.Context()).Admit(allowed); err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}
