package report

import (
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/internal/storytext"
	"github.com/agenttx-go/agenttx/internal/terminal"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Transactions is a table of transactions, with what waits for a person.
func Transactions(list *pb.ListTransactionsResponse) *Text {
	const goalWidth = 50
	text := &Text{}
	if len(list.Transactions) == 0 {
		text.Linef("No transactions.")
		return text
	}
	rows := [][]string{{"ID", "STATUS", "AGENT", "BEGAN", "GOAL", "NOTES"}}
	for _, tx := range list.Transactions {
		rows = append(rows, []string{tx.TransactionId, tx.Status, tx.AgentId, localTime(tx.BeganAt), cell(tx.Goal, goalWidth), storytext.Notes(tx)})
	}
	text.table(rows)
	if list.NextPageToken != "" {
		text.Linef("These are the newest %d. --limit 0 lists all.", len(list.Transactions))
	}
	return text
}

// Tools is a table of a node's tools.
func Tools(list *pb.ListToolsResponse) *Text {
	const descriptionWidth = 80
	text, rows := &Text{}, [][]string{{"NAME", "KIND", "DESCRIPTION"}}
	for _, tool := range list.Tools {
		rows = append(rows, []string{tool.Name, words(tool.Kind, "TOOL_KIND_"), cell(tool.Description, descriptionWidth)})
	}
	text.table(rows)
	if len(list.Channels) > 0 {
		text.Linef("Channels: %s", strings.Join(list.Channels, ", "))
	}
	return text
}

// cell is the start of some prose, on one line.
func cell(prose string, width int) string {
	return terminal.Clip(strings.Join(strings.Fields(prose), " "), width)
}

// Rollback says how a rollback went.
func Rollback(request *pb.RollbackTransactionRequest, reply *pb.RollbackTransactionResponse) *Text {
	text, id, undos := &Text{}, request.TransactionId, Count(reply.CompensationsRun, "undo")
	subject := id
	if request.OnlyStep != 0 {
		subject = fmt.Sprintf("Step %d of %s", request.OnlyStep, id)
	}
	switch {
	case !reply.RolledBack:
		text.Linef("%s is not fully undone: %s ran, and this may remain.", subject, undos)
		var residue branch
		for _, line := range reply.CompensationErrors {
			residue.addf("%s", line)
		}
		text.tree("", residue.children)
		text.Linef("See what is left with: agenttx inspect %s", terminal.Argument(id, "ID"))
	case request.OnlyStep != 0:
		text.Linef("%s is undone (%s ran). The other steps are as they were, and it stays open.", subject, undos)
	case reply.NextStepId == 0:
		text.Linef("%s is rolled back and has ended (%s ran).", id, undos)
	default:
		text.Linef("%s is rolled back to step %d and stays open (%s ran).", id, reply.NextStepId, undos)
	}
	return text
}

// Resolution says what a person's decision settled, and what is left.
func Resolution(request *pb.ResolveTransactionRequest, reply *pb.ResolveTransactionResponse) *Text {
	text, id := &Text{}, request.TransactionId
	done := "Resolved " + Count(reply.Resolved, "item")
	if request.Retry {
		done = "Tried " + Count(reply.Resolved, "effect") + " again"
	} else if request.Drop {
		done = "Dropped " + Count(reply.Resolved, "effect")
	}
	text.Linef("%s. %s is %s.", done, id, reply.Status)
	text.Leftovers(id, reply.Residue, reply.Undelivered)
	return text
}
