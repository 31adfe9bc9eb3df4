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

	"github.com/agenttx-go/agenttx/test/nodetest"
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
	// Later leaves it running until Act is called, and answers with this status meanwhile.
	Later func(status int)
	// Reject answers with this status, having done nothing. A 400 is saved under the request's key.
	Reject func(status int)
}

// Service is the world outside the node. The tools in tools.yaml call it.
type Service struct {
	server    *httptest.Server
	toolsPath string

	mu      sync.Mutex
	ledger  []Entry
	checked map[string]bool
	// keys has the answer saved under each Idempotency-Key, which is 409 while its request runs.
	keys   map[string]answer
	fields map[string]string
	around func(Request) (answer bool)
}

// NewService starts a service whose ledger has the given entries.
func NewService(t testing.TB, ledger ...Entry) *Service {
	s := &Service{ledger: ledger, checked: map[string]bool{}, keys: map[string]answer{}, fields: map[string]string{}, toolsPath: filepath.Join(t.TempDir(), "tools.yaml")}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /check", s.check)
	mux.HandleFunc("POST /{phase}/{tool}", s.act)
	mux.HandleFunc("DELETE /{tool}/{name}", s.undo)
	mux.HandleFunc("GET /fields/{name}", s.readField)
	mux.HandleFunc("PUT /{phase}/{name}", s.writeField)
	s.server = httptest.NewServer(mux)
	t.Cleanup(s.server.Close)
	require.NoError(t, os.WriteFile(s.toolsPath, []byte(strings.ReplaceAll(toolsFile, "SERVICE", s.server.URL)), 0o600))
	return s
}

// Flag gives a node the service's tools and channels.
func (s *Service) Flag() string { return "--tools-file=" + s.toolsPath }

// URL is where the service listens.
func (s *Service) URL() string { return s.server.URL }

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

// act adds to the ledger. A ledger from an earlier run has keys whose answers are not saved.
func (s *Service) act(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Tag, Key string
		Padding  int
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	entry, keyed := Entry{Tool: r.PathValue("tool"), Tag: body.Tag, Key: body.Key}, r.Header.Get("Idempotency-Key") != ""
	s.serve(w, r, Request{Phase: r.PathValue("phase"), Tool: entry.Tool, Tag: entry.Tag, Key: entry.Key}, func() answer {
		at := -1
		if keyed {
			at = slices.IndexFunc(s.ledger, func(earlier Entry) bool { return earlier.Key == entry.Key })
		}
		if at < 0 {
			at, entry.ID = len(s.ledger), fmt.Sprint("e", len(s.ledger))
			s.ledger = append(s.ledger, entry)
		}
		return answer{http.StatusOK, fmt.Sprintf(`{"id":%q,"padding":"%s"}`, s.ledger[at].ID, strings.Repeat("x", body.Padding))}
	})
}

// undo takes back only the first entry with an id or key, so that a doubled one stays to be found.
func (s *Service) undo(w http.ResponseWriter, r *http.Request) {
	tool, name := r.PathValue("tool"), r.PathValue("name")
	s.serve(w, r, Request{Phase: Undo, Tool: tool, Key: name}, func() answer {
		at := slices.IndexFunc(s.ledger, func(e Entry) bool { return e.Tool == tool && (e.ID == name || e.Key == name) })
		if at < 0 || s.ledger[at].Undone {
			return answer{http.StatusNotFound, "{}"}
		}
		s.ledger[at].Undone = true
		return answer{http.StatusOK, "{}"}
	})
}

// Field is a value that steps overwrite with the tool label, and that others may change too.
func (s *Service) Field(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fields[name]
}

// SetField changes a field from outside.
func (s *Service) SetField(name, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fields[name] = value
}

func (s *Service) readField(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, `{"tag":%q}`, s.Field(r.PathValue("name")))
}

func (s *Service) writeField(w http.ResponseWriter, r *http.Request) {
	var body struct{ Tag string }
	_ = json.NewDecoder(r.Body).Decode(&body) // a cut one writes nothing that a checker would accept
	name := r.PathValue("name")
	s.serve(w, r, Request{Phase: r.PathValue("phase"), Tool: "label", Tag: body.Tag}, func() answer {
		s.fields[name] = body.Tag
		return answer{http.StatusOK, "{}"}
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
