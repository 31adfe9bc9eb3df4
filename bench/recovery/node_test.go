package main

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

const (
	none      = pb.RollbackStrategy_ROLLBACK_STRATEGY_NONE
	backtrack = pb.RollbackStrategy_ROLLBACK_STRATEGY_LOCAL_BACKTRACK
	jump      = pb.RollbackStrategy_ROLLBACK_STRATEGY_DEPENDENCY_JUMP
	reset     = pb.RollbackStrategy_ROLLBACK_STRATEGY_GLOBAL_RESET
	abort     = pb.RollbackStrategy_ROLLBACK_STRATEGY_ABORT
)

// start runs a node that also has a tool whose service is down, and one whose failures are only reported.
func start(t *testing.T) *world {
	t.Parallel()
	service := newService()
	t.Cleanup(service.Close)
	down := nodetest.FreeAddress(t)
	tools := filepath.Join(t.TempDir(), "tools.yaml")
	require.NoError(t, os.WriteFile(tools, []byte(service.tools()+`
  - {name: down, irreversible: true, tries: 1, do: {http: {url: "http://`+down+`/${args.customer_id}"}}}
  - {name: probe, read_only: true, on_failure: report, do: {http: {method: POST, url: "`+service.URL+`/ask/${args.question}"}}}
`), 0o600))
	node := nodetest.Start(t, "--tools-file", tools)
	return &world{service: service, node: client.New(node.Address), address: node.Address, dataDir: node.DataDir}
}

// rewinding makes the planner act on its guesses too, which shows where a trace ends.
var rewinding = client.WithPolicy(&pb.RollbackPolicy{OnFailure: "rewind"})

// session is one transaction of a test.
type session struct {
	*world
	t    *testing.T
	tx   *client.Tx
	next uint32
}

func (w *world) begin(t *testing.T, options ...client.TxOption) *session {
	tx, err := w.node.Begin(t.Context(), options...)
	require.NoError(t, err)
	return &session{world: w, t: t, tx: tx, next: 1}
}

// run sends calls as a batch, of which only the last may fail, and returns its reply.
func (s *session) run(calls ...call) *pb.ExecuteStepResponse {
	s.t.Helper()
	replies, err := s.batch(s.t.Context(), s.tx.ID(), s.next, calls)
	require.NoError(s.t, err)
	last := replies[len(replies)-1]
	require.Equal(s.t, len(calls), len(replies), last.Message)
	s.next = last.NextStepId
	return last
}

func (s *session) send(c call, options ...client.StepOption) *pb.ExecuteStepResponse {
	s.t.Helper()
	request := &pb.ExecuteStepRequest{TransactionId: s.tx.ID(), StepId: s.next, ToolName: c.tool, ArgumentsJson: encode(c.args)}
	for _, option := range options {
		option(request)
	}
	reply, err := s.node.ExecuteStep(s.t.Context(), request)
	require.NoError(s.t, err)
	s.next = reply.NextStepId
	return reply
}

func (s *session) story() *pb.InspectTransactionResponse {
	story, err := s.node.Inspect(s.t.Context(), s.tx.ID())
	require.NoError(s.t, err)
	return story
}

func requireMove(t *testing.T, reply *pb.ExecuteStepResponse, strategy pb.RollbackStrategy, next int) {
	t.Helper()
	require.Equal(t, strategy.String(), reply.Strategy.String(), reply.Message)
	require.EqualValues(t, next, reply.NextStepId, reply.Message)
}

func put(key string, value any) call { return call{"kv.put", object{"key": key, "value": value}} }
func get(key string) call            { return call{"kv.get", object{"key": key}} }

var filler = put("filler", true)

func insert(table string, id any, fields object) call {
	return call{"record.insert", object{"table": table, "id": id, "fields": fields}}
}

// invoice fails unless the customer exists.
func invoice(customer any) call {
	c := insert("invoices", "first", object{"customer_id": customer})
	c.args["references"] = object{"customer_id": "customers"}
	return c
}

// rejects is a call that is refused with an error which names a key and no value.
func (s *service) rejects(key string, args object) call {
	return s.asking(args, answer{http.StatusUnprocessableEntity, object{"errors": []any{object{"pointer": "#/" + key, "detail": "is not valid"}}}})
}

func (s *service) refuses(text string, args object) call {
	return s.asking(args, answer{http.StatusBadRequest, text})
}

func (s *service) answers(output, args object) call {
	return s.asking(args, answer{http.StatusOK, output})
}
