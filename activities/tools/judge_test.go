package tools_test

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

const late = "may yet land"

func taken(result tools.Result) string {
	if result.Unanswered {
		return late
	}
	return string(result.Outcome)
}

func TestWording(t *testing.T) {
	for text, want := range map[string]string{
		"HTTP 502: upstream": late,
		"Gateway Timeout":    late,
		"ClientResponseError: 504, message='Gateway Time-out', url='http://a/b'": late,
		"HTTPStatusError: Server error '524 ' for url 'http://a/b'":              late,
		"httpx.ReadError": late,
		"ClientPayloadError: Response payload is not completed": late,
		"HTTP 500: oops":                          "unknown",
		"HTTP 200: invalid JSON":                  "unknown",
		"HTTP 408":                                "retry",
		"HTTP 425: too early":                     "retry",
		"HTTP 429 Too Many Requests":              "retry",
		"HTTP 409: in progress":                   "refused",
		"HTTP 400: the offer timed out":           "refused",
		"dial tcp 10.0.0.7:25: i/o timeout":       "refused",
		"UNIQUE constraint failed: jobs.timeout":  "refused",
		"Duplicate entry 'HTTP 504' for key 'ix'": "refused",
	} {
		assert.Equal(t, want, taken(tools.Reported(text)), text)
	}
	assert.Equal(t, tools.Retry, tools.Reported("HTTP 409: in progress").For(tools.Call{InDoubt: true}).Outcome)
}

type sqlError string

func (e sqlError) Error() string    { return "canceling statement: timed out" }
func (e sqlError) SQLState() string { return string(e) }

type apiError struct {
	StatusCode int
	Body       []byte
}

func (*apiError) Error() string { return "the request timed out" }

// quiet hides its cause's words, as an application's own error does.
type quiet struct{ error }

func (quiet) Error() string   { return "could not place the order" }
func (q quiet) Unwrap() error { return q.error }

func TestErrorsAreJudgedByWhatTheyAre(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/lost":
			panic(http.ErrAbortHandler)
		case "/hang":
			<-r.Context().Done()
		}
		fmt.Fprint(w, "thanks")
	}))
	defer server.Close()
	post := func(url string, timeout time.Duration) error {
		response, err := (&http.Client{Timeout: timeout}).Post(url, "", nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return json.NewDecoder(response.Body).Decode(new(any))
	}
	gone := httptest.NewServer(nil)
	gone.Close()
	_, slowDial := net.DialTimeout("tcp", server.Listener.Addr().String(), time.Nanosecond)

	for want, errs := range map[string][]error{
		late: {
			post(server.URL+"/lost", 0), post(server.URL+"/hang", 50*time.Millisecond), io.ErrUnexpectedEOF, driver.ErrBadConn,
			sqlError("08006"), &apiError{StatusCode: 504}, status.Error(codes.Unavailable, "closing"),
			connect.NewError(connect.CodeDeadlineExceeded, errors.New("no")), errors.Join(slowDial, io.EOF),
			tools.Mark(tools.Unknown, context.DeadlineExceeded),
		},
		"unknown": {
			post(server.URL, 0), &apiError{StatusCode: 500}, status.Error(codes.Internal, "oops"),
			jsonv2.Unmarshal([]byte("<html>"), new(any)), jsonv2.Unmarshal([]byte(`"7"`), new(int)),
		},
		"retry": {&apiError{StatusCode: 429}},
		"refused": {
			post(gone.URL, 0), slowDial, sqlError("23505"), sqlError("57014"), &apiError{StatusCode: 422},
			status.Error(codes.InvalidArgument, "timed out"), json.Unmarshal([]byte("{]"), new(any)), jsonv2.Unmarshal([]byte("{]"), new(any)),
		},
	} {
		for _, err := range errs {
			require.Error(t, err)
			assert.Equal(t, want, taken(tooltest.Try(failing(quiet{err}), tooltest.Call(`{"text": "{]"}`))), "%v", err)
		}
	}
	assert.Contains(t, tooltest.Try(failing(&apiError{422, []byte("seat 4A is taken")}), tooltest.Call("")).Error, "HTTP 422: seat 4A is taken")
}

// The names of these errors' types are internal to net/http, and have changed between releases of Go.
func TestABrokenHTTP2CallMayYetLand(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/body" {
			fmt.Fprint(w, `{"id":`)
			_ = http.NewResponseController(w).Flush()
		}
		panic(http.ErrAbortHandler)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	for _, path := range []string{"/headers", "/body"} {
		response, err := server.Client().Post(server.URL+path, "", nil)
		if err == nil {
			err = jsonv2.UnmarshalRead(response.Body, new(any))
			response.Body.Close()
		}
		require.ErrorContains(t, err, "stream error")
		assert.Equal(t, late, taken(tooltest.Try(failing(quiet{err}), tooltest.Call(""))), path)
	}
}

func TestAHandshakeThatTimesOutHasSentNothing(t *testing.T) {
	mute := httptest.NewUnstartedServer(nil)
	defer mute.Close()
	client := &http.Client{Transport: &http.Transport{TLSHandshakeTimeout: 10 * time.Millisecond}}
	_, err := client.Post("https://"+mute.Listener.Addr().String(), "", nil) //nolint:bodyclose // It fails.
	require.ErrorContains(t, err, "handshake timeout")
	assert.Equal(t, "refused", taken(tooltest.Try(failing(err), tooltest.Call(""))))
}

func resultOf[R any](value R) tools.Result {
	do := func(context.Context, object) (R, error) { return value, nil }
	return tooltest.Try(tools.NewReversible("t", "", do, func(context.Context, object, R) error { return nil }).Do, tooltest.Call(""))
}

func TestAResultThatJSONWouldChangeFailsAtOnce(t *testing.T) {
	type lease struct {
		Token string `json:"-"`
		At    time.Time
		Bytes []byte
		id    int
	}
	assert.NotEmpty(t, resultOf(lease{At: time.Now(), Bytes: []byte{0xff}}).Output)
	for why, result := range map[string]tools.Result{
		"result.id":           resultOf(&lease{id: 7}),
		"result[].Token":      resultOf([]lease{{Token: "t"}}),
		"is not UTF-8":        resultOf(object{"name": "\xff"}),
		"cannot be read back": resultOf[fmt.Stringer](time.Second),
	} {
		assert.True(t, result.Outcome == tools.OK && result.TooLarge, why)
		assert.Contains(t, result.Error, why)
	}
}
