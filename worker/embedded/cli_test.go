//go:build external

package embedded

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTemporalCLI(t *testing.T) {
	n := startNode(t, quietOptions(t))
	temporal := func(t require.TestingT, command string) string {
		args := append(strings.Fields(command), "--address", n.Address(), "--disable-config-file", "--disable-config-env")
		output, err := exec.Command("temporal", args...).CombinedOutput()
		require.NoError(t, err, "temporal %s: %s", command, output)
		return strings.Join(strings.Fields(string(output)), " ")
	}
	for _, step := range []struct{ command, want string }{
		{"operator cluster health", "SERVING"},
		{"workflow start -w a --type Counter -t test", "RunId"},
		{`workflow signal -w a --name add -i "local"`, "succeeded"},
		{`workflow update execute -w a --name add -i "regular"`, "Result 2"},
		{"workflow query -w a --name count", "QueryResult 2"},
		{"workflow show -w a", "WorkflowExecutionUpdateCompleted"},
		{"workflow describe -w a -o json", `"defaultWorkflowTaskTimeout": "4s"`},
		{"workflow reset -w a --type FirstWorkflowTask --reason test --reapply-exclude All", "Resetting"},
		{`workflow update execute -w a --name add -i "local"`, "Result 1"},
		{"workflow cancel -w a", "Canceled"},
		{"workflow start -w b --type Counter -t test", "RunId"},
		{"workflow terminate -w b", "terminated"},
		{`workflow signal-with-start -w c --type Counter -t test --signal-name add`, "RunId"},
		{"workflow describe -w c -o json", `"defaultWorkflowTaskTimeout": "4s"`},
		{`workflow execute-update-with-start -w d --type Counter -t test --id-conflict-policy Fail --update-name add --update-input "last"`, "Result 1"},
		{"workflow describe -w d -o json", `"defaultWorkflowTaskTimeout": "4s"`},
		{"workflow start -w e --type Counter -t test --task-timeout 7s", "RunId"},
		{"workflow describe -w e -o json", `"defaultWorkflowTaskTimeout": "7s"`},
		{"task-queue describe -t test", "Pollers"},
	} {
		assert.Contains(t, temporal(t, step.command), step.want)
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		list := temporal(t, "workflow list")
		assert.Contains(t, list, "Canceled a")
		assert.Contains(t, list, "Terminated b")
	}, 30*time.Second, 100*time.Millisecond)
}
