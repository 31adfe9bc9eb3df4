//go:build external && unix

package repository

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

var repository = flag.String("repository", "", "a repository to clone in place of this one; it needs Go files under src")

const commit = "git add -A; git -c user.name=test -c user.email=test@example.com commit -qm work"

func TestCommandsInARealRepositoryAreUndoneToTheByte(t *testing.T) {
	w := start(t)
	if *repository == "" {
		w.sh(fmt.Sprintf("git clone -q %q .; mv internal src", nodetest.Root()))
	} else {
		w.sh(fmt.Sprintf("git clone -q %q .", *repository))
	}
	found, err := w.command("sh", "-c", "git ls-files -oc src | grep '[.]go$' | head -1").Output()
	require.NoError(t, err)
	file := strings.TrimSpace(string(found))
	w.sh(fmt.Sprintf(`sed -i 's/^\t/   /; s/ := /:=/' %q; %s; mkdir notes; echo untracked > notes/todo; ln -s todo notes/link; chmod 600 notes/todo`, file, commit))

	for i, c := range []struct{ command, edited string }{
		{"git ls-files -z src | xargs -0 sed -i 's/err/problem/'", file},
		{"gofmt -w " + file, file},
		{"mv src lib", "lib" + strings.TrimPrefix(file, "src")},
		{"chmod -R go-rwx src; chmod +x " + file, file},
		{"rm -rf src", "README.md"},
		{"git clean -fdq", file},
	} {
		for _, committed := range []bool{false, true} {
			id, before := fmt.Sprint(i, committed), w.tree()
			w.agenttx(0, "exec", "--id", id, "--", "sh", "-c", c.command)
			require.NotEqual(t, before, w.tree(), c.command)
			if committed {
				w.agenttx(0, "commit", id)
			}
			lines := strings.SplitAfter(w.read(c.edited), "\n")
			half := len(lines) / 2
			w.write(c.edited, strings.Join(lines[:half], "")+"// a person's line\n"+strings.Join(lines[half:], ""))
			w.agenttx(0, "undo")

			home := strings.Replace(c.edited, "lib/", "src/", 1)
			require.Equal(t, 1, strings.Count(w.read(home), "// a person's line\n"), c.command)
			w.write(home, strings.Replace(w.read(home), "// a person's line\n", "", 1))
			require.Equal(t, before, w.tree(), c.command)
		}
	}

	w.agenttx(0, "exec", "--", "rm", file)
	w.sh(commit)
	require.Contains(t, w.agenttx(3, "undo"), "HEAD has moved")
	w.agenttx(0, "undo", "--force")
	require.FileExists(t, w.path(file))
}

func TestWhatIsIgnoredIsWhatGitIgnores(t *testing.T) {
	w := (&world{Node: &nodetest.Node{}, t: t}).another()
	w.sh("git init -q; echo excluded >> .git/info/exclude")
	w.write(".gitignore", "\ufeff# note\r\n*.log\r\n!keep.log\n/top\nbuild/\ndoc/*.txt\n**/gen\nall/**\n!all/but\na/**/z\n\\#hash\nspace\\ \n{x,y}\n[ab]c?\ntrailing  \n",
		"sub/.gitignore", "!*.log\n/here\n")
	names := strings.Split("x.log|keep.log|sub/x.log|top|sub/top|build/x|sub/build|doc/a.txt|doc/in/a.txt|sub/doc/a.txt|p/q/gen/x|all/x|all/but|a/z|a/b/c/z|#hash|space |{x,y}|x|ac1|cc1|trailing|sub/here|sub/in/here|excluded", "|")
	for _, name := range names {
		w.write(name, "")
	}
	for _, under := range []string{"", "sub/"} {
		root, err := os.OpenRoot(w.path(under))
		require.NoError(t, err)
		for _, name := range names {
			if inner, ok := strings.CutPrefix(name, under); ok {
				require.Equal(t, w.command("git", "check-ignore", "-q", name).Run() == nil, folder.Ignored(root, inner), name)
			}
		}
		require.NoError(t, root.Close())
	}
}
