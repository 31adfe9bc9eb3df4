package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// lastWithInitialize is the newest version of MCP in which a session opens with initialize.
const lastWithInitialize = "2025-11-25"

// attempt is one try at connecting.
type attempt struct {
	// connection is nil if no process started.
	connection    mcp.Connection
	err, closeErr error
	// greeting is the initialize request, and last the latest request of any kind.
	greeting, last *exchange
}

// keep opens a link and closes it when either side is done with it.
func (s *Server) keep(l *link) {
	if s.config.Command != "" {
		s.process.Lock()
		defer s.process.Unlock()
	}
	// Older servers die on, or ignore, the probe that newer versions open with.
	// So only a server that has turned initialize down gets it.
	log := new(tail)
	a := s.open(l, log, lastWithInitialize)
	if a.err != nil && a.greeting.turnedDown() {
		a = s.open(l, log, "")
	}
	if a.err != nil {
		l.err = s.explain(l.alive, a, log.lastWords(s.config.Secrets))
		l.drop()
		close(l.ready)
		return
	}
	close(l.ready)
	go func() {
		_ = l.session.Wait()
		l.drop()
	}()
	<-l.alive.Done()
	a.connection.Close()
	if s.life.Err() == nil {
		s.config.Logger.Warn("lost an MCP server; the next call connects again", "server", s.config.Name, "stderr", log.lastWords(s.config.Secrets))
	}
}

func (s *Server) explain(ctx context.Context, a *attempt, words string) error {
	if known := s.diagnose(ctx, a, words); known != nil {
		return known
	}
	text := s.config.Secrets.Mask(remote.Cause(a.err))
	if words != "" {
		text += "; its last output: " + words
	}
	return errors.New(text)
}

// open connects with a version of MCP, or with the newest. It leaves nothing running if it fails.
func (s *Server) open(l *link, log *tail, version string) *attempt {
	ctx, cancel := context.WithTimeout(l.alive, startTimeout)
	defer cancel()
	a := new(attempt)
	ctx, a.greeting = observe(ctx, methodInitialize)
	a.last = a.greeting
	if a.connection, a.err = s.dial(ctx, a.greeting, log); a.err != nil {
		return a
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "agenttx", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	l.session, a.err = client.Connect(ctx, &wire{Connection: a.connection, overHTTP: s.config.Command == ""}, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if a.err == nil {
		l.tools, a.err = s.list(ctx, l.session, a)
	}
	if a.err != nil {
		a.closeErr = a.connection.Close()
	}
	return a
}

func (s *Server) dial(ctx context.Context, greeting *exchange, log *tail) (mcp.Connection, error) {
	if s.config.Command != "" {
		transport, err := startProcess(s.config, log)
		if err != nil {
			return nil, err
		}
		return transport.Connect(ctx)
	}
	return (&mcp.StreamableClientTransport{
		Endpoint:             s.config.URL,
		DisableStandaloneSSE: true,
		MaxEventSize:         maxMessageBytes,
		HTTPClient: &http.Client{
			Transport:     carrier{s.config.Headers, greeting},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}).Connect(ctx)
}

func (s *Server) list(ctx context.Context, session *mcp.ClientSession, a *attempt) (listings []Listing, err error) {
	for cursor := ""; ; {
		ctx, e := observe(ctx, "tools/list")
		a.last = e
		page, err := session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, fmt.Errorf("list its tools: %w", err)
		}
		for _, tool := range e.result().Get("tools").Members() {
			listings = append(listings, Listing{
				Name:         tool.Get("name").Text(),
				Description:  s.config.Secrets.Mask(tool.Get("description").Text()),
				Schema:       json.RawMessage(s.config.Secrets.MaskJSON(tool.Get("inputSchema").Raw())),
				ReadOnly:     tool.Get("annotations", "readOnlyHint").Raw() == "true",
				checksOutput: !tool.Get("outputSchema").IsNull(),
			})
		}
		if cursor = page.NextCursor; cursor == "" {
			return listings, nil
		}
	}
}
