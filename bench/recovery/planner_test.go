package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestAServiceThatIsDownUndoesNothing(t *testing.T) {
	w, step := start(t), nodetest.Scale(9900)
	// The smallest budget, so that the agent can try until it is spent.
	s := w.begin(t, client.WithPolicy(&pb.RollbackPolicy{ReplayBudgetFactor: new(0.1)}))
	s.run(call{"book", object{"trip": "long"}}, put("customer", "cus-1"))
	for calls := range slices.Chunk(slices.Repeat([]call{filler}, step-3), 1000) {
		s.run(calls...)
	}
	tries := 70 // the whole budget at step 99
	if nodetest.Full() {
		tries = 2500 // more updates than one workflow run takes
	}
	down := call{"down", object{"customer_id": "${steps.2.value}"}}
	for range tries {
		reply := s.send(down)
		requireMove(t, reply, backtrack, step)
		require.Equal(t, "connection_failure", reply.ErrorCategory)
		require.Empty(t, reply.Undone)
	}
	require.Equal(t, 1, w.standing("long"))
	require.EqualValues(t, step, s.story().NextStepId)

	if !nodetest.Full() {
		requireMove(t, s.send(down), abort, 0)
		require.Zero(t, w.standing("long"))
	}
}

func TestOnFailure(t *testing.T) {
	w := start(t)
	for _, c := range []struct {
		step, tool, policy string
		want               pb.RollbackStrategy
	}{
		{"", "ask", "", jump},
		{"", "ask", "report", none},
		{"", "probe", "rewind", none},
		{"report", "ask", "rewind", none},
		{"rewind", "probe", "report", jump},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s := w.begin(t, client.WithPolicy(&pb.RollbackPolicy{OnFailure: c.policy}))
			s.run(put("a", 7), filler)
			failing := w.rejects("payee", object{"payee": "${steps.1.value}"})
			reply := s.send(call{c.tool, failing.args}, func(r *pb.ExecuteStepRequest) { r.OnFailure = c.step })
			require.Equal(t, c.want, reply.Strategy)
		})
	}

	t.Run("a report undoes, spends and constrains nothing", func(t *testing.T) {
		s := w.begin(t, client.WithPolicy(&pb.RollbackPolicy{ReplayBudgetFactor: new(0.5)}))
		s.run(put("a", 7), call{"book", object{"trip": "reported"}})
		for range 5 {
			reply := s.send(invoice("${steps.1.value}"), client.ReportOnly())
			requireMove(t, reply, none, 3)
			require.Equal(t, pb.StepStatus_STEP_STATUS_ROLLBACK_TRIGGERED, reply.Status)
			require.EqualValues(t, 3, reply.RollbackToStep)
			require.EqualValues(t, 1, reply.CauseStep)
			require.Contains(t, reply.CleanHint, "customer_id")
			require.Empty(t, reply.Constraints)
			require.Empty(t, reply.Undone)
		}
		require.Equal(t, 1, w.standing("reported"))
		// This jump costs the whole budget of 3.
		requireMove(t, s.send(invoice("${steps.1.value}")), jump, 1)
	})
}

func TestAnAgentThatRepeatsItsMistakeIsStopped(t *testing.T) {
	s := start(t).begin(t)
	plan := []call{filler, put("a", 7), filler, filler, invoice("${steps.2.value}")}
	for _, want := range []struct {
		strategy pb.RollbackStrategy
		next     int
	}{{jump, 2}, {jump, 2}, {reset, 1}, {jump, 2}, {jump, 2}, {abort, 0}} {
		requireMove(t, s.run(plan[s.next-1:]...), want.strategy, want.next)
	}
}
