package folder

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

type memory struct {
	mu     sync.Mutex
	values map[string][]byte
}

func (m *memory) Get(key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[key], nil
}

func (m *memory) Has(key string) (bool, error) {
	value, err := m.Get(key)
	return value != nil, err
}

func (m *memory) Put(values map[string][]byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.Copy(m.values, values)
	maps.DeleteFunc(m.values, func(_ string, value []byte) bool { return value == nil })
	return nil
}

func (m *memory) Each(prefix string, visit func(string, func() []byte)) error {
	for _, key := range slices.Sorted(maps.Keys(m.values)) {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			visit(rest, func() []byte { return m.values[key] })
		}
	}
	return nil
}

// scene is a folder, and the steps of one transaction in it.
type scene struct {
	*Keeper
	t     *testing.T
	root  string
	steps []*Changes
}

func newScene(t *testing.T, files ...string) *scene {
	keeper, err := Open(&memory{values: map[string][]byte{}})
	require.NoError(t, err)
	s := &scene{Keeper: keeper, t: t, root: t.TempDir()}
	s.write(files...)
	return s
}

func (s *scene) path(name string) string { return filepath.Join(s.root, name) }

// write takes names and contents in turn.
func (s *scene) write(files ...string) {
	for pair := range slices.Chunk(files, 2) {
		require.NoError(s.t, os.MkdirAll(filepath.Dir(s.path(pair[0])), 0o755))
		require.NoError(s.t, os.WriteFile(s.path(pair[0]), []byte(pair[1]), 0o644))
	}
}

func (s *scene) remove(names ...string) {
	for _, name := range names {
		require.NoError(s.t, os.RemoveAll(s.path(name)))
	}
}

func (s *scene) read(name string) string {
	text, err := os.ReadFile(s.path(name))
	if err != nil {
		return "(none)"
	}
	return string(text)
}

// begin captures the given paths, or with none the whole folder.
func (s *scene) begin(id string, paths ...string) {
	require.NoError(s.t, s.Begin(s.t.Context(), "ours", s.root, id, Scope{All: paths == nil, Paths: paths}))
}

func (s *scene) end(id string, unfinished bool) {
	name, err := s.End(s.t.Context(), "ours", s.root, id, id, unfinished)
	require.NoError(s.t, err)
	changes, err := s.Changes(name)
	require.NoError(s.t, err)
	s.steps = append(s.steps, changes)
}

// undo leaves what clashes, and says why by path.
func (s *scene) undo(manner Manner) map[string]string {
	root, err := os.OpenRoot(s.root)
	require.NoError(s.t, err)
	defer root.Close()
	left := map[string]string{}
	for _, changes := range slices.Backward(s.steps) {
		clashes, err := s.Undo(On(root, "key"), changes, manner)
		require.NoError(s.t, err)
		for _, clash := range clashes {
			left[clash.Path] = clash.Why
		}
	}
	return left
}

func TestALaterCaptureDoesNotTakeWhatFollowedOneThatNeverEnded(t *testing.T) {
	for _, refused := range [][]string{nil, {"mine", "both"}} {
		s := newScene(t, "mine", "0\n", "both", "0\n", "its", "0\n")
		s.begin("refused", refused...)
		s.write("mine", "my work\n", "both", "my work\n")
		s.begin("next")
		s.write("its", "1\n", "both", "my work\nmore\n")
		s.end("next", false)
		s.end("refused", true)
		require.Len(t, s.undo(Manner{}), 2)
		require.Equal(t, []string{"my work\n", "my work\nmore\n", "0\n"}, []string{s.read("mine"), s.read("both"), s.read("its")})
	}
}

func TestALaterEditDoesNotTakeWhatFollowedACommandThatNeverEnded(t *testing.T) {
	s := newScene(t, "a", "0\n")
	s.begin("refused")
	s.write("a", "my work\n")
	s.begin("edit", "a")
	s.write("a", "my work\nmore\n")
	s.end("edit", false)
	s.end("refused", true)
	require.Contains(t, s.undo(Manner{}), "a")
	require.Contains(t, s.read("a"), "my work")
}

