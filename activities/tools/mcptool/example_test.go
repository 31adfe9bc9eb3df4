package mcptool_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/mcptool"
)

func ExampleServer_Action() {
	// Somebody's MCP server, with one tool.
	weather := mcp.NewServer(&mcp.Implementation{Name: "weather"}, nil)
	mcp.AddTool(weather, &mcp.Tool{Name: "forecast"},
		func(_ context.Context, _ *mcp.CallToolRequest, args map[string]string) (*mcp.CallToolResult, any, error) {
			return nil, map[string]string{args["city"]: "sunny"}, nil
		})
	site := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return weather }, nil))
	defer site.Close()

	server := mcptool.NewServer(mcptool.Config{Name: "weather", URL: site.URL})
	defer server.Close()
	forecast := &tools.Tool{
		Name: "trip.weather", Kind: tools.ReadOnly,
		Do: server.Action(mcptool.Call{Tool: "forecast", Arguments: []byte(`{"city": "${args.to}"}`)}),
	}

	// A node that is given the tool makes this call.
	result := forecast.Do.Run(context.Background(), tools.Call{Args: []byte(`{"to": "Lisbon"}`)})
	fmt.Println(result.Outcome, string(result.Output))
	// Output: ok {"Lisbon":"sunny"}
}
