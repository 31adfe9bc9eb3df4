package worker

import (
	"net/http"

	"github.com/agenttx-go/agenttx/internal/mcpserver"
)

func (n *Node) serveMCP(routes *http.ServeMux) {
	routes.Handle("/mcp", mcpserver.New(n.life, mcpserver.Options{API: n.service, DataDir: n.settings.DataDir}).Handler())
}
