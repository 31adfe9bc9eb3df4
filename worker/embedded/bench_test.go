package embedded

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// BenchmarkUpdate times one update of each shape, in workflows of 50 updates.
func BenchmarkUpdate(b *testing.B) {
	const updatesPerWorkflow = 50
	for _, how := range []string{"nothing", "local", "regular"} {
		benchmark(b, how, func(ctx context.Context, n *node, agent, turn int) error {
			id := fmt.Sprint(agent, "-", turn/updatesPerWorkflow)
			if turn%updatesPerWorkflow == 0 {
				return n.begin(ctx, id)
			}
			_, err := n.add(ctx, id, how)
			return err
		})
	}
}

// BenchmarkWorkflow times the shortest workflow: an update-with-start and a last update.
func BenchmarkWorkflow(b *testing.B) {
	benchmark(b, "begin-end", func(ctx context.Context, n *node, agent, turn int) error {
		id := fmt.Sprint(agent, "-", turn)
		if err := n.begin(ctx, id); err != nil {
			return err
		}
		_, err := n.add(ctx, id, "last")
		return err
	})
}

// benchmark shares b.N calls of op between 1 and between 16 agents. It also
// reports CPU time, which depends less than wall time on what else is running.
func benchmark(b *testing.B, name string, op func(ctx context.Context, n *node, agent, turn int) error) {
	for _, agents := range []int{1, 16} {
		b.Run(fmt.Sprintf("%s/agents=%d", name, agents), func(b *testing.B) {
			n := startNode(b, Options{Dir: b.TempDir(), SyncWrites: true})
			require.NoError(b, n.begin(b.Context(), "warm-up"))
			var taken atomic.Int64
			group, ctx := errgroup.WithContext(b.Context())
			before := cpuSeconds(b)
			b.ReportAllocs()
			b.ResetTimer()
			for agent := range agents {
				group.Go(func() (err error) {
					for turn := 0; err == nil && taken.Add(1) <= int64(b.N); turn++ {
						err = op(ctx, n, agent, turn)
					}
					return err
				})
			}
			require.NoError(b, group.Wait())
			b.StopTimer()
			b.ReportMetric((cpuSeconds(b)-before)*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

func cpuSeconds(b *testing.B) float64 {
	times, err := self.Times()
	require.NoError(b, err)
	return times.User + times.System
}

// BenchmarkOpenWorkflows has b.N workflows open at once, and then ends them all.
func BenchmarkOpenWorkflows(b *testing.B) {
	n := startNode(b, Options{Dir: b.TempDir(), SyncWrites: true})
	b.ReportMetric(residentMB(b), "idle-MB")
	forAll := func(op func(id string) error) {
		var group errgroup.Group
		group.SetLimit(64)
		for i := range b.N {
			group.Go(func() error { return op(fmt.Sprint(i)) })
		}
		require.NoError(b, group.Wait())
	}
	forAll(func(id string) error { return n.begin(b.Context(), id) })
	b.ReportMetric(residentMB(b), "open-MB")
	forAll(func(id string) error {
		_, err := n.add(b.Context(), id, "last")
		return err
	})
}

func residentMB(b *testing.B) float64 {
	memory, err := self.MemoryInfo()
	require.NoError(b, err)
	return float64(memory.RSS) / 1e6
}

var self = &process.Process{Pid: int32(os.Getpid())}
