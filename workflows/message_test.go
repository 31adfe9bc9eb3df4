package workflows

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/workflows/planner"
)

// An abort's second try, after a crash, finds the steps gone and so cannot name them.
func TestAnAbortIsToldWithoutTheStepsNames(t *testing.T) {
	for step, want := range map[uint32]string{1: "No other step was undone.", 2: "Step 1 was undone", 5: "Steps 1 to 4 were undone"} {
		outcome := &Outcome{Failure: &Failure{Failure: activities.Failure{Step: step}, Strategy: planner.Abort}}
		require.Contains(t, outcome.StepReply().Message, want)
	}
}
