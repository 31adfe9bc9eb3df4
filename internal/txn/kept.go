package txn

import (
	"cmp"
	"fmt"
	"slices"
)

// Kept is the calls that wait to be replayed, in order. A look-up can take a
// step's number meanwhile, so each is known by where and when it was last tried.
type Kept []Stretch

// Stretch is the calls that had been tried last at steps From to Until when turn AsOf ended.
type Stretch struct {
	From  uint32 `json:"from"`
	Until uint32 `json:"until"`
	AsOf  uint64 `json:"as_of"`
	// Aside marks look-ups that came after a failure. No kept call depends on them.
	Aside bool `json:"aside,omitempty"`
}

// Len is the number of calls.
func (k Kept) Len() (calls uint32) {
	for _, stretch := range k {
		calls += stretch.Until - stretch.From + 1
	}
	return calls
}

// After is the calls that follow the first n.
func (k Kept) After(n uint32) Kept {
	for i, stretch := range k {
		if size := stretch.Until - stretch.From + 1; n >= size {
			n -= size
			continue
		}
		stretch.From += n
		return slices.Concat(Kept{stretch}, k[i+1:])
	}
	return nil
}

// Behind is k after one more stretch, which may be empty.
func (k Kept) Behind(first Stretch) Kept {
	if first.Until < first.From {
		return k
	}
	return slices.Concat(Kept{first}, k)
}

// kept is the undone and failed calls that a repair can have replayed.
type kept struct {
	Calls Kept `json:"calls,omitempty"`
	// At is the step that was next when they were left. Only look-ups have succeeded since.
	At uint32 `json:"at,omitempty"`
	// Since is the turn that first kept them.
	Since uint64 `json:"since,omitempty"`
	// Dropped means that a write without replay has let some go, which the next step with it is told.
	Dropped bool `json:"dropped,omitempty"`
}

// keep puts calls before those that are kept already.
func (s *State) keep(first Stretch) {
	// Only failures within failures, each at an earlier step, make stretches pile up.
	const maxStretches = 1000
	calls := s.Kept.Calls.Behind(first)
	s.Kept = kept{Calls: calls[:min(len(calls), maxStretches)], At: first.From, Since: cmp.Or(s.Kept.Since, s.Turn)}
}

// besideKept reports that the call has failed beside kept calls, and has left them as they were.
func (d *Doing) besideKept() bool { return !d.Wrote && len(d.Outcome.Unreplayed.Steps) > 0 }

// updateKept decides, once a call's steps have run, what is still kept and what is missing.
func (s *State) updateKept() {
	d := s.Doing
	outcome, failure := &d.Outcome, d.Outcome.Failure
	if d.Wrote {
		s.Offered, s.Missing = offered{}, ""
	}
	if !d.Call.replays() {
		if d.Wrote || failure != nil && !failure.LookUp && !d.besideKept() {
			// The step itself takes the place of one.
			s.Kept, outcome.KeptAt = kept{Dropped: s.Kept.Dropped || s.Kept.Calls.Len() > 1}, 0
		}
		return
	}

	outcome.ReplayDropped = s.Kept.Dropped
	left := s.Kept.Calls.Len()
	switch {
	case failure != nil && failure.Replayed:
		s.Missing = fmt.Sprintf("%s failed when it was replayed%s", failure.name(), andLater(left))
	case failure == nil && left > 0:
		if d.NextKept.Step != s.Next {
			d.NextKept = Name{Step: s.Next}
		}
		s.Missing = fmt.Sprintf("the replay stopped before %s%s", d.NextKept, andLater(left-1))
	case failure == nil:
		if !outcome.ReplayDropped {
			s.Missing = ""
		}
		s.Kept = kept{}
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
