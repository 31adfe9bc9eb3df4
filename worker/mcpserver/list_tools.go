package mcpserver

import (
	"context"
	"fmt"
	"slices"
	"strings"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

var kindWords = map[pb.ToolKind]string{
	pb.ToolKind_TOOL_KIND_READ_ONLY:    "only reads",
	pb.ToolKind_TOOL_KIND_REVERSIBLE:   "can be undone",
	pb.ToolKind_TOOL_KIND_DEFERRED:     "happens after commit",
	pb.ToolKind_TOOL_KIND_IRREVERSIBLE: "CANNOT be undone",
}

// listTools is list_tools. A long list loses its schemas and most of each description, and then its end.
func (s *Server) listTools(ctx context.Context, in *input) result {
	wanted := strings.ToLower(in.word("name"))
	if in.err != nil {
		return refusal(in.err)
	}
	reply, err := ask(ctx, s, s.API.ListTools, &pb.ListToolsRequest{})
	if err != nil {
		return refusal(err)
	}
	var tools []*pb.Tool
	for _, tool := range reply.Tools {
		if strings.Contains(strings.ToLower(tool.Name), wanted) {
			tools = append(tools, &pb.Tool{Name: tool.Name, Kind: tool.Kind, Description: tool.Description, InputSchemaJson: tool.InputSchemaJson})
		}
	}
	if len(tools) == 0 {
		return refusal(fmt.Errorf("there is no tool whose name contains %.60q: leave name out to list them all", wanted))
	}
	exact := slices.IndexFunc(tools, func(tool *pb.Tool) bool { return strings.EqualFold(tool.Name, wanted) })
	if exact >= 0 && tooLong(tools) {
		tools = tools[exact : exact+1]
	}

	message := "Run these with run_step, inside a transaction."
	if tooLong(tools) {
		for _, tool := range tools {
			tool.InputSchemaJson, tool.Description = "", prefix(tool.Description, 200)
		}
		message = "The list is too long to show in full. Call list_tools with a name, or part of one, for a tool's arguments and for tools not shown."
	}
	if tooLong(tools) {
		tools = tools[:min(len(tools), 100)]
	}
	reply.Tools = tools
	return result{fields: fieldsOf(reply), detail: lines(toolLines(tools), bullets("Channels set up for effect.stage:", reply.Channels)), message: message}
}

func tooLong(tools []*pb.Tool) bool { return len(tools) > 1 && len(toolLines(tools)) > 2*maxShownBytes }

func toolLines(tools []*pb.Tool) string {
	var all []string
	for _, tool := range tools {
		all = append(all, fmt.Sprintf("%s (%s): %s", tool.Name, kindWords[tool.Kind], tool.Description))
		if tool.InputSchemaJson != "" {
			all = append(all, "  arguments: "+tool.InputSchemaJson)
		}
	}
	return lines(all...)
}
