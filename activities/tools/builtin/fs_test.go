package builtin

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

const writeArgs = `{"path":%s,"contents":%s}`

// leaveTemporary does what a crash in the middle of a write does.
func (s *step) leaveTemporary(name string) { s.plant(folder.Temporary(name, s.call.Key), "hal", 0o600) }

// Each step may crash before, during or after its change, and so may each undo.
func TestUndoRestoresEveryEarlierState(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		require.NoError(t, err)
		n := newNode(t, dir)
		n.plant("old", "x\xff\x00", 0o440)
		n.plant("d/run", "x", 0o777)
		require.NoError(t, os.Mkdir(n.path("empty"), 0o700))
		var undos []func()
		for range rapid.IntRange(1, 6).Draw(t, "steps") {
			name := rapid.SampledFrom([]string{"old", "d/run", "n", "n/a", "n/m/b", "empty/e/c", "old/under"}).Draw(t, "path")
			text := rapid.SampledFrom([]string{"", "x", "xy"}).Draw(t, "text")
			s := rapid.SampledFrom([]*step{
				n.step("fs.write", writeArgs, name, text),
				n.step("fs.edit", `{"path":%s,"old":"x","new":%s}`, name, text),
				n.step("fs.delete", `{"path":%s}`, name),
			}).Draw(t, "tool")
			earlier := n.tree()
			if info, err := os.Stat(n.path(name)); err == nil && info.IsDir() && s.tool.Name == "fs.delete" || s.before().Outcome != tools.OK {
				require.Equal(t, earlier, n.tree())
				continue
			}
			was, next, err := fileChanges[s.tool.Name].versions(request{Call: s.call, args: jsonval.Parse(s.call.Args)})
			require.NoError(t, err)
			changes := !next.equal(was.version)
			undos = append(undos, func() {
				if changes && was.Exists && rapid.Bool().Draw(t, "undo crashes") {
					s.leaveTemporary(name)
				}
				for range 2 {
					n.ok(s.undo())
					require.Equal(t, earlier, n.tree())
				}
			})
			if changes && next.Exists && rapid.Bool().Draw(t, "do crashes") {
				s.leaveTemporary(name)
			}
			if rapid.IntRange(0, 4).Draw(t, "never tried again") == 4 {
				break
			}
			output, later := n.ok(s.do()).Raw(), n.tree()
			require.NotContains(t, fmt.Sprint(later), ".tmp")
			require.Equal(t, output, n.ok(s.do()).Raw())
			require.Equal(t, later, n.tree())
		}
		for _, undo := range slices.Backward(undos) {
			undo()
		}
	})
}

func TestUndoLeavesOutsideChangesUnlessForced(t *testing.T) {
	for tool, args := range map[string]string{
		"fs.write":  `{"path":"f","contents":"ours"}`,
		"fs.edit":   `{"path":"f","old":"first","new":"ours"}`,
		"fs.delete": `{"path":"f"}`,
	} {
		for _, theirs := range []string{"mine", "longer than both", ""} {
			n := newNode(t, t.TempDir())
			n.plant("f", "first", 0o600)
			earlier, s := n.tree(), n.step(tool, args)
			n.ok(s.run())
			n.plant("f", theirs, 0o600)
			changed := n.tree()

			n.refused(s.undo(), "conflict path", "changed from outside")
			require.Equal(t, changed, n.tree())
			s.call.Force = true
			n.ok(s.undo())
			require.Equal(t, earlier, n.tree())
		}
	}
}

func TestUndoKeepsAFolderThatOthersFilled(t *testing.T) {
	n := newNode(t, t.TempDir())
	s := n.step("fs.write", writeArgs, "a/b/f", "x")
	n.ok(s.run())
	n.plant("a/theirs", "y", 0o600)
	n.ok(s.undo())
	require.NoDirExists(t, n.path("a/b"))
	require.FileExists(t, n.path("a/theirs"))
}

func TestDoRefusesAFileThatChangedSinceBefore(t *testing.T) {
	n := newNode(t, t.TempDir())
	s := n.step("fs.write", writeArgs, "f", "ours")
	n.ok(s.before())
	n.plant("f", "theirs", 0o600)
	changed := n.tree()
	n.refused(s.do(), "conflict path", "changed from outside")
	require.Equal(t, changed, n.tree())
}

func TestFailedReplaceLeavesNothing(t *testing.T) {
	n := newNode(t, t.TempDir())
	earlier, name := n.tree(), "a/b/"+strings.Repeat("x", 2*maxEntryBytes)
	require.Error(t, n.set.in("", func(box *sandbox) error {
		return box.replace(name, folder.Temporary(name, "key"), version{Exists: true})
	}))
	require.Equal(t, earlier, n.tree())
}

func TestTryThatTimedOutDoesNotLand(t *testing.T) {
	n := newNode(t, t.TempDir())
	s := n.step("fs.write", writeArgs, "f", "late")
	n.ok(s.before())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s.call.Data = n.data
	require.Equal(t, tools.Retry, s.tool.Do.Run(ctx, s.call).Outcome)
	require.NoFileExists(t, n.path("f"))
}

func TestTransactionsShareANewFolder(t *testing.T) {
	n := newNode(t, t.TempDir())
	// Every Before must see the folders missing, or its undo rightly leaves them.
	var steps []*step
	for i := range 4 {
		s := n.step("fs.write", writeArgs, fmt.Sprint("a/b/", i), "x")
		n.ok(s.before())
		s.call.Data = &memory{}
		steps = append(steps, s)
	}
	var group sync.WaitGroup
	for _, s := range steps {
		group.Go(func() {
			for range 25 {
				assert.Empty(t, s.tool.Do.Run(t.Context(), s.call).Error)
				assert.Empty(t, s.undo().Error)
			}
		})
	}
	group.Wait()
	require.NoDirExists(t, n.path("a"))
}

func TestSizeLimits(t *testing.T) {
	n := newNode(t, t.TempDir())
	largest := strings.Repeat("\xff", maxUndoBytes)
	n.plant("f", largest, 0o600)
	s := n.step("fs.write", writeArgs, "f", "small")
	n.ok(s.run())
	n.ok(s.undo())
	require.True(t, strings.HasSuffix(n.tree()["f"], largest))

	require.NoError(t, os.Truncate(n.path("f"), maxUndoBytes+1))
	n.refused(n.step("fs.write", writeArgs, "f", "small").run(), "invalid_value path", "up to 32 MiB")
	require.NoError(t, os.Truncate(n.path("f"), tools.MaxResultBytes+1))
	n.refused(n.step("fs.read", `{"path":"f"}`).run(), "invalid_value path", "up to 8 MiB")
}

func TestOnlyTextIsReadOrEdited(t *testing.T) {
	n := newNode(t, t.TempDir())
	n.plant("latin1", "caf\xe9", 0o600)
	n.refused(n.step("fs.read", `{"path":"latin1"}`).run(), "invalid_value path", "not UTF-8")
	n.refused(n.step("fs.edit", `{"path":"latin1","old":"c","new":"é"}`).run(), "invalid_value path", "another encoding")
}

func TestTemporaryFilesAreHidden(t *testing.T) {
	n := newNode(t, t.TempDir())
	s := n.step("fs.list", `{}`)
	s.leaveTemporary("f")
	require.Equal(t, `{"items":[],"more":false}`, n.ok(s.run()).Raw())
	n.refused(n.step("fs.write", writeArgs, folder.Temporary("f", s.call.Key), "x").run(), "invalid_value path", "reserved")
}
