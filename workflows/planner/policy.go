package planner

import (
	"fmt"
	"math"
	"math/bits"
)

// The ranges of a Policy.
const (
	maxCount                         = 16
	minBudgetFactor, maxBudgetFactor = 0.1, 1000
)

// Policy bounds how much work a transaction may take back before it gives up.
type Policy struct {
	// MaxLocalDepth is how many failures of one step are answered by a
	// backtrack, and how many jumps one step may receive (at least one).
	MaxLocalDepth uint32 `json:"max_local_depth"`
	// MaxGlobalResets is how often the transaction may start over.
	MaxGlobalResets uint32 `json:"max_global_resets"`
	// BudgetFactor scales the number of steps that may be repeated between resets.
	BudgetFactor float64 `json:"replay_budget_factor"`
	// Own means that the transaction set one of these itself. Only then can a careful call's failure abort it.
	Own bool `json:"own,omitempty"`
}

// Validate names the first field that is out of range.
func (p Policy) Validate() error {
	switch {
	case p.MaxLocalDepth > maxCount:
		return fmt.Errorf("max_local_depth must be from 0 to %d, not %d", maxCount, p.MaxLocalDepth)
	case p.MaxGlobalResets > maxCount:
		return fmt.Errorf("max_global_resets must be from 0 to %d, not %d", maxCount, p.MaxGlobalResets)
	case math.IsNaN(p.BudgetFactor) || p.BudgetFactor < minBudgetFactor || p.BudgetFactor > maxBudgetFactor:
		return fmt.Errorf("replay_budget_factor must be from %v to %v, not %v", minBudgetFactor, maxBudgetFactor, p.BudgetFactor)
	}
	return nil
}

// budget is ⌈factor · n · ⌈log₂(n + 1)⌉⌉, the steps that may be repeated between resets.
func (p Policy) budget(n uint32) uint64 {
	// In binary 1.1 · 50 is a hair over 55, which must not round up to 56.
	const hairUnder = 1 - 0x1p-50
	size := uint64(n) * uint64(bits.Len32(n))
	return uint64(math.Ceil(p.BudgetFactor * float64(size) * hairUnder))
}
