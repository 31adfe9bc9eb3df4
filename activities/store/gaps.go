package store

import (
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"

	"github.com/agenttx-go/agenttx/activities/store/record"
)

// gap is the keys from one up to another, among which no row is live.
type gap struct {
	from, until string
	// since is the commit that made the last deletion in it.
	since uint64
}

// gaps are the long runs of deleted rows that scans have met, so that only the
// first pays for walking one. Tombstones may have to stay for days, and Badger's own marks until it compacts.
type gaps struct {
	mu sync.Mutex
	// known are in order and do not overlap.
	known []gap
	// filled are the latest live rows to be written, which a scan's snapshot may lack. forgotten is the last clock that has left the list.
	filled    []filled
	forgotten uint64
}

type filled struct {
	key   string
	clock uint64
}

const (
	// worthAGap is how many deleted rows make a gap, and seekCost how many could be walked in the time of one skip.
	worthAGap, seekCost = 128, 16
	maxGaps, maxFilled  = 4096, 8192
)

// place is that of the first gap which ends after a key. It needs the lock.
func (g *gaps) place(key string) int {
	i, _ := slices.BinarySearchFunc(g.known, key+"\x00", func(known gap, key string) int { return strings.Compare(known.until, key) })
	return i
}

func (g *gaps) around(key string) (_ gap, found bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := g.place(key); i < len(g.known) && g.known[i].from <= key {
		return g.known[i], true
	}
	return gap{}, false
}

// fill is called before a live row is written.
func (g *gaps) fill(key string, clock uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.filled) == maxFilled {
		for _, old := range g.filled[:maxFilled/2] {
			g.forgotten = max(g.forgotten, old.clock)
		}
		g.filled = slices.Delete(g.filled, 0, maxFilled/2)
	}
	g.filled = append(g.filled, filled{key, clock})
	g.split(key)
}

func (g *gaps) split(key string) {
	if i := g.place(key); i < len(g.known) && g.known[i].from <= key {
		whole := g.known[i]
		parts := []gap{{whole.from, key, whole.since}, {key + "\x00", whole.until, whole.since}}
		g.known = slices.Replace(g.known, i, i+1, slices.DeleteFunc(parts, func(part gap) bool { return part.from == part.until })...)
	}
	if len(g.known) > maxGaps {
		g.known = nil
	}
}

// add notes a gap that was found in the data as of a clock.
func (g *gaps) add(found gap, asOf uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if asOf < g.forgotten {
		return
	}
	first := g.place(found.from)
	end := first
	for end < len(g.known) && g.known[end].from < found.until {
		end++
	}
	g.known = slices.Replace(g.known, first, end, found)
	for _, later := range g.filled {
		if later.clock > asOf {
			g.split(later.key)
		}
	}
}

// storedKeysIn lists the keys of a range whose stored rows are live, or were deleted after a clock.
func (d *data) storedKeysIn(r *record.Range, deletedAfter uint64) iter.Seq[string] {
	return func(yield func(string) bool) {
		// With all versions, Badger shows its marks instead of walking past them.
		it := d.snapshot.NewIterator(badger.IteratorOptions{Prefix: append([]byte(prefixData), r.Prefix...), AllVersions: true})
		defer it.Close()
		run, cost, last := gap{}, 0, ""
		endRun := func() {
			// The snapshot lacks the rows of pending commits, and of those that share this write.
			if cost >= worthAGap && len(d.pending) == 0 && d.earlier[keyClock] == nil {
				d.store.gaps.add(run, d.clock)
			}
			run, cost = gap{}, 0
		}
		defer endRun()
		extendRun := func(by gap, byCost int) {
			if cost == 0 {
				run.from = by.from
			}
			run.until, run.since, cost = by.until, max(run.since, by.since), cost+byCost
		}

		for it.Seek([]byte(prefixData + firstKey(r))); it.Valid(); {
			key := string(it.Item().Key()[len(prefixData):])
			if !within(r, key) {
				return
			} else if key == last {
				it.Next() // an older version
				continue
			}
			last = key
			if known, found := d.store.gaps.around(key); found && known.since <= deletedAfter {
				extendRun(known, seekCost)
				it.Seek([]byte(prefixData + known.until))
				continue
			}
			stored := d.head(it.Item())
			if stored.live {
				endRun()
			} else {
				extendRun(gap{key, key + "\x00", stored.clock}, 1)
			}
			if (stored.live || stored.clock > deletedAfter) && !yield(key) {
				return
			}
			it.Next()
		}
	}
}

// head is a row without its value, which it does not copy.
func (d *data) head(item *badger.Item) (stored row) {
	if !item.IsDeletedOrExpired() {
		d.check(item.Value(func(value []byte) error { stored = parseRow(value); return nil }))
	}
	return row{clock: stored.clock, live: stored.live}
}
