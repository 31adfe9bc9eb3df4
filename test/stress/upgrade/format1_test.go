package upgrade

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

func eachInFormat1(t *testing.T, test func(t *testing.T, path string)) {
	paths, err := filepath.Glob("testdata/v1*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, path) })
	}
}

func TestAnUpgradeThatIsKilledGoesOn(t *testing.T) {
	t.Parallel()
	const upgrading = "upgrading the open transactions"
	broken := filepath.Join(t.TempDir(), "no-folder")
	require.NoError(t, os.WriteFile(broken, nil, 0o600))
	eachInFormat1(t, func(t *testing.T, path string) {
		node, service := unpack(t, path)
		// The sandbox is opened after the upgrade, so these starts get no further, and no kill can meet a tool.
		node.Flags = []string{"--fs-root=" + broken}
		for pause := time.Duration(0); ; pause += pause/2 + 2*time.Millisecond {
			before := len(node.Log())
			said := func(text string) bool { return strings.Contains(node.Log()[before:], text) }
			node.Relaunch()
			for began := time.Now(); !said(upgrading) && !said(broken); time.Sleep(time.Millisecond) {
				require.Less(t, time.Since(began), nodetest.Patience)
			}
			time.Sleep(pause)
			node.Kill()
			if said(broken) {
				break
			}
		}
		starts := strings.Count(node.Log(), upgrading)
		require.Positive(t, starts)
		t.Logf("the upgrade was begun %d times", starts)
		node.Flags = []string{service.Flag()}
		node.Restart()
		storyIn(path).finish(t, node, service)
	})
}

func TestAnUpgradeOnAnOutsideCluster(t *testing.T) {
	t.Parallel()
	eachInFormat1(t, func(t *testing.T, path string) {
		node, service := unpack(t, path)
		// Another node's embedded server gets the workflows. That node has a task queue of its own.
		host := newNode(t)
		host.TaskQueue = "host"
		host.Restart()
		host.Stop()
		database := filepath.Join(host.DataDir, "temporal")
		require.NoError(t, os.RemoveAll(database))
		require.NoError(t, os.Rename(filepath.Join(node.DataDir, "temporal"), database))
		host.Restart()

		node.Cluster = host.TemporalAddress
		node.Restart()
		storyIn(path).finish(t, node, service)
	})
}
