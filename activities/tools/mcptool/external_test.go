//go:build external

package mcptool_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

// example loads a shipped file, with its pinned server installed where npx finds it, and returns one of its tools.
func example(t *testing.T, name, tool string) (*toolsfile.File, *tools.Tool) {
	dir := t.TempDir()
	for _, file := range []string{name, "package.json"} {
		text, err := os.ReadFile("../../../examples/mcp/" + file)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), text, 0o600))
	}
	install := exec.Command("npm", "install", "--omit=dev", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline")
	install.Dir = dir
	output, err := install.CombinedOutput()
	require.NoError(t, err, string(output))
	file, err := toolsfile.Load(t.Context(), filepath.Join(dir, name), toolsfile.Deps{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	return file, file.Tools[slices.IndexFunc(file.Tools, func(found *tools.Tool) bool { return found.Name == tool })]
}

func TestAnEntityWhoseNameIsTakenIsNotCalledRestored(t *testing.T) {
	path := filepath.Join(t.TempDir(), "memory.jsonl")
	t.Setenv("MEMORY_FILE_PATH", path)
	_, tool := example(t, "memory.yaml", "memory.delete_entities")
	assert.NotNil(t, tool.Schema.Check([]byte(`{"entityNames":["Ann","Bob"]}`)))

	call := tooltest.Undo(`{"entityNames":["Ann"]}`, nil)
	call.Before = []byte(`{"entities":[{"name":"Ann","entityType":"person","observations":["tea"]}],"relations":[]}`)
	for graph, want := range map[string]tools.Outcome{
		"": tools.OK,
		`{"type":"entity","name":"Ann","entityType":"robot","observations":[]}`: tools.Refused,
	} {
		require.NoError(t, os.WriteFile(path, []byte(graph), 0o600))
		assert.Equal(t, want, tooltest.Try(tool.Undo, call).Outcome, graph)
	}
}

func TestTheAdviceForANewFileCanBeFollowed(t *testing.T) {
	t.Setenv("FILES_ROOT", t.TempDir())
	file, tool := example(t, "filesystem.yaml", "files.write_file")
	explainer, err := hints.NewExplainer(file.Hints...)
	require.NoError(t, err)
	for _, path := range []string{"new.txt", "folder/new.txt"} {
		call := tooltest.Call(`{"path":"` + path + `","content":"a"}`)
		call.Phase = tools.PhaseBefore
		result := tooltest.Try(tool.Before, call)
		hint := explainer.Explain(result.Error)
		assert.Equal(t, hints.FileNotFound, hint.Category, result.Error)
		assert.Contains(t, hint.Text, "These tools make no new file", result.Error)
	}
}
