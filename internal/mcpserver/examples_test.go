//go:build external

package mcpserver_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/nodetest"
)

func TestExamples(t *testing.T) {
	examples := filepath.Join(nodetest.Root(), "examples", "mcp")
	run := func(t *testing.T, program string, args ...string) string {
		cmd := exec.Command(program, args...)
		cmd.Dir = examples
		printed, err := cmd.CombinedOutput()
		require.NoError(t, err, string(printed))
		return string(printed)
	}
	run(t, "npm", "ci", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline")
	run(t, "npm", "run", "check")
	run(t, "npm", "run", "build")

	t.Run("the TypeScript client over stdio", func(t *testing.T) {
		printed := run(t, "node", append([]string{"build/story.js", nodetest.Binary(t), "mcp"}, newSite(t).flags...)...)
		assert.Contains(t, printed, foreignKeyHint)
	})
	t.Run("the TypeScript client over HTTP", func(t *testing.T) {
		assert.Contains(t, run(t, "node", "build/story.js", "http://"+nodetest.Start(t).Address+"/mcp"), foreignKeyHint)
	})

	// failAfter runs steps through a node with an example's tools, and then one that aborts the transaction.
	failAfter := func(t *testing.T, example, variable string, changed func(), steps ...string) {
		node := nodetest.New(t, "--tools-file", filepath.Join(examples, example), "--max-local-depth", "0", "--max-global-resets", "0")
		node.Env = []string{variable}
		node.Restart()
		tx := httpHost(t, node.Address).initialize().begin()
		for _, fields := range steps {
			tx.must("run_step", fields)
		}
		changed()
		failed := tx.do("run_step", `"on_failure":"rewind",`+step("fs.edit", `{"path":"absent","old":"a","new":"b"}`))
		assert.JSONEq(t, `["ABORT",[]]`, failed.Get("[strategy,compensation_errors]").Raw, failed.text)
		node.Stop()
	}
	read := func(t *testing.T, path ...string) string {
		text, err := os.ReadFile(filepath.Join(path...))
		require.NoError(t, err)
		return string(text)
	}

	t.Run("the memory server is left as it was", func(t *testing.T) {
		const before = `{"type":"entity","name":"Acme","entityType":"firm","observations":["old"]}`
		path := filepath.Join(t.TempDir(), "memory.jsonl")
		require.NoError(t, os.WriteFile(path, []byte(before), 0o600))
		failAfter(t, "memory.yaml", "MEMORY_FILE_PATH="+path, func() { require.Contains(t, read(t, path), "supplies") },
			step("memory.create_entities", `{"entities":[{"name":"Acme","entityType":"shop","observations":[]},{"name":"Mill","entityType":"firm","observations":[]}]}`),
			step("memory.add_observations", `{"entityName":"Acme","observations":["old","new"]}`),
			step("memory.delete_observations", `{"entityName":"Acme","observations":["old"]}`),
			step("memory.create_relations", `{"relations":[{"from":"${steps.1.entities.0.name}","to":"Acme","relationType":"supplies"}]}`),
		)
		assert.JSONEq(t, before, read(t, path))
	})

	t.Run("the filesystem server is left as it was", func(t *testing.T) {
		root, before := t.TempDir(), map[string]string{"plan.json": `{"n": 9007199254740993}`, "notes.txt": "one\r\ntwo\r\n"}
		for name, text := range before {
			require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
		}
		failAfter(t, "filesystem.yaml", "FILES_ROOT="+root, func() { require.Equal(t, "new", read(t, root, "moved.json")) },
			step("files.write_file", `{"path":"plan.json","content":"new"}`),
			step("files.edit_file", `{"path":"notes.txt","edits":[{"oldText":"two","newText":"2"}]}`),
			step("files.move_file", `{"source":"plan.json","destination":"moved.json"}`),
		)
		for name, text := range before {
			assert.Equal(t, text, read(t, root, name))
		}
		assert.NoFileExists(t, filepath.Join(root, "moved.json"))
	})
}
