package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// flow is a transaction as a stock Temporal client drives it.
type flow struct {
	*tx
	client client.Client
}

func (w *world) workflow(t *testing.T, id string) *flow {
	temporalClient, err := client.Dial(client.Options{HostPort: w.TemporalAddress, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	require.NoError(t, err)
	t.Cleanup(temporalClient.Close)
	return &flow{tx: &tx{world: w, t: t, id: id, next: 1}, client: temporalClient}
}

// ctx bounds one call.
func (f *flow) ctx() context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), 3*patience)
	f.t.Cleanup(cancel)
	return ctx
}

func (w *world) startWorkflow(t *testing.T, input ...any) *flow {
	return w.workflow(t, unique()).start(input...)
}

func (f *flow) start(input ...any) *flow {
	f.t.Helper()
	require.NoError(f.t, errorOf(f.client.ExecuteWorkflow(f.ctx(), client.StartWorkflowOptions{ID: f.id, TaskQueue: f.TaskQueue}, "AgentTransaction", input...)))
	return f
}

// plain is a step as Temporal's callers send it, with any more field names and values.
func plain(step *pb.Step, more ...any) obj {
	input := obj{"tool_name": step.ToolName, "arguments": json.RawMessage(step.ArgumentsJson)}
	for i := 0; i < len(more); i += 2 {
		input[more[i].(string)] = more[i+1]
	}
	return input
}

func (f *flow) signal(name string, input any) {
	f.t.Helper()
	require.NoError(f.t, f.client.SignalWorkflow(f.ctx(), f.id, "", name, input))
}

// sendUpdate returns once the workflow has accepted the update.
func (f *flow) sendUpdate(name string, input ...any) (result func() (gjson.Result, error)) {
	handle, err := f.client.UpdateWorkflow(f.ctx(), client.UpdateWorkflowOptions{
		WorkflowID: f.id, UpdateName: name, Args: input, WaitForStage: client.WorkflowUpdateStageAccepted,
	})
	return func() (gjson.Result, error) {
		if err != nil {
			return gjson.Result{}, err
		}
		var reply json.RawMessage
		err := handle.Get(f.ctx(), &reply)
		return gjson.ParseBytes(reply), err
	}
}

func (f *flow) update(name string, input ...any) gjson.Result {
	f.t.Helper()
	reply, err := f.sendUpdate(name, input...)()
	require.NoError(f.t, err)
	return reply
}

func (f *flow) query() gjson.Result { return f.ask("state") }

func (f *flow) ask(query string, input ...any) gjson.Result {
	f.t.Helper()
	answer, err := f.client.QueryWorkflow(f.ctx(), f.id, "", query, input...)
	require.NoError(f.t, err)
	var state json.RawMessage
	require.NoError(f.t, answer.Get(&state))
	return gjson.ParseBytes(state)
}

// awaitRefused waits until this many signals have been refused, and returns the state.
func (f *flow) awaitRefused(count int) (state gjson.Result) {
	f.t.Helper()
	nodetest.Await(f.t, "a refused signal", func() bool {
		state = f.query()
		return len(state.Get("refused_signals").Array()) >= count
	})
	return state
}

func (f *flow) cancel() { require.NoError(f.t, f.client.CancelWorkflow(f.ctx(), f.id, "")) }

// result waits for the workflow to close.
func (f *flow) result() (gjson.Result, error) {
	var result json.RawMessage
	err := f.client.GetWorkflow(f.ctx(), f.id, "").Get(f.ctx(), &result)
	return gjson.ParseBytes(result), err
}

func (f *flow) requireEnds(status string) {
	f.t.Helper()
	result, err := f.result()
	require.NoError(f.t, err)
	require.Equal(f.t, status, result.Get("status").Str, result.Raw)
}

func (f *flow) runID() string {
	described, err := f.client.DescribeWorkflowExecution(f.ctx(), f.id, "")
	require.NoError(f.t, err)
	return described.WorkflowExecutionInfo.Execution.RunId
}

// events are the latest run's.
func (f *flow) events() (all []*historypb.HistoryEvent) {
	for events := f.client.GetWorkflowHistory(f.ctx(), f.id, "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(f.t, err)
		all = append(all, event)
	}
	return all
}

// history is the events, encoded.
func (f *flow) history() string {
	encoded, err := (&historypb.History{Events: f.events()}).Marshal()
	require.NoError(f.t, err)
	return string(encoded)
}

// historyRow is an activity as the web UI shows it.
type historyRow struct {
	label, failure string
	local          bool
}

func (f *flow) rows() (rows []*historyRow) {
	scheduled := map[int64]*historyRow{}
	for _, event := range f.events() {
		if regular := event.GetActivityTaskScheduledEventAttributes(); regular != nil {
			label := regular.ActivityType.Name
			if summary := event.GetUserMetadata().GetSummary(); summary != nil {
				label += " • " + gjson.ParseBytes(summary.Data).Str
			}
			scheduled[event.EventId] = &historyRow{label: label}
			rows = append(rows, scheduled[event.EventId])
		} else if failed := event.GetActivityTaskFailedEventAttributes(); failed != nil {
			scheduled[failed.ScheduledEventId].failure = failed.Failure.Message
		} else if local := event.GetMarkerRecordedEventAttributes(); local != nil {
			rows = append(rows, &historyRow{gjson.GetBytes(local.Details["data"].Payloads[0].Data, "ActivityType").Str, local.Failure.GetMessage(), true})
		}
	}
	return rows
}

// activities names the rows, without their steps' numbers.
func (f *flow) activities(localToo bool) (names []string) {
	for _, row := range f.rows() {
		if name, _, _ := strings.Cut(row.label, " • "); localToo || !row.local {
			names = append(names, name)
		}
	}
	return names
}

// requireFailure requires an update's or a workflow's error of this type, whose message has each of the words.
func requireFailure(t *testing.T, errorType string, err error, words ...string) {
	t.Helper()
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	require.True(t, ok, "%v", err)
	require.Equal(t, errorType, failure.Type(), "%v", err)
	for _, word := range words {
		require.ErrorContains(t, err, word)
	}
}
