package main

import (
	"context"
	"fmt"
	"regexp"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/agenttx-go/agenttx/client"
)

var reference = regexp.MustCompile(`\$\{steps\.(\d+)\.(\w+)\}`)

// attemptOverMCP acts as real models do: it writes no reference, but types in the values that it has read.
func (a *agent) attemptOverMCP(ctx context.Context, tx *client.Tx) (again bool, err error) {
	host, err := mcp.NewClient(&mcp.Implementation{Name: "recovery"}, nil).
		Connect(ctx, &mcp.StreamableClientTransport{Endpoint: "http://" + a.address + "/mcp"}, nil)
	if err != nil {
		return false, err
	}
	defer host.Close()
	ask := func(tool string, arguments object) (reply gjson.Result, err error) {
		arguments["transaction_id"] = tx.ID()
		result, err := host.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			return reply, err
		}
		fields := result.StructuredContent.(object)
		delete(fields, "rollback_latency_ms") // its digits differ from run to run
		reply = gjson.Parse(encode(fields))
		if result.IsError {
			err = fmt.Errorf("%s: %s", tool, reply.Get("message"))
		}
		return reply, err
	}

	outputs := map[string]string{}
	for step, replaces := uint32(1), false; int(step) <= len(a.script); {
		next := a.script[step-1]
		typed := reference.ReplaceAllStringFunc(encode(next.args), func(ref string) string {
			parts := reference.FindStringSubmatch(ref)
			return gjson.Get(outputs[parts[1]], parts[2]).String()
		})
		request := object{"tool": next.tool, "arguments": typed}
		if replaces {
			request["replaces"], request["update_copies"] = step, a.habit == copiesAndUpdates
		}
		reply, err := ask("run_step", request)
		if err != nil {
			return false, err
		}
		a.calls++
		a.sent += len(next.tool) + len(typed)
		a.read += len(reply.Raw)
		for _, ran := range append(reply.Get("replayed").Array(), reply) {
			outputs[ran.Get("step_id").String()] = ran.Get("output_json").Str
		}

		step, replaces = uint32(reply.Get("next_step_id").Uint()), reply.Get("replay_stopped").Exists()
		if reply.Get("status").Str != "SUCCESS" {
			step, replaces = uint32(reply.Get("offer.replaces").Uint()), true
			fix, known := a.plan.fixes[step]
			if !known {
				return false, fmt.Errorf("the node offered no step that was wrong: %s", reply.Get("message"))
			}
			a.script[step-1] = fix
		}
	}
	reply, err := ask("commit_transaction", object{})
	a.committed = reply.Get("committed").Bool()
	return false, err
}
