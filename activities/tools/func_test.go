package tools_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"testing"
	"time"
	"uuid"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

func ExampleNewReversible() {
	type Trip struct {
		Flight string `json:"flight" jsonschema:"the flight's number"`
	}
	type Booking struct {
		ID int `json:"id"`
	}
	book := tools.NewReversible("flight.book", "Book a seat.",
		func(_ context.Context, trip Trip) (Booking, error) {
			fmt.Println("booked", trip.Flight)
			return Booking{ID: 7}, nil
		},
		func(_ context.Context, _ Trip, booking Booking) error {
			fmt.Println("cancelled", booking.ID)
			return nil
		})

	// A node that is given the tool makes these calls.
	call := tools.Call{Args: json.RawMessage(`{"flight": "LH400"}`)}
	call.Result = book.Do.Run(context.Background(), call).Output
	book.Undo.Run(context.Background(), call)
	fmt.Println(book.Schema.Check(json.RawMessage(`{}`)).Text)
	// Output:
	// booked LH400
	// cancelled 7
	// Hint: Required argument 'flight' is missing. Add it and send the step again.
}

type object = map[string]any

func failing(err error) tools.Action {
	return tools.NewDeferred("t", "", func(context.Context, object) error { return err }).Do
}

func TestFunctionsConform(t *testing.T) {
	tooltest.Conform(t, func(backend string) tooltest.Subject {
		relay := func(ctx context.Context, args object, result json.RawMessage) (json.RawMessage, error) {
			call := tools.CallFrom(ctx)
			payload, _ := json.Marshal(object{"args": args, "key": call.Key, "undo_key": call.UndoKey, "result": result})
			return tooltest.Relay(ctx, backend, payload)
		}
		return tooltest.Subject{
			Tool: tools.NewReversible("t", "",
				func(ctx context.Context, args object) (json.RawMessage, error) { return relay(ctx, args, nil) },
				func(ctx context.Context, args object, result json.RawMessage) error {
					_, err := relay(ctx, args, result)
					return err
				}),
			Unreachable: failing(tools.Mark(tools.Retry, errors.New("nobody is there"))),
		}
	})
}

func TestReported(t *testing.T) {
	for text, want := range map[string]tools.Outcome{
		"card declined":       tools.Refused,
		"HTTP 404: not found": tools.Refused,
		"dial tcp 10.0.0.7:25: connect: connection refused": tools.Refused,
		"read tcp 10.0.0.7:25: connection reset by peer":    tools.Unknown,
		"TimeoutError: timed out":                           tools.Unknown,
		"Request failed with status code 503":               tools.Unknown,
	} {
		assert.Equal(t, want, tools.Reported(text).Outcome, text)
	}
}

func TestMarkOutranksTheText(t *testing.T) {
	for _, outcome := range []tools.Outcome{tools.Refused, tools.Retry, tools.Unknown} {
		for _, cause := range []error{context.DeadlineExceeded, errors.New("declined")} {
			err := fmt.Errorf("charge: %w", tools.Mark(outcome, cause))
			assert.Equal(t, outcome, tooltest.Try(failing(err), tooltest.Call("")).Outcome)
			assert.ErrorIs(t, err, cause)
		}
	}
	assert.NoError(t, tools.Mark(tools.Retry, nil))
}

func TestFunctionsThatMisbehave(t *testing.T) {
	tool := tools.NewIrreversible("t", "", func(_ context.Context, args struct{ Act int8 }) (float64, error) {
		switch args.Act {
		case 1:
			panic("boom")
		case 2:
			<-t.Context().Done()
		}
		return math.NaN(), nil
	})
	assert.PanicsWithValue(t, "boom", func() { tooltest.Try(tool.Do, tooltest.Call(`{"Act":1}`)) })
	assert.True(t, tooltest.TryFor(10*time.Millisecond, tool.Do, tooltest.Call(`{"Act":2}`)).Unanswered)
	assert.Equal(t, tools.OK, tooltest.Try(tool.Do, tooltest.Call(`{"Act":3}`)).Outcome, "it ran, though its result is not JSON")
	assert.Equal(t, "Act", tooltest.Try(tool.Do, tooltest.Call(`{"Act":300}`)).Hint.Key)
}

func TestAnItemThatDoesNotDecodeIsNamedByItsList(t *testing.T) {
	tool := tools.NewDeferred("t", "", func(context.Context, struct{ Sizes []int8 }) error { return nil })
	assert.Equal(t, "Sizes", tooltest.Try(tool.Do, tooltest.Call(`{"Sizes":[1,300]}`)).Hint.Key)
}

func TestInferredSchemaAcceptsWhatDecodes(t *testing.T) {
	type args struct {
		Any    json.RawMessage `json:"any"`
		Number json.Number     `json:"number"`
		Bytes  []byte          `json:"bytes"`
		When   time.Time       `json:"when"`
		ID     uuid.UUID       `json:"id"`
		Big    *big.Int        `json:"big"`
		Note   string          `json:"note,omitempty"`
	}
	tool := tools.NewReadOnly("t", "", func(_ context.Context, a args) (args, error) { return a, nil })
	const text = `{"any":{"a":[1]},"number":9007199254740993,"bytes":"aGk=","when":"2027-01-02T03:04:05Z",` +
		`"id":"c4b394fe-2995-4552-b15a-cbac9f538eb8","big":18446744073709551617}`
	require.Nil(t, tool.Schema.Check([]byte(text)))
	assert.Equal(t, text, string(tooltest.Try(tool.Do, tooltest.Call(text)).Output))
}

func TestUndoByKeyNeedsNoResult(t *testing.T) {
	var undone string
	tool := tools.NewReversibleByKey("t", "",
		func(context.Context, object) (object, error) { return nil, nil },
		func(ctx context.Context, _ object) error { undone = tools.CallFrom(ctx).Key; return nil })
	assert.True(t, tool.UndoByKey && !tool.UndoNeedsResult)
	assert.Equal(t, tools.OK, tooltest.Try(tool.Undo, tooltest.Undo("", nil)).Outcome)
	assert.Equal(t, "key-1", undone)
}
