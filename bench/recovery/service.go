package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
)

// object is a step's arguments or a service's answer.
type object = map[string]any

// answer is one scripted HTTP response.
type answer struct {
	status int
	body   any
}

// service stands behind the plans' HTTP tools: a booking desk, and scripted answers.
type service struct {
	*httptest.Server

	mu      sync.Mutex
	scripts map[string][]answer
	// asked holds the bodies that each script was sent.
	asked map[string][]string
	// bookings holds the trip of each booking that stands.
	bookings map[string]string
	booked   int
}

func newService() *service {
	s := &service{scripts: map[string][]answer{}, asked: map[string][]string{}, bookings: map[string]string{}}
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request, []byte) answer{
		"POST /ask/{question}": s.ask, "POST /bookings": s.book, "DELETE /bookings/{id}": s.cancel,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // a cut body fails in its handler
			s.mu.Lock()
			reply := handle(r, body)
			s.mu.Unlock()
			w.WriteHeader(reply.status)
			text, isText := reply.body.(string)
			if !isText {
				text = encode(reply.body)
			}
			_, _ = io.WriteString(w, text)
		})
	}
	s.Server = httptest.NewServer(mux)
	return s
}

// tools is the node's tools file.
func (s *service) tools() string {
	return strings.ReplaceAll(`tools:
  - name: ask
    read_only: true
    do: {http: {method: POST, url: "SERVICE/ask/${args.question}"}}
  - name: confirm
    idempotent: true
    do: {http: {method: POST, url: "SERVICE/ask/${args.question}"}}
    undo: {http: {method: DELETE, url: "SERVICE/bookings/${key}"}}
  - name: book
    do: {http: {method: POST, url: "SERVICE/bookings"}}
    undo: {http: {method: DELETE, url: "SERVICE/bookings/${result.id}"}}
`, "SERVICE", s.URL)
}

// script returns a new question, which gets these answers in turn and then the last one for ever.
func (s *service) script(answers ...answer) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	question := fmt.Sprint("question ", len(s.scripts))
	s.scripts[question] = answers
	return question
}

// asking is a call of the tool "ask" with these arguments, which gets these answers.
func (s *service) asking(args object, answers ...answer) call {
	all := object{"question": s.script(answers...)}
	maps.Copy(all, args)
	return call{"ask", all}
}

// yields is a call whose output has nothing to do with its arguments.
func (s *service) yields(output any) call { return s.asking(nil, answer{http.StatusOK, output}) }

func (s *service) ask(r *http.Request, body []byte) answer {
	question := r.PathValue("question")
	answers, turn := s.scripts[question], len(s.asked[question])
	s.asked[question] = append(s.asked[question], string(body))
	return answers[min(turn, len(answers)-1)]
}

func (s *service) book(_ *http.Request, body []byte) answer {
	var booking struct{ Trip string }
	if err := json.Unmarshal(body, &booking); err != nil {
		return answer{http.StatusBadRequest, err.Error()}
	}
	s.booked++
	id := fmt.Sprintf("BK-%06d", s.booked)
	s.bookings[id] = booking.Trip
	return answer{http.StatusCreated, object{"id": id}}
}

func (s *service) cancel(r *http.Request, _ []byte) answer {
	delete(s.bookings, r.PathValue("id"))
	return answer{http.StatusOK, object{}}
}

// standing counts a trip's bookings.
func (s *service) standing(trip string) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.bookings {
		if other == trip {
			count++
		}
	}
	return count
}

var bookingID = regexp.MustCompile(`BK-\d+`)

func (s *service) stands(booking string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bookings[booking] != ""
}

// requests returns the bodies that a scripted call was sent with.
func (s *service) requests(c call) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[c.args["question"].(string)]
}

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // plans hold only JSON's own types
	}
	return string(text)
}
