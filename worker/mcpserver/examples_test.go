//go:build external

package mcpserver_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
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

	t.Run("the TypeScript client over stdio", func(t *testing.T) {
		printed := run(t, "node", append([]string{"story.ts", nodetest.Binary(t), "mcp"}, newSite(t).flags...)...)
		assert.Contains(t, printed, foreignKeyHint)
	})
	t.Run("the TypeScript client over HTTP", func(t *testing.T) {
		assert.Contains(t, run(t, "node", "story.ts", "http://"+nodetest.Start(t).Address+"/mcp"), foreignKeyHint)
	})

	// rollBack runs steps on a node, then meanwhile, then a step that aborts the transaction. It returns the residue.
	rollBack := func(t *testing.T, node *nodetest.Node, meanwhile func(), steps ...string) string {
		tx := httpHost(t, node.Address).initialize().begin()
		for _, fields := range steps {
			done := tx.must("run_step", fields)
			require.Equal(t, "SUCCESS", done.Get("status").String(), done.text)
		}
		meanwhile()
		failed := tx.do("run_step", `"on_failure":"rewind",`+step("fs.edit", `{"path":"absent","old":"a","new":"b"}`))
		require.Equal(t, "ABORT", failed.Get("strategy").String(), failed.text)
		return failed.Get("compensation_errors").Raw
	}
	start := func(t *testing.T, example, variable string) *nodetest.Node {
		node := nodetest.New(t, "--tools-file", filepath.Join(examples, example), "--max-local-depth", "0", "--max-global-resets", "0")
		node.Env = []string{variable}
		node.Restart()
		return node
	}
	read := func(t *testing.T, path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}
	write := func(t *testing.T, path, text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o600)) }
	const clean, changed = "[]", "someone else has changed it"

	t.Run("the memory server", func(t *testing.T) {
		const acme = `{"type":"entity","name":"Acme","entityType":"firm","observations":["old"]}`
		path := filepath.Join(t.TempDir(), "memory.jsonl")
		write(t, path, acme)
		node := start(t, "memory.yaml", "MEMORY_FILE_PATH="+path)
		edit := func(from, to string) func() {
			return func() {
				require.Contains(t, read(t, path), from)
				write(t, path, strings.Replace(read(t, path), from, to, 1))
			}
		}
		relate := func(to string) func() {
			return func() {
				write(t, path, read(t, path)+"\n"+`{"type":"relation","from":"Acme","to":"`+to+`","relationType":"likes"}`)
			}
		}
		create := func(name string) string {
			return step("memory.create_entities", `{"entities":[{"name":"`+name+`","entityType":"firm","observations":["new"]}]}`)
		}

		assert.Equal(t, clean, rollBack(t, node, func() { require.Contains(t, read(t, path), "supplies") },
			step("memory.create_entities", `{"entities":[{"name":"Acme","entityType":"shop","observations":[]},{"name":"Mill","entityType":"firm","observations":["a","b"]},{"name":"Inn","entityType":"firm","observations":[]}]}`),
			step("memory.add_observations", `{"entityName":"Acme","observations":["old","new"]}`),
			step("memory.delete_observations", `{"entityName":"Acme","observations":["old","never there"]}`),
			step("memory.delete_observations", `{"entityName":"Mill","observations":["a"]}`),
			step("memory.delete_entities", `{"entityNames":["Mill"]}`),
			step("memory.create_relations", `{"relations":[{"from":"Inn","to":"Acme","relationType":"owns"},{"from":"Inn","to":"Acme","relationType":"supplies"}]}`),
			step("memory.delete_relation", `{"from":"Inn","to":"Acme","relationType":"owns"}`),
		))
		assert.JSONEq(t, acme, read(t, path))

		assert.Equal(t, clean, rollBack(t, node, edit(`["ours"]`, `["ours","theirs"]`),
			step("memory.add_observations", `{"entityName":"Acme","observations":["ours"]}`),
			step("memory.delete_observations", `{"entityName":"Acme","observations":["old"]}`)))
		assert.Contains(t, read(t, path), `["theirs","old"]`)

		assert.Contains(t, rollBack(t, node, edit(`["new"]`, `["new","mine"]`), create("Mill")), changed)
		assert.Contains(t, read(t, path), `["new","mine"]`)
		assert.Contains(t, rollBack(t, node, relate("Inn"), create("Inn")), changed)
		assert.Equal(t, clean, rollBack(t, node, relate("Mill"), step("memory.delete_relation", `{"from":"Acme","to":"Inn","relationType":"likes"}`)))
		assert.Equal(t, 2, strings.Count(read(t, path), "likes"))
	})

	t.Run("the filesystem server", func(t *testing.T) {
		root := t.TempDir()
		at := func(name string) string { return filepath.Join(root, name) }
		before := map[string]string{
			"plan.json": `{"n": 9007199254740993}`, "crlf.txt": "\uFEFFone\r\ntwo\r\n", "bom.txt": "\uFEFFone\ntwo", "nul.bin": "\x00\x01", "latin.txt": "caf\xe9",
		}
		for name, text := range before {
			write(t, at(name), text)
		}
		node := start(t, "filesystem.yaml", "FILES_ROOT="+root)
		overwrite := func(name string) string { return step("files.write_file", `{"path":"`+name+`","content":"new"}`) }
		move := func(from, to string) string {
			return step("files.move_file", `{"source":"`+from+`","destination":"`+to+`"}`)
		}

		assert.Equal(t, clean, rollBack(t, node, func() { require.Equal(t, "\uFEFFone\n$& $1", read(t, at("bom.txt"))) },
			overwrite("plan.json"), overwrite("plan.json"), overwrite("crlf.txt"), overwrite("nul.bin"),
			step("files.edit_file", `{"path":"bom.txt","edits":[{"oldText":"two","newText":"$& $1"}]}`),
			step("files.edit_file", `{"path":"plan.json","edits":[{"oldText":"new","newText":"newer"}]}`),
			move("plan.json", "moved.json"), overwrite("moved.json"), move("latin.txt", "plan.json"),
		))
		for name, text := range before {
			assert.Equal(t, text, read(t, at(name)))
		}
		assert.NoFileExists(t, at("moved.json"))

		assert.Contains(t, rollBack(t, node, func() { write(t, at("crlf.txt"), "new, and mine") }, overwrite("crlf.txt"), overwrite("crlf.txt")), changed)
		assert.Equal(t, "new, and mine", read(t, at("crlf.txt")))

		assert.Contains(t, rollBack(t, node, func() { write(t, at("bom.txt"), "mine") }, move("bom.txt", "away.txt")), "undo failed")
		assert.Equal(t, "mine", read(t, at("bom.txt")))
		assert.Equal(t, before["bom.txt"], read(t, at("away.txt")))
	})
}
