// Package mcptool makes tools of other MCP servers' tools, over stdio and streamable HTTP.
package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

const (
	methodCall       = "tools/call"
	methodInitialize = "initialize"
)

var errSessionEnded = errors.New("it has ended the session")

// Call describes one use of a server's tool.
type Call struct {
	Tool string
	// Arguments is a template.
	Arguments json.RawMessage
	Outcomes  remote.Outcomes
	// Output is AsText, AsJSON, or empty to go by the result and by Used.
	Output string
	// Used, if set, returns the paths of the output that the tool's later actions name.
	Used func() [][]string
	// Only is a template for an object of dotted paths. The output's list at each keeps just the items given there.
	Only json.RawMessage
	// Unordered sorts the output's lists, whose order means nothing.
	Unordered bool
}

// try is a Call with its templates resolved.
type try struct {
	Call
	phase     tools.Phase
	arguments json.RawMessage
	lists     lists
	secrets   *remote.Secrets
	// service is what hints call the server.
	service string
	link    *link
}

// Action returns the action that makes the call, once for each try. It is a tools.Checker.
func (s *Server) Action(c Call) tools.Action {
	run := func(ctx context.Context, call tools.Call) tools.Result {
		scope := remote.NewScope(call, s.config.Secrets)
		t, err := s.prepare(c, call.Phase, scope)
		if err != nil {
			return s.config.Secrets.Clean(scope.Unsent(err))
		}
		return s.call(ctx, t)
	}
	return s.config.Secrets.Checked(tools.ActionFunc(run), func(call tools.Call) tools.Result {
		scope := remote.NewScope(call, s.config.Secrets)
		if _, err := s.prepare(c, call.Phase, scope); err != nil {
			return scope.Unsent(err)
		}
		return tools.Result{}
	})
}

func (s *Server) prepare(c Call, phase tools.Phase, scope *remote.Scope) (t try, err error) {
	t = try{Call: c, phase: phase, secrets: s.config.Secrets, service: fmt.Sprintf("MCP server '%s'", s.config.Name)}
	if t.arguments, err = scope.Payload(c.Arguments); err != nil {
		return t, err
	}
	if t.arguments == nil {
		t.arguments = json.RawMessage("{}")
	}
	if !jsonval.Parse(t.arguments).IsObject() {
		return t, errors.New("the arguments of an MCP tool must be a JSON object")
	}
	t.lists.unordered = c.Unordered
	if c.Only != nil {
		var only json.RawMessage
		only, err = scope.Payload(c.Only)
		t.lists.only = jsonval.Parse(only)
	}
	return t, err
}

func (s *Server) call(ctx context.Context, t try) tools.Result {
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return remote.NotConnected(t.service, errors.New("it is busy with other calls"))
	}
	var err error // It comes masked.
	if t.link, err = s.connected(ctx); err == nil {
		return t.secrets.Clean(t.send(ctx))
	} else if known, ok := errors.AsType[*fault](err); ok {
		return known.result(t.service)
	}
	return remote.NotConnected(t.service, err)
}

func (t try) send(ctx context.Context) tools.Result {
	callCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	callCtx, e := observe(callCtx, methodCall)
	_, err := t.link.session.CallTool(callCtx, &mcp.CallToolParams{Name: t.Tool, Arguments: t.arguments})
	if response := e.response.Load(); response != nil {
		if response.Error == nil {
			return t.judge(e.result())
		} else if reported, ok := errors.AsType[*jsonrpc.Error](response.Error); ok {
			return t.judgeError(reported)
		}
	}
	if rejected := e.rejection.Load(); rejected != nil {
		return t.judgeRejection(rejected)
	}
	if ctx.Err() != nil {
		t.link.silent.Store(true)
	} else {
		t.link.drop()
	}
	if !e.sent.Load() {
		return remote.NotConnected(t.service, err)
	}
	return remote.NoAnswer(ctx, t.service, err)
}
