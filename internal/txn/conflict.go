package txn

import (
	"fmt"

	"github.com/agenttx-go/agenttx/internal/errinfo"
)

// The values of on_conflict.
const (
	OnConflictKeep  = "keep"
	OnConflictAbort = "abort"
)

// KeepsWork reports that a conflict of the commit in progress leaves the transaction open.
func (s *State) KeepsWork() bool {
	return !s.AllOrNothing && (s.Doing.Approved || s.OnConflict == OnConflictKeep || s.OnConflict == "" && s.Doing.Call.KeepWork)
}

// Overtaken says that the calls before Turn may rest on the store as it was at Clock.
type Overtaken struct {
	Turn  uint64 `json:"turn"`
	Clock uint64 `json:"clock"`
}

// Covers reports that a call of some turn is among those. It is false for nil.
func (o *Overtaken) Covers(turn uint64) bool { return o != nil && turn < o.Turn }

// Stale refuses the commit in progress, since another has changed what a step used at a clock. crossed are the outside writes after that step.
func (s *State) Stale(step Name, clock uint64, what string, crossed Listed) {
	message := fmt.Sprintf("commit conflict, for which nothing was undone: another transaction changed %s after %s used it. "+
		"Replace step %d, by the same call if that is still right. The later steps then run again", what, step, step.Step)
	if len(crossed.Steps) > 0 {
		message += ", which undoes and repeats " + listSteps(crossed)
	}
	s.Stop(RefuseFor(errinfo.Info{Reason: errinfo.StaleStep, StaleStep: step.Step}, message+". Check their results, and commit again"))
	s.Offered, s.Overtaken = offered{Step: step.Step}, &Overtaken{s.Turn, clock}
	// The commit was to go without a call that had failed.
	s.Kept = kept{}
	// The replacement may equal the latest call, and must run all the same.
	s.setLast(nil)
}

// Conflicted takes in that the commit in progress has met another's, and undoes everything.
func (s *State) Conflicted(step uint32, what string, rewind Rewind) {
	reason := fmt.Sprintf("commit conflict: another transaction changed %s after step %d used it", what, step)
	s.Doing.Outcome, s.Doing.Phase = *Refuse(Aborted, "%s", reason), answering
	s.goBack(Move{Strategy: Abort, Outcome: Failed, Reason: reason}, rewind)
}
