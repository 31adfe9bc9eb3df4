package crash

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

func TestAFreezeAfterAStartCostsNoHold(t *testing.T) {
	node, front := rig.New(t), rig.NewFront(t)
	node.Restart()
	front.Lead(node.Address)
	running, finish, done := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		done <- client.New(front.Address).Run(t.Context(), "s", func(tx *client.Saga) error {
			_, err := client.Step(tx, "plain", client.Action[int]{
				Do:   func(context.Context) (int, error) { close(running); <-finish; return 1, nil },
				Undo: func(context.Context, int) error { return nil },
			})
			return err
		})
	}()
	<-running
	front.Lead("")
	node.Restart()
	node.Signal(syscall.SIGSTOP)
	close(finish)
	time.Sleep(4 * time.Second)
	node.Signal(syscall.SIGCONT)
	time.Sleep(50 * time.Millisecond)
	front.Lead(node.Address)
	require.NoError(t, <-done)
}
