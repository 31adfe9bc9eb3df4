package main

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

const runMain = "EXAMPLE_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMain) != "" {
		main()
		return
	}
	m.Run()
}

func TestAnActivityInAnotherProcessIsRunAndUndone(t *testing.T) {
	example := exec.CommandContext(t.Context(), os.Args[0])
	example.Env = append(os.Environ(), runMain+"=1")
	out, err := example.CombinedOutput()
	require.NoError(t, err, "%s", out)

	const story = `The node is process %d.
  billing (process %d): charged 4200 cents
  billing (process %d): refunded 4200 cents
record.get failed (missing_record), and the order was rolled back.
`
	var node, billing int
	_, err = fmt.Sscanf(string(out), story, &node, &billing, new(int))
	require.NoError(t, err, "%s", out)
	require.Equal(t, fmt.Sprintf(story, example.Process.Pid, billing, billing), string(out))
	require.NotEqual(t, node, billing)
}
