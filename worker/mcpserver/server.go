// Package mcpserver serves transactions to MCP hosts, over stdio and over HTTP.
//
// It decides nothing about a transaction. It keeps a host's calls in order,
// makes sure that one sent again runs once, and words the API's replies for a model.
package mcpserver

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/version"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
)

const (
	progressInterval = 2 * time.Second
	// outageWait is how long a call waits for a node, well within a host's minute.
	outageWait = 30 * time.Second
)

// Options are what a server works with.
type Options struct {
	// API is the node's service, or a client of it.
	API agenttxv1connect.AgentTxServiceClient
	// DataDir is where servers note the calls that no host has an answer to.
	DataDir string
	// Revive is called while a call finds the node out of reach. If it is nil, such a call fails at once.
	Revive func(context.Context) error
	// Prepare, if set, completes the request for each new transaction, or says why none can be begun.
	Prepare func(context.Context, *pb.BeginTransactionRequest) error
}

// Server is the MCP server.
type Server struct {
	Options
	// life ends the calls that go on after their host has given up.
	life     context.Context
	mcp      *mcp.Server
	arrivals arrivals
	ledger   ledger

	mu      sync.Mutex
	lines   map[string]*line
	flights map[callKey]*flight
}

// New returns a server that works until life ends.
func New(life context.Context, options Options) *Server {
	s := &Server{
		Options: options,
		life:    life,
		ledger:  newLedger(filepath.Join(options.DataDir, config.MCPDir)),
		lines:   map[string]*line{},
		flights: map[callKey]*flight{},
	}
	s.mcp = mcp.NewServer(&mcp.Implementation{Name: "agenttx", Version: version.Read().Version}, &mcp.ServerOptions{
		Instructions: instructions,
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	for _, tool := range s.tools() {
		s.mcp.AddTool(tool.describe(), s.handler(tool))
	}
	go s.ledger.sweep()
	return s
}

func (s *Server) handler(tool tool) mcp.ToolHandler {
	return func(ctx context.Context, req *mcp.CallToolRequest) (_ *mcp.CallToolResult, err error) {
		// The SDK does not recover, and at /mcp this is the node's own process.
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("internal error: %v", cause)
			}
		}()
		name, arguments := handedOver(req)
		ctx, arrival, done := s.arrivals.find(ctx, name)
		defer done()
		defer reportProgress(ctx, req)()

		in := readInput(arguments, tool.fields)
		if tool.now != nil {
			arrival.place()
			return tool.now(ctx, in).forHost(), nil
		}
		result, err := s.await(ctx, arrival, tool.queued(in))
		if err != nil {
			return nil, err
		}
		return result.forHost(), nil
	}
}

// reportProgress tells a host that asked for it that a call is alive.
func reportProgress(ctx context.Context, req *mcp.CallToolRequest) (stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	finished := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for waited := progressInterval; ; waited += progressInterval {
			select {
			case <-finished:
				return
			case <-time.After(progressInterval):
				// A host that has gone needs none.
				_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
					ProgressToken: token,
					Progress:      waited.Seconds(),
					Message:       fmt.Sprintf("%s is still running after %v", req.Params.Name, waited),
				})
			}
		}
	})
	return func() { close(finished); reporter.Wait() }
}

// ask calls the node, and again once it is back. Every request is safe to
// repeat: it has an id, and no other call of this server passes it meanwhile.
func ask[Request, Reply any](ctx context.Context, s *Server, method func(context.Context, Request) (Reply, error), req Request) (Reply, error) {
	const pause = 100 * time.Millisecond
	reply, err := method(ctx, req)
	for giveUp := time.Now().Add(outageWait); s.Revive != nil && connect.CodeOf(err) == connect.CodeUnavailable && time.Now().Before(giveUp); {
		if err := s.Revive(ctx); err != nil {
			return reply, connect.NewError(connect.CodeUnavailable, err)
		}
		if reply, err = method(ctx, req); connect.CodeOf(err) == connect.CodeUnavailable {
			time.Sleep(pause)
		}
	}
	return reply, err
}

// nextStep reads the next step's number, which is 0 once the transaction is ending.
func (s *Server) nextStep(ctx context.Context, id string) (uint32, error) {
	page, err := ask(ctx, s, s.API.InspectTransaction, &pb.InspectTransactionRequest{TransactionId: id, PageSize: 1})
	return page.GetNextStepId(), err
}

// readJournal visits each page of a transaction's story.
func (s *Server) readJournal(ctx context.Context, id string, visit func(*pb.InspectTransactionResponse)) error {
	for token := ""; ; {
		page, err := ask(ctx, s, s.API.InspectTransaction, &pb.InspectTransactionRequest{TransactionId: id, PageToken: token})
		if err != nil {
			return err
		}
		visit(page)
		token = page.NextPageToken
		if token == "" {
			return nil
		}
	}
}
