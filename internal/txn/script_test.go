package txn

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
)

// TestScripts runs the scenarios in testdata. Each command prints the work that
// is then due or, if the call is over, its answer. They are:
//
//	begin [all-or-nothing]
//	step | steps | commit | rollback [signal | update] [behind=failure|refusal|rewind]
//	    Admit a request. The lines below are its JSON.
//	ok [look-up] | fail [look-up] | stale
//	    The upcoming step succeeds, fails, or is a kept call that cannot run.
//	decide strategy=S resume=N
//	undone [residue]
//	cancel
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata/scripts", func(t *testing.T, path string) {
		s := &script{}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.run(t, d)
			s.restart(t)
			return s.advance()
		})
	})
}

type script struct {
	State
	entries uint32
}

func (s *script) run(t *testing.T, d *datadriven.TestData) {
	switch d.Cmd {
	case "begin":
		s.State = State{ID: "tx", Next: 1, MaxConstraints: 2, AllOrNothing: d.HasArg("all-or-nothing")}
	case "ok", "fail":
		s.entries++
		result, next := Result{Entry: s.entries, LookUp: d.HasArg("look-up")}, s.Upcoming()
		if d.Cmd == "fail" {
			result.Fault = &Fault{Step: s.Next, Tool: "tool", Hint: fmt.Sprint("Hint: ", s.entries, "."), LookUp: result.LookUp, Replayed: next.Own == nil}
		}
		if len(next.PassedBy) > 0 && (!result.LookUp || result.Fault != nil) {
			result.PassedBy.Steps = []Name{{Step: next.PassedBy[0].From, Tool: "tool"}}
		}
		s.Stepped(result)
	case "stale":
		s.AdmitReplay(Name{Step: s.Next, Tool: "tool"}, "it has an old value")
	case "decide":
		var strategy string
		var resume int
		d.ScanArgs(t, "strategy", &strategy)
		d.ScanArgs(t, "resume", &resume)
		s.Decided(Decision{Strategy: Strategy(strategy), Resume: uint32(resume), Reason: "the test says so"}, s.rewind)
	case "undone":
		if s.Residue = (Residue{}); d.HasArg("residue") {
			s.Residue = Residue{Lines: []string{"step 1 (tool): its undo failed"}, Blocking: true}
		}
		s.Undid()
	case "cancel":
		s.EndAs(Ending{Outcome: RolledBack, Reason: "it was cancelled"})
	default:
		request := Message{Name: d.Cmd, Input: []byte(d.Input)}.Request("tx")
		if d.HasArg("update") {
			request.By = ByUpdate
		} else if !d.HasArg("signal") {
			request.By = ByAPI
		}
		var behind string
		d.MaybeScanArgs(t, "behind", &behind)
		request.Behind = Setbacks{Failure: behind == "failure", Refusal: behind == "refusal", Rewind: behind == "rewind"}
		s.Admit(request, Known{})
	}
}

func (s *script) rewind(move Move) (undone Undone, _ Listed) {
	for step := max(move.To, 1); step < s.Next; step++ {
		undone.Tools, undone.Ends = append(undone.Tools, "tool"), append(undone.Ends[:min(len(undone.Ends), 1)], Name{Step: step, Tool: "tool"})
	}
	return undone, Listed{}
}

// restart keeps only what is stored, as a crash between any two events would.
func (s *script) restart(t *testing.T) {
	if s.Doing != nil && s.Doing.Phase == answering && s.Undoing == nil {
		return // it is answered in the same write
	}
	stored := State{Facts: s.Facts}
	require.NoError(t, Decode(Encode(&s.State), &stored))
	if s.Doing != nil {
		require.NoError(t, Decode(Encode(s.Doing.Request), &stored.Doing.Request))
	}
	s.State = stored
}

// advance does what needs no event.
func (s *script) advance() string {
	var said []string
	for {
		switch s.Work() {
		case Answer:
			kind := s.Doing.Kind
			outcome, _ := s.Answer()
			said = append(said, describe(kind, outcome))
		case End:
			s.End(s.rewind)
		case RollBack:
			s.RollBack(s.rewind)
		case Vet:
			s.MakeWay(Vetted{}, s.rewind)
		case Publish:
			s.Published(false)
		case RunSteps:
			if instead := s.Obstacle(); instead != nil {
				s.Stop(instead)
			} else if s.Upcoming().Own == nil {
				return fmt.Sprint("replay step ", s.Next)
			} else {
				return fmt.Sprint("run step ", s.Next)
			}
		case Decide:
			return "decide"
		case Undo:
			return strings.Join(append(said, fmt.Sprint("undo from step ", s.Undoing.From)), "\n")
		default:
			return strings.Join(append(said, fmt.Sprintf("%s, next step %d", s.Status(), s.Next)), "\n")
		}
	}
}

func describe(kind Kind, outcome *Outcome) string {
	switch {
	case outcome.Refusal != nil:
		return fmt.Sprintf("%s: %s", outcome.Refusal.Code, outcome.Refusal.Message)
	case outcome.Resent:
		return "the same reply"
	case kind == Commit:
		return fmt.Sprint("committed ", outcome.Committed)
	case kind == Rollback:
		return fmt.Sprint("rolled back ", len(outcome.Residue) == 0)
	}
	outcome.Outputs = make([]Output, outcome.Succeeded())
	return strings.TrimSpace(fmt.Sprintf("%d succeeded\n%s", outcome.Succeeded(), outcome.StepReply().Message))
}

func FuzzMessage(f *testing.F) {
	f.Add("step", `{"tool_name": "a", "arguments": {"b": 1}, "step_id": 1}`)
	f.Add("steps", `{"steps": [{"tool_name": "a"}]}`)
	f.Add("rollback", `{"to_step": 1} 2`)
	f.Fuzz(func(t *testing.T, name, input string) {
		request := Message{Name: name, Input: []byte(input)}.Request("tx")
		var stored Request
		require.NoError(t, Decode(Encode(request), &stored))
		require.Equal(t, request.Digest, stored.Digest)
		require.NotEqual(t, request.Fault == "", request.Digest == "")
	})
}
