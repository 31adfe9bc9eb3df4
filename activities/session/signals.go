package session

// A signal that Temporal has accepted may not have reached the session, or even the
// workflow: a task that is running sees none until it ends. So a call of the API that must
// not overtake one waits until the workflow is synced past the call's arrival.
//
// All of these need the lock.

// followSignals puts a new call behind every signal that has been sent so far, unless it is a step that can run now.
func (s *session) followSignals(w *waiter) {
	if s.shown.closed || w.request.Kind.RunsSteps() && w.request.Call.StepID <= s.shown.view.NextStepID {
		return
	}
	w.since = s.versions.Add(1)
	s.syncWanted = w.since
	if s.inProgress != nil {
		s.notify() // the worker may not stop for a long time
	}
}

// putMailFirst places what has just been received before the calls that it may have been sent before.
func (s *session) putMailFirst(synced int64) {
	for _, w := range s.queue {
		if synced < w.since {
			w.after = s.received
		}
	}
}

// mayAdmit reports whether the next call of the API has no signal left to wait for.
func (s *session) mayAdmit(synced int64) bool {
	return len(s.queue) == 0 || synced >= s.queue[0].since
}

// answerTo is tell, except that a local activity's result syncs nothing, and so leaves that and an admission to a wake.
func (s *session) answerTo(command Command) *draft {
	toldToSync := s.told.syncWanted
	d := s.tell()
	if command.Due.Op.Outside() || command.Synced >= s.syncWanted {
		return d
	}
	s.told.syncWanted = toldToSync
	if d.Due.Op == OpAdmit && !s.mayAdmit(command.Synced) {
		d.Due, s.told.due = Due{}, Due{}
	}
	return d
}
