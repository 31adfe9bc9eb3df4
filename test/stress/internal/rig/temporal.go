package rig

import (
	"log/slog"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	temporal "go.temporal.io/sdk/client"
)

// Temporal connects to the node's Temporal server, as its CLI and web UI do.
func (n *Node) Temporal() temporal.Client {
	n.t.Helper()
	connection, err := temporal.DialContext(n.t.Context(), temporal.Options{HostPort: n.TemporalAddress, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(n.t, err)
	n.t.Cleanup(connection.Close)
	return connection
}

// History returns the events of a workflow run, or of the latest if run is empty.
func (n *Node) History(id, run string) *historypb.History {
	n.t.Helper()
	history := &historypb.History{}
	for events := n.Temporal().GetWorkflowHistory(n.t.Context(), id, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(n.t, err)
		history.Events = append(history.Events, event)
	}
	return history
}
