package workflows

import (
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/internal/terminal"
	"github.com/agenttx-go/agenttx/workflows/planner"
)

// message tells a model what failed, why, what no longer holds and what to send next.
func (f *Failure) message() string {
	lines := []string{fmt.Sprintf("Step %d (%s) failed. %s", f.Step, f.Tool, f.Hint)}
	if f.Why != "" {
		lines = append(lines, "Cause: "+f.Why+".")
	}
	lines = append(lines, f.whatWasUndone())
	if f.Attention == "" && len(f.Residue) > 0 {
		lines = append(lines, "Still being cleaned up: "+f.Residue[0]+".")
	}
	return strings.Join(append(lines, "Next: "+f.whatToSend()), "\n")
}

func (f *Failure) whatWasUndone() string {
	first, last := max(f.Resume, 1), f.Step-1
	switch {
	case last < first:
		return "No other step was undone."
	case last == first:
		return fmt.Sprintf("Step %d (%s) was undone, and its result no longer holds.", first, strings.Join(f.Undone, ", "))
	}
	return fmt.Sprintf("Steps %d to %d were undone, and their results no longer hold.", first, last)
}

func (f *Failure) whatToSend() string {
	var next string
	switch {
	case f.Attention != "":
		return "stop and tell the user that " + f.Attention + "."
	case f.Strategy == planner.Abort:
		return "nothing; the transaction has ended, because " + f.Reason + "."
	case f.Strategy == planner.GlobalReset:
		return "start again from step 1, in a way that meets the constraints."
	case f.Strategy == planner.None:
		return fmt.Sprintf("send any call as step %d.", f.Resume)
	case f.Resume == f.Step:
		next = fmt.Sprintf("send step %d again, as the hint says.", f.Resume)
	case f.Strategy == planner.DependencyJump:
		next = fmt.Sprintf("send a corrected step %d.", f.Resume)
	default:
		next = fmt.Sprintf("go on from step %d, and change what led to the failure.", f.Resume)
	}
	if offer := f.replayOffer(); offer != "" {
		next += " " + offer
	}
	return next
}

// replayOffer is empty unless the agent can go on and calls are kept after its next step.
func (f *Failure) replayOffer() string {
	wentBack := f.Strategy == planner.DependencyJump || f.Strategy == planner.LocalBacktrack
	if !wentBack || f.Attention != "" || f.KeptUntil <= f.Resume {
		return ""
	}
	steps := fmt.Sprintf("steps %d to %d", f.Resume+1, f.KeptUntil)
	if f.KeptUntil == f.Resume+1 {
		steps = fmt.Sprintf("step %d", f.KeptUntil)
	}
	return "Set replay to have " + steps + " run again after it. Any step without replay, even a look-up, ends that offer."
}

// residueNotice says why a transaction has stopped and how it can go on.
func residueNotice(id string, residue []string) string {
	const maxShown = 3
	shown := strings.Join(residue[:min(len(residue), maxShown)], "; ")
	if len(residue) > maxShown {
		shown += "; and more"
	}
	return fmt.Sprintf("the transaction is %s (%s). It goes on when the undo succeeds, or when a person has checked and runs agenttx resolve %s",
		NeedsAttention, shown, terminal.Argument(id, "ID"))
}
