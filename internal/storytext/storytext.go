// Package storytext words a transaction's story, for the commands and the page alike. It escapes nothing.
package storytext

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Item is one line of a story, and its details.
type Item struct {
	Heading string
	Fields  []Field
}

// Field is a detail. None is empty.
type Field struct{ Name, Value string }

func item(heading string, fields ...Field) Item {
	return Item{heading, slices.DeleteFunc(fields, func(f Field) bool { return f.Value == "" })}
}

// Step words one try of a step. clip shortens the values that can be long.
func Step(step *pb.StepRecord, clip func(string) string) Item {
	state, undo := strings.ToLower(step.State), ""
	switch step.Undo.GetState() {
	case "DONE":
		undo = "done"
	case "RESIDUE":
		state, undo = strings.TrimPrefix(state+", not undone", "undone, "), clip(step.Undo.Error)
	case "RESOLVED":
		state, undo = strings.TrimPrefix(state+", left to a person", "undone, "), "resolved by a person"
	}
	output := step.OutputJson
	switch step.State {
	case "HELD":
		state, output = "held until approved", ""
	case "APPROVED":
		state, output = "held, and run below", ""
	}
	if step.Replayed {
		state += " (replayed)"
	}
	fields := []Field{{"call", step.CallId}, {"context", clip(step.RawContext)}, {"arguments", clip(step.ArgumentsJson)}, {"output", clip(output)}}
	if failure := step.Failure; failure != nil {
		if failure.Error != failure.Hint {
			fields = append(fields, Field{"error", clip(failure.Error)})
		}
		fields = append(fields, Field{"category", failure.Category}, Field{"hint", strings.TrimPrefix(failure.Hint, "Hint: ")}, Field{"cause", cause(failure)})
	}
	return item(fmt.Sprintf("step %d  %s  %s", step.StepId, step.ToolName, state), append(fields, Field{"undo", undo})...)
}

func cause(failure *pb.Failure) string {
	if failure.CauseIsGuess {
		return fmt.Sprintf("step %d, at a guess: %s", failure.CauseStep, failure.Why)
	} else if failure.CauseStep != 0 {
		return fmt.Sprintf("step %d: %s", failure.CauseStep, failure.Why)
	}
	return ""
}

// Move says how far back a decision went.
func Move(decision *pb.Decision) string {
	if decision.OnlyStep != 0 {
		return fmt.Sprintf("rollback of step %d alone", decision.OnlyStep)
	}
	name := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(decision.Strategy.String(), "ROLLBACK_STRATEGY_"), "_", " "))
	switch decision.Strategy {
	case pb.RollbackStrategy_ROLLBACK_STRATEGY_NONE:
		return "only reported"
	case pb.RollbackStrategy_ROLLBACK_STRATEGY_MANUAL:
		name = "rollback"
	}
	if decision.ToStep == 0 {
		return name + " of everything"
	}
	return fmt.Sprintf("%s from step %d to step %d", name, decision.FromStep, decision.ToStep)
}

// Approval says what happened, who did it, when and why. at is its time, as the reader should see it.
func Approval(event *pb.Approval, at string) string {
	line := strings.ToLower(event.Event)
	switch event.Event {
	case txn.Requested:
		line = "approval requested"
	case txn.Returned:
		line = "returned uncommitted"
	}
	if event.By != "" {
		line += " by " + event.By
	}
	line += fmt.Sprintf(" at %s (digest %s)", at, event.Digest)
	if event.Reason != "" {
		line += ": " + event.Reason
	}
	return line
}

// Residue words something that may remain.
func Residue(r *pb.Residue) Item {
	if r.StepId == 0 {
		return item(r.Problem)
	}
	next := "the node will try again"
	if r.NeedsPerson {
		next = "needs a person"
	}
	return item(fmt.Sprintf("step %d  %s  %s", r.StepId, r.ToolName, next), Field{"problem", r.Problem}, Field{"key", r.Key})
}

// Delivery words an effect that has not left.
func Delivery(d *pb.Delivery) Item {
	state := "waiting"
	if d.Parked {
		state = "parked"
	} else if d.Error != "" {
		state = "the node will try again"
	}
	return item(fmt.Sprintf("step %d  %s  %s", d.StepId, d.Name, state), Field{"error", d.Error}, Field{"key", d.IdempotencyKey})
}

// Notes is what a list says of a transaction besides its status.
func Notes(tx *pb.TransactionSummary) string {
	var notes []string
	note := func(format string, n uint32) {
		if n > 0 {
			notes = append(notes, fmt.Sprintf(format, n))
		}
	}
	note("next step %d", tx.NextStepId)
	note("%d residue", tx.Residue)
	note("%d parked", tx.Parked)
	note("%d to deliver", tx.Undelivered-tx.Parked)
	note("%d dropped", tx.Dropped)
	return strings.Join(append(notes, RevertLinks(tx.Reverts, tx.RevertedBy)...), ", ")
}

// RevertLinks names the transaction that one takes back, and the one that has taken it back.
func RevertLinks(reverts, revertedBy string) (links []string) {
	if reverts != "" {
		links = append(links, "reverts "+reverts)
	}
	if revertedBy != "" {
		links = append(links, "reverted by "+revertedBy)
	}
	return links
}
