package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/agenttx-go/agenttx/internal/pause"
)

// manageHeap trades memory for speed while the node is busy, and gives the memory back when it is not.
func manageHeap(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const (
		// A busy node collects as if its heap were larger by floor. A higher GOGC would multiply a large commit's memory.
		floor = 64 << 20
		// A node that allocates less than this in a second is idle.
		busyBytes = 2 << 20
	)
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	for allocated, idleSeconds := uint64(0), 0; pause.For(ctx, time.Second); {
		metrics.Read(samples)
		total, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		idleSeconds++
		if total-allocated > busyBytes {
			idleSeconds = 0
			debug.SetGCPercent(100 + int(100*floor/max(live, floor/4)))
		}
		allocated = total
		// Caches let go of their entries after 10 seconds, and sessions after two minutes.
		if idleSeconds == 3 || idleSeconds == 15 || idleSeconds == 130 {
			debug.SetGCPercent(100)
			debug.FreeOSMemory()
		}
	}
}

// addThreadsForSyncs makes up for the two that wait for the disk, Badger's and
// SQLite's. Go gives their turn to others only after a delay about as long as a sync.
func addThreadsForSyncs() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
}
