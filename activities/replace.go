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
	err := j.apply(func(tx *store.Tx) error {
		call := r.call(tx, r.First)
		vetted.Recalled = cmp.Or(Recall(tx, r.CallID, r.Digest), r.repeatOf(tx, call))
		if vetted.Recalled != nil {
			return nil
		}
		noteModelCall(tx, call, 0)
		if full := j.Store.CheckRoom(); full != nil {
			vetted.NoRoom = full.Error()
		}
		if step := tx.Noted(irreversibleLabel, tx.Steps()+1); step >= r.First {
			vetted.Irreversible = new(trace.NameOf(tx.At(step)))
		}
		vetted.Crossed = crossedAfter(tx, r.First)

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
func crossedAfter(tx *store.Tx, step uint32) (crossed Crossed) {
	const maxNamed = 20
	var steps []uint32
	for id := range tx.StandingActions(step + 1) {
		if id.Step <= tx.Steps() {
			steps = append(steps, id.Step)
		}
	}
	slices.Reverse(steps)
	for _, step := range steps[:min(len(steps), maxNamed)] {
		crossed.Writes = append(crossed.Writes, trace.NameOf(tx.At(step)))
	}
	crossed.More = uint32(len(steps) - len(crossed.Writes))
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
