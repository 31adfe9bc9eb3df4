package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

const (
	// startTimeout allows for a launcher that first downloads the server.
	startTimeout = 2 * time.Minute
	pingTimeout  = 2 * time.Second
)

// Config says how to reach a server: by Command, or else by URL.
type Config struct {
	Name    string
	Command string
	Args    []string
	Env     map[string]string
	Dir     string
	URL     string
	Headers map[string]string
	// Parallel is how many calls may run at once. Zero means one.
	Parallel int
	Secrets  *remote.Secrets
	Logger   *slog.Logger
}

// Listing is a tool as its server describes it.
type Listing struct {
	Name, Description string
	Schema            json.RawMessage
	ReadOnly          bool
	checksOutput      bool
}

// Server connects on first use, and again whenever its connection has ended.
type Server struct {
	config Config
	turns  chan struct{}
	life   context.Context
	end    context.CancelFunc
	links  sync.WaitGroup

	// process is held for the life of a server's process, so that two never share its files.
	process sync.Mutex

	mu      sync.Mutex
	current *link
}

// link is one connection. Its plain fields may be read once ready is closed.
type link struct {
	ready   chan struct{}
	err     error
	session *mcp.ClientSession
	tools   []Listing
	// alive ends with the connection, and drop ends both.
	alive context.Context
	drop  context.CancelFunc
	// silent is set when a call timed out, since the server may be stuck.
	silent atomic.Bool
}

// NewServer starts nothing yet.
func NewServer(config Config) *Server {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Server{config: config, turns: make(chan struct{}, max(config.Parallel, 1))}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Close ends the connection and waits for the server's process.
func (s *Server) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.links.Wait()
}

// Tools lists the server's tools. If ctx ends first, connecting goes on in the background.
func (s *Server) Tools(ctx context.Context) ([]Listing, error) {
	l, err := s.connected(ctx)
	if err != nil {
		return nil, err
	}
	return l.tools, nil
}

func (s *Server) connected(ctx context.Context) (*link, error) {
	s.mu.Lock()
	if s.life.Err() != nil {
		s.mu.Unlock()
		return nil, errors.New("the node is stopping")
	}
	if s.current == nil || s.current.alive.Err() != nil {
		l := &link{ready: make(chan struct{})}
		l.alive, l.drop = context.WithCancel(s.life)
		s.current = l
		s.links.Go(func() { s.keep(l) })
	}
	l := s.current
	s.mu.Unlock()
	select {
	case <-l.ready:
	case <-ctx.Done():
		return nil, errors.New("it has not answered yet")
	}
	if l.err == nil && l.silent.Swap(false) && !l.answers(ctx) {
		l.drop()
		return s.connected(ctx)
	}
	return l, l.err
}

// answers takes an error for an answer too: not every server knows ping.
func (l *link) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return l.session.Ping(ctx, nil) == nil || ctx.Err() == nil
}
