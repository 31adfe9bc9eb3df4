package mcpserver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// window is a host with a folder of its own.
type window struct {
	transaction
	root string
}

func (w world) window(t *testing.T, flags ...string) *window {
	root := t.TempDir()
	return &window{stdioHost(t, append(append(w.flags(), "--fs-root", root), flags...)...).initialize().begin(), root}
}

func (w *window) save(name, text string) {
	require.NoError(w.t, os.MkdirAll(filepath.Dir(filepath.Join(w.root, name)), 0o755))
	require.NoError(w.t, os.WriteFile(filepath.Join(w.root, name), []byte(text), 0o644))
}

func (w *window) file(name string) string {
	text, _ := os.ReadFile(filepath.Join(w.root, name))
	return string(text)
}

func (w *window) run(tool, format string, args ...any) reply {
	w.t.Helper()
	return w.must("run_step", step(tool, fmt.Sprintf(format, args...)))
}

func (w *window) fails(tool, format string, args ...any) string {
	return w.do("run_step", step(tool, fmt.Sprintf(format, args...))).Get("clean_hint").Str
}

func TestFiles(t *testing.T) {
	node := newWorld(t)

	t.Run("two windows never touch each other's files", func(t *testing.T) {
		a, b := node.window(t), node.window(t)
		a.save("README", "a")
		b.save("README", "b")
		require.Contains(t, b.call("begin_transaction", "{}").text, filepath.Base(b.root))
		a.run("fs.write", `{"path":"README","contents":"A"}`)
		b.run("fs.delete", `{"path":%q}`, filepath.Join(b.root, "README"))
		require.Contains(t, b.fails("fs.read", `{"path":%q}`, filepath.Join(a.root, "README")), "leads out")
		a.must("commit_transaction", "")
		require.Equal(t, "A", a.file("README")+b.file("README"))
		b.must("rollback_transaction", "")
		require.Equal(t, "Ab", a.file("README")+b.file("README"))

		require.True(t, a.call("begin_transaction", fmt.Sprintf(`{"fs_root":%q}`, b.root)).isError)
		require.Contains(t, stdioHost(t, append(node.flags(), "--retention", "1h")...).initialize().call("begin_transaction", "{}").text, `--retention`)
	})

	t.Run("a person's edits", func(t *testing.T) {
		w := node.window(t)
		w.save("f", "1\n2\n3\n")
		w.run("fs.read", `{"path":"f"}`)
		w.save("f", "1\n2\n3\nmine\n")
		require.Contains(t, w.fails("fs.write", `{"path":"f","contents":"one\n2\n3\n"}`), "has changed since step 1")
		w.run("fs.read", `{"path":"f"}`)
		w.run("fs.edit", `{"path":"f","old":"1","new":"one"}`)
		require.Contains(t, w.must("get_transaction", "").text, `3 fs.edit "f"`)
		w.save("f", "one\nalso mine\n2\n3\nmine\n")
		w.must("rollback_transaction", `"to_step":3`)
		require.Equal(t, "1\nalso mine\n2\n3\nmine\n", w.file("f"))

		for keep, want := range map[string]string{"current": "theirs", "earlier": "first"} {
			w.transaction = w.begin()
			w.save(keep, "first")
			w.run("fs.write", `{"path":%q,"contents":"ours"}`, keep)
			w.save(keep, "theirs")
			require.Contains(t, w.do("rollback_transaction", `"to_step":1`).text, "`agenttx resolve "+w.id+" --restore` undoes the step all the same, and so loses")
			require.Contains(t, w.run("fs.read", `{"path":%q}`, keep).text, "theirs")
			require.Contains(t, w.begin().must("run_step", step("fs.read", fmt.Sprintf(`{"path":%q}`, keep))).text, "theirs")
			require.True(t, w.do("run_step", put("a")).isError)
			w.must("resolve_files", fmt.Sprintf(`"keep":%q`, keep))
			require.Equal(t, want, w.file(keep))
			w.must("commit_transaction", "")
		}
		w.transaction = w.begin()
		w.must("run_step", `"tool":"shout"`)
		w.do("rollback_transaction", "")
		require.Contains(t, w.do("resolve_files", `"keep":"current"`).text, "a person must settle it")
	})

	t.Run("conventions", func(t *testing.T) {
		w := node.window(t)
		for name, c := range map[string][2]string{
			"crlf":   {"a\r\nb\r\n", "a\r\nx\r\nb\r\n"},
			"bom":    {"\ufeffa\nb\n", "\ufeffa\nx\nb\n"},
			"utf16":  {"\xff\xfea\x00\r\x00\n\x00", "\xff\xfea\x00\r\x00\n\x00x\x00\r\x00\n\x00"},
			"latin1": {"a\n\xe9\n", "a\nx\n\xe9\n"},
		} {
			w.save(name, c[0])
			w.run("fs.edit", `{"path":%q,"old":"a\n","new":"a\nx\n"}`, name)
			require.Equal(t, c[1], w.file(name))
		}
		require.Contains(t, w.fails("fs.write", `{"path":"latin1","contents":"é"}`), "another encoding")
		w.run("fs.write", `{"path":"utf16","contents":"é"}`)
		require.Equal(t, "\xff\xfe\xe9\x00", w.file("utf16"))
	})

	t.Run("the tools of a coding agent", func(t *testing.T) {
		w := node.window(t)
		for name, text := range map[string]string{".gitignore": "out/\n", "out/x": "say", "src/a.go": "one\nsay \"hi\"\nsay\n", "src/b.txt": "say", "p.png": "\x89PNG\r\n\x1a\n\xff"} {
			w.save(name, text)
		}
		require.NoError(t, os.Chmod(filepath.Join(w.root, "src/a.go"), 0o750))
		require.Contains(t, w.run("fs.read", `{"path":"src/a.go","start_line":2,"lines":1}`).text, "lines 2 to 2 of 3:\nsay \"hi\"\n")
		require.JSONEq(t, `{"items":[{"path":"src/a.go","line":3,"text":"say"},{"path":"src/b.txt","line":1,"text":"say"}],"more":false}`,
			w.run("fs.search", `{"pattern":"^say$"}`).Get("output_json").Str)
		shown := w.result(w.start("run_step", step("fs.read", `{"path":"p.png"}`)))
		require.JSONEq(t, `{"type":"image","mimeType":"image/png","data":"iVBORw0KGgr/"}`, shown.Get("content.1").Raw)

		w.run("fs.edit", `{"path":"src/a.go","old":"say","new":"tell","all":true}`)
		require.Contains(t, w.fails("fs.move", `{"path":"src","to":"out"}`), "exists already")
		w.run("fs.move", `{"path":"src","to":"lib/new"}`)
		info, err := os.Stat(filepath.Join(w.root, "lib/new/a.go"))
		require.NoError(t, err)
		require.Equal(t, []any{os.FileMode(0o750), "one\ntell \"hi\"\ntell\n"}, []any{info.Mode(), w.file("lib/new/a.go")})
		require.Contains(t, w.do("undo_step", `"step":4`).text, "Later steps depend on it")
		require.Contains(t, w.fails("fs.delete", `{"path":"out"}`), "Set recursive")
		w.run("fs.delete", `{"path":"out","recursive":true}`)
		require.Contains(t, w.must("diff_transaction", "").text, "-say \"hi\"")
		w.must("rollback_transaction", "")
		require.Equal(t, "one\nsay \"hi\"\nsay\nsay", w.file("src/a.go")+w.file("out/x"))
		require.NoDirExists(t, filepath.Join(w.root, "lib"))
	})
}

func TestADiffHidesAnIgnoredFileAfterItsRuleHasGone(t *testing.T) {
	w := newWorld(t).window(t)
	w.save(".gitignore", ".env\n")
	w.save(".env", "KEY=hunter2\n")
	w.run("fs.delete", `{"path":".env"}`)
	w.run("fs.delete", `{"path":".gitignore"}`)
	require.NotContains(t, w.must("diff_transaction", "").text, "hunter2")
}

func TestAnEditMakesNoFileThatIsTooLargeToUndo(t *testing.T) {
	w := newWorld(t).window(t)
	w.save("f", strings.Repeat("x", 1<<10))
	require.Contains(t, w.fails("fs.edit", `{"path":"f","old":"x","new":%q,"all":true}`, strings.Repeat("y", 33<<10)), "larger than 32 MiB")
}
