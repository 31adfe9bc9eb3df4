package scenarios

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

// service ends its requests as the path says, one after another: /504,409,200.
func service(s *stage) string {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		endings := strings.Split(r.URL.Path[1:], ",")
		switch ending := endings[int(requests.Add(1)-1)%len(endings)]; ending {
		case "lost":
			panic(http.ErrAbortHandler)
		case "half":
			w.Header().Set("Content-Length", "50")
			fmt.Fprint(w, `{"id"`)
		case "page":
			fmt.Fprint(w, "<p>Thank you</p>")
		default:
			status, _ := strconv.Atoi(ending)
			w.WriteHeader(status)
			fmt.Fprint(w, `{"message": "the offer timed out"}`)
		}
	}))
	s.Cleanup(server.Close)
	return server.URL + "/"
}

func lostAnswers(s *stage) {
	id, url := s.id, service(s)
	for i, ending := range []string{"lost", "half", "page", "504"} {
		s.id = fmt.Sprint(id, "-doubt-", i)
		s.start(saga(1, Function{Name: "order", Post: url + ending})).ends("do order -", "end suspended").says("in doubt")
		s.expect("NEEDS_ATTENTION", "order FAILED")
	}
	for i, refusing := range []string{url + "422", url + "409", "http://" + nodetest.FreeAddress(s)} {
		s.id = fmt.Sprint(id, "-refused-", i)
		s.start(saga(1, Function{Name: "order", Post: refusing})).ends("do order -", "end failed")
		s.expect("ROLLED_BACK", "order FAILED")
	}
}

func conflictWithAnEarlierTry(s *stage) {
	plan := saga(1, Function{Name: "order", Idempotent: true, Post: service(s) + "504,409,200"})
	s.start(plan).ends("do order -", "do order -", "do order -", "got order 1", "end committed")
}

func undeliveredEffects(s *stage) {
	plan := saga(1, a, Function{Name: "refund", Deferred: true, Fail: "the card is closed"}, Function{Name: "mail", Deferred: true})
	told := []string{"is committed", "step 2 (refund) is parked", "the card is closed", "step 3 (mail)", "agenttx resolve " + s.id}
	s.start(plan).ends("do a -", "got a 1", "do refund -", "end undelivered").says(told...)
	s.start(plan).ends("end undelivered").says(told...)

	s.id += "-block"
	plan.Calls = []Call{{ID: "1", Tool: "a"}, {ID: "2", Tool: "refund"}, {ID: "3", Tool: "mail"}}
	s.start(plan).ends("do a -", "got a 1", "got refund -", "got mail -", "do refund -", "end undelivered").says(told...)
	story, err := s.client.Inspect(s.Context(), s.id)
	require.NoError(s, err)
	require.Len(s, story.Undelivered, 2)
}
