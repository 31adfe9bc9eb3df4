package workflows

import (
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities"
)

// Registry is a worker, or Temporal's test environment.
type Registry interface {
	RegisterWorkflowWithOptions(workflow any, options workflow.RegisterOptions)
	RegisterDynamicActivity(activity any, options activity.DynamicRegisterOptions)
}

var _ Registry = worker.Worker(nil)

// Register adds the workflows and their activities. The worker also needs
// Interceptor, and its client Converter.
func Register(registry Registry, acts *activities.Activities) {
	registry.RegisterWorkflowWithOptions(AgentTransaction, workflow.RegisterOptions{Name: TransactionType})
	registry.RegisterWorkflowWithOptions(AgentTransactionRecovery, workflow.RegisterOptions{Name: RecoveryType})
	registry.RegisterDynamicActivity(acts.Serve, activity.DynamicRegisterOptions{})
}
