package workflows

import (
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities/session"
)

// The search attributes, which are keywords. They are set only on a cluster that has both.
const (
	StatusAttribute = "AgentTxStatus"
	AgentAttribute  = "AgentTxAgent"
)

var statusKey, agentKey = temporal.NewSearchAttributeKeyKeyword(StatusAttribute), temporal.NewSearchAttributeKeyKeyword(AgentAttribute)

// Listing is a transaction's search attributes. A starter that sets them saves the workflow an upsert.
func Listing(status, agent string) []temporal.SearchAttributeUpdate {
	const maxBytes = 255 // of a keyword in an SQL cluster, where PostgreSQL also takes no NUL
	listing := []temporal.SearchAttributeUpdate{statusKey.ValueSet(status)}
	if agent = strings.ToValidUTF8(strings.ReplaceAll(agent[:min(len(agent), maxBytes)], "\x00", ""), ""); agent != "" {
		listing = append(listing, agentKey.ValueSet(agent))
	}
	return listing
}

// show puts a transaction's standing in the list of workflows and on its page.
func (t *transaction) show(standing session.Standing) {
	workflow.SetCurrentDetails(t.ctx, standing.Details)
	if standing.Listed != "" && standing.Listed != t.listed {
		t.listed = standing.Listed
		_ = workflow.UpsertTypedSearchAttributes(t.ctx, Listing(t.listed, t.agent)...) // strings always encode
	}
}
