package txn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/modeltools"
	"github.com/agenttx-go/agenttx/internal/terminal"
)

// voice is whom a message is for, since each has its own way to ask for a repair.
type voice string

const (
	// toLoop sends numbered steps, and can set replay.
	toLoop voice = ""
	// toAgent sends steps with replaces.
	toAgent voice = "agent"
	// toModel sees only tools, and calls redo_step.
	toModel voice = "model"
)

func (c *Call) voice() voice {
	switch {
	case c.Model.Digest != "":
		return toModel
	case c.Careful || c.Replaces != 0:
		return toAgent
	}
	return toLoop
}

// redo asks for a step's correction.
func (v voice) redo(step uint32) string {
	if v == toModel {
		return fmt.Sprintf("call %s with step %d and the corrected call", modeltools.Redo, step)
	}
	return fmt.Sprintf("send the corrected call with replaces: %d", step)
}

func (f *Failure) name() Name {
	return Name{Step: f.Step, Tool: f.Tool, Subject: f.Subject}
}

// failureMessage tells a model what failed, why, what no longer holds and what to send next.
func (o *Outcome) failureMessage() string {
	f := o.Failure
	lines := []string{fmt.Sprintf("Step %d (%s) failed. %s", f.Step, f.Tool, f.Hint)}
	if f.Replayed {
		lines[0] = fmt.Sprintf("%s failed when it was replayed. %s", f.name().Capital(), f.Hint)
	}
	if f.Guess {
		lines = append(lines, "A guess at the cause: "+f.Why+".")
	} else if f.Why != "" {
		lines = append(lines, "Cause: "+f.Why+".")
	}
	if f.InDoubt && len(f.Residue) == 0 {
		lines = append(lines, "It may have happened all the same, so it was undone.")
	}
	lines = append(lines, o.whatWasUndone())
	if o.KeptAt == 0 || f.Resume < f.Step {
		lines = append(lines, o.whatWasDropped()...)
	}
	lines = append(lines, o.whatWasUpdated()...)
	if f.Attention == "" && len(f.Residue) > 0 {
		lines = append(lines, "Still being cleaned up: "+f.Residue[0]+".")
	}
	return strings.Join(append(lines, "Next: "+o.whatToSend()), "\n")
}

func (o *Outcome) whatWasUndone() string {
	f := o.Failure
	var said []string
	if o.Replaced != nil {
		said = append(said, capital(stepsWere(o.Replaced.Ends))+" undone for the replacement.")
		if len(o.Outputs) > 0 && len(f.Tools) == 0 {
			said = append(said, fmt.Sprintf("Only those before step %d have run again.", f.Step))
		}
	}
	switch first, last := max(f.Resume, 1), f.Step-1; {
	case last < first:
	case last == first:
		said = append(said, capital(stepsWere(f.ends()))+" undone, and its result no longer holds.")
	default:
		said = append(said, capital(stepsWere(f.ends()))+" undone, and their results no longer hold.")
	}
	return cmp.Or(strings.Join(said, " "), "No other step was undone.")
}

// ends names the first and the last step undone. A reply that was stored in format 1 has only their numbers.
func (f *Failure) ends() []Name {
	if len(f.Ends) > 0 {
		return f.Ends
	}
	return slices.Compact([]Name{{Step: max(f.Resume, 1)}, {Step: f.Step - 1}})
}

func (o *Outcome) whatWasDropped() []string {
	if len(o.Unreplayed.Steps) == 0 {
		return nil
	}
	return []string{"These were undone or had failed, and will not run again by themselves: " + listSteps(o.Unreplayed) + ". Send those that are still needed."}
}

func (o *Outcome) whatWasUpdated() []string {
	if len(o.Updated) == 0 {
		return nil
	}
	return []string{"Copies were updated: " + strings.Join(o.Updated, "; ") + "."}
}

