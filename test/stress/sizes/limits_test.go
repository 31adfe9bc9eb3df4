package sizes

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

func TestWhatIsPastALimitIsRefusedInLittleTimeAndMemory(t *testing.T) {
	const mebibyte, memoryCapMB = 1 << 20, 300
	service := rig.NewService(t)
	node := rig.New(t, service.Flag())
	text := func(size int) string { return strings.Repeat("x", size) }
	object := func(size int) string { return `{"key":"` + text(size-len(`{"key":""}`)) + `"}` }
	send := func(steps ...*pb.Step) func() error {
		return func() error { return node.Begin("").Send(steps...) }
	}
	begin := func(request *pb.BeginTransactionRequest) func() error {
		return func() error { _, err := node.API.BeginTransaction(t.Context(), request); return err }
	}
	metadata := map[string]string{}
	for i := range 65 {
		metadata[fmt.Sprint(i)] = ""
	}
	source := rig.Put("source", text(mebibyte/2))
	references := func(count int) *pb.Step { return rig.Put("copy", strings.Repeat("${steps.1.value}", count)) }
	result := func(size int) *pb.Step { return rig.Step("order", `{"tag":"large","padding":%d}`, size) }

	var slowest time.Duration
	var most int
	for name, test := range map[string]struct {
		call func() error
		// says is part of the error, or of the failed step's message.
		says string
	}{
		"arguments":            {send(rig.Step("kv.put", "%s", object(mebibyte+1))), "1048576"},
		"context":              {send(&pb.Step{ToolName: "kv.list", RawContext: text(mebibyte + 1)}), "1048576"},
		"depth":                {send(rig.Step("kv.put", `{"key":"k","value":%s%s}`, strings.Repeat("[", 100), strings.Repeat("]", 100))), "100"},
		"depth, far past":      {send(rig.Step("kv.put", "%s", strings.Repeat("[", mebibyte))), "100"},
		"tool name":            {send(rig.Step(text(129), "{}")), "128"},
		"agent id":             {begin(&pb.BeginTransactionRequest{AgentId: text(257)}), "256"},
		"transaction id":       {begin(&pb.BeginTransactionRequest{TransactionId: text(256)}), "255"},
		"metadata":             {begin(&pb.BeginTransactionRequest{Metadata: metadata}), "64"},
		"tools, far past":      {begin(&pb.BeginTransactionRequest{Tools: slices.Repeat([]*pb.Tool{{}}, 2_500_000)}), "1024"},
		"batch":                {send(slices.Repeat([]*pb.Step{rig.Put("k", "v")}, 1001)...), "1000"},
		"batch, far past":      {send(slices.Repeat([]*pb.Step{{}}, 4_000_000)...), "1000"},
		"request":              {send(slices.Repeat([]*pb.Step{rig.Step("kv.put", "%s", object(mebibyte))}, 8)...), "8 MiB"},
		"result":               {send(result(8 * mebibyte)), "8 MiB"},
		"result, far past":     {send(result(100 * mebibyte)), "8 MiB"},
		"references":           {send(source, references(16)), "8 MiB"},
		"references, to 30 GB": {send(source, references(60_000)), "8 MiB"},
	} {
		node.Restart() // so that the garbage of earlier calls does not count
		began := time.Now()
		peak := node.PeakMemoryMB(func() { assert.ErrorContains(t, test.call(), test.says, name) })
		slowest, most = max(slowest, time.Since(began)), max(most, peak)
		t.Logf("%s: %v", name, time.Since(began))
		assert.Less(t, peak, memoryCapMB, name)
	}
	rig.AtMost(t, "the slowest refusal", slowest, time.Second)
	t.Logf("at most %d MB resident", most)
}

func TestTheStepPastTheLastIsRefused(t *testing.T) {
	const limit = 1_000_000
	node := rig.Start(t)
	tx, began := node.Begin(""), time.Now()
	step := rig.Step("kv.delete", `{"key":"missing"}`)
	peak := node.PeakMemoryMB(func() { grow(tx, nodetest.Scale(limit), 1000, func(int) *pb.Step { return step }) })
	t.Logf("%d steps took %v, with at most %d MB resident", tx.Next-1, time.Since(began), peak)

	if err := tx.Send(step); nodetest.Full() {
		assert.Equal(t, connect.CodeInvalidArgument, connect.CodeOf(err))
		assert.ErrorContains(t, err, fmt.Sprint(limit))
	} else {
		require.NoError(t, err)
	}
	assert.Equal(t, tx.Next-1, tx.Commit().StepsCommitted)
}
