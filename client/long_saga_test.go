package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// Past its first few steps, a saga's steps share an activity. None of that may show.
func TestALongSagaRunsAndUndoesEachStepOnce(t *testing.T) {
	const steps, fails, readsState, killsNode, killsNodeInARead = 60, 20, 30, 40, 50
	node := nodetest.Start(t)
	c := client.New(node.Address)
	var did, undid []int
	restart, restarted := make(chan struct{}), make(chan struct{})
	giveUp, finished := errors.New("give up"), make(chan error)

	go func() {
		finished <- c.Run(t.Context(), "long", func(tx *client.Saga) error {
			for i := 1; i <= steps; i++ {
				action := client.Action[int]{ReadOnly: i == killsNodeInARead, Do: func(context.Context) (int, error) {
					did = append(did, i)
					switch i {
					case killsNode, killsNodeInARead:
						restart <- struct{}{}
						<-restarted
					case fails:
						return 0, errors.New("no such document")
					}
					return -i, nil
				}}
				if !action.ReadOnly {
					action.Undo = func(_ context.Context, result int) error { undid = append(undid, -result); return nil }
				}
				if _, err := client.Step(tx, fmt.Sprint("step-", i), action); (err != nil) != (i == fails) {
					return fmt.Errorf("step %d: %w", i, err)
				}
				if i == readsState {
					state, err := c.GetTransaction(t.Context(), &pb.GetTransactionRequest{TransactionId: "long"})
					if err != nil || state.Status != "ACTIVE" || state.NextStepId != readsState {
						return errors.Join(err, fmt.Errorf("wrong state: %v", state))
					}
				}
			}
			return giveUp
		})
	}()
	for running := true; running; {
		select {
		case <-restart:
			node.Restart()
			restarted <- struct{}{}
		case err := <-finished:
			require.ErrorIs(t, err, giveUp)
			require.ErrorIs(t, err, client.ErrRolledBack)
			running = false
		}
	}

	var all []int
	for i := 1; i <= steps; i++ {
		all = append(all, i)
	}
	require.Equal(t, all, did)
	slices.Reverse(all)
	require.Equal(t, slices.DeleteFunc(all, func(i int) bool { return i == fails || i == killsNodeInARead }), undid)
	require.NotContains(t, node.Log(), "level=ERROR")
}
