package planner_test

import (
	"fmt"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/workflows/planner"
)

// Step 7 keeps failing on a value from step 2. This shows what a policy does about it.
func ExampleState_Decide() {
	policy := txn.Limits{MaxLocalDepth: 2, MaxGlobalResets: 1, BudgetFactor: 2}
	failure := planner.Failure{Step: 7, Category: hints.ForeignKeyViolation, Cause: 2}

	var state planner.State
	for range 6 {
		decision := state.Decide(policy, failure)
		fmt.Println(decision.Strategy, decision.Resume)
	}
	// Output:
	// DEPENDENCY_JUMP 2
	// DEPENDENCY_JUMP 2
	// GLOBAL_RESET 1
	// DEPENDENCY_JUMP 2
	// DEPENDENCY_JUMP 2
	// ABORT 0
}
