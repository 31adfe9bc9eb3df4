// Package workflows holds the Temporal workflow of a transaction. The journal
// owns the facts, and the workflow the decisions: it runs the planner and the
// timers, and starts whatever acts outside the store.
package workflows

import (
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/session"
)

// The workflow types. A workflow's id is its transaction's.
const (
	TransactionType = "AgentTransaction"
	// RecoveryType finishes a transaction whose run was terminated, reset or timed out.
	RecoveryType = "AgentTransactionRecovery"
)

// TaskTimeout is how long a workflow task that died with its node holds its transaction up.
const TaskTimeout = 4 * time.Second

// The messages that do not wait their turn.
const (
	// QueryState returns a txn.View.
	QueryState = "state"
	// UpdateWake brings a session.Progress, or nothing. It returns once the transaction is in the store.
	UpdateWake = "wake"
)

// Registry is a worker or a replayer.
type Registry interface {
	RegisterWorkflowWithOptions(workflow any, options workflow.RegisterOptions)
}

// Register adds the workflows and their activities. The worker also needs
// Interceptor, and its client Converter.
func Register(registry worker.Registry, sessions *session.Sessions, reader Reader) {
	Workflows{State: sessions.Query, Reader: reader}.Register(registry)
	registry.RegisterDynamicActivity(activities.Activities{Sessions: sessions}.Serve, activity.DynamicRegisterOptions{})
}

// Register adds the workflows alone, as a replayer needs.
func (w Workflows) Register(registry Registry) {
	registry.RegisterWorkflowWithOptions(w.Transaction, workflow.RegisterOptions{Name: TransactionType})
	registry.RegisterWorkflowWithOptions(w.Recovery, workflow.RegisterOptions{Name: RecoveryType})
}
