package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/agenttx-go/agenttx/internal/gateway"
	"github.com/agenttx-go/agenttx/internal/loopback"
)

// apiServer is the API's port. It is bound early and answers once the node is ready.
type apiServer struct {
	listener net.Listener
}

func (n *Node) listen(context.Context) (err error) {
	if n.api.listener, err = net.Listen("tcp", n.settings.ListenAddr); err != nil {
		return fmt.Errorf("cannot listen on %s (%w): stop what is using it, or choose another address with --listen-addr", n.settings.ListenAddr, errors.Unwrap(err))
	}
	n.onClose(func() error {
		_ = n.api.listener.Close() // the server has closed it, if it got that far
		return nil
	})
	return nil
}

func (n *Node) serve() {
	routes := n.service.Routes()
	n.serveMCP(routes)
	handler := gateway.RequireToken(n.settings.Token, routes)
	if loopback.IsLoopback(n.Address()) {
		handler = loopback.Guard(handler)
	}
	server := &http.Server{
		Handler:           handler,
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: 10 * time.Second,
		// Pings find a holder whose machine has gone without closing its connection.
		HTTP2:    &http.HTTP2Config{SendPingTimeout: time.Minute, PingTimeout: time.Minute, MaxConcurrentStreams: 4096},
		ErrorLog: slog.NewLogLogger(n.logger.Handler(), slog.LevelDebug),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() {
		if err := server.Serve(n.api.listener); !errors.Is(err, http.ErrServerClosed) {
			n.logger.Error("the API has stopped", "error", err)
		}
	}()
	n.onClose(server.Close)
}
