package tooltest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// What a tool under test sends to the backend, as templates of a tools file.
const (
	DoPayload   = `{args: "${args}", key: "${key}"}`
	UndoPayload = `{args: "${args}", key: "${key}", undo_key: "${undo_key}", result: "${result}"}`
)

// Subject is one kind of tool, set up in front of the suite's backend.
type Subject struct {
	// Tool posts DoPayload and UndoPayload to the backend, itself or through Relay.
	Tool *tools.Tool
	// Unreachable is an action of the same kind that finds nobody to take its call.
	Unreachable tools.Action
	// ReadsBodies means that the tool speaks HTTP itself, and so sees a failure inside a 2xx.
	ReadsBodies bool
	// Timeout is for the tries that must time out. Zero means half a second.
	Timeout time.Duration
}

// Relay is the body of a function, activity or MCP tool under test.
func Relay(ctx context.Context, backend string, payload json.RawMessage) (json.RawMessage, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, backend, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP %s: %s", response.Status, body)
	}
	return body, err
}

// Conform checks what the node relies on, whatever the kind of tool.
func Conform(t *testing.T, setUp func(backendURL string) Subject) {
	b := &backend{ended: t.Context().Done()}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	subject := setUp(server.URL)
	short := max(subject.Timeout, 500*time.Millisecond)

	expect := func(t *testing.T, outcome tools.Outcome, calls int, try func() tools.Result) tools.Result {
		t.Helper()
		b.calls.Store(0)
		result := try()
		require.Equal(t, outcome, result.Outcome, result.Error)
		assert.EqualValues(t, calls, b.calls.Load(), "calls that reached the backend")
		return result
	}
	do := func(args string) func() tools.Result {
		return func() tools.Result { return Try(subject.Tool.Do, Call(args)) }
	}

	t.Run("numbers, text and keys survive a do and its undo", func(t *testing.T) {
		const args = `{"n":9007199254740993,"text":"<é> \" ${key} ${env.HOME}"}`
		done := expect(t, tools.OK, 1, do(args))
		output := jsonval.Parse(done.Output)
		assert.Equal(t, "9007199254740993", output.Get("args", "n").Raw())
		assert.Equal(t, `<é> " ${key} ${env.HOME}`, output.Get("args", "text").Text())
		assert.Equal(t, "key-1", output.Get("key").Text())

		expect(t, tools.OK, 1, func() tools.Result { return Try(subject.Tool.Undo, Undo(args, done.Output)) })
		sent := jsonval.Parse(b.last())
		assert.Equal(t, "9007199254740993", sent.Get("result", "args", "n").Raw())
		assert.Equal(t, "key-1", sent.Get("key").Text())
		assert.Equal(t, "undo-1", sent.Get("undo_key").Text())
	})
	t.Run("a reported error is refused", func(t *testing.T) {
		assert.Contains(t, expect(t, tools.Refused, 1, do(`{"act":"refuse"}`)).Error, "seat 4A is taken")
	})
	t.Run("a 5xx is unknown but answered", func(t *testing.T) {
		assert.False(t, expect(t, tools.Unknown, 1, do(`{"act":"break"}`)).Unanswered)
	})
	status := func(code int) string { return fmt.Sprintf(`{"act":"status","status":%d}`, code) }
	t.Run("a gateway's error may yet land, and its words are kept", func(t *testing.T) {
		for _, code := range []int{http.StatusBadGateway, http.StatusGatewayTimeout} {
			result := expect(t, tools.Unknown, 1, do(status(code)))
			assert.True(t, result.Unanswered, code)
			assert.Contains(t, result.Error, "the front desk says so")
		}
	})
	t.Run("an answer that asks for another try gets one", func(t *testing.T) {
		for _, code := range []int{http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests} {
			expect(t, tools.Retry, 1, do(status(code)))
		}
	})
	t.Run("a conflict is refused, unless an earlier try may still be running", func(t *testing.T) {
		expect(t, tools.Refused, 1, do(status(http.StatusConflict)))
		again := Call(status(http.StatusConflict))
		again.InDoubt = true
		expect(t, tools.Retry, 1, func() tools.Result { return Try(subject.Tool.Do, again) })
	})
	t.Run("a result that is too large still happened", func(t *testing.T) {
		result := expect(t, tools.OK, 1, do(`{"act":"flood"}`))
		assert.True(t, result.TooLarge)
		assert.Zero(t, len(result.Output))
	})
	t.Run("a timeout may yet land, and the next call works", func(t *testing.T) {
		hung := expect(t, tools.Unknown, 1, func() tools.Result { return TryFor(short, subject.Tool.Do, Call(`{"act":"hang"}`)) })
		assert.True(t, hung.Unanswered)
		expect(t, tools.OK, 1, do(""))
	})
	t.Run("a call that nobody takes may be tried again", func(t *testing.T) {
		assert.NotEmpty(t, expect(t, tools.Retry, 0, func() tools.Result { return TryFor(short, subject.Unreachable, Call("")) }).Error)
	})
	conformInANode(t, b, subject)
}
