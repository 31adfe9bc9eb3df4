//go:build unix

package scripts

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func command(t *testing.T, node *nodetest.Node, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), nodetest.Binary(t), append(args, "--listen-addr", node.Address)...)
}

func TestAStoppedRunResumesAndRepeatsNoStep(t *testing.T) {
	for signal, code := range map[os.Signal]int{os.Interrupt: 130, os.Kill: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			var mu sync.Mutex
			var paid []string
			reached, goOn := make(chan struct{}), make(chan struct{})
			service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				if paid = append(paid, r.URL.Path); len(paid) == 1 {
					close(reached)
					<-goOn
				}
			}))
			defer service.Close()
			node := nodetest.Start(t, "--tools-file", save(t, `tools: [{name: pay, irreversible: true, do: {http: {url: "`+service.URL+`/${args.n}"}}}]`))
			text, want := "commit: true\nsteps:\n", []string{}
			for n := range 20 {
				text, want = text+fmt.Sprintf("- {tool_name: pay, arguments: {n: %d}}\n", n), append(want, fmt.Sprint("/", n))
			}
			plan := save(t, text)

			first := command(t, node, "run", plan, "--id", "job")
			require.NoError(t, first.Start())
			<-reached
			require.NoError(t, first.Process.Signal(signal))
			close(goOn)
			require.Error(t, first.Wait())
			require.Equal(t, code, first.ProcessState.ExitCode())

			out, err := command(t, node, "run", plan, "--id", "job").CombinedOutput()
			require.NoError(t, err, "%s", out)
			require.Contains(t, string(out), "Resuming")
			require.Contains(t, string(out), "job is COMMITTED, with 20 steps")
			require.Equal(t, want, paid)
		})
	}
}

func TestALongPlanIsSplitAndItsStoryFolded(t *testing.T) {
	steps, large := nodetest.Scale(100_000)+1500, strings.Repeat("x", 1_000_000)
	var text strings.Builder
	text.WriteString("steps:\n")
	for n := range steps {
		value := "small"
		if n >= 500 && n < 520 {
			value = large
		}
		fmt.Fprintf(&text, "- {tool_name: kv.put, arguments: {key: k%d, value: %s}}\n", n, value)
	}
	node := nodetest.Start(t)
	out, err := command(t, node, "run", save(t, text.String()), "--id", "long", "--json").Output()
	require.NoError(t, err)
	var result struct {
		Next int `json:"next_step_id"`
	}
	require.NoError(t, json.Unmarshal(out, &result))
	require.Equal(t, steps+1, result.Next)

	out, err = command(t, node, "inspect", "long").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), fmt.Sprintf("… steps 4 to %d  completed", steps-3))
	require.Less(t, len(out), 4000)
}
