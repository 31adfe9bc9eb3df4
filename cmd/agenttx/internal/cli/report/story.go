package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/storytext"
	"github.com/agenttx-go/agenttx/internal/terminal"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// What a story shows unless it is asked for everything.
const (
	valueWidth  = 200
	mostChanges = 20
	// A story of more than shortStory events has its uneventful stretches folded,
	// and if it still has more than longStory, its middle too.
	shortStory = 30
	longStory  = 100
)

// View chooses how much of a story to show.
type View struct {
	// All folds and cuts nothing.
	All bool
	// Step, if not 0, shows only the tries of that step, uncut.
	Step uint32
}

// event is a step, a decision, or a fold that stands for many of them.
type event struct {
	step     *pb.StepRecord
	decision *pb.Decision
	fold     string
}

func (e event) sequence() uint32 { return cmp.Or(e.step.GetSequence(), e.decision.GetSequence()) }

// Story draws a transaction as a tree.
func Story(story *pb.InspectTransactionResponse, view View) *Text {
	d := drawing{story: story, whole: view.All || view.Step != 0}
	var events []event
	for _, step := range story.Steps {
		events = append(events, event{step: step})
	}
	for _, decision := range story.Decisions {
		events = append(events, event{decision: decision})
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.sequence(), b.sequence()) })
	if view.Step != 0 {
		events = slices.DeleteFunc(events, func(e event) bool { return e.step.GetStepId() != view.Step })
	} else if !view.All && len(events) > shortStory {
		events = foldMiddle(foldStretches(events))
	}

	var branches []branch
	for _, e := range events {
		branches = append(branches, d.event(e))
	}
	if view.Step == 0 && len(story.PendingChanges) > 0 {
		branches = append(branches, d.pending())
	}
	if view.Step == 0 && len(story.Dropped) > 0 {
		dropped := branch{label: "dropped by a person"}
		for _, effect := range story.Dropped {
			dropped.addf("step %d  %s", effect.StepId, effect.Name)
		}
		branches = append(branches, dropped)
	}
	text := &Text{}
	d.heading(text)
	text.tree("", append(branches, leftovers(story.Residue, story.Undelivered)...))
	if view.Step != 0 && len(events) == 0 {
		text.Linef("Step %d was never tried.", view.Step)
	}
	if d.abridged {
		text.Linef("This is abridged. --step N shows one step in full, and --all everything.")
	}
	text.advise(story.TransactionId, story.Residue, story.Undelivered)
	if story.Status == txn.AwaitingApproval {
		text.Awaits(story.TransactionId)
	}
	return text
}

// foldStretches keeps the ends of each stretch of steps to which the same happened.
// A step that failed, was blamed or left residue is never in one.
func foldStretches(events []event) (kept []event) {
	const ends = 3
	blamed := map[uint32]bool{}
	for _, e := range events {
		blamed[e.step.GetFailure().GetCauseStep()] = true
	}
	alike := func(first, next *pb.StepRecord) bool {
		return next != nil && next.Failure == nil && !blamed[next.StepId] && next.State == first.State &&
			cmp.Or(next.Undo.GetState(), "DONE") == "DONE"
	}
	for len(events) > 0 {
		n, first := 0, events[0].step
		for n < len(events) && alike(first, events[n].step) {
			n++
		}
		n = max(n, 1)
		if n <= 3*ends {
			kept = append(kept, events[:n]...)
		} else {
			fold := fmt.Sprintf("steps %d to %d  %s", events[ends].step.StepId, events[n-ends-1].step.StepId, strings.ToLower(first.State))
			kept = append(append(append(kept, events[:ends]...), event{fold: fold}), events[n-ends:n]...)
		}
		events = events[n:]
	}
	return kept
}

func foldMiddle(events []event) []event {
	const head, tail = longStory / 4, longStory / 2
	if len(events) <= longStory {
		return events
	}
	failures := 0
	for _, e := range events[head : len(events)-tail] {
		if e.step.GetFailure() != nil {
			failures++
		}
	}
	fold := event{fold: "more steps, with " + Count(failures, "failure")}
	return slices.Concat(events[:head], []event{fold}, events[len(events)-tail:])
}

type drawing struct {
	story           *pb.InspectTransactionResponse
	whole, abridged bool
}

func (d *drawing) clip(value string) string {
	if d.whole {
		return value
	}
	short := terminal.Clip(value, valueWidth)
	d.abridged = d.abridged || short != value
	return short
}

func (d *drawing) heading(text *Text) {
	story := d.story
	text.Linef("%s  %s", story.TransactionId, story.Status)
	facts := "began " + localTime(story.BeganAt)
	if story.EndedAt != "" {
		facts += ", ended " + localTime(story.EndedAt)
	} else if story.NextStepId != 0 {
		facts += fmt.Sprintf(", next step %d", story.NextStepId)
	}
	if story.AgentId != "" {
		facts += ", agent " + story.AgentId
	}
	text.Linef("%s", strings.Join(append([]string{facts}, storytext.RevertLinks(story.Reverts, story.RevertedBy)...), ", "))
	for _, key := range slices.Sorted(maps.Keys(story.Metadata)) {
		text.Linef("metadata %s: %s", d.clip(key), d.clip(story.Metadata[key]))
	}
	if story.EndReason != "" {
		text.Linef("reason: %s", story.EndReason)
	}
	if story.DetailsRemoved {
		text.Linef("Its steps are past the retention time, and are no longer kept.")
	}
}

func (d *drawing) event(e event) branch {
	switch {
	case e.step != nil:
		return branchOf(storytext.Step(e.step, d.clip), len("arguments"))
	case e.decision.GetApproval() != nil:
		return branch{label: "● " + ApprovalEvent(e.decision.Approval)}
	case e.decision != nil:
		b := branch{label: "↩ " + storytext.Move(e.decision)}
		if why := e.decision.Reason; why != "" && why != d.story.EndReason && e.decision.Strategy != pb.RollbackStrategy_ROLLBACK_STRATEGY_DEPENDENCY_JUMP {
			b.label += ": " + d.clip(why)
		}
		return b
	}
	d.abridged = true
	return branch{label: "… " + e.fold}
}

func (d *drawing) pending() branch {
	b, changes := branch{label: "pending until commit"}, d.story.PendingChanges
	for i, change := range changes {
		if i == mostChanges && !d.whole {
			b.addf("… %d more", len(changes)-i)
			d.abridged = true
			break
		}
		b.addf("step %d  %s  %s", change.StepId, change.Kind, d.clip(change.Name))
	}
	return b
}
