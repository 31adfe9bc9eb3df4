//go:build external

package toolsfile_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

// story runs steps against an example's real server, as a node would.
type story struct {
	t     *testing.T
	file  *toolsfile.File
	undos []func() tools.Result
}

// begin installs the pinned servers beside a copy of the example, where npx finds them.
func begin(t *testing.T, example string) *story {
	path := tooltest.Write(t, read(t, "../../examples/mcp/"+example))
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "package.json"), []byte(read(t, "../../examples/mcp/package.json")), 0o600))
	install := exec.Command("npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline")
	install.Dir = filepath.Dir(path)
	output, err := install.CombinedOutput()
	require.NoError(t, err, string(output))

	toolsfile.SetServerWait(t, time.Minute)
	file, err := toolsfile.Load(t.Context(), path, toolsfile.Deps{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	for _, tool := range file.Tools {
		require.True(t, tool.Schema != nil && tool.Description != "", tool.Name)
	}
	return &story{t: t, file: file}
}

func (s *story) try(name, args string) tools.Result {
	tool := s.file.Tools[slices.IndexFunc(s.file.Tools, func(tool *tools.Tool) bool { return tool.Name == name })]
	call := tooltest.Call(args)
	require.Nil(s.t, tool.Schema.Check(call.Args))
	if tool.Before != nil {
		call.Phase = tools.PhaseBefore
		before := tooltest.Try(tool.Before, call)
		if before.Outcome != tools.OK {
			return before
		}
		call.Phase, call.Before = tools.PhaseDo, before.Output
	}
	result := tooltest.Try(tool.Do, call)
	if result.Outcome == tools.OK && tool.Undo != nil {
		call.Phase, call.Result = tools.PhaseUndo, result.Output
		s.undos = append(s.undos, func() tools.Result { return tooltest.Try(tool.Undo, call) })
	}
	return result
}

func (s *story) do(name, args string) {
	result := s.try(name, args)
	require.Equal(s.t, tools.OK, result.Outcome, "%s: %s", name, result.Error)
}

func (s *story) refused(name, args string, category hints.Category) {
	result := s.try(name, args)
	require.Equal(s.t, tools.Refused, result.Outcome, "%s %s", name, args)
	explainer, err := hints.NewExplainer(s.file.Hints...)
	require.NoError(s.t, err)
	assert.Equal(s.t, category, explainer.Explain(result.Error).Category, result.Error)
}

// rollBack runs each undo twice, since a node may. The second must do no harm.
func (s *story) rollBack() {
	for _, undo := range slices.Backward(s.undos) {
		result := undo()
		require.Equal(s.t, tools.OK, result.Outcome, result.Error)
		undo()
	}
}

func TestTheMemoryExampleLeavesTheGraphAsItWas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "memory.jsonl")
	t.Setenv("MEMORY_FILE_PATH", path)
	require.NoError(t, os.WriteFile(path, []byte(`{"type":"entity","name":"Ann","entityType":"person","observations":["tea","chess"]}
{"type":"entity","name":"Acme","entityType":"firm","observations":["old"]}
{"type":"relation","from":"Ann","to":"Acme","relationType":"works at"}`), 0o600))
	facts := func() (all []string) {
		for line := range strings.Lines(read(t, path)) {
			item := jsonval.Parse(line)
			all = append(all, item.Get("name").Text()+item.Get("entityType").Text()+item.Get("from").Text()+item.Get("relationType").Text()+item.Get("to").Text())
			for _, observation := range item.Get("observations").Members() {
				all = append(all, item.Get("name").Text()+": "+observation.Text())
			}
		}
		return all
	}
	before := facts()

	s := begin(t, "memory.yaml")
	s.do("memory.create_entities", `{"entities":[{"name":"Ann","entityType":"robot","observations":[]},{"name":"Bob","entityType":"person","observations":[]}]}`)
	s.do("memory.create_entities", `{"entities":[{"name":"Acme","entityType":"firm","observations":[]}]}`)
	s.do("memory.create_relations", `{"relations":[{"from":"Ann","to":"Acme","relationType":"works at"},{"from":"Ann","to":"Bob","relationType":"knows"}]}`)
	s.do("memory.add_observations", `{"entityName":"Ann","observations":["tea","golf"]}`)
	s.do("memory.delete_observations", `{"entityName":"Ann","observations":["chess","never there"]}`)
	s.refused("memory.delete_observations", `{"entityName":"Nobody","observations":["x"]}`, hints.MissingRecord)
	s.refused("memory.delete_entities", `{"entityNames":["Acme"]}`, hints.ForeignKeyViolation)
	s.do("memory.delete_relation", `{"from":"Ann","to":"Acme","relationType":"never there"}`)
	s.do("memory.delete_relation", `{"from":"Ann","to":"Acme","relationType":"works at"}`)
	s.do("memory.delete_entities", `{"entityNames":["Acme"]}`)
	require.NotContains(t, facts(), "Acme: old")
	s.rollBack()
	assert.ElementsMatch(t, before, facts())
}

func TestTheFilesystemExampleLeavesTheFilesAsTheyWere(t *testing.T) {
	root := t.TempDir()
	t.Setenv("FILES_ROOT", root)
	before := map[string]string{
		"a.json":    "{\"content\": 9007199254740993,\n  \"text\": 1.0}\n",
		"crlf.txt":  "\uFEFFone\r\ntwo\r\n",
		"paths.txt": "see " + root + "/a.json, [env:FILES_ROOT] and ${key}",
		"empty.txt": "",
		"latin.txt": "caf\xe9",
	}
	for name, text := range before {
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	files := func() map[string]string {
		names, err := fs.Glob(os.DirFS(root), "*")
		require.NoError(t, err)
		all := map[string]string{}
		for _, name := range names {
			text, err := os.ReadFile(filepath.Join(root, name))
			require.NoError(t, err)
			all[name] = string(text)
		}
		return all
	}

	s := begin(t, "filesystem.yaml")
	for _, name := range []string{"a.json", "paths.txt", "empty.txt", "a.json"} {
		s.do("files.write_file", `{"path":"`+name+`","content":"new"}`)
	}
	s.do("files.edit_file", `{"path":"a.json","edits":[{"oldText":"new","newText":"2"}]}`)
	s.refused("files.edit_file", `{"path":"crlf.txt","edits":[{"oldText":"two","newText":"2"}]}`, hints.InvalidValue)
	s.do("files.move_file", `{"source":"crlf.txt","destination":"moved.txt"}`)
	s.do("files.write_file", `{"path":"moved.txt","content":"new"}`)
	s.refused("files.write_file", `{"path":"absent.txt","content":"new"}`, hints.FileNotFound)
	s.refused("files.write_file", `{"path":"latin.txt","content":"new"}`, hints.InvalidValue)
	assert.Equal(t, tools.Refused, s.try("files.move_file", `{"source":"a.json","destination":"latin.txt"}`).Outcome)
	require.Equal(t, "new", files()["moved.txt"])
	s.rollBack()
	assert.Equal(t, before, files())
}
