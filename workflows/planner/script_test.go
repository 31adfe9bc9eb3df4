package planner

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/txn"
)

var defaultPolicy = txn.Limits{MaxLocalDepth: 2, MaxGlobalResets: 1, BudgetFactor: 2}

// TestScripts runs the scenarios in testdata. Their commands are:
//
//	begin [depth=N] [resets=N] [factor=X] [own]
//	    Start a transaction, and check its policy.
//	tried step=N
//	fail step=N [category=C] [cause=N] [irreversible=N] [written=N] [guess] [bad-call] [look-up] [report|careful|rewind]
//	    Report one failure.
//	insist step=N ...
//	    Act as an agent that starts at step 1 and always fails at step N, until the abort.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var state State
		var policy txn.Limits
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			switch d.Cmd {
			case "begin":
				state, policy = State{}, defaultPolicy
				policy.Own = d.HasArg("own")
				scan(t, d, "depth", &policy.MaxLocalDepth)
				scan(t, d, "resets", &policy.MaxGlobalResets)
				scan(t, d, "factor", &policy.BudgetFactor)
				if err := policy.Validate(); err != nil {
					return err.Error()
				}
				return "ok"
			case "tried":
				state.Tried(failure(t, d).Step)
				return fmt.Sprint("budget ", budget(policy, state.Furthest))
			case "fail":
				return format(state.Decide(policy, failure(t, d)))
			case "insist":
				return insist(t, &state, policy, failure(t, d))
			}
			return "unknown command"
		})
	})
}

func scan(t *testing.T, d *datadriven.TestData, name string, into any) {
	if arg, found := d.Arg(name); found {
		_, err := fmt.Sscan(arg.SingleVal(t), into)
		require.NoError(t, err)
	}
}

func failure(t *testing.T, d *datadriven.TestData) Failure {
	f := Failure{Category: hints.MissingRecord, BadCall: d.HasArg("bad-call"), Guess: d.HasArg("guess"), LookUp: d.HasArg("look-up")}
	for name, mode := range map[string]Mode{"report": Report, "careful": Careful, "rewind": Rewind} {
		if d.HasArg(name) {
			f.Mode = mode
		}
	}
	scan(t, d, "written", &f.Written)
	scan(t, d, "step", &f.Step)
	scan(t, d, "category", &f.Category)
	scan(t, d, "cause", &f.Cause)
	scan(t, d, "irreversible", &f.Irreversible)
	return f
}

func format(d txn.Decision) string {
	if d.Offer != 0 {
		return fmt.Sprintf("%s %d, offering %d", d.Strategy, d.Resume, d.Offer)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s %d: %s", d.Strategy, d.Resume, d.Reason), ": ")
}

func insist(t *testing.T, state *State, policy txn.Limits, f Failure) string {
	var out strings.Builder
	calls, repeats := uint32(0), 0
	var last txn.Decision
	for next := uint32(1); next != 0; next = last.Resume {
		calls += f.Step - next + 1
		require.Less(t, calls, uint32(1e7), "no abort")
		decision := state.Decide(policy, f)
		if decision == last {
			repeats++
			continue
		}
		if repeats > 0 {
			fmt.Fprintf(&out, "  and %d more\n", repeats)
		}
		fmt.Fprintln(&out, format(decision))
		last, repeats = decision, 0
	}
	return fmt.Sprintf("%s%d calls", &out, calls)
}
