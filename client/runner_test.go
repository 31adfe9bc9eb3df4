package client

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestACallRunsOnceAndOnlyTheLatestAreRemembered(t *testing.T) {
	runs := 0
	s, err := newSetup([]TxOption{WithTools(Func[int, string]{
		Name: "text", ReadOnly: true,
		Do: func(_ context.Context, size int) (string, error) { runs++; return strings.Repeat("a", size), nil },
	})})
	require.NoError(t, err)
	r := newRunner(t.Context(), nil, "", "me", s)
	run := func(id any, size int) *pb.ReportCallRequest {
		return r.runOnce(&pb.Call{Id: fmt.Sprint(id), ToolName: "text", ArgumentsJson: fmt.Sprint(size)})
	}

	large := run("large", 2*maxRecentBytes)
	require.Same(t, large, run("large", 0))
	small := run("small", 1)
	run("later", 1)
	require.Same(t, small, run("small", 0))
	require.Equal(t, pb.CallOutcome_CALL_OUTCOME_UNKNOWN, run("large", 0).Outcome)
	require.Equal(t, 3, runs)

	for _, size := range []int{1, 1000} {
		for id := range 2 * maxRecentCalls {
			run(fmt.Sprint(size, "-", id), size)
		}
		require.Len(t, r.recent.reports, maxRecentCalls)
		require.LessOrEqual(t, r.recent.bytes, maxRecentBytes)
	}
}

func TestUpcomingIsBounded(t *testing.T) {
	following := func(requests ...*pb.ExecuteStepRequest) int {
		var q queue
		q.join(&pb.ExecuteStepRequest{})
		q.join(requests...)
		for range 20 {
			q.join(&pb.ExecuteStepRequest{})
		}
		return len(q.upcoming())
	}
	large := &pb.ExecuteStepRequest{ArgumentsJson: strings.Repeat("a", 100<<10)}
	require.Equal(t, 15, following())
	require.Equal(t, 2, following(large, large, large))
	require.Equal(t, 1, following(large, nil))
	require.Equal(t, 1, following(large, &pb.ExecuteStepRequest{Replaces: 1}))
	require.Equal(t, 1, following(large, &pb.ExecuteStepRequest{ArgumentsJson: "\xff"}))
}
