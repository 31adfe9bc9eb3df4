package upgrade

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// This story is of a saga whose steps share activities. A signal comes during
// one of them, and the node is killed during the next.

const signalledStep, killedStep, lastStep = 8, 14, 16

var errGiveUp = errors.New("give up")

// runSaga calls during in each step that runs, and gives up after the last. It returns the results that were undone.
func runSaga(ctx context.Context, node *rig.Node, during func(step int)) (undone []int, err error) {
	err = client.New(node.Address).Run(ctx, "saga", func(tx *client.Saga) error {
		for step := 1; step <= lastStep; step++ {
			_, err := client.Step(tx, fmt.Sprint("step-", step), client.Action[int]{
				Idempotent: true,
				Do:         func(context.Context) (int, error) { during(step); return step, nil },
				Undo:       func(_ context.Context, result int) error { undone = append(undone, result); return nil },
			})
			if err != nil {
				return err
			}
		}
		return errGiveUp
	})
	return undone, err
}

func beginSaga(t *testing.T, node *rig.Node, _ *rig.Service) {
	cluster := node.Temporal()
	ctx, die := context.WithCancel(t.Context())
	defer die()
	_, err := runSaga(ctx, node, func(step int) {
		if step == signalledStep && cluster.SignalWorkflow(ctx, "saga", "", "recheck", nil) != nil {
			t.Error("the signal was not taken")
		}
		if step == killedStep {
			node.Kill()
			die()
		}
	})
	require.ErrorIs(t, err, client.ErrSuspended)
}

func finishSaga(t *testing.T, node *rig.Node, _ *rig.Service) {
	var ran []int
	undone, err := runSaga(t.Context(), node, func(step int) { ran = append(ran, step) })
	require.ErrorIs(t, err, errGiveUp)
	require.Equal(t, []int{killedStep, 15, lastStep}, ran)
	require.Equal(t, []int{16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1}, undone)
	node.AwaitEnd("saga", "ROLLED_BACK")
}
