//go:build external

package scenarios

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

func init() {
	actors["typescript"] = func(t *testing.T) []string {
		return []string{"node", filepath.Join(source(t, "sdk/typescript"), "test", "actor.ts")}
	}
}

func TestTypeScript(t *testing.T) {
	t.Parallel()
	sdk := source(t, "sdk/typescript")
	files, err := filepath.Glob(filepath.Join(sdk, "test", "*.test.ts"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	env := append(testBench(t), "AGENTTX_BIN="+nodetest.Binary(t))
	shell{sdk, env}.run(t, "node", append([]string{"--test", "--test-reporter=spec"}, files...)...)
}

func TestTypeScriptArchive(t *testing.T) {
	t.Parallel()
	sdk, outside := source(t, "sdk/typescript"), shell{dir: t.TempDir()}
	outside.run(t, "npm", "pack", sdk)
	archives, err := filepath.Glob(filepath.Join(outside.dir, "agenttx-*.tgz"))
	require.NoError(t, err)
	require.Len(t, archives, 1)

	t.Run("snippets", func(t *testing.T) {
		t.Parallel()
		// The other packages are linked, so that no registry is needed.
		install := []string{"install", "--offline", "--ignore-scripts", "--no-audit", archives[0]}
		for _, name := range []string{"@standard-schema/spec", "@types/node", "zod"} {
			install = append(install, filepath.Join(sdk, "node_modules", name))
		}
		require.NoError(t, os.WriteFile(filepath.Join(outside.dir, "package.json"), []byte(`{"type": "module"}`), 0o600))
		outside.run(t, "npm", install...)
		runSnippets(t, sdk, "ts", func(t *testing.T, code string, env []string) string {
			require.NoError(t, os.WriteFile(filepath.Join(outside.dir, "snippet.ts"), []byte(code), 0o600))
			outside.run(t, filepath.Join(sdk, "node_modules", ".bin", "tsc"), "--noEmit", "--skipLibCheck", "--module", "nodenext", "--types", "node", "snippet.ts")
			return shell{outside.dir, env}.run(t, "node", "snippet.ts")
		})
	})
	// The example imports the dist that packing has built.
	t.Run("ai-sdk-example", func(t *testing.T) {
		t.Parallel()
		runExample(t, "examples/typescript-ai-sdk", nil, []string{"npm", "start", "--silent"}, []string{"COMMITTED"})
	})
}

func TestTypeScriptLoopExample(t *testing.T) {
	t.Parallel()
	runExample(t, "examples/typescript-loop", nil, []string{"npm", "start", "--silent"}, []string{"FAILED", "COMMITTED"})
}
