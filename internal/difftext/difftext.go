// Package difftext words a diff, for the commands, MCP and the page alike. It escapes nothing.
package difftext

import (
	"fmt"
	"strings"

	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

var nouns = [][2]string{{"held", "held call"}, {"call", "outside call"}, {"effect", "effect"}, {"file", "file"}, {"row", "row"}, {"record", "record"}, {"key", "key"}}

// Counts reads like: 1 held call, 2 keys. It is empty for none.
func Counts(counts map[string]uint32) string {
	var parts []string
	for _, noun := range nouns {
		if n := counts[noun[0]]; n == 1 {
			parts = append(parts, "1 "+noun[1])
		} else if n > 1 {
			parts = append(parts, fmt.Sprintf("%d %ss", n, noun[1]))
		}
	}
	return strings.Join(parts, ", ")
}

// Summary sums up a diff, given its first page.
func Summary(diff *agenttxv1.DiffTransactionResponse) string {
	counts := Counts(diff.Counts)
	if counts == "" {
		counts = "No changes"
	}
	if diff.CountedSteps < diff.Steps {
		return fmt.Sprintf("%s in the first %d of %d steps.", counts, diff.CountedSteps, diff.Steps)
	}
	return counts + "."
}

// Heading says on one line what a change is.
func Heading(c *agenttxv1.Change) string {
	undo := "cannot be undone"
	if c.Reversible {
		undo = "can be undone"
	}
	var state string
	switch {
	case c.Residue:
		state = "NOT UNDONE, although its step was taken back"
	case c.Kind == "call":
		state = "done, and " + undo
	case c.Kind == "held" && c.MayHaveRun:
		state = "MAY HAVE RUN after an earlier approval; runs again once approved, and then " + undo
	case c.Kind == "held":
		state = "runs once approved, and then " + undo
	case c.Kind == "effect" && c.Delivery == "":
		state = "leaves after the commit"
	case c.Kind == "effect":
		state = c.Delivery
	case c.Kind == "file":
		state = c.FileAction
	case c.Added != "":
		state = "added to"
	case c.After == nil:
		state = "deleted"
	case c.BeforeUnknown:
		state = "written, over a value that was not kept"
	case c.Before == nil:
		state = "created"
	case c.Kind == "row" && *c.After == "{}":
		state = "written with the values that it had"
	default:
		state = "changed"
	}
	if c.Held {
		state = "to be " + state
	}
	if c.Kind == "row" {
		return fmt.Sprintf("row %s (step %d): %s", c.Name, c.StepId, state) // its values are quoted already
	}
	return fmt.Sprintf("%s %q (step %d): %s", c.Kind, c.Name, c.StepId, state)
}

// Lines are its details. One that starts with + or - is of the value after or before.
func Lines(c *agenttxv1.Change) (lines []string) {
	add := func(prefix, text string) {
		if text != "" {
			lines = append(lines, prefix+text)
		}
	}
	if c.Kind != "row" || c.GetAfter() != "{}" {
		add("- ", c.GetBefore())
		add("+ ", c.GetAfter())
	}
	add("  amount: ", c.Added)
	add("  with: ", c.ArgumentsJson)
	add("  result: ", c.OutputJson)
	add("  ITS ROWS ARE NOT SHOWN, since ", c.RowsUnknown)
	for line := range strings.Lines(c.UnifiedDiff) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	if c.FileNote != "" {
		lines = append(lines, "  ("+c.FileNote+")")
	} else if c.Kind == "file" && c.UnifiedDiff == "" {
		lines = append(lines, "  (it is empty, or is not text)")
	}
	if c.OmittedBytes > 0 {
		lines = append(lines, fmt.Sprintf("  (%d more bytes are not shown)", c.OmittedBytes))
	}
	return lines
}
