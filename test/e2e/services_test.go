package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// services is the HTTP server behind testdata/tools.yaml. A call's "at" argument picks one test's service.
type services struct {
	*httptest.Server
	byName sync.Map
}

// requestsOnConnection is the context key of a count.
type requestsOnConnection struct{}

func startServices(t testing.TB) *services {
	s := &services{}
	routes := http.NewServeMux()
	routes.HandleFunc("/{at}/{action}/{rest...}", func(w http.ResponseWriter, r *http.Request) {
		if found, ok := s.byName.Load(r.PathValue("at")); ok {
			found.(*service).serve(w, r)
		}
	})
	s.Server = httptest.NewUnstartedServer(routes)
	s.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, requestsOnConnection{}, new(int))
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

// service records what it is sent, and answers as scripted. By default it answers with the request's body.
type service struct {
	name     string
	mu       sync.Mutex
	scripts  map[string][]answer
	received []received
}

// received is a request, whose path is /at/action/rest.
type received struct {
	action, rest, body, key, authorization string
	reusedConnection                       bool
	at                                     time.Time
}

type answer func(http.ResponseWriter, *http.Request, received)

func (w *world) service(t *testing.T) *service {
	s := &service{name: unique(), scripts: map[string][]answer{}}
	w.services.byName.Store(s.name, s)
	t.Cleanup(func() { w.services.byName.Delete(s.name) })
	return s
}

func (s *service) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	count := r.Context().Value(requestsOnConnection{}).(*int)
	*count++
	request := received{
		action: r.PathValue("action"), rest: r.PathValue("rest"), body: string(body), at: time.Now(),
		key: r.Header.Get("Idempotency-Key"), authorization: r.Header.Get("Authorization"), reusedConnection: *count > 1,
	}
	s.mu.Lock()
	s.received = append(s.received, request)
	next := answer(echo)
	if script := s.scripts[request.action]; len(script) > 0 {
		next, s.scripts[request.action] = script[0], script[min(1, len(script)-1):]
	}
	s.mu.Unlock()
	next(w, r, request)
}

// on sets the answers to an action. The last one repeats.
func (s *service) on(action string, answers ...answer) *service {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scripts[action] = answers
	return s
}

// args are arguments that lead to this service.
func (s *service) args(id any) obj { return obj{"at": s.name, "id": id} }

func (s *service) call(tool string, id any) *pb.Step { return call(tool, s.args(id)) }

// requests are those for the given actions, or all.
func (s *service) requests(actions ...string) []received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.received), func(r received) bool {
		return len(actions) > 0 && !slices.Contains(actions, r.action)
	})
}

// log is each request as "action rest".
func (s *service) log(actions ...string) (lines []string) {
	for _, request := range s.requests(actions...) {
		lines = append(lines, request.action+" "+request.rest)
	}
	return lines
}

// keys are the different idempotency keys that an action was sent.
func (s *service) keys(action string) (keys []string) {
	for _, request := range s.requests(action) {
		keys = append(keys, request.key)
	}
	return slices.Compact(keys)
}

func (s *service) await(t *testing.T, action string, count int) {
	t.Helper()
	nodetest.Await(t, "a request for "+action, func() bool { return len(s.requests(action)) >= count })
}

func echo(w http.ResponseWriter, _ *http.Request, request received) {
	_, _ = io.WriteString(w, request.body)
}

// reply answers with a status, a body, and header names and values.
func reply(status int, body string, header ...string) answer {
	return func(w http.ResponseWriter, _ *http.Request, _ received) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// hang never answers.
func hang(_ http.ResponseWriter, r *http.Request, _ received) { <-r.Context().Done() }

// drop closes the connection without an answer.
func drop(http.ResponseWriter, *http.Request, received) { panic(http.ErrAbortHandler) }

// gate holds an answer back until it is opened.
func gate(t *testing.T, then answer) (held answer, open func()) {
	opened, open := context.WithCancel(t.Context())
	return func(w http.ResponseWriter, r *http.Request, request received) {
		<-opened.Done()
		then(w, r, request)
	}, open
}
