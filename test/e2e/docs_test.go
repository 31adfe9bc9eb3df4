//go:build external

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestTheExamplesOfTheReferencePagesRun(t *testing.T) {
	w := shared(t)
	prefix := unique()
	ontoThisNode := strings.NewReplacer(
		"127.0.0.1:50051", w.Address,
		"temporal workflow", "temporal workflow --address "+w.TemporalAddress,
		"--task-queue agenttx", "--task-queue "+w.TaskQueue,
		"order-", prefix,
	)
	script := "set -e\n"
	for _, page := range []string{"api.md", "temporal.md"} {
		contents, err := os.ReadFile(filepath.Join(nodetest.Root(), "docs", page))
		require.NoError(t, err)
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(contents, -1) {
			script += ontoThisNode.Replace(string(block[1]))
		}
	}
	run(t, "sh", "-c", script)

	for id, want := range map[string][]string{
		"1": {"1 kv.put COMPLETED"},
		"2": {"1 seat.find COMPLETED"},
		"3": {"1 kv.put COMPLETED", "2 kv.get COMPLETED"},
		"4": {"1 record.insert COMPLETED", "2 effect.stage COMPLETED"},
	} {
		x := &tx{world: w, t: t, id: prefix + id}
		require.Equal(t, "COMMITTED", x.inspect().Status, id)
		require.Equal(t, want, x.story())
	}
}
