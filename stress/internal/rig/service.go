// Package rig holds what the stress tests share: an outside service that keeps
// a ledger, and short ways to drive a node.
package rig

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/nodetest"
)

//go:embed tools.yaml
var toolsFile string

// The phases of a request.
const (
	Do      = "do"
	Undo    = "undo"
	Deliver = "deliver"
)

// Entry is one thing that happened at the service.
type Entry struct {
	ID   string `json:"id"`
	Tool string `json:"tool"`
	// Tag is the caller's argument or payload of that name.
	Tag    string `json:"tag"`
	Key    string `json:"key"`
	Undone bool   `json:"undone"`
}

// Request is a request that has arrived.
type Request struct {
	Phase, Tool, Tag, Key string
	// Act carries it out. If it is not called, the service answers 503.
	Act func()
}

// Service is the world outside the node. The tools in tools.yaml call it.
type Service struct {
	server    *httptest.Server
	toolsPath string

	mu      sync.Mutex
	ledger  []Entry
	checked map[string]bool
	around  func(Request) (answer bool)
}

// NewService starts a service whose ledger has the given entries.
func NewService(t testing.TB, ledger ...Entry) *Service {
	s := &Service{ledger: ledger, checked: map[string]bool{}, toolsPath: filepath.Join(t.TempDir(), "tools.yaml")}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /check", s.check)
	mux.HandleFunc("POST /{phase}/{tool}", s.act)
	mux.HandleFunc("DELETE /{tool}/{name}", s.undo)
	s.server = httptest.NewServer(mux)
	t.Cleanup(s.server.Close)
	require.NoError(t, os.WriteFile(s.toolsPath, []byte(strings.ReplaceAll(toolsFile, "SERVICE", s.server.URL)), 0o600))
	return s
}

// Flag gives a node the service's tools and channels.
func (s *Service) Flag() string { return "--tools-file=" + s.toolsPath }

// Around hands each request to a function that may delay it, drop it, or with
// false have it answered by 503 whatever happened. nil serves them plainly.
func (s *Service) Around(around func(Request) (answer bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.around = around
}

// Ledger is everything that has happened, in order.
func (s *Service) Ledger() []Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.ledger)
}

// Standing lists the tags of what has happened and was not undone.
func (s *Service) Standing() (tags []string) {
	for _, entry := range s.Ledger() {
		if !entry.Undone {
			tags = append(tags, entry.Tag)
		}
	}
	return tags
}

func (s *Service) serve(w http.ResponseWriter, request Request, act func() string) {
	var answer string
	request.Act = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		answer = act()
	}
	s.mu.Lock()
	around := s.around
	s.mu.Unlock()
	if around == nil {
		request.Act()
	} else if !around(request) || answer == "" {
		http.Error(w, "service unavailable", http.StatusServiceUnavailable)
		return
	}
	_, _ = w.Write([]byte(answer)) // the node may be dead
}

// act adds to the ledger, unless the request has an Idempotency-Key that was seen before.
func (s *Service) act(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Tag, Key string
		Padding  int
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	entry := Entry{Tool: r.PathValue("tool"), Tag: body.Tag, Key: body.Key}
	s.serve(w, Request{Phase: r.PathValue("phase"), Tool: entry.Tool, Tag: entry.Tag, Key: entry.Key}, func() string {
		at := -1
		if key := r.Header.Get("Idempotency-Key"); key != "" {
			at = slices.IndexFunc(s.ledger, func(earlier Entry) bool { return earlier.Key == key })
		}
		if at < 0 {
			at, entry.ID = len(s.ledger), fmt.Sprint("e", len(s.ledger))
			s.ledger = append(s.ledger, entry)
		}
		return fmt.Sprintf(`{"id":%q,"padding":"%s"}`, s.ledger[at].ID, strings.Repeat("x", body.Padding))
	})
}

// undo takes back only the first entry with an id or key, so that a doubled one stays to be found.
func (s *Service) undo(w http.ResponseWriter, r *http.Request) {
	tool, name := r.PathValue("tool"), r.PathValue("name")
	s.serve(w, Request{Phase: Undo, Tool: tool, Key: name}, func() string {
		if at := slices.IndexFunc(s.ledger, func(e Entry) bool { return e.Tool == tool && (e.ID == name || e.Key == name) }); at >= 0 {
			s.ledger[at].Undone = true
		}
		return "{}"
	})
}

// Approve makes the check tool pass for a tag.
func (s *Service) Approve(tag string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checked[tag] = true
}

// check refuses its item the first time that it sees a tag.
func (s *Service) check(w http.ResponseWriter, r *http.Request) {
	var body struct{ Tag, Item string }
	_ = json.NewDecoder(r.Body).Decode(&body) // whatever it is, it is refused once
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.checked[body.Tag] {
		s.checked[body.Tag] = true
		http.Error(w, fmt.Sprintf(`{"error": {"message": "invalid value '%s' for field 'item'", "param": "item"}}`, body.Item), http.StatusUnprocessableEntity)
	}
}

// Gate holds requests back.
type Gate struct {
	// Arrived gets a value for each request that is held.
	Arrived <-chan struct{}
	// Open lets them and all later ones through.
	Open func()
}

// Hold carries out a tool's or channel's requests of one phase, and keeps back their answers.
func (s *Service) Hold(t testing.TB, phase, tool string) Gate {
	arrived, opened := make(chan struct{}, 1024), make(chan struct{})
	gate := Gate{Arrived: arrived, Open: sync.OnceFunc(func() { close(opened) })}
	t.Cleanup(gate.Open)
	s.Around(func(request Request) bool {
		request.Act()
		if request.Phase == phase && request.Tool == tool {
			arrived <- struct{}{}
			<-opened
		}
		return true
	})
	return gate
}

// Wait returns when a request is being held.
func (g Gate) Wait(t testing.TB) {
	t.Helper()
	select {
	case <-g.Arrived:
	case <-time.After(nodetest.Patience):
		t.Fatal("the service got no request")
	}
}

// Refuse answers 503 to the requests of one phase, and carries none of them out.
func (s *Service) Refuse(phase string) {
	s.Around(func(request Request) bool {
		if request.Phase != phase {
			request.Act()
		}
		return true
	})
}

// Tags lists the tags of everything that has happened, undone or not.
func (s *Service) Tags() (tags []string) {
	for _, entry := range s.Ledger() {
		tags = append(tags, entry.Tag)
	}
	return tags
}
