package tooltest

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// backend gives the answers that a test has scripted. After those it does what
// a request's args.act says, and by default echoes it.
type backend struct {
	calls atomic.Int32
	ended <-chan struct{}

	mu       sync.Mutex
	script   []http.HandlerFunc
	received []string
}

// expect forgets the requests so far, and scripts the next answers.
func (b *backend) expect(answers ...http.HandlerFunc) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.script, b.received = answers, nil
}

// sent is a field of each request since expect.
func (b *backend) sent(path ...string) (values []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, body := range b.received {
		values = append(values, jsonval.Parse(body).Get(path...).Text())
	}
	return values
}

func (b *backend) last() string {
	all := b.sent()
	return all[len(all)-1]
}

func (b *backend) note(body []byte) (scripted http.HandlerFunc) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls.Add(1)
	b.received = append(b.received, string(body))
	if len(b.script) > 0 {
		scripted, b.script = b.script[0], b.script[1:]
	}
	return scripted
}

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if scripted := b.note(body); scripted != nil {
		scripted(w, r)
		return
	}
	switch args := jsonval.Parse(body).Get("args"); args.Get("act").Text() {
	case "refuse":
		http.Error(w, "seat 4A is taken", http.StatusUnprocessableEntity)
	case "break":
		http.Error(w, "the database is on fire", http.StatusInternalServerError)
	case "status":
		status, _ := strconv.Atoi(args.Get("status").Text())
		http.Error(w, "the front desk says so", status)
	case "hang":
		<-b.ended
	case "flood":
		fmt.Fprintf(w, `{"text":%q}`, strings.Repeat("x", tools.MaxResultBytes))
	default:
		_, _ = w.Write(body)
	}
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func cutOff(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "100")
	_, _ = io.WriteString(w, `{"id"`)
}
