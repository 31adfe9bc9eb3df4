package rig

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

// AtMost logs a figure and, at full size, requires it to be within its limit.
// At the small size the machine may be busy with other tests.
func AtMost[N time.Duration | int | float64](t testing.TB, what string, figure, limit N) {
	t.Helper()
	t.Logf("%s: %v (limit %v)", what, figure, limit)
	if nodetest.Full() && figure > limit {
		t.Errorf("%s is over its limit", what)
	}
}

// MemoryMB is the node's resident memory, which includes the pages of files that it has mapped.
func (n *Node) MemoryMB() int {
	n.t.Helper()
	memory, err := (&process.Process{Pid: int32(n.PID())}).MemoryInfo()
	require.NoError(n.t, err)
	return int(memory.RSS / 1e6)
}

// PeakMemoryMB is the most that MemoryMB was while work ran.
func (n *Node) PeakMemoryMB(work func()) (peak int) {
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		for {
			peak = max(peak, n.MemoryMB())
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	defer watching.Wait()
	defer close(done)
	work()
	return
}

// ValueLogMB is the size of the files in which Badger keeps large values. The
// newest is left out: it is sized ahead, and never collected.
func (n *Node) ValueLogMB() int {
	n.t.Helper()
	files, err := filepath.Glob(filepath.Join(n.DataDir, "store", "*.vlog"))
	require.NoError(n.t, err)
	size := int64(0)
	for _, file := range files[:len(files)-1] {
		if info, err := os.Stat(file); err == nil { // it may have just been collected
			size += info.Size()
		}
	}
	return int(size / 1e6)
}

// DiskBytes is what the data folder's files take of the disk. Badger's logs are sized ahead, and take less.
func (n *Node) DiskBytes() (total int) {
	n.t.Helper()
	require.NoError(n.t, filepath.Walk(n.DataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // it may have just been collected
			total += int(info.Sys().(*syscall.Stat_t).Blocks) * 512
		}
		return nil
	}))
	return total
}
