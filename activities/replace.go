package activities

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/template"
)

// vet finds all that speaks against a replacement while nothing has been undone for it.
func (j *job) vet(vet *Vet) (*Vetted, error) {
	r, vetted := j.newRunner(&vet.Run), &Vetted{}
	taken, err := j.takeBackFiles()
	if err != nil {
		return nil, err
	}
	err = j.apply(func(tx *store.Tx) error {
		call := r.call(tx, r.First)
		vetted.Recalled = cmp.Or(Recall(tx, r.CallID, r.Digest), r.repeatOf(tx, call))
		if vetted.Recalled != nil {
			return nil
		}
		noteModelCall(tx, call, 0)
		if full := j.Store.CheckRoom(); full != nil {
			vetted.NoRoom = full.Error()
		}
		vetted.Obstacle, vetted.Crossed = cmp.Or(taken, j.obstacle(tx, call, r.First)), crossedAfter(tx, r.First)

		var ready *record.Call
		if ready, vetted.Fault = withLaterValues(tx, call, r.First); vetted.Fault == "" {
			vetted.Fault = j.prepare(tx, &record.Entry{Step: r.First, Call: ready}).entry.Failure.GetHint()
		}
		if vetted.Fault == "" && ready != call {
			vetted.Parked = r.Digest + "+"
			tx.Park(vetted.Parked, slices.All([]*record.Call{ready}))
		}
		return refuseIfRestored(tx)
	})
	return vetted, err
}

// obstacle says why the steps from `from` on cannot be undone for a call, or is empty.
func (j *job) obstacle(tx *store.Tx, call *record.Call, from uint32) string {
	if step := tx.Noted(irreversibleLabel, tx.Steps()+1); step >= from {
		return capitalStep(tx.At(step)) + " cannot be undone."
	}
	if replaced := tx.At(from); from <= tx.Steps() && call.ModelDigest != "" && !slices.Contains(j.Toolbox.Shown(tx.Toolset()), replaced.Call.Tool) {
		return "It is the program's own step, of a tool that you do not have."
	}
	for id := range tx.StandingActions(from) {
		if by := tx.WrittenSince(tx.Action(id)); by != "" {
			return fmt.Sprintf("%s cannot be undone, since transaction %.64s has written its file.", capitalStep(tx.At(id.Step)), by)
		}
	}
	return ""
}

func capitalStep(entry *record.Entry) string { return "S" + trace.NameOf(entry).String()[1:] }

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

// maxNamed is how many steps a message lists.
const maxNamed = 20

// crossedAfter lists the standing outside writes after a step.
func crossedAfter(tx *store.Tx, step uint32) (crossed Listed) {
	var steps []uint32
	for id := range tx.StandingActions(step + 1) {
		if id.Step <= tx.Steps() {
			steps = append(steps, id.Step)
		}
	}
	slices.Reverse(steps)
	for _, step := range steps[:min(len(steps), maxNamed)] {
		crossed.Steps = append(crossed.Steps, trace.NameOf(tx.At(step)))
	}
	crossed.More = uint32(len(steps) - len(crossed.Steps))
	return crossed
}

// lastWritten is the latest standing step before `before` that changed something outside the store, or 0.
func lastWritten(tx *store.Tx, before uint32) uint32 {
	// A step of the write in progress is not in the store's scans yet, but its intent is.
	for id := range tx.StandingActions(1) {
		if id.Step < before {
			return id.Step
		}
	}
	return 0
}
