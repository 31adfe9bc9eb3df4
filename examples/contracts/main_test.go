package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/examples/internal/examplenode"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// TestMain lets the test binary be the job's process too.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-id") {
		main()
		return
	}
	m.Run()
}

var documents = nodetest.Scale(10_000)

func summary(n int) string {
	return fmt.Sprintf("summary: %d documents, %d risky, 1 corrupt", n, n/7)
}

func TestResumesAfterSIGKILL(t *testing.T) {
	var out strings.Builder
	n := documents
	require.NoError(t, examplenode.With(t.Context(), "", func(address string) error { return tell(t.Context(), address, n, &out) }))
	t.Log(out.String())
	require.Contains(t, out.String(), fmt.Sprintf("it was at document %d after", n*99/100+1))
	require.Contains(t, out.String(), fmt.Sprintf("analysed %d documents in all.\n%s\n", n, summary(n)))
}

func TestResumesAfterSIGTERMAndTheIdleTimeout(t *testing.T) {
	j, first := pausedJob(t, nodetest.Start(t, "--tx-idle-timeout-secs", "1"))
	require.NoError(t, first.Process.Signal(syscall.SIGTERM))
	require.Error(t, first.Wait())
	time.Sleep(2 * time.Second)

	again := j
	again.pauseAfter = 0
	started := time.Now()
	second, err := again.start(t.Context())
	require.NoError(t, err)
	finishes(t, j, second, started)
}

func TestOutlivesItsNode(t *testing.T) {
	node := nodetest.Start(t)
	j, run := pausedJob(t, node)
	node.Kill()
	require.NoError(t, run.input.Close())
	started := time.Now()
	node.Restart()
	finishes(t, j, run, started)
}

func pausedJob(t *testing.T, node *nodetest.Node) (job, *process) {
	j := job{address: node.Address, id: "review", documents: documents, pauseAfter: documents * 99 / 100}
	run, err := j.start(t.Context())
	require.NoError(t, err)
	_, err = run.until("paused")
	require.NoError(t, err)
	require.Len(t, run.analysed, j.pauseAfter)
	run.analysed = nil
	return j, run
}

// finishes checks that run analyses only the documents after the pause, and commits with nothing undone.
func finishes(t *testing.T, j job, run *process, started time.Time) {
	line, err := run.until("analysing")
	require.NoError(t, err)
	require.Equal(t, fmt.Sprint("analysing ", j.pauseAfter+1), line)
	t.Logf("%s after %v", line, since(started))
	line, err = run.until("summary")
	require.NoError(t, err)
	require.Equal(t, summary(j.documents), line)
	require.NoError(t, run.Wait())
	require.Len(t, run.analysed, j.documents-j.pauseAfter)

	story, err := client.New(j.address).Inspect(t.Context(), j.id)
	require.NoError(t, err)
	states := map[string]int{}
	for _, step := range story.Steps {
		states[step.State]++
	}
	require.Equal(t, "COMMITTED", story.Status)
	require.Equal(t, map[string]int{"COMPLETED": j.documents - 1, "FAILED": 1}, states)
}
