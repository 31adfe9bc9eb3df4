package builtin

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may choose another
	os.Exit(m.Run())
}

// memory is a tools.Data that logs what a step does.
type memory struct {
	values map[string][]byte
	log    []string
}

func (m *memory) note(words ...string) { m.log = append(m.log, strings.Join(words, " ")) }

func (m *memory) Get(key string) ([]byte, bool) {
	m.note("get", key)
	value, found := m.values[key]
	return value, found
}

func (m *memory) Scan(prefix, after string, visit func(string, []byte) bool) {
	m.note("scan", prefix)
	for _, key := range slices.Sorted(maps.Keys(m.values)) {
		if strings.HasPrefix(key, prefix) && key > after && !visit(key, m.values[key]) {
			return
		}
	}
}

func (m *memory) Put(key string, value []byte) { m.note("put", key); m.values[key] = value }
func (m *memory) Delete(key string)            { m.note("delete", key); delete(m.values, key) }
func (m *memory) Add(string, string) bool      { return false }
func (m *memory) WroteFile(path string)        { m.note("wrote", path) }
func (m *memory) ReadFile(path string)         { m.note("read", path) }

func (m *memory) SawFile(string, string) {}
func (m *memory) Stage(channel, key string, payload json.RawMessage) {
	m.note("stage", channel, key, string(payload))
}

// testingT is what *testing.T and *rapid.T share.
type testingT interface {
	require.TestingT
	Cleanup(func())
	Context() context.Context
}

// node calls the tools as the real node does, on a real folder.
type node struct {
	t     testingT
	root  string
	set   *Set
	data  *memory
	steps uint32
}

func newNode(t testingT, parent string) *node {
	root := filepath.Join(parent, "sandbox")
	set, err := Open(root)
	require.NoError(t, err)
	return &node{t: t, root: root, set: set, data: &memory{values: map[string][]byte{}}}
}

type step struct {
	*node
	tool *tools.Tool
	call tools.Call
}

// step prepares a call. Each %s in args takes one of texts as a JSON string.
func (n *node) step(tool, args string, texts ...string) *step {
	for _, text := range texts {
		args = strings.Replace(args, "%s", jsonval.Quote(text), 1)
	}
	n.steps++
	call := tools.Call{Tool: tool, Step: n.steps, Key: fmt.Sprint("key-", n.steps), Args: []byte(args)}
	return &step{n, n.set.Tools()[slices.Index(toolNames, tool)], call}
}

var toolNames = Names()

func (s *step) before() tools.Result {
	if hint := s.tool.Schema.Check(s.call.Args); hint != nil {
		return tools.Refuse(*hint)
	}
	if s.tool.Before == nil {
		return tools.Done(nil)
	}
	result := s.tool.Before.Run(s.t.Context(), s.call)
	s.call.Before = result.Output
	return result
}

func (s *step) do() tools.Result {
	call, kept := s.call, maps.Clone(s.data.values)
	call.Data, s.data.log = s.data, nil
	result := s.tool.Do.Run(s.t.Context(), call)
	if result.Outcome == tools.OK {
		require.True(s.t, json.Valid(result.Output), "%s", result.Output)
	} else {
		s.data.values = kept
	}
	return result
}

func (s *step) run() tools.Result {
	if result := s.before(); result.Outcome != tools.OK {
		return result
	}
	return s.do()
}

func (s *step) undo() tools.Result { return s.tool.Undo.Run(s.t.Context(), s.call) }

func (n *node) ok(result tools.Result) *jsonval.Value {
	require.Equal(n.t, tools.OK, result.Outcome, result.Error)
	return jsonval.Parse(result.Output)
}

// refused checks a refusal's category and key, and a part of its text.
func (n *node) refused(result tools.Result, categoryAndKey, text string) {
	require.Equal(n.t, tools.Refused, result.Outcome, "%s%s", result.Output, result.Error)
	require.Equal(n.t, categoryAndKey, fmt.Sprint(result.Hint.Category, " ", result.Hint.Key), result.Error)
	require.Contains(n.t, result.Error, text)
	require.NotContains(n.t, result.Error, n.root)
}

func (n *node) path(name string) string { return filepath.Join(n.root, name) }

// plant writes a file from outside.
func (n *node) plant(name, contents string, mode fs.FileMode) {
	require.NoError(n.t, os.MkdirAll(filepath.Dir(n.path(name)), 0o755))
	require.NoError(n.t, os.WriteFile(n.path(name), []byte(contents), mode))
	require.NoError(n.t, os.Chmod(n.path(name), mode))
}

// tree is the mode and contents of everything in the sandbox and beside it.
func (n *node) tree() map[string]string {
	tree := map[string]string{}
	require.NoError(n.t, filepath.Walk(filepath.Dir(n.root), func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var contents []byte
		if info.Mode().IsRegular() {
			contents, err = os.ReadFile(name)
		}
		tree[strings.TrimPrefix(name, n.root+string(filepath.Separator))] = fmt.Sprint(info.Mode(), " ", string(contents))
		return err
	}))
	return tree
}
