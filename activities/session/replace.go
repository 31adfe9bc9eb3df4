package session

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/template"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// vet finds all that speaks against a replacement while nothing has been undone for it, or else makes way for it.
func (s *session) vet() error {
	taken, err := s.takeBackFiles()
	if err != nil {
		return err
	}
	return s.update(func(tx *store.Tx) {
		sent := &s.state.Doing.Call
		call, step := recordOf(&sent.Step), sent.Replaces
		vetted := txn.Vetted{Repeated: s.repeatOf(tx, call)}
		if vetted.Repeated == nil {
			noteModelCall(tx, call, 0)
			vetted.Obstacle, vetted.Crossed = cmp.Or(taken, s.obstacle(tx, call, step)), crossedAfter(tx, step)
			// A reference in code is refused, which typing in its value would hide.
			if tool, _ := s.Toolbox.toolFor(tx, call); tool == nil || !refersIn(call, tool.NoReferencesIn) {
				call, vetted.Fault = withLaterValues(tx, call, step)
			}
			if vetted.Fault == "" {
				vetted.Fault = s.prepare(tx, &record.Entry{Step: step, Call: call}, nil).entry.Failure.GetHint()
				sent.Arguments, s.saved.request = []byte(call.Arguments), nil
			}
		}
		s.state.MakeWay(vetted, s.rewind(tx))
	})
}

const notTheModels = "It is the program's own step, of a tool that you do not have."

// obstacle says why the steps from `from` on cannot be undone for a call, or is empty.
func (j *job) obstacle(tx *store.Tx, call *record.Call, from uint32) string {
	if step := tx.Noted(irreversibleLabel, tx.Steps()+1); step >= from {
		return trace.NameOf(tx.At(step)).Capital() + " cannot be undone."
	}
	if replaced := tx.At(from); from <= tx.Steps() && call.ModelDigest != "" && replaced.Call.Tool != txn.Blank && !slices.Contains(j.Toolbox.Shown(tx.Toolset()), replaced.Call.Tool) {
		return notTheModels
	}
	for id := range tx.StandingActions(from) {
		if overtaken := j.overtakenBy(tx, tx.Action(id)); overtaken != "" {
			return fmt.Sprintf("%s cannot be undone: %s.", trace.NameOf(tx.At(id.Step)).Capital(), overtaken)
		}
	}
	for step := from + 1; step <= tx.Steps(); step++ {
		if later := tx.At(step); later.Call.Tool == builtin.Capture {
			return trace.NameOf(later).Capital() + " would be undone and could not run again, since the node runs no command. Roll back to the step instead."
		} else if later.Call.Tool != txn.Blank {
			if tool, _ := j.Toolbox.toolFor(tx, later.Call); tool == nil {
				return trace.NameOf(later).Capital() + " would be undone and could not run again, since its tool is no longer given."
			}
		}
	}
	return ""
}

// withLaterValues lets a replacement use what was looked up after its step, by typing those values in.
func withLaterValues(tx *store.Tx, call *record.Call, step uint32) (_ *record.Call, fault string) {
	later := false
	trace.Redirect(trace.Sent(call), func(ref template.Ref) template.Ref {
		if from := trace.Referent(ref, tx.Steps()+1); from >= step {
			later = true
			if entry := tx.At(from); !entry.LookUp {
				fault = fmt.Sprintf("The reference %.80s is to %s, which would be undone first. Refer to a step before %d, or to a look-up.", ref, trace.NameOf(entry), step)
			}
		}
		return ref
	})
	if !later || fault != "" {
		return call, fault
	}
	arguments, ok := trace.Inline(tx, call.Arguments, step, maxResolvedBytes)
	if !ok {
		return call, "A reference is not in the output of its step, or its value is too large. Correct the path."
	}
	call = proto.CloneOf(call)
	call.Arguments = arguments
	return call, ""
}

// crossedAfter lists the standing outside writes after a step.
func crossedAfter(tx *store.Tx, step uint32) (crossed txn.Listed) {
	var steps []uint32
	for id := range tx.StandingActions(step + 1) {
		if id.Step <= tx.Steps() {
			steps = append(steps, id.Step)
		}
	}
	slices.Sort(steps)
	for _, step := range steps[:min(len(steps), txn.MaxListed)] {
		crossed.Steps = append(crossed.Steps, trace.NameOf(tx.At(step)))
	}
	crossed.More = uint32(len(steps) - len(crossed.Steps))
	return crossed
}

// lastWritten is the latest standing step before `before` that changed something outside the store, or 0.
func lastWritten(tx *store.Tx, before uint32) (last uint32) {
	// A step of the write in progress is not in the store's scans yet, but its intent is.
	for id := range tx.StandingActions(1) {
		if id.Step >= before {
			continue
		}
		last = max(last, id.Step)
		if !tx.WasHeld(id.Step) {
			break
		}
	}
	return last
}
