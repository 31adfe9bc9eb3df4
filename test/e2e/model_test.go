package e2e

import (
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (x *tx) modelRequest(id string, step *pb.Step) *pb.ExecuteStepRequest {
	request := x.named(unique(), step)
	request.Careful, request.Literal, request.ModelCallId = true, true, &id
	return request
}

func (x *tx) answer(id string, step *pb.Step) *pb.ExecuteStepResponse {
	x.t.Helper()
	return x.send(x.modelRequest(id, step))
}

func TestOnlyAStandingWriteUnderItsOwnIDIsARepeat(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	runs := func(id string, step *pb.Step) bool {
		before := len(s.log("do"))
		reply := x.answer(id, step)
		ran := len(s.log("do")) > before
		require.Equal(t, !ran, reply.Repeated, reply.Message)
		return ran
	}
	long := strings.Repeat("x", 5000)
	for _, id := range []string{"a", long, long + "y"} {
		require.True(t, runs(id, s.call("book", 1)))
		require.False(t, runs(id, &pb.Step{ToolName: "book", ArgumentsJson: `{"id": 1, "at": "` + s.name + `"}`}))
	}
	require.Contains(t, x.answer("a", s.call("book", 1)).Message, "repeats step 1")

	for _, twice := range []struct{ id, tool string }{{"", "book"}, {"b", "look"}} {
		require.True(t, runs(twice.id, s.call(twice.tool, 1)))
		require.True(t, runs(twice.id, s.call(twice.tool, 1)))
	}
	require.True(t, runs("a", s.call("book", 2)))
	require.True(t, runs("a", s.call("book", 2)), "the id has named another call")

	s.on("do", reply(400, "no"), echo)
	require.True(t, runs("c", s.call("book", 3)))
	require.True(t, runs("c", s.call("book", 3)), "the first try failed")
	x.rollback(x.next - 1)
	require.True(t, runs("c", s.call("book", 3)), "it was undone")

	lost := x.modelRequest("", s.call("book", 4))
	requireSame(t, x.send(lost), x.send(lost))
}

func TestAModelRedoesAStep(t *testing.T) {
	w := shared(t)
	x, s := w.begin(t), w.service(t)
	x.answer("1", call("kv_put", obj{"key": "picked", "value": "cus-404"}))
	x.answer("2", s.call("book", 1))
	require.Contains(t, x.answer("3", invoice("cus-404")).Message, "call redo_step with step 1")

	redo := call("redo_step", obj{"step": "1", "tool": "record_insert", "arguments": `{"table":"customers","id":"cus-404"}`})
	require.EqualValues(t, 1, x.answer("4", redo).StepId)
	require.True(t, x.answer("4", redo).Repeated)
	require.True(t, x.answer("2", s.call("book", 1)).Repeated, "its replay stands")
	require.Equal(t, []string{"do 1", "undo 1", "do 1"}, s.log())

	for _, arguments := range []obj{{"tool": "kv_put"}, {"step": 1}, {"step": 1, "tool": "kv_put", "key": "a"}} {
		requireCode(t, connect.CodeInvalidArgument, errorOf(x.try(x.modelRequest("5", call("redo_step", arguments)))), "redo_step")
	}
}

func TestAModelSeesAndCallsOnlyItsTools(t *testing.T) {
	w := shared(t)
	own := []*pb.Tool{
		{Name: "kv_list", Kind: pb.ToolKind_TOOL_KIND_READ_ONLY},
		{Name: "größe " + strings.Repeat("x", 80), Kind: pb.ToolKind_TOOL_KIND_READ_ONLY},
	}
	x := w.beginWith(t, &pb.BeginTransactionRequest{Tools: own, ModelTools: &pb.ModelTools{Names: []string{"kv.list", own[0].Name, own[1].Name}}})
	listed, err := w.api.ListTools(t.Context(), &pb.ListToolsRequest{TransactionId: x.id, ForModel: true})
	require.NoError(t, err)
	require.Len(t, listed.Tools, 5)
	for i, pattern := range []string{`^kv_list_\w{8}$`, `^kv_list$`, `^gr__e_x{49}_\w{8}$`, `^redo_step$`, `^undo_step$`} {
		require.Regexp(t, pattern, listed.Tools[i].Name)
	}
	require.Equal(t, success, x.answer("", &pb.Step{ToolName: listed.Tools[0].Name, ArgumentsJson: "null"}).Status)
	require.Equal(t, "unknown_tool", x.answer("", put("a", 1)).ErrorCategory)
	hidden := call("redo_step", obj{"step": 1, "tool": "kv.put", "arguments": obj{"key": "a"}})
	requireCode(t, connect.CodeInvalidArgument, errorOf(x.try(x.modelRequest("", hidden))), "no tool named")
	x.ok(put("a", 1)) // the program is not the model
	theirs := call("redo_step", obj{"step": 2, "tool": "kv.list"})
	requireCode(t, connect.CodeFailedPrecondition, errorOf(x.try(x.modelRequest("", theirs))), "the program's own step")

	misspelt := &pb.BeginTransactionRequest{ModelTools: &pb.ModelTools{Names: []string{"kv.putt"}}}
	requireCode(t, connect.CodeInvalidArgument, errorOf(w.api.BeginTransaction(t.Context(), misspelt)), `"kv.put"`)
}
