package workflows

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/activities"
)

// kept is the undone and failed calls that a repair can have replayed.
type kept struct {
	Calls activities.Kept `json:"calls,omitempty"`
	// At is the step that was next when they were left. Only look-ups have succeeded since.
	At uint32 `json:"at,omitempty"`
	// Since is the turn that first kept them.
	Since uint64 `json:"since,omitempty"`
	// Dropped means that a write without replay has let some go, which the next step with it is told.
	Dropped bool `json:"dropped,omitempty"`
	// Until is how format 1 said it: the calls last tried from the next step up to this one.
	Until uint32 `json:"until,omitempty"`
}

func (k *kept) migrate(next uint32, turn uint64) {
	if k.Until != 0 {
		k.Calls, k.At, k.Until = k.Calls.Behind(activities.Stretch{From: next, Until: k.Until, AsOf: turn}), next, 0
	}
}

// keep puts calls before those that are kept already.
func (t *transaction) keep(first activities.Stretch) {
	// Only failures within failures, each at an earlier step, make stretches pile up.
	const maxStretches = 1000
	calls := t.Kept.Calls.Behind(first)
	t.Kept = kept{Calls: calls[:min(len(calls), maxStretches)], At: first.From, Since: cmp.Or(t.Kept.Since, t.Turn)}
}

// replays reports that the call is a repair, after which the kept calls run.
func (c *Call) replays() bool { return c.Replay || c.Replaces != 0 }

// useKept lets go of the kept calls whose places have been taken. One that failed is kept anew.
func (r *stepRun) useKept(ran *activities.Ran) {
	const maxTold = 20
	used := uint32(len(ran.Outputs))
	if ran.Failure != nil {
		used++
	}
	r.Kept.Calls, r.Kept.At = r.Kept.Calls.After(used), r.Next
	if ran.Resent {
		r.Kept = kept{Dropped: true}
	}
	updated := slices.Concat(r.outcome.Updated, ran.Updated)
	r.outcome.Updated = updated[:min(len(updated), maxTold)]
}

// stillWaiting reports that the call has failed beside kept calls, and has left them as they were.
func (r *stepRun) stillWaiting() bool { return !r.wrote && len(r.outcome.Unreplayed.Steps) > 0 }

// settleKept decides, once a call's steps have run, what is still kept and what is missing.
func (r *stepRun) settleKept() {
	outcome, failure := r.outcome, r.outcome.Failure
	if r.wrote {
		r.Offered, r.Missing = offered{}, ""
	}
	if !r.call.Call.replays() {
		if r.wrote || failure != nil && !failure.LookUp && !r.stillWaiting() {
			// The step itself takes the place of one.
			r.Kept, outcome.KeptAt = kept{Dropped: r.Kept.Dropped || r.Kept.Calls.Len() > 1}, 0
		}
		return
	}

	outcome.ReplayDropped = r.Kept.Dropped
	left := r.Kept.Calls.Len()
	switch {
	case failure != nil && failure.Replayed:
		r.Missing = fmt.Sprintf("%s failed when it was replayed%s", failure.name(), andLater(left))
	case failure == nil && left > 0 && r.nextName.Tool != "":
		r.Missing = fmt.Sprintf("the replay stopped before %s%s", r.nextName, andLater(left-1))
	case failure == nil && left == 0:
		if !outcome.ReplayDropped {
			r.Missing = ""
		}
		r.Kept = kept{}
	}
}

func andLater(calls uint32) string {
	switch calls {
	case 0:
		return ""
	case 1:
		return ", and 1 later call has not run again"
	}
	return fmt.Sprintf(", and %d later calls have not run again", calls)
}
