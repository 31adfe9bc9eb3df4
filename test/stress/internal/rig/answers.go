package rig

import (
	"fmt"
	"net/http"
	"sync"
)

type answer struct {
	status int
	body   string
}

var (
	unavailable = answer{http.StatusServiceUnavailable, "service unavailable"}
	running     = answer{http.StatusConflict, `{"title":"a request with this key is still running"}`}
)

// serve treats an Idempotency-Key as its specification says: 409 while the first request runs, and then its saved answer.
func (s *Service) serve(w http.ResponseWriter, r *http.Request, request Request, act func() answer) {
	key := r.Header.Get("Idempotency-Key")
	s.mu.Lock()
	given, known := s.keys[key]
	if !known && key != "" {
		s.keys[key] = running
	}
	around := s.around
	s.mu.Unlock()
	if !known {
		given = s.run(key, request, around, act)
	}
	w.WriteHeader(given.status)
	_, _ = w.Write([]byte(given.body)) // the node may be dead
}

func (s *Service) run(key string, request Request, around func(Request) bool, act func() answer) answer {
	given, later := unavailable, false
	save := func(final answer) {
		if key != "" {
			s.keys[key] = final
		}
	}
	request.Act = sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		final := act()
		save(final)
		if !later {
			given = final
		}
	})
	request.Later = func(status int) { given, later = answer{status, fmt.Sprintf(`{"id":%q}`, request.Key)}, true }
	request.Reject = func(status int) { given = answer{status, `{"error":"not now"}`} }
	if around == nil {
		request.Act()
	} else if !around(request) {
		given = unavailable
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if given.status == http.StatusBadRequest {
		save(given)
	} else if !later && s.keys[key] == running {
		delete(s.keys, key)
	}
	return given
}
