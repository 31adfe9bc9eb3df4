package txn

import "slices"

// Answered is the latest call that ran, which may be sent again.
type Answered struct {
	Digest, RequestID string
	Outcome           *Outcome
	// Unseen means that nobody was waiting for the reply.
	Unseen bool
}

// Inbox is the state of the signals and updates that the store keeps, whose places count from 1.
type Inbox struct {
	// Served is the place of the last one that was admitted.
	Served uint64 `json:"served,omitempty"`
	// Each of these is the last place that had been filled when that setback last happened.
	Failure uint64 `json:"failure,omitempty"`
	Refusal uint64 `json:"refusal,omitempty"`
	Rewind  uint64 `json:"rewind,omitempty"`
}

// Tell notes setbacks for all that waits, up to a place.
func (i *Inbox) Tell(setbacks Setbacks, filled uint64) {
	if setbacks.Failure {
		i.Failure = filled
	}
	if setbacks.Refusal {
		i.Refusal = filled
	}
	if setbacks.Rewind {
		i.Rewind = filled
	}
}

// Take counts a request as served, and gives an update its setbacks. A signal has Tripped instead.
func (i *Inbox) Take(r *Request) {
	i.Served++
	if r.By == ByUpdate {
		r.Behind = Setbacks{Failure: i.Served <= i.Failure, Refusal: i.Served <= i.Refusal, Rewind: i.Served <= i.Rewind}
	}
}

// Answer ends the turn of the call in progress. ran means that this outcome is
// the call's own and final, so that it is the one to give if the call comes again.
func (s *State) Answer() (outcome *Outcome, ran bool) {
	r, outcome := s.Doing.Request, &s.Doing.Outcome
	s.Doing = nil
	conflict := r.Kind.commits() && outcome.Refusal != nil && outcome.Refusal.Code == Aborted && s.Outcome != ""
	switch {
	case outcome.Resent, outcome.Recalled:
	case conflict && s.NeedsAttention():
		outcome.Refusal.Message += "; " + residueNotice(s.ID, s.Residue.Lines)
	case conflict:
		outcome.Refusal.Message += "; the transaction has been undone"
	case outcome.Refusal != nil:
	case r.Kind == Reject:
	case r.Kind.commits():
		outcome.Delivered = s.Delivery
	case r.Kind == Rollback:
		outcome.Next, outcome.Residue = s.Next, s.Residue.Lines
	default:
		s.completeSteps(&r.Call, outcome)
	}
	if outcome.Refusal != nil {
		s.noteRefusal(r, outcome.Refusal)
	}
	if r.By != BySignal && !r.Kind.commits() && outcome.Refusal == nil {
		s.Unwatched = false
	} else if r.By == BySignal && r.Kind.RunsSteps() {
		s.Unwatched = s.Tripped
	}
	ran = !outcome.Resent && !outcome.Recalled && (outcome.Refusal == nil || conflict)
	if ran {
		s.setLast(&Answered{Digest: r.Digest, RequestID: r.Call.RequestID, Outcome: outcome})
	}
	return outcome, ran
}

func (s *State) completeSteps(call *Call, outcome *Outcome) {
	outcome.Next, outcome.Constraints, outcome.Voice = s.Next, s.Constraints, call.voice()
	if call.replays() || outcome.Failure != nil {
		outcome.Waiting = s.Kept.Calls.Len()
	}
	if failure := outcome.Failure; failure != nil {
		failure.Residue = s.Residue.Lines
		if s.NeedsAttention() {
			failure.Attention = residueNotice(s.ID, s.Residue.Lines)
		}
	} else if outcome.Replaced != nil {
		outcome.Residue = s.Residue.Lines
	}
}

func (s *State) noteRefusal(r *Request, refusal *Refusal) {
	const maxKept = 16
	if r.Kind.RunsSteps() || r.By == BySignal {
		s.Tripped = true
	}
	if r.By != BySignal {
		return
	}
	s.Refused = slices.Concat(s.Refused[max(len(s.Refused)+1-maxKept, 0):], []RefusedSignal{{Signal: string(r.Kind), Reason: refusal.Message}})
	if s.AllOrNothing {
		s.EndAs(Ending{Outcome: Failed, Reason: "the plan was refused: " + refusal.Message})
	}
}

func (s *State) setLast(last *Answered) {
	if last != nil && last.Outcome.FirstStep != 0 {
		s.LastStep = nil
	} else {
		s.LastStep = s.lastStep()
	}
	s.Last = last
}
