package site

import (
	"slices"

	"github.com/agenttx-go/agenttx/internal/txn"
)

// status is how the page puts a status of the API. Tone is a class of the style sheet.
type status struct{ Name, Label, Tone, Meaning string }

var statuses = []status{
	{txn.AwaitingApproval, "Awaiting approval", "warn", "The agent has finished, and asks a person to approve its changes."},
	{txn.NeedsAttention, "Needs attention", "bad", "Something may remain that should not. The transaction has stopped until that is settled."},
	{txn.Active, "Active", "open", "The agent is at work, and has not committed its changes."},
	{txn.Idle, "Idle", "open", "The agent has done nothing for a long time, and has not committed its changes."},
	{txn.Executing, "Executing", "open", "One of the agent's steps is running."},
	{txn.Committing, "Committing", "open", "Its changes are being made final."},
	{txn.RollingBack, "Rolling back", "open", "Steps are being undone."},
	{txn.Committed, "Committed", "good", "It has ended, and its changes were made final."},
	{txn.RolledBack, "Rolled back", "plain", "It was called off. Its steps were undone, or left to a person."},
	{txn.Failed, "Failed", "bad", "It could not be finished. Its steps were undone, or left to a person."},
}

func statusNamed(name string) status {
	if i := slices.IndexFunc(statuses, func(s status) bool { return s.Name == name }); i >= 0 {
		return statuses[i]
	}
	return status{Name: name, Label: name, Tone: "plain"}
}
