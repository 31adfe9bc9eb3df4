package embedded

import (
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/temporalio/ui-server/v2/server/api"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/csrf"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/agenttx-go/agenttx/internal/loopback"
	"github.com/agenttx-go/agenttx/internal/peer"
)

// serveUI serves the Temporal web UI on port. It mounts the UI's routes itself,
// since the UI's own server cannot check Host and exits when it cannot listen.
func serveUI(port net.Listener, frontend *grpc.ClientConn, options Options) (*http.Server, error) {
	settings, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{
		EnableUI:             true,
		DefaultNamespace:     options.Namespace,
		DisableNewsFetch:     true,
		BatchActionsDisabled: true,
		// It offers to run steps again, which a transaction never does.
		WorkflowResetDisabled: true,
	})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err == nil {
		assets, err = fs.Sub(assets, "local")
	}
	if err != nil {
		return nil, err
	}

	const secureCookie = false // there is no TLS on loopback
	routes := echo.New()
	routes.Logger.SetOutput(io.Discard) // it would be standard output
	routes.Use(
		middleware.Secure(),
		csrf.EnsureTokenCookie(secureCookie),
		middleware.CSRFWithConfig(csrf.MiddlewareConfig(settings, secureCookie)),
	)
	v1 := routes.Group("/api/v1")
	v1.GET("/settings", api.GetSettings(settings))
	v1.GET("/releases", api.GetLatestReleases(settings, nil)) // asks nobody, as notices are off
	v1.GET("/ui-extensions", api.GetUIExtensions(settings, api.TemporalAccessCheck(frontend, nil)))
	v1.GET(api.WorkflowRawHistoryUrl, api.WorkflowRawHistoryHandler(workflowservice.NewWorkflowServiceClient(frontend)))
	// The menu always has these two, and this server can have none of either.
	none := func(c echo.Context) error { return c.JSON(http.StatusOK, struct{}{}) }
	v1.GET("/namespaces/:namespace/batch-operations", none)
	v1.GET("/namespaces/:namespace/schedules", none)
	v1.Any("/*", api.TemporalAPIHandler(settings, nil, frontend), withoutLogin)
	route.SetHealthRoute(routes)
	route.SetRenderRoute(routes, "/")
	if err := route.SetUIRoutes(routes, "", withColumns{assets, options}, settings); err != nil {
		return nil, err
	}

	server := &http.Server{
		Handler:           loopback.Guard(admitToUI(options.AllowUsers, routes)),
		ConnContext:       peer.ConnContext,
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn),
	}
	go func() { _ = server.Serve(port) }() // ends when the server is closed
	return server, nil
}

// withoutLogin keeps the UI from asking for a login when Temporal refuses what is turned off here.
func withoutLogin(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		response := c.Response()
		response.Before(func() {
			if response.Status == http.StatusForbidden {
				response.Status = http.StatusNotImplemented
			}
		})
		return next(c)
	}
}
