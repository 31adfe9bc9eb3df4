package activitytool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/activitytool"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/test/tooltest"
	"github.com/agenttx-go/agenttx/worker/embedded"
)

// cluster is a real Temporal server with a node's worker on it.
type cluster struct{ deps toolsfile.Deps }

func newCluster(t *testing.T) cluster {
	quiet := slog.New(slog.DiscardHandler)
	server, err := embedded.Start(t.Context(), embedded.Options{Dir: t.TempDir(), Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	options := server.ClientOptions()
	options.Logger = log.NewStructuredLogger(quiet)
	temporalClient, err := client.Dial(options)
	require.NoError(t, err)
	t.Cleanup(temporalClient.Close)
	c := cluster{toolsfile.Deps{Temporal: temporalClient, TaskQueue: "node"}}
	c.work(t, "node", activitytool.Register)
	return c
}

func (c cluster) work(t *testing.T, queue string, register func(worker.Registry)) {
	w := worker.New(c.deps.Temporal, queue, worker.Options{})
	register(w)
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
}

// serve runs f as the activity "Act" on a task queue that is named after the test.
func (c cluster) serve(t *testing.T, f any) {
	c.work(t, t.Name(), func(r worker.Registry) { r.RegisterActivityWithOptions(f, activity.RegisterOptions{Name: "Act"}) })
}

// action calls what serve runs. More fields of the activity may follow.
func (c cluster) action(t *testing.T, more string) tools.Action {
	return tooltest.Load(t, c.deps, fmt.Sprintf(`tools: [{name: t, irreversible: true, do: {activity: {task_queue: %q, name: Act, %s}}}]`, t.Name(), more)).Tools[0].Do
}

func TestActivities(t *testing.T) {
	c := newCluster(t)

	t.Run("conform", func(t *testing.T) {
		t.Parallel()
		tooltest.Conform(t, func(backend string) tooltest.Subject {
			c.serve(t, func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
				return tooltest.Relay(ctx, backend, input)
			})
			file := tooltest.Load(t, c.deps, fmt.Sprintf(`tools:
  - {name: t, do: {activity: {task_queue: %q, name: Act, input: %s}}, undo: {activity: {task_queue: %[1]q, name: Act, input: %[3]s}}}
  - {name: down, read_only: true, do: {activity: {task_queue: unserved, name: Act}}}`, t.Name(), tooltest.DoPayload, tooltest.UndoPayload))
			return tooltest.Subject{Tool: file.Tools[0], Unreachable: file.Tools[1].Do, Timeout: 2 * time.Second}
		})
	})

	t.Run("several parameters and no result", func(t *testing.T) {
		t.Parallel()
		got := make(chan string, 1)
		c.serve(t, func(_ context.Context, amount int64, key string) error {
			got <- fmt.Sprint(amount, " ", key)
			return nil
		})
		result := tooltest.Try(c.action(t, `inputs: ["${args.n}", "${key}"]`), tooltest.Call(`{"n":9007199254740993}`))
		require.Equal(t, tools.Done([]byte("{}")), result)
		assert.Equal(t, "9007199254740993 key-1", <-got)
	})

	t.Run("errors and panics", func(t *testing.T) {
		t.Parallel()
		c.serve(t, func(_ context.Context, args map[string]bool) error {
			if args["panic"] {
				panic("boom")
			}
			return temporal.NewApplicationError("no funds", "CardDeclined")
		})
		assert.Equal(t, tools.Result{Outcome: tools.Refused, Error: "CardDeclined: no funds"}, tooltest.Try(c.action(t, ""), tooltest.Call("")))
		assert.Equal(t, tools.Result{Outcome: tools.Unknown, Error: "panic: boom"}, tooltest.Try(c.action(t, ""), tooltest.Call(`{"panic":true}`)))
	})

	t.Run("an encoded result does not pass as text", func(t *testing.T) {
		t.Parallel()
		c.serve(t, func(_ context.Context, args map[string]string) (converter.RawValue, error) {
			return converter.NewRawValue(&commonpb.Payload{Metadata: map[string][]byte{"encoding": []byte(args["as"])}, Data: []byte("\xff1")}), nil
		})
		action := c.action(t, "")
		assert.Equal(t, tools.Done([]byte(`{"base64":"/zE="}`)), tooltest.Try(action, tooltest.Call(`{"as":"binary/plain"}`)))
		for encoding, named := range map[string]string{"binary/encrypted": "'binary/encrypted'", "binary/protobuf": "'binary/protobuf'", "json/plain": "not valid JSON"} {
			result := tooltest.Try(action, tooltest.Call(`{"as":"`+encoding+`"}`))
			require.True(t, result.Outcome == tools.OK && result.TooLarge && result.Output == nil, encoding)
			assert.Contains(t, result.Hint.Text, named)
		}
	})

	t.Run("types and causes count before words", func(t *testing.T) {
		t.Parallel()
		c.serve(t, func(_ context.Context, args map[string]string) (any, error) {
			if args["cause"] == "" {
				return make(chan int), nil
			}
			return nil, temporal.NewApplicationErrorWithCause("no luck", "Failed", temporal.NewApplicationError("", args["cause"]))
		})
		action := c.action(t, "")
		for cause, want := range map[string]tools.Outcome{
			"java.net.SocketTimeoutException": tools.Unknown, "CancelledError": tools.Unknown, "BookingCancelledError": tools.Refused, "": tools.Unknown,
		} {
			result := tooltest.Try(action, tooltest.Call(`{"cause":"`+cause+`"}`))
			assert.Equal(t, want, result.Outcome, "%s: %s", cause, result.Error)
		}
	})

	t.Run("an input is checked when staged", func(t *testing.T) {
		checker := c.action(t, `input: "Dear ${args.name}"`).(tools.Checker)
		assert.Nil(t, checker.Check(tooltest.Call(`{"name":"Ann"}`)))
		assert.Equal(t, "name", checker.Check(tooltest.Call("")).Key)
	})

	t.Run("the largest input", func(t *testing.T) {
		t.Parallel()
		c.serve(t, func(_ context.Context, text string) (int, error) { return len(text), nil })
		call := tooltest.Call(`{"text":"` + strings.Repeat("<", activitytool.MaxInputBytes-20) + `"}`)
		assert.Equal(t, tools.OK, tooltest.Try(c.action(t, `input: "${args.text}"`), call).Outcome)
		assert.Equal(t, tools.Refused, tooltest.Try(c.action(t, `input: "${args.text}${args.text}"`), call).Outcome)
	})

	t.Run("a try outlives the node that began it", func(t *testing.T) {
		t.Parallel()
		ctx, stopNode := context.WithCancel(t.Context())
		var runs atomic.Int32
		release := make(chan struct{})
		c.serve(t, func(context.Context, any) (int32, error) { stopNode(); <-release; return runs.Add(1), nil })
		call := tooltest.Call("")
		require.Equal(t, tools.Unknown, c.action(t, "").Run(ctx, call).Outcome)
		close(release)

		restarted := c.action(t, "").(tools.Rejoiner)
		assert.Equal(t, tools.Done([]byte("1")), restarted.Rejoin(t.Context(), call))
		assert.Equal(t, tools.Done([]byte("1")), tooltest.Try(c.action(t, ""), call), "the same try runs nothing again")
		assert.Equal(t, tools.Unknown, restarted.Rejoin(t.Context(), tooltest.Call("")).Outcome)
		assert.EqualValues(t, 1, runs.Load())
	})

	t.Run("a try is not begun after its time", func(t *testing.T) {
		t.Parallel()
		c.serve(t, func(context.Context, any) error { t.Error("the activity ran"); return nil })
		late := cluster{toolsfile.Deps{Temporal: c.deps.Temporal, TaskQueue: "node that is down"}}
		action, call := late.action(t, ""), tooltest.Call("")
		require.Equal(t, tools.Unknown, tooltest.TryFor(time.Second, action, call).Outcome)
		late.work(t, late.deps.TaskQueue, activitytool.Register)
		assert.Equal(t, tools.Retry, action.(tools.Rejoiner).Rejoin(t.Context(), call).Outcome)
	})
}
