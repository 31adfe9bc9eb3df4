package cluster

import (
	"context"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const (
	// ClaimType is the workflow that holds a task queue for a store. It does
	// nothing and never ends, so the claim stands while its node is down.
	ClaimType = "AgentTxQueueClaim"
	memoKey   = "node"
)

// Claim says which store a task queue belongs to.
type Claim struct {
	Store string `json:"store"`
	// Starts is the store's count when it made the claim. See store.Home.
	Starts  uint64 `json:"starts"`
	Host    string `json:"host"`
	DataDir string `json:"data_dir"`
	// Address is where callers reach the node's API.
	Address string `json:"address"`
	// Embedded means that this Temporal server runs inside that node.
	Embedded bool `json:"embedded,omitempty"`
	// Held is false if the queue has been freed, or was never claimed.
	Held bool `json:"-"`
}

func (c Claim) String() string {
	return fmt.Sprintf("store %s (folder %q on host %q, API at %q)", c.Store, c.DataDir, c.Host, c.Address)
}

// ClaimID is the id of the workflow that holds a queue. Terminating it frees the queue.
func ClaimID(taskQueue string) string { return "agenttx-queue:" + taskQueue }

// Register adds the claim's workflow to the worker of the claimed queue.
func Register(registry worker.WorkflowRegistry) {
	registry.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		return workflow.Await(ctx, func() bool { return false })
	}, workflow.RegisterOptions{Name: ClaimType})
}

// Find returns a queue's latest claim, or the zero value.
func Find(ctx context.Context, c client.Client, taskQueue string) (claim Claim, err error) {
	described, err := c.DescribeWorkflowExecution(ctx, ClaimID(taskQueue), "")
	if _, never := errors.AsType[*serviceerror.NotFound](err); never {
		return claim, nil
	} else if err != nil {
		return claim, err
	}
	info := described.GetWorkflowExecutionInfo()
	claim.Held = info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
	return claim, converter.GetDefaultDataConverter().FromPayload(info.GetMemo().GetFields()[memoKey], &claim)
}

// ErrClaimed means that another node was quicker.
var ErrClaimed = errors.New("the task queue has just been claimed by another node")

// Stake claims a queue that is free or, with replace, takes it from the claim that holds it.
func Stake(ctx context.Context, c client.Client, taskQueue string, claim Claim, replace bool) error {
	options := client.StartWorkflowOptions{
		ID:            ClaimID(taskQueue),
		TaskQueue:     taskQueue,
		Memo:          map[string]any{memoKey: claim},
		StaticSummary: "Keeps this task queue for one agenttx store",

		WorkflowExecutionErrorWhenAlreadyStarted: true,
	}
	if replace {
		options.WorkflowIDConflictPolicy = enumspb.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING
	}
	if claim.Embedded {
		// Lists leave out other divisions, so a lone node's web UI shows only its transactions.
		options.TypedSearchAttributes = temporal.NewSearchAttributes(temporal.NewSearchAttributeKeyKeyword("TemporalNamespaceDivision").ValueSet("AgentTxQueues"))
	}
	_, err := c.ExecuteWorkflow(ctx, options, ClaimType)
	if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); taken {
		return ErrClaimed
	}
	return err
}
