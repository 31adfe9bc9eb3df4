package session

import (
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/internal/terminal"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// Standing is how Temporal's list and web UI show a transaction. It does not change with a plain step.
type Standing struct {
	// Listed is the status in the list of workflows, or is empty if the cluster cannot list one.
	Listed string `json:"listed,omitempty"`
	// Details is Markdown for the workflow's page, where Temporal's own status would mislead.
	Details string `json:"details,omitempty"`
}

func (j *job) standing(view *txn.View) (standing Standing) {
	if advice := advise(view); advice != "" {
		standing.Details = fmt.Sprintf("%s\n\n[Open this transaction in agenttx](%s)", advice, j.PageOf(j.id))
	}
	switch {
	case !j.Searchable:
	case view.Status == txn.Executing, view.Status == txn.RollingBack, view.Status == txn.Committing:
		standing.Listed = txn.Active // these pass, and each change of the list is a write
	default:
		standing.Listed = view.Status
	}
	return standing
}

// advise says what has become of a transaction and what a person can do, or is empty if all is well.
func advise(view *txn.View) string {
	command := func(verb string) string {
		return code("agenttx " + verb + " " + terminal.Argument(view.TransactionID, "ID"))
	}
	switch {
	case view.Status == txn.AwaitingApproval:
		return "**AWAITING_APPROVAL: its commit waits for a person.**\n\nRead " + command("diff") + ", and then approve or reject it, " +
			"by command or on its page. No signal or update can do that."
	case view.Status == txn.NeedsAttention:
		return "**NEEDS_ATTENTION: some of its work has not been undone.**\n\n" + bullets(view.Residue) +
			"\nAn undo that can be tried again will be. Otherwise put things right by hand, and then run " + command("resolve") + "."
	case view.Status == txn.Committed && len(view.Undelivered) > 0:
		return "**COMMITTED, but some of its effects have not been delivered.**\n\n" + bullets(view.Undelivered) +
			"\nSend a parked one again with " + command("resolve --retry") + ", or give it up with " + command("resolve --drop") + "."
	case view.Status == txn.RolledBack, view.Status == txn.Failed:
		return fmt.Sprintf("**%s: it did not commit.**\n\n%s", view.Status, bullets([]string{view.Reason}))
	}
	return ""
}

// bullets lists only a few lines, since the web UI puts the whole text in a URL.
func bullets(lines []string) string {
	const maxLines, maxBytes = 5, 400
	var list strings.Builder
	for _, line := range lines[:min(len(lines), maxLines)] {
		fmt.Fprintf(&list, "- %s\n", code(clip(line, maxBytes)))
	}
	if len(lines) > maxLines {
		list.WriteString("- and more\n")
	}
	return list.String()
}

// code keeps an agent's or a service's text from being read as Markdown or HTML.
func code(text string) string {
	return "`" + strings.Join(strings.Fields(strings.ReplaceAll(text, "`", "'")), " ") + "`"
}