func TestCapturesThatOverlapAndEndAreUndone(t *testing.T) {
	s := newScene(t, "a", "0\n")
	s.begin("long")
	s.write("a", "1\n", "new/b", "1\n")
	s.begin("short")
	s.write("a", "2\n", "new/c", "2\n")
	s.end("short", false)
	s.end("long", false)
	require.Empty(t, s.undo(Manner{}))
	require.Equal(t, "0\n", s.read("a"))
	require.NoDirExists(t, s.path("new"))
}

func TestAnothersEditThatNeverEndsHidesNoChange(t *testing.T) {
	s := newScene(t, "a", "0\n")
	require.NoError(t, s.Begin(t.Context(), "theirs", s.root, "refused", Scope{Paths: []string{"a"}}))
	s.begin("rm")
	s.remove("a")
	s.end("rm", false)
	require.Contains(t, s.undo(Manner{}), "a")
	require.Empty(t, s.undo(Manner{Force: true}))
	require.Equal(t, "0\n", s.read("a"))
}

func TestAnIgnoredFileIsMarkedAmongManyNames(t *testing.T) {
	s := newScene(t, "app/.gitignore", ".env\n", "app/.env", "KEY=hunter2\n")
	names := []string{"app/.gitignore", "app/.env"}
	for i := range 200 {
		names = append(names, fmt.Sprint("app/", i))
	}
	s.begin("undo", names...)
	s.remove("app")
	s.end("undo", false)
	edit, _ := s.steps[0].Find("app/.env")
	require.True(t, edit.Before.Ignored)
}

func TestAnothersEditHidesNoEarlierChangeOfARunningCommand(t *testing.T) {
	s := newScene(t, "a", "0\n")
	s.begin("long")
	s.write("a", "ours\n")
	require.NoError(t, s.Begin(t.Context(), "theirs", s.root, "edit", Scope{Paths: []string{"a"}}))
	s.write("a", "ours\ntheirs\n")
	_, err := s.End(t.Context(), "theirs", s.root, "edit", "edit", false)
	require.NoError(t, err)
	s.end("long", false)
	require.Contains(t, s.undo(Manner{}), "a")
	require.Equal(t, "ours\ntheirs\n", s.read("a"))
}

func TestAnEditInAnIgnoredFolderIsNoLossOfARunningCommand(t *testing.T) {
	s := newScene(t, ".gitignore", "deps/\n", "deps/lib/a", "0\n")
	s.begin("long")
	s.begin("edit", "deps/lib/a")
	s.write("deps/lib/a", "1\n")
	s.end("edit", false)
	s.end("long", false)
	require.Equal(t, &Changes{}, s.steps[1])
}

func TestACommandThatHasAFolderIgnoredIsUndoneInItToo(t *testing.T) {
	s := newScene(t, "src/a", "0\n", "src/b", "0\n")
	s.begin("step")
	s.remove("src/a")
	s.write(".gitignore", "src/\n")
	s.end("step", false)
	s.begin("next")
	require.Equal(t, []string{"src"}, s.LeftOut(s.root, 9))
	s.end("next", false)
	require.Empty(t, s.undo(Manner{}))
	require.Equal(t, "0\n", s.read("src/a"))
}

func TestAFolderThatACommandClosesIsToldOf(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("no mode stops this user")
	}
	for _, mode := range []os.FileMode{0, 0o644} {
		s := newScene(t, "src/a", "0\n")
		s.begin("step")
		require.NoError(t, os.Chmod(s.path("src"), mode))
		t.Cleanup(func() { require.NoError(t, os.Chmod(s.path("src"), 0o755)) })
		s.end("step", false)
		require.Equal(t, &Changes{Lost: []string{"src"}}, s.steps[0])
	}
}

func TestWhatIsMovedOutOfAnIgnoredPlaceThatIsMadeAnewStays(t *testing.T) {
	s := newScene(t, ".gitignore", "dist/\n", "dist/k", "the only copy")
	s.begin("step")
	require.NoError(t, os.Rename(s.path("dist"), s.path("backup")))
	s.write("dist/new", "")
	s.end("step", false)
	require.Contains(t, s.undo(Manner{}), "backup/k")
	require.Equal(t, []string{"dist"}, s.steps[0].Lost)
}
