package worker

import (
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/workflows"
)

// janitor finishes transactions whose workflow closed without doing so.
// Terminating, resetting or timing out a run executes none of its code. It also
// reminds workflows of changes that they have not looked at.
type janitor struct {
	*Node
	reported chan string
}

func newJanitor(n *Node) *janitor { return &janitor{Node: n, reported: make(chan string, 64)} }

// report asks for a transaction to be looked at before the next sweep.
func (j *janitor) report(id string) {
	select {
	case j.reported <- id:
	default:
	}
}

func (j *janitor) run() {
	sweep := time.NewTimer(time.Second)
	defer sweep.Stop()
	for {
		select {
		case <-j.life.Done():
			return
		case id := <-j.reported:
			j.warnOf(j.check(id), "recover a transaction")
		case <-sweep.C:
			began := time.Now()
			j.warnOf(j.sweep(), "look for terminated transactions")
			// With many open transactions a sweep takes long, and then it comes less often.
			sweep.Reset(min(max(20*time.Since(began), 3*time.Second), 15*time.Second))
		}
	}
}

// sweep checks the open transactions whose run Temporal does not list as running.
func (j *janitor) sweep() error {
	idOfRun := map[string]string{}
	err := j.store.Each(true, 0, func(tx *store.Tx) bool {
		if idOfRun[tx.Header.Run] = tx.Header.Id; tx.Header.Unseen {
			// The first signal may have been lost in a crash. If the workflow is gone, it is recovered below.
			_ = j.temporal.SignalWorkflow(j.life, tx.Header.Id, "", workflows.SignalRecheck, nil)
		}
		return true
	})
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query:    fmt.Sprintf("ExecutionStatus = 'Running' AND WorkflowType = '%s'", workflows.TransactionType),
		PageSize: 1000,
	}
	for err == nil && len(idOfRun) > 0 {
		var page *workflowservice.ListWorkflowExecutionsResponse
		page, err = j.temporal.ListWorkflow(j.life, request)
		for _, running := range page.GetExecutions() {
			delete(idOfRun, running.GetExecution().GetRunId())
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			break
		}
	}
	if err != nil {
		return err
	}
	for _, id := range idOfRun {
		err = errors.Join(err, j.check(id))
	}
	return err
}

// describe returns nil for a run that Temporal does not have.
func (j *janitor) describe(id, run string) (*workflowpb.WorkflowExecutionInfo, error) {
	described, err := j.temporal.DescribeWorkflowExecution(j.life, id, run)
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return nil, nil
	}
	return described.GetWorkflowExecutionInfo(), err
}

// alive reports that a run is running, or has handed over to one.
func alive(run *workflowpb.WorkflowExecutionInfo) bool {
	status := run.GetStatus()
	return status == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING || status == enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
}

// check starts a recovery unless a run that owns the transaction, or is about to, is running.
func (j *janitor) check(id string) error {
	latest, err := j.describe(id, "")
	if err != nil {
		return err
	}
	// Read after Temporal, so that a workflow which has just finished is seen as closed.
	header, err := j.store.Header(id)
	if err != nil || header.Closed {
		return err
	}
	reason, conflict := "its workflow was terminated or timed out", enumspb.WORKFLOW_ID_CONFLICT_POLICY_FAIL
	if alive(latest) {
		if latest.GetExecution().GetRunId() == header.Run || latest.GetType().GetName() == workflows.RecoveryType {
			return nil
		}
		if owner, err := j.describe(id, header.Run); err != nil || alive(owner) {
			return err
		}
		reason, conflict = "its workflow was reset or replaced", enumspb.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING
	}
	j.logger.Warn("recovering a transaction", "transaction_id", id, "reason", reason)
	_, err = j.temporal.ExecuteWorkflow(j.life, client.StartWorkflowOptions{
		ID:                       id,
		TaskQueue:                j.settings.TaskQueue,
		WorkflowIDConflictPolicy: conflict,
		WorkflowIDReusePolicy:    enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
	}, workflows.RecoveryType, reason)
	return err
}
