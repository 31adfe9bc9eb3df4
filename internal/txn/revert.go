package txn

// Mirrored takes in that a revert has taken all its steps, and is to commit, or has met a conflict.
func (s *State) Mirrored(conflict string, rewind Rewind) {
	if conflict == "" {
		s.Doing.Phase = publishing
		return
	}
	s.Doing.Outcome, s.Doing.Phase = *Refuse(Aborted, "nothing was reverted, because %s", conflict), answering
	s.goBack(Move{Strategy: Abort, Outcome: Failed, Reason: conflict}, rewind)
}
