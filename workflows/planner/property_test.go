package planner

import (
	"encoding/json"
	"flag"
	"math"
	"math/big"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/txn"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may choose another
	os.Exit(m.Run())
}

// exactBudget works the formula out in fractions, for a factor in tenths.
func exactBudget(tenths int64, n uint32) uint64 {
	log := int64(math.Ceil(math.Log2(float64(n) + 1)))
	product := big.NewInt(tenths*int64(n)*log + 9)
	return product.Div(product, big.NewInt(10)).Uint64()
}

func TestBudgetIsTheFormula(t *testing.T) {
	for _, tenths := range []int64{1, 3, 7, 11, 20, 23, 9999, 10000} {
		for n := uint32(0); n <= 1_000_000; n += 1 + n/500 {
			require.Equal(t, exactBudget(tenths, n), budget(txn.Limits{BudgetFactor: float64(tenths) / 10}, n), "factor %d/10, n %d", tenths, n)
		}
	}
}

// An agent that never commits, and fails wherever and however it likes.
func TestEveryRunEndsWithinItsBudget(t *testing.T) {
	categories := []hints.Category{hints.MissingRecord, hints.Unknown, hints.Timeout, hints.RateLimited}
	rapid.Check(t, func(t *rapid.T) {
		tenths := rapid.Int64Range(1, 30).Draw(t, "tenths")
		policy := txn.Limits{
			MaxLocalDepth: rapid.Uint32Range(0, txn.MaxCount).Draw(t, "depth"), MaxGlobalResets: rapid.Uint32Range(0, 3).Draw(t, "resets"),
			BudgetFactor: float64(tenths) / 10, Own: true,
		}
		steps := rapid.Uint32Range(1, 30).Draw(t, "steps")
		var state State
		var spent uint64
		var furthest, irreversible, written, resets uint32
		most := (exactBudget(tenths, steps) + 1) * uint64(policy.MaxGlobalResets+1)
		for next, failures := uint32(1), uint64(1); ; failures++ {
			require.LessOrEqual(t, failures, most, "it must end")
			f := Failure{
				Step:     rapid.Uint32Range(next, steps).Draw(t, "step"),
				Category: rapid.SampledFrom(categories).Draw(t, "category"),
				Cause:    rapid.Uint32Range(0, steps).Draw(t, "cause"),
				BadCall:  rapid.Bool().Draw(t, "bad call"),
				Guess:    rapid.Bool().Draw(t, "guess"),
				Mode:     rapid.SampledFrom([]Mode{Guarded, Careful, Rewind}).Draw(t, "mode"),
			}
			if f.Step > next && rapid.IntRange(0, 5).Draw(t, "irreversible") == 5 {
				irreversible = rapid.Uint32Range(next, f.Step-1).Draw(t, "at")
			}
			if f.Step > next && rapid.Bool().Draw(t, "written") {
				written = rapid.Uint32Range(next, f.Step-1).Draw(t, "at")
			}
			written = max(written, irreversible)
			f.Irreversible, f.Written, furthest = irreversible, written, max(furthest, f.Step)

			carried := throughJSON(t, state)
			d := state.Decide(policy, f)
			require.Equal(t, d, carried.Decide(policy, f), "continue-as-new must change nothing")
			switch d.Strategy {
			case txn.Abort:
				require.Zero(t, d.Resume)
				require.NotEmpty(t, d.Reason)
				return
			case txn.GlobalReset:
				spent, resets = 0, resets+1
				require.Equal(t, uint32(1), d.Resume)
				require.LessOrEqual(t, resets, policy.MaxGlobalResets)
			default:
				require.LessOrEqual(t, d.Resume, f.Step)
				spent += uint64(f.Step - d.Resume + 1)
				require.LessOrEqual(t, spent, exactBudget(tenths, furthest))
			}
			require.Greater(t, d.Resume, irreversible)
			require.Equal(t, resets, state.Resets)
			proven := d.Strategy == txn.DependencyJump && !f.Guess
			if d.Resume <= written {
				require.True(t, f.Mode == Rewind || f.Mode == Guarded && proven, "an outside write went on a guess")
				written = irreversible
			}
			require.True(t, f.Mode != Careful || proven || d.Resume == f.Step, "a careful call lost a step on a guess")
			next = d.Resume
		}
	})
}

func throughJSON(t require.TestingT, state State) (carried State) {
	text, err := json.Marshal(state)
	require.NoError(t, err)
	require.Less(t, len(text), 40_000)
	require.NoError(t, json.Unmarshal(text, &carried))
	return carried
}

func TestStateStaysSmallAndKeepsRecentCounts(t *testing.T) {
	var state State
	const first, last = 990_000, 1_000_000
	for step := uint32(first); step <= last; step++ {
		require.Equal(t, txn.DependencyJump, state.Decide(defaultPolicy, Failure{Step: step, Cause: step - 1}).Strategy)
	}
	state = throughJSON(t, state)
	const remembered = last - tallySize + 1
	require.Equal(t, uint32(remembered-2), state.Decide(defaultPolicy, Failure{Step: remembered}).Resume)
}

func TestCopyIsASnapshot(t *testing.T) {
	var state State
	state.Decide(defaultPolicy, Failure{Step: 9})
	snapshot := state
	require.Equal(t, state.Decide(defaultPolicy, Failure{Step: 9}), snapshot.Decide(defaultPolicy, Failure{Step: 9}))
}
