package main

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestComparisonsPairEachRepeatWithTheFasterPeer(t *testing.T) {
	took := func(ms time.Duration) measurement { return measurement{median: ms * time.Millisecond} }
	r := results{
		{"agenttx", single, 1}:     {0: took(4), 1: took(8), 2: took(5)},
		{"floor", single, 1}:       {0: took(4), 1: took(4), 2: took(3)},
		{"dbos", single, 1}:        {0: took(9), 1: took(9), 2: took(9)},
		{"restate", single, 1}:     {0: took(6), 1: took(10), 2: took(5)},
		{"agenttx", batch, 16}:     {0: {perSecond: 9000}},
		{"dbos", backToBack, 16}:   {0: {perSecond: 1000}},
		{"agenttx", backToBack, 1}: {0: {perSecond: 100}},
	}
	require.Equal(t, []string{
		"| one step at a time, 1 agent | the faster peer | 1.25 (1.00–1.50) |",
		"",
	}, strings.Split(r.comparisons(), "\n")[2:], "one whose sides were not all measured is left out")
}

func TestAFailedStepEndsTheMeasurement(t *testing.T) {
	broken := errors.New("broken")
	_, err := measure(t.Context(), func(context.Context, *agent) error { return broken }, single, 16, time.Hour)
	require.ErrorIs(t, err, broken)
}

// The floor is only a floor on the libraries that the node is built with.
func TestTheFloorHasTheNodesVersions(t *testing.T) {
	versions := func(dir string) string {
		list := exec.Command("go", "list", "-C", dir, "-deps", "-f",
			`{{with .Module}}{{if ne .Path "github.com/agenttx-go/agenttx"}}{{.Path}} {{(or .Replace .).Version}}{{end}}{{end}}`,
			"github.com/agenttx-go/agenttx/worker/embedded")
		output, err := list.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	require.Equal(t, versions("../.."), versions("."))
}
