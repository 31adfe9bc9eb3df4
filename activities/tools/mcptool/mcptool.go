// Package mcptool makes tools of other MCP servers' tools, over stdio and streamable HTTP.
package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

const methodCall = "tools/call"

// Call describes one use of a server's tool.
type Call struct {
	Tool string
	// Arguments is a template.
	Arguments json.RawMessage
	Outcomes  remote.Outcomes
}

// Action returns the action that makes the call, once for each try.
func (s *Server) Action(c Call) tools.Action {
	return tools.ActionFunc(func(ctx context.Context, call tools.Call) tools.Result {
		scope := remote.NewScope(call, s.config.Secrets)
		arguments, err := scope.Payload(c.Arguments)
		if arguments == nil {
			arguments = json.RawMessage("{}")
		}
		if err == nil && !jsonval.Parse(arguments).IsObject() {
			err = errors.New("the arguments of an MCP tool must be a JSON object")
		}
		if err != nil {
			return s.config.Secrets.Clean(scope.Unsent(err))
		}
		return s.call(ctx, c, arguments)
	})
}

func (s *Server) call(ctx context.Context, c Call, arguments json.RawMessage) tools.Result {
	service := fmt.Sprintf("MCP server '%s'", s.config.Name)
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return remote.NotConnected(service, errors.New("it is busy with other calls"))
	}
	l, err := s.connected(ctx)
	if err != nil {
		return remote.NotConnected(service, err) // which is masked already
	}
	return s.config.Secrets.Clean(c.send(ctx, l, service, arguments))
}

func (c Call) send(ctx context.Context, l *link, service string, arguments json.RawMessage) tools.Result {
	callCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	callCtx, e := observe(callCtx, methodCall)
	_, err := l.session.CallTool(callCtx, &mcp.CallToolParams{Name: c.Tool, Arguments: arguments})
	if result := e.result(); result != nil {
		return c.judge(result)
	}
	if response := e.response.Load(); response != nil {
		if reported, ok := errors.AsType[*jsonrpc.Error](response.Error); ok {
			return c.judgeError(reported)
		}
	}
	if rejected := e.rejection.Load(); rejected != nil {
		return c.judgeRejection(l, rejected)
	}
	if ctx.Err() != nil {
		l.silent.Store(true)
	} else {
		l.drop()
	}
	if !e.sent.Load() {
		return remote.NotConnected(service, err)
	}
	return remote.NoAnswer(ctx, service, err)
}

func (c Call) judge(result *jsonval.Value) tools.Result {
	var texts []string
	content := result.Get("content")
	for _, block := range content.Members() {
		if block.Get("type").Text() == "text" {
			texts = append(texts, block.Get("text").Text())
		}
	}
	body, usual := strings.Join(texts, "\n"), tools.Result{Outcome: tools.OK}
	switch structured := result.Get("structuredContent"); {
	case result.Get("resultType").Text() == "input_required":
		return tools.Result{Outcome: tools.Refused, Error: "the tool asks for input from a person, which a step cannot give"}
	case result.Get("isError").Raw() == "true":
		if body == "" {
			body = structured.Raw()
		}
		usual = tools.Reported(body)
	case !structured.IsNull():
		body = structured.Raw()
	case len(texts) < len(content.Members()):
		// Images and resources have no text to stand for them.
		body = string(jsonval.Object("text", jsonval.Quote(body), "content", content.Raw()))
	}
	return c.Outcomes.Judge(remote.Answer{Body: []byte(body)}, usual)
}

func (c Call) judgeError(reported *jsonrpc.Error) tools.Result {
	usual := tools.Reported(reported.Message)
	if reported.Code == jsonrpc.CodeInvalidParams || reported.Code == jsonrpc.CodeMethodNotFound {
		usual = tools.Result{Outcome: tools.Refused}
	}
	return c.Outcomes.Judge(remote.Answer{Body: []byte(reported.Message)}, usual)
}

func (c Call) judgeRejection(l *link, rejected *rejection) tools.Result {
	status, usual := rejected.response.StatusCode, remote.ByStatus(rejected.response)
	// A server that has restarted should answer 404 to an old session. Many answer 400.
	if l.session.ID() != "" && (status == http.StatusNotFound || status == http.StatusBadRequest) {
		l.drop()
		usual.Outcome = tools.Retry
	} else if usual.Outcome != tools.Retry && status/100 != 5 && jsonval.Parse(rejected.body).Get("jsonrpc") == nil {
		l.drop() // The SDK gives up on the connection after such an answer.
	}
	return c.Outcomes.Judge(remote.Answer{Status: status, Body: rejected.body}, usual)
}
