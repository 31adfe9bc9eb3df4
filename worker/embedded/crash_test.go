package embedded

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const crashDirVariable = "EMBEDDED_TEST_CRASH_DIR"

// runUntilKilled leaves one workflow idle, one inside a local activity and one
// inside a regular activity. Then it prints a line and waits.
func runUntilKilled(t *testing.T, dir string) {
	n := startNode(t, Options{Dir: dir, SyncWrites: true, UIPort: -1})
	for _, id := range []string{"idle", "local", "regular"} {
		require.NoError(t, n.begin(t.Context(), id))
	}
	var stuck sync.WaitGroup
	stuck.Add(2)
	beforeAdd = func() {
		stuck.Done()
		select {}
	}
	for _, how := range []string{"local", "regular"} {
		require.NoError(t, n.client.SignalWorkflow(t.Context(), how, "", "add", how))
	}
	stuck.Wait()
	n.requireAdd(t, "idle", "nothing", 2)
	fmt.Println("kill me")
	time.Sleep(time.Minute)
}

func TestWorkGoesOnAfterAKill(t *testing.T) {
	if dir := os.Getenv(crashDirVariable); dir != "" {
		runUntilKilled(t, dir)
		return
	}
	options := Options{Dir: t.TempDir(), SyncWrites: true}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), crashDirVariable+"="+options.Dir)
	output, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "kill me\n", line, "the server prints nothing")
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())

	// The snapshot is of a copy, so that the restart too finds the log as it was left.
	crashed, restored := t.TempDir(), t.TempDir()
	require.FileExists(t, filepath.Join(options.Dir, DatabaseFile+"-wal"))
	require.NoError(t, os.CopyFS(crashed, os.DirFS(options.Dir)))
	require.NoError(t, Snapshot(crashed, filepath.Join(restored, DatabaseFile)))
	requirePrivate(t, filepath.Join(restored, DatabaseFile))

	for _, options.Dir = range []string{options.Dir, restored} {
		started := time.Now()
		n := startNode(t, options)
		require.NoError(t, n.begin(t.Context(), "new"))
		n.requireAdd(t, "idle", "last", 3)
		t.Log("new work after", time.Since(started))
		for _, id := range []string{"local", "regular"} {
			require.Eventually(t, func() bool { return n.count(t.Context(), id) == 2 }, time.Minute, 20*time.Millisecond, id)
			t.Log(id, "activity after", time.Since(started))
		}
	}
}