func (o *Outcome) whatToSend() string {
	f := o.Failure
	switch {
	case f.Attention != "":
		return "stop and tell the user that " + f.Attention + "."
	case f.Strategy == Abort:
		return "nothing; the transaction has ended, because " + f.Reason + "."
	case f.Strategy == GlobalReset:
		return "start again from step 1, in a way that meets the constraints."
	}

	var next string
	switch more := f.KeptUntil > f.Resume; {
	case more && o.Voice != toLoop:
		next = fmt.Sprintf("%s. Then %s again.", o.Voice.redo(f.Resume), stepsRun(f.Resume+1, f.KeptUntil))
	case f.Resume == f.Step && o.Voice == toModel:
		next = "correct this call, or go on another way."
	case f.Strategy == None && o.Voice == toAgent:
		next = fmt.Sprintf("correct this call, or send any other, as step %d.", f.Resume)
	case f.Strategy == None:
		next = fmt.Sprintf("send any call as step %d.", f.Resume)
	case f.Resume == f.Step:
		next = fmt.Sprintf("send step %d again, as the hint says.", f.Resume)
	case f.Strategy == DependencyJump:
		next = fmt.Sprintf("send a corrected step %d.", f.Resume)
	default:
		next = fmt.Sprintf("go on from step %d, and change what led to the failure.", f.Resume)
	}
	if f.Offer != 0 {
		next += "\n" + o.offer()
	}
	if o.KeptAt != 0 && f.Resume == f.Step {
		next += fmt.Sprintf("\nThese still wait to run again: %s. To correct the first of them, %s.", listSteps(o.Unreplayed), o.Voice.redo(o.KeptAt))
	}
	if offer := f.replayOffer(); offer != "" && o.Voice == toLoop {
		next += " " + offer
	}
	return next
}

// offer tells of the way back that was not taken, and its price.
func (o *Outcome) offer() string {
	f := o.Failure
	offer := fmt.Sprintf("Only if step %d itself was wrong, %s. Then %s again", f.Offer, o.Voice.redo(f.Offer), stepsRun(f.Offer+1, max(f.KeptUntil, f.Step)))
	if f.Guess {
		offer += "; add update_copies to put its new values where the old are typed in"
	}
	if len(f.Crossed.Steps) > 0 {
		offer += ". That undoes and repeats " + listSteps(f.Crossed)
	}
	return offer + "."
}

// replayOffer is empty unless the agent can go on and calls are kept after its next step.
func (f *Failure) replayOffer() string {
	if f.Attention != "" || f.KeptUntil <= f.Resume {
		return ""
	}
	return "Set replay to have " + numbers(f.Resume+1, f.KeptUntil) + " run again after it. A write without replay ends that offer."
}

// successMessage is empty if the output says it all.
func (o *Outcome) successMessage() string {
	if o.Repeated {
		return fmt.Sprintf("This call repeats step %d, which stands, so it was not run again. That is its result.", o.FirstStep)
	}
	var lines []string
	if o.Replaced != nil {
		lines = append(lines, fmt.Sprintf("Step %d was replaced. The results that it and later steps gave before this reply no longer hold.", o.FirstStep))
	}
	if len(o.Residue) > 0 {
		lines = append(lines, "Still being cleaned up: "+o.Residue[0]+".")
	}
	// A numbered loop that goes on without replay is sending the steps again itself.
	if o.Voice != toLoop {
		lines = append(lines, o.whatWasDropped()...)
	}
	lines = append(lines, o.whatWasUpdated()...)
	switch {
	case o.ReplayDropped:
		lines = append(lines, "Nothing was replayed, because steps without replay came after the failure.",
			fmt.Sprintf("Next: from step %d, send the undone steps that are still needed.", o.Next))
	case o.ReplayStopped != "":
		lines = append(lines, "The replay stopped: "+o.ReplayStopped+".", "Next: "+o.howToGoOn())
	}
	return strings.Join(lines, "\n")
}

func (o *Outcome) howToGoOn() string {
	switch {
	case o.Voice == toLoop:
		return fmt.Sprintf("send step %d as it should be now, with replay set to go on.", o.Next)
	case o.Waiting > 1:
		return fmt.Sprintf("%s. Then %s again.", o.Voice.redo(o.Next), stepsRun(o.Next+1, o.Next+o.Waiting-1))
	}
	return "send that call as it should be now."
}

func numbers(first, last uint32) string {
	if first == last {
		return fmt.Sprintf("step %d", first)
	}
	return fmt.Sprintf("steps %d to %d", first, last)
}

func stepsRun(first, last uint32) string {
	if first == last {
		return numbers(first, last) + " runs"
	}
	return numbers(first, last) + " run"
}

// stepsWere starts a sentence about a run of steps, given the first and the last or the only one.
func stepsWere(ends []Name) string {
	if len(ends) == 1 {
		return ends[0].String() + " was"
	}
	return fmt.Sprintf("steps%s to%s were", strings.TrimPrefix(ends[0].String(), "step"), strings.TrimPrefix(ends[1].String(), "step"))
}

func listSteps(listed Listed) string {
	var names []string
	for _, step := range listed.Steps {
		names = append(names, step.String())
	}
	if listed.More > 0 {
		names = append(names, fmt.Sprintf("and %d more", listed.More))
	}
	return strings.Join(names, ", ")
}

func capital(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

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
