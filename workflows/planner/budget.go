package planner

import (
	"math"
	"math/bits"

	"github.com/agenttx-go/agenttx/internal/txn"
)

// budget is ⌈factor · n · ⌈log₂(n + 1)⌉⌉, the steps that may be repeated between resets.
func budget(p txn.Limits, n uint32) uint64 {
	// In binary 1.1 · 50 is a hair over 55, which must not round up to 56.
	const hairUnder = 1 - 0x1p-50
	size := uint64(n) * uint64(bits.Len32(n))
	return uint64(math.Ceil(p.BudgetFactor * float64(size) * hairUnder))
}
