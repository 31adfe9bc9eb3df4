package e2e

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/proto"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// padded is JSON of exactly size bytes, with filler in the place of its one %s.
func padded(size int, format string) string {
	return fmt.Sprintf(format, strings.Repeat("x", size-len(format)+len("%s")))
}

func TestEachLimitLetsItsLargestValueThroughAndNoMore(t *testing.T) {
	w := shared(t)
	begin := func(request *pb.BeginTransactionRequest) error {
		return errorOf(w.api.BeginTransaction(t.Context(), request))
	}
	step := func(step *pb.Step) error {
		x := w.begin(t)
		return errorOf(x.try(x.request(step)))
	}
	for _, c := range []struct {
		word  string
		limit int
		send  func(n int) error
	}{
		{"arguments_json", mib, func(n int) error {
			return step(&pb.Step{ToolName: "kv.put", ArgumentsJson: padded(n, `{"key":"k","value":"%s"}`)})
		}},
		{"arguments_json", mib, func(n int) error {
			return step(&pb.Step{ToolName: "kv.put", ArgumentsJson: strings.Repeat("\x01", n)})
		}},
		{"raw_context", mib, func(n int) error {
			return step(&pb.Step{ToolName: "kv.list", RawContext: strings.Repeat("\x01", n)})
		}},
		{"deep", 100, func(n int) error {
			return step(&pb.Step{ToolName: "kv.put", ArgumentsJson: `{"key":"k","value":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + "}"})
		}},
		{"tool_name", 128, func(n int) error { return step(&pb.Step{ToolName: strings.Repeat("x", n)}) }},
		{"call_id", 256, func(n int) error {
			x := w.begin(t)
			return errorOf(x.try(x.named(strings.Repeat("x", n), put("k", 1))))
		}},
		{"agent_id", 256, func(n int) error { return begin(&pb.BeginTransactionRequest{AgentId: strings.Repeat("x", n)}) }},
		{"transaction_id", 255, func(n int) error {
			return begin(&pb.BeginTransactionRequest{TransactionId: padded(n, unique()+"%s")})
		}},
		{"metadata", 64, func(n int) error {
			metadata := map[string]string{}
			for i := range n {
				metadata[fmt.Sprint(i)] = "v"
			}
			return begin(&pb.BeginTransactionRequest{Metadata: metadata})
		}},
		{"batch", 1000, func(n int) error {
			return errorOf(w.begin(t).tryBatch(1, slices.Repeat([]*pb.Step{put("k", 1)}, n)...))
		}},
		{"8 MiB", 8 * mib, func(n int) error {
			request := &pb.ExecuteStepsRequest{TransactionId: w.begin(t).id, StepId: 1}
			for range 8 {
				request.Steps = append(request.Steps, &pb.Step{ToolName: "kv.list", ArgumentsJson: `{"prefix":"none"}`, RawContext: strings.Repeat("x", mib)})
			}
			request.Steps[0].RawContext = request.Steps[0].RawContext[proto.Size(request)-n:]
			return errorOf(w.api.ExecuteSteps(t.Context(), request))
		}},
		{"max_local_depth", 16, func(n int) error {
			return begin(&pb.BeginTransactionRequest{Policy: &pb.RollbackPolicy{MaxLocalDepth: new(uint32(n))}})
		}},
		{"max_global_resets", 16, func(n int) error {
			return begin(&pb.BeginTransactionRequest{Policy: &pb.RollbackPolicy{MaxGlobalResets: new(uint32(n))}})
		}},
	} {
		require.NoError(t, c.send(c.limit), c.word)
		requireCode(t, connect.CodeInvalidArgument, c.send(c.limit+1), c.word)
	}
}

func TestOnlyANewIDMustFitEveryCluster(t *testing.T) {
	w := shared(t)
	begin := func(id string) error {
		return errorOf(w.api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: id}))
	}
	requireCode(t, connect.CodeInvalidArgument, begin(unique()+"\x00"), "NUL")

	// The embedded cluster holds a longer id, such as an earlier release took.
	long := padded(256, unique()+"%s")
	require.NoError(t, errorOf(w.startWorkflow(t).client.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: long, TaskQueue: w.TaskQueue}, "AgentTransaction")))
	require.NoError(t, errorOf(w.api.ExecuteSteps(t.Context(), &pb.ExecuteStepsRequest{TransactionId: long, StepId: 1, Steps: []*pb.Step{put(unique(), 1)}})))
	require.NoError(t, begin(long))
	require.NoError(t, errorOf(w.api.CommitTransaction(t.Context(), &pb.CommitTransactionRequest{TransactionId: long})))
}

func TestACallersSchemaMustBeQuickToCompile(t *testing.T) {
	tool := &pb.Tool{Name: "wide", InputSchemaJson: `{"allOf":[` + strings.Repeat("{},", 80_000) + `{}]}`}
	requireCode(t, connect.CodeInvalidArgument, errorOf(shared(t).api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{Tools: []*pb.Tool{tool}})), "5000")
}

func TestTheRangesOfAPolicy(t *testing.T) {
	w := shared(t)
	begin := func(policy *pb.RollbackPolicy) error {
		return errorOf(w.api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{Policy: policy}))
	}
	for _, factor := range []float64{0.1, 1000} {
		require.NoError(t, begin(&pb.RollbackPolicy{ReplayBudgetFactor: &factor}))
	}
	for _, factor := range []float64{0, 0.099, 1000.01, -1, math.NaN(), math.Inf(1)} {
		requireCode(t, connect.CodeInvalidArgument, begin(&pb.RollbackPolicy{ReplayBudgetFactor: &factor}), "replay_budget_factor")
	}
	requireCode(t, connect.CodeInvalidArgument, begin(&pb.RollbackPolicy{OnFailure: "ignore"}), "on_failure")

	// A zero is a value, and the longest idle time is not a short one.
	x := w.beginUnder(t, &pb.RollbackPolicy{MaxLocalDepth: new(uint32(0)), MaxGlobalResets: new(uint32(0)), IdleTimeoutSecs: new(uint32(math.MaxUint32))})
	require.Equal(t, "ABORT 0 0", move(x.step(get(unique()))))
}

func TestMalformedCallsAreRefusedAndChangeNothing(t *testing.T) {
	w := shared(t)
	x := w.begin(t)
	for word, request := range map[string]*pb.ExecuteStepRequest{
		"transaction_id": {StepId: 1, ToolName: "kv.list"},
		"tool_name":      {TransactionId: x.id, StepId: 1},
		"step_id":        {TransactionId: x.id, ToolName: "kv.list"},
		"on_failure":     {TransactionId: x.id, StepId: 1, ToolName: "kv.list", OnFailure: "ignore"},
	} {
		requireCode(t, connect.CodeInvalidArgument, errorOf(x.try(request)), word)
	}
	requireCode(t, connect.CodeInvalidArgument, errorOf(x.tryBatch(0, put("k", 1))), "step_id")
	requireCode(t, connect.CodeInvalidArgument, errorOf(x.tryBatch(1)), "batch")
	requireCode(t, connect.CodeInvalidArgument, errorOf(x.tryBatch(1, put("k", 1), &pb.Step{})), "steps[1]", "tool_name")
	for _, wrong := range []uint32{2, math.MaxUint32} {
		requireCode(t, connect.CodeFailedPrecondition, errorOf(x.tryBatch(wrong, put("k", 1))), "expected step 1")
	}
	require.Empty(t, x.story())
	require.Zero(t, x.commit().StepsCommitted)
}

// requireEveryCall requires the same error from each call that needs an open transaction.
func requireEveryCall(x *tx, code connect.Code, words ...string) {
	x.t.Helper()
	x.next = 9
	requireCode(x.t, code, errorOf(x.try(x.request(put("k", 1)))), words...)
	requireCode(x.t, code, errorOf(x.try(x.named("new", put("k", 1)))), words...)
	requireCode(x.t, code, errorOf(x.tryBatch(1, put("k", 1))), words...)
	requireCode(x.t, code, errorOf(x.tryRollback(1)), words...)
	requireCode(x.t, code, errorOf(x.tryState()), words...)
}

func TestUnknownAndEndedTransactions(t *testing.T) {
	w := shared(t)
	for id, code := range map[string]connect.Code{"": connect.CodeInvalidArgument, unique(): connect.CodeNotFound} {
		x := &tx{world: w, t: t, id: id}
		requireEveryCall(x, code)
		requireCode(t, code, errorOf(x.tryCommit()))
		requireCode(t, code, errorOf(x.tryRollback(0)))
		requireCode(t, code, errorOf(w.api.InspectTransaction(t.Context(), &pb.InspectTransactionRequest{TransactionId: id})))
		requireCode(t, code, errorOf(w.api.ResolveTransaction(t.Context(), &pb.ResolveTransactionRequest{TransactionId: id})))
	}

	for status, end := range map[string]func(*tx) error{
		"COMMITTED":   func(x *tx) error { x.commit(); return errorOf(x.tryRollback(0)) },
		"ROLLED_BACK": func(x *tx) error { x.rollback(0); return errorOf(x.tryCommit()) },
		"FAILED":      func(x *tx) error { x.step(get(unique())); return errorOf(x.tryRollback(0)) },
	} {
		request := &pb.BeginTransactionRequest{
			TransactionId: unique(), Policy: &pb.RollbackPolicy{MaxLocalDepth: new(uint32(0)), MaxGlobalResets: new(uint32(0))},
		}
		x := w.beginWith(t, request)
		requireCode(t, connect.CodeNotFound, end(x), status)
		requireEveryCall(x, connect.CodeNotFound, status)
		requireCode(t, connect.CodeAlreadyExists, errorOf(w.api.BeginTransaction(t.Context(), request)), status)
		require.Equal(t, status, x.inspect().Status)
	}
}

func TestACallersOwnIDResumesAndMayHoldAnyText(t *testing.T) {
	w := shared(t)
	prefix := unique()
	for _, suffix := range []string{"", "/", "/1", " ", "\x01", "\n", "/../é😀%2F?'\""} {
		request := &pb.BeginTransactionRequest{TransactionId: prefix + suffix}
		x := w.beginWith(t, request)
		require.Equal(t, request.TransactionId, x.id)
		require.EqualValues(t, 1, x.next, "%q", suffix)
		x.ok(put(prefix, suffix))
		resumed := w.beginWith(t, request)
		require.EqualValues(t, 2, resumed.next)
		require.Equal(t, suffix, resumed.ok(get(prefix)).Get("value").Str)
	}
}
