package planner

import (
	"slices"

	"github.com/agenttx-go/agenttx/internal/txn"
)

// tallySize keeps a State under 40 KB of JSON.
const tallySize = 1024

// tally holds pairs of a step and a count, the latest counted last. When it is
// full it forgets the step counted longest ago. That step may then get more
// backtracks than the policy allows, but the budget still ends them.
type tally [][2]uint32

func (t tally) index(step uint32) int {
	return slices.IndexFunc(t, func(entry [2]uint32) bool { return entry[0] == step })
}

func (t tally) count(step uint32) uint32 {
	if i := t.index(step); i >= 0 {
		return t[i][1]
	}
	return 0
}

// plusOne leaves t as it is, so that a copy of a State is a snapshot.
func (t tally) plusOne(step uint32) tally {
	// No policy tells higher counts apart.
	entry := [2]uint32{step, min(t.count(step), txn.MaxCount) + 1}
	if i := t.index(step); i >= 0 {
		return slices.Concat(t[:i], t[i+1:], tally{entry})
	}
	return slices.Concat(t[max(len(t)+1-tallySize, 0):], tally{entry})
}
