package txn

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// The ranges of Limits.
const (
	MaxCount                         = 16
	minBudgetFactor, maxBudgetFactor = 0.1, 1000
)

// Limits bound how much work a transaction may take back before it gives up.
type Limits struct {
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
func (l Limits) Validate() error {
	switch {
	case l.MaxLocalDepth > MaxCount:
		return fmt.Errorf("max_local_depth must be from 0 to %d, not %d", MaxCount, l.MaxLocalDepth)
	case l.MaxGlobalResets > MaxCount:
		return fmt.Errorf("max_global_resets must be from 0 to %d, not %d", MaxCount, l.MaxGlobalResets)
	case math.IsNaN(l.BudgetFactor) || l.BudgetFactor < minBudgetFactor || l.BudgetFactor > maxBudgetFactor:
		return fmt.Errorf("replay_budget_factor must be from %v to %v, not %v", minBudgetFactor, maxBudgetFactor, l.BudgetFactor)
	}
	return nil
}

// Policy overrides the node's settings for one transaction.
type Policy struct {
	MaxLocalDepth      *uint32  `json:"max_local_depth,omitempty"`
	MaxGlobalResets    *uint32  `json:"max_global_resets,omitempty"`
	ReplayBudgetFactor *float64 `json:"replay_budget_factor,omitempty"`
	IdleTimeoutSecs    *uint32  `json:"idle_timeout_secs,omitempty"`
	OnFailure          string   `json:"on_failure,omitempty"`
	OnConflict         string   `json:"on_conflict,omitempty"`
	Approval           bool     `json:"approval,omitempty"`
}

// Rules are a transaction's settings, which are fixed when it begins.
type Rules struct {
	Limits         Limits        `json:"policy"`
	OnFailure      string        `json:"on_failure,omitempty"`
	OnConflict     string        `json:"on_conflict,omitempty"`
	NeedsApproval  bool          `json:"approval,omitempty"`
	IdleTimeout    time.Duration `json:"idle_timeout_ns"`
	MaxConstraints int           `json:"max_constraints"`
	// AllOrNothing means that the first failure or refused signal ends the transaction.
	AllOrNothing bool `json:"saga,omitempty"`
}

// Rules are the node's, with the input's overrides.
func (s Start) Rules(node Rules) Rules {
	p, rules := s.Policy, node
	rules.OnFailure, rules.OnConflict, rules.AllOrNothing = p.OnFailure, p.OnConflict, s.Commit
	rules.NeedsApproval = p.Approval
	rules.Limits = Limits{
		MaxLocalDepth:   *cmp.Or(p.MaxLocalDepth, &node.Limits.MaxLocalDepth),
		MaxGlobalResets: *cmp.Or(p.MaxGlobalResets, &node.Limits.MaxGlobalResets),
		BudgetFactor:    *cmp.Or(p.ReplayBudgetFactor, &node.Limits.BudgetFactor),
		Own:             p.MaxLocalDepth != nil || p.MaxGlobalResets != nil || p.ReplayBudgetFactor != nil,
	}
	if p.IdleTimeoutSecs != nil {
		rules.IdleTimeout = time.Duration(*p.IdleTimeoutSecs) * time.Second
	}
	return rules
}
