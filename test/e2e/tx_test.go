package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptrace"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

const (
	success   = pb.StepStatus_STEP_STATUS_SUCCESS
	triggered = pb.StepStatus_STEP_STATUS_ROLLBACK_TRIGGERED
	failed    = pb.StepStatus_STEP_STATUS_FAILED

	none      = pb.RollbackStrategy_ROLLBACK_STRATEGY_NONE
	backtrack = pb.RollbackStrategy_ROLLBACK_STRATEGY_LOCAL_BACKTRACK
	reset     = pb.RollbackStrategy_ROLLBACK_STRATEGY_GLOBAL_RESET
	abort     = pb.RollbackStrategy_ROLLBACK_STRATEGY_ABORT

	customerHint = "Hint: Foreign key constraint failed for 'customer_id'. Ensure target customer exists before step execution."
)

// obj is a JSON object.
type obj = map[string]any

func text(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(encoded)
}

func call(tool string, arguments obj) *pb.Step {
	return &pb.Step{ToolName: tool, ArgumentsJson: text(arguments)}
}

func put(key string, value any) *pb.Step { return call("kv.put", obj{"key": key, "value": value}) }
func get(key string) *pb.Step            { return call("kv.get", obj{"key": key}) }
func write(path, contents string) *pb.Step {
	return call("fs.write", obj{"path": path, "contents": contents})
}

func stage(channel string, payload any) *pb.Step {
	return call("effect.stage", obj{"channel": channel, "payload": payload})
}

// invoice inserts a row that references a customer.
func invoice(customer string) *pb.Step {
	return call("record.insert", obj{
		"table": "invoices", "id": unique(), "fields": obj{"customer_id": customer}, "references": obj{"customer_id": "customers"},
	})
}

// tx is a transaction as an agent drives it: it follows next_step_id.
type tx struct {
	*world
	t    *testing.T
	id   string
	next uint32
}

func (w *world) begin(t *testing.T) *tx { return w.beginWith(t, &pb.BeginTransactionRequest{}) }

func (w *world) beginUnder(t *testing.T, policy *pb.RollbackPolicy) *tx {
	return w.beginWith(t, &pb.BeginTransactionRequest{Policy: policy})
}

func (w *world) beginWith(t *testing.T, request *pb.BeginTransactionRequest) *tx {
	t.Helper()
	began, err := w.api.BeginTransaction(t.Context(), request)
	require.NoError(t, err)
	return &tx{world: w, t: t, id: began.TransactionId, next: began.NextStepId}
}

// request is a step with the next id.
func (x *tx) request(step *pb.Step) *pb.ExecuteStepRequest {
	return &pb.ExecuteStepRequest{
		TransactionId: x.id, StepId: x.next,
		ToolName: step.ToolName, ArgumentsJson: step.ArgumentsJson, RawContext: step.RawContext, OnFailure: step.OnFailure,
	}
}

// named is a step with a call id and no step id.
func (x *tx) named(callID string, step *pb.Step) *pb.ExecuteStepRequest {
	request := x.request(step)
	request.StepId, request.CallId = 0, callID
	return request
}

func (x *tx) try(request *pb.ExecuteStepRequest) (*pb.ExecuteStepResponse, error) {
	return x.api.ExecuteStep(x.t.Context(), request)
}

func (x *tx) send(request *pb.ExecuteStepRequest) *pb.ExecuteStepResponse {
	x.t.Helper()
	reply, err := x.try(request)
	require.NoError(x.t, err)
	x.next = reply.NextStepId
	return reply
}

func (x *tx) step(step *pb.Step) *pb.ExecuteStepResponse {
	x.t.Helper()
	return x.send(x.request(step))
}

// ok runs steps that must succeed, and returns the last one's output.
func (x *tx) ok(steps ...*pb.Step) (output gjson.Result) {
	x.t.Helper()
	for _, step := range steps {
		reply := x.step(step)
		require.Equal(x.t, success, reply.Status, "%.1000s", reply)
		output = gjson.Parse(reply.OutputJson)
	}
	return output
}

// fails runs a step that must fail in this category.
func (x *tx) fails(category string, step *pb.Step) *pb.ExecuteStepResponse {
	x.t.Helper()
	reply := x.step(step)
	require.NotEqual(x.t, success, reply.Status, "%.1000s", reply)
	require.Equal(x.t, category, reply.ErrorCategory, "%.1000s", reply)
	require.Regexp(x.t, `^Hint: .{1,234}$`, reply.CleanHint)
	return reply
}

func (x *tx) tryBatch(first uint32, steps ...*pb.Step) (*pb.ExecuteStepsResponse, error) {
	return x.api.ExecuteSteps(x.t.Context(), &pb.ExecuteStepsRequest{TransactionId: x.id, StepId: first, Steps: steps})
}

