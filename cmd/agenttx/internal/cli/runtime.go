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
		// The floor makes Go collect a small heap less often, and a large one as usual, which a higher GOGC would not.
		floorBytes = 64 << 20
		// A node that allocates less than this in a second is idle.
		busyBytes = 2 << 20
	)
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	allocated := func() uint64 { metrics.Read(samples); return samples[0].Value.Uint64() }
	floor := make([]byte, floorBytes)
	for before, idleSeconds := allocated(), 0; pause.For(ctx, time.Second); before = allocated() {
		idleSeconds++
		if allocated()-before > busyBytes {
			idleSeconds = 0
		}
		switch {
		case idleSeconds == 0 && floor == nil:
			floor = make([]byte, floorBytes)
		// Caches let go of their entries after 10 seconds, and sessions after two minutes.
		case idleSeconds == 3, idleSeconds == 15, idleSeconds == 130:
			floor = nil
			debug.FreeOSMemory()
		}
	}
	runtime.KeepAlive(floor)
}

// addThreadsForSyncs makes up for the two that wait for the disk, Badger's and
// SQLite's. Go gives their turn to others only after a delay about as long as a sync.
func addThreadsForSyncs() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
}
