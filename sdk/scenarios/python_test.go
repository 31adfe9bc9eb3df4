//go:build external

package scenarios

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

func init() {
	for name, mode := range map[string]string{"python": "sync", "python-async": "async"} {
		actors[name] = func(t *testing.T) []string {
			sdk := source(t, "sdk/python")
			return []string{"env", "PYTHONPATH=" + filepath.Join(sdk, "src"), "python", filepath.Join(sdk, "tests", "actor.py"), mode}
		}
	}
}

func TestPython(t *testing.T) {
	t.Parallel()
	env := append(testBench(t), "AGENTTX_BIN="+nodetest.Binary(t))
	shell{source(t, "sdk/python"), env}.run(t, "python", "-m", "pytest", "-q", "-p", "no:cacheprovider")
}

func TestPythonOldestPydantic(t *testing.T) {
	t.Parallel()
	sdk := shell{dir: source(t, "sdk/python")}
	prefix := sdk.run(t, "python", "-c", "import sys; print(sys.prefix, end='')")
	sdk.env = append(testBench(t), "PYTHONPATH="+prefix+"-oldest/lib/python3.12/site-packages")
	require.Regexp(t, `^2\.11\.`, sdk.run(t, "python", "-c", "import pydantic; print(pydantic.VERSION)"))
	sdk.run(t, "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/test_tool.py", "tests/test_annotations.py", "tests/test_results.py")
}

func TestPythonWheel(t *testing.T) {
	t.Parallel()
	sdk, outside := source(t, "sdk/python"), shell{dir: t.TempDir()}
	site := filepath.Join(outside.dir, "site")
	outside.run(t, "python", "-m", "pip", "wheel", "--no-index", "--no-deps", "--no-build-isolation", sdk)
	outside.run(t, "python", "-m", "pip", "install", "--no-index", "--no-deps", "--find-links", ".", "--target", site, "agenttx")
	require.FileExists(t, filepath.Join(site, "agenttx", "py.typed"))
	runSnippets(t, sdk, "python", func(t *testing.T, code string, env []string) string {
		return shell{t.TempDir(), append(env, "PYTHONPATH="+site)}.run(t, "python", "-c", code)
	})
}

func TestPythonLoopExample(t *testing.T) {
	t.Parallel()
	runExample(t, "examples/python-loop", nil, []string{"python", "agent.py"}, []string{"FAILED", "COMMITTED"})
}

func TestPythonLangGraphExample(t *testing.T) {
	t.Parallel()
	env := []string{"PYTHONPATH=" + filepath.Join(source(t, "sdk/python"), "src")}
	runExample(t, "examples/python-langgraph", env, []string{"python", "agent.py"}, []string{"COMMITTED"})
}

func TestPythonServiceExample(t *testing.T) {
	t.Parallel()
	env := []string{"PYTHONPATH=" + filepath.Join(source(t, "sdk/python"), "src")}
	runExample(t, "examples/python-service", env, []string{"python", "story.py"}, []string{"COMMITTED"})
}
