package worker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/loopback"
	"github.com/agenttx-go/agenttx/internal/peer"
	"github.com/agenttx-go/agenttx/worker/hooks"
	"github.com/agenttx-go/agenttx/worker/internal/gateway"
	"github.com/agenttx-go/agenttx/worker/internal/site"
	"github.com/agenttx-go/agenttx/worker/mcpserver"
)

// apiServer is the API's port. It is bound early, and requests wait for the node to be ready.
type apiServer struct {
	listener net.Listener
	server   *http.Server
	// routes is set before ready is closed.
	routes *http.ServeMux
	ready  chan struct{}
	// impatient is for an outside cluster, which may never come.
	impatient bool
}

func (n *Node) listen(context.Context) (err error) {
	server := &http.Server{
		Protocols:         new(http.Protocols),
		ConnContext:       peer.ConnContext,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       10 * time.Minute,
		// Pings find a holder whose machine has gone without closing its connection.
		HTTP2:    &http.HTTP2Config{SendPingTimeout: time.Minute, PingTimeout: time.Minute, MaxConcurrentStreams: 4096},
		ErrorLog: slog.NewLogLogger(n.logger.Handler(), slog.LevelDebug),
	}
	server.Protocols.SetHTTP1(true)
	serve := server.Serve
	if n.settings.TLSCert == "" {
		server.Protocols.SetUnencryptedHTTP2(true)
	} else {
		pair, err := tls.LoadX509KeyPair(n.settings.TLSCert, n.settings.TLSKey)
		if err != nil {
			return fmt.Errorf("cannot use --tls-cert %s with --tls-key %s: %w", n.settings.TLSCert, n.settings.TLSKey, err)
		}
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}}
		server.Protocols.SetHTTP2(true)
		serve = func(listener net.Listener) error { return server.ServeTLS(listener, "", "") }
	}

	n.api = apiServer{server: server, ready: make(chan struct{}), impatient: !n.settings.Embedded()}
	if n.api.listener, err = net.Listen("tcp", n.settings.ListenAddr); err != nil {
		return fmt.Errorf("cannot listen on %s (%w): stop what is using it, or choose another address with --listen-addr", n.settings.ListenAddr, errors.Unwrap(err))
	}
	server.Handler = n.frontDoor()
	go func() {
		if err := serve(n.api.listener); !errors.Is(err, http.ErrServerClosed) {
			n.fail(fmt.Errorf("the API has stopped: %w", err))
		}
	}()
	n.onClose(n.api.close)
	return nil
}

// frontDoor lets anybody ask for health, since probes cannot always send a token.
func (n *Node) frontDoor() http.Handler {
	mux := http.NewServeMux()
	gateway.Health(n.health).Serve(mux)
	access := gateway.Access{Token: n.settings.Token, ApproverToken: n.settings.ApproverToken, Users: n.allowedUsers}
	routes := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := n.awaitStart(r.Context()); err != nil {
			gateway.Refuse(w, r, connect.CodeUnavailable, err.Error())
			return
		}
		n.api.routes.ServeHTTP(w, r)
	})
	mux.Handle("/", access.Admit(routes))
	site.Mount(mux, site.Admit(access, routes))
	if loopback.IsLoopback(n.Address()) {
		return loopback.Guard(mux)
	}
	return mux
}

func (n *Node) awaitStart(ctx context.Context) error {
	select {
	case <-n.api.ready:
		return nil
	default:
	}
	var patience <-chan time.Time
	if n.api.impatient {
		patience = time.After(500 * time.Millisecond)
	}
	select {
	case <-n.api.ready:
		return nil
	case <-patience:
	case <-ctx.Done():
	}
	return errors.New("the node is starting, or waits for Temporal; send the call again")
}

// health says why the node cannot work, or is nil.
func (n *Node) health(ctx context.Context) error {
	if err := n.awaitStart(ctx); err != nil {
		return err
	}
	if err := errors.Join(n.Err(), n.reach.Err(), n.service.Ready(ctx)); err != nil {
		return err
	}
	return n.probe.Check(n.life)
}

func (n *Node) serve() {
	n.api.routes = n.service.Routes(connect.WithInterceptors(n.observer.APIInterceptor()))
	n.api.routes.Handle("GET /metrics", n.observer.Handler())
	mcp := mcpserver.New(n.life, mcpserver.Options{API: n.service, DataDir: n.settings.DataDir})
	n.api.routes.Handle("/mcp", n.service.LimitBodies(mcp.Handler(), mcpserver.MaxMessageBytes))
	n.api.routes.Handle("POST "+hooks.Path, n.service.LimitBodies(hooks.Handler(n.service, n.service.OwnerKey), hooks.MaxBytes))
	site.Mount(n.api.routes, site.New(site.Options{
		API: n.service, HasApproverToken: n.settings.ApproverToken != "", TemporalUI: n.uiURL, Namespace: n.settings.Namespace,
	}))
	close(n.api.ready)
}

// PageURL is where people find the node's own page.
func (n *Node) PageURL() string {
	switch address := n.claim.Address; {
	case strings.Contains(address, "://"):
		return address
	case n.settings.TLSCert != "":
		return "https://" + address
	default:
		return "http://" + address
	}
}

func (n *Node) pageOf(id string) string { return n.PageURL() + site.PathOf(id) }

// close gives the last replies a moment to leave. Calling it again does nothing.
func (a *apiServer) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = a.server.Shutdown(ctx) // streams that stay open are cut below
	_ = a.listener.Close()     // the server has closed it, if it got that far
	return a.server.Close()
}