func (x *tx) batch(steps ...*pb.Step) *pb.ExecuteStepsResponse {
	x.t.Helper()
	reply, err := x.tryBatch(x.next, steps...)
	require.NoError(x.t, err)
	x.next = reply.NextStepId
	return reply
}

func (x *tx) tryCommit() (*pb.CommitTransactionResponse, error) {
	return x.api.CommitTransaction(x.t.Context(), &pb.CommitTransactionRequest{TransactionId: x.id})
}

func (x *tx) commit() *pb.CommitTransactionResponse {
	x.t.Helper()
	reply, err := x.tryCommit()
	require.NoError(x.t, err)
	require.True(x.t, reply.Committed)
	return reply
}

func (x *tx) tryRollback(to uint32) (*pb.RollbackTransactionResponse, error) {
	return x.api.RollbackTransaction(x.t.Context(), &pb.RollbackTransactionRequest{TransactionId: x.id, ToStep: &to})
}

func (x *tx) rollback(to uint32) *pb.RollbackTransactionResponse {
	x.t.Helper()
	reply, err := x.tryRollback(to)
	require.NoError(x.t, err)
	x.next = reply.NextStepId
	return reply
}

func (x *tx) tryState() (*pb.GetTransactionResponse, error) {
	return x.api.GetTransaction(x.t.Context(), &pb.GetTransactionRequest{TransactionId: x.id})
}

func (x *tx) state() *pb.GetTransactionResponse {
	x.t.Helper()
	reply, err := x.tryState()
	require.NoError(x.t, err)
	return reply
}

func (x *tx) inspect() *pb.InspectTransactionResponse {
	x.t.Helper()
	reply, err := x.api.InspectTransaction(x.t.Context(), &pb.InspectTransactionRequest{TransactionId: x.id})
	require.NoError(x.t, err)
	return reply
}

// story is each step that was tried, as "id tool STATE".
func (x *tx) story() (lines []string) {
	for _, step := range x.inspect().Steps {
		lines = append(lines, fmt.Sprint(step.StepId, " ", step.ToolName, " ", step.State))
	}
	return lines
}

func (x *tx) resolve(decision *pb.ResolveTransactionRequest) *pb.ResolveTransactionResponse {
	x.t.Helper()
	decision.TransactionId = x.id
	reply, err := x.api.ResolveTransaction(x.t.Context(), decision)
	require.NoError(x.t, err)
	return reply
}

func (x *tx) awaitStatus(status string) {
	x.t.Helper()
	nodetest.Await(x.t, "the status "+status, func() bool { return x.inspect().Status == status })
}

// outbox is this transaction's lines of the outbox file.
func (x *tx) outbox() (lines []string) {
	for _, line := range x.Outbox() {
		if gjson.Get(line, "transaction_id").Str == x.id {
			lines = append(lines, line)
		}
	}
	return lines
}

// enqueue sends a call that will have to wait, and returns once it is in the transaction's line.
func enqueue[Request, Reply any](x *tx, method func(context.Context, Request) (Reply, error), request Request) *pending[Reply] {
	sent := make(chan struct{})
	wrote := sync.OnceFunc(func() { close(sent) })
	ctx := httptrace.WithClientTrace(x.t.Context(), &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { wrote() }})
	p := inBackground(ctx, func(ctx context.Context) (Reply, error) {
		defer wrote()
		return method(ctx, request)
	})
	<-sent
	// The line cannot be seen from outside. These reads follow the call on its connection, and each takes longer.
	for range 3 {
		time.Sleep(20 * time.Millisecond)
		_, _ = x.tryState()
	}
	return p
}

func (x *tx) enqueueStep(request *pb.ExecuteStepRequest) *pending[*pb.ExecuteStepResponse] {
	return enqueue(x, x.api.ExecuteStep, request)
}

func (x *tx) enqueueCommit() *pending[*pb.CommitTransactionResponse] {
	return enqueue(x, x.api.CommitTransaction, &pb.CommitTransactionRequest{TransactionId: x.id})
}

// committed is the JSON that a new transaction reads under a key, or "absent".
func (w *world) committed(t *testing.T, key string) string {
	t.Helper()
	reader := w.begin(t)
	defer reader.rollback(0)
	reply := reader.step(get(key))
	if reply.ErrorCategory == "missing_record" {
		return "absent"
	}
	return gjson.Get(reply.OutputJson, "value").Raw
}

// move is a failure's strategy, rollback_to_step and next_step_id.
func move(reply *pb.ExecuteStepResponse) string {
	return fmt.Sprint(strings.TrimPrefix(reply.Strategy.String(), "ROLLBACK_STRATEGY_"), " ", reply.RollbackToStep, " ", reply.NextStepId)
}

func requireSame(t *testing.T, first, second proto.Message) {
	t.Helper()
	require.True(t, proto.Equal(first, second), "first:  %.1000v\nsecond: %.1000v", first, second)
}
