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
	"golang.org/x/sync/errgroup"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/workflows"
)

// janitor finishes transactions whose workflow closed without doing so.
// Terminating, resetting or timing out a run executes none of its code. It also
// repeats the wakes that a crash has lost.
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

// repeatWakes tells workflows what their sessions may not have told them before the node stopped.
func (j *janitor) repeatWakes() error {
	var unseen []string
	err := j.store.Each(true, 0, func(tx *store.Tx) bool {
		if tx.Header.Unseen {
			unseen = append(unseen, tx.Header.Id)
		}
		return true
	})
	var wakes errgroup.Group
	wakes.SetLimit(8)
	for _, id := range unseen {
		wakes.Go(func() error { return j.sessions.Remind(id) })
	}
	return errors.Join(err, wakes.Wait())
}

// sweep compares the open transactions with the runs that Temporal lists as running.
func (j *janitor) sweep() error {
	idOfRun := map[string]string{}
	err := j.store.Each(true, 0, func(tx *store.Tx) bool { idOfRun[tx.Header.Run] = tx.Header.Id; return true })
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query:    fmt.Sprintf("ExecutionStatus = 'Running' AND WorkflowType IN ('%s', '%s')", workflows.TransactionType, workflows.RecoveryType),
		PageSize: 1000,
	}
	for err == nil {
		var page *workflowservice.ListWorkflowExecutionsResponse
		page, err = j.temporal.ListWorkflow(j.life, request)
		for _, running := range page.GetExecutions() {
			run := running.GetExecution()
			if idOfRun[run.GetRunId()] == "" && running.GetTaskQueue() == j.settings.TaskQueue {
				j.warnOf(j.closeRun(run.GetWorkflowId(), run.GetRunId()), "close a workflow")
			}
			delete(idOfRun, run.GetRunId())
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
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

// closeRun sees to a run that goes on although its transaction is over.
func (j *janitor) closeRun(id, run string) error {
	const lag = 5 * time.Second // the list of workflows trails
	const patience = time.Minute
	over, ownRun, format1 := false, false, false
	_ = j.store.View(id, func(tx *store.Tx) error { // one that is not there has yet to claim it
		over = tx.Header.Closed && time.Since(time.UnixMilli(tx.Header.ClosedUnixMilli)) > lag
		ownRun, format1 = tx.Header.Run == run, tx.InFormat1()
		return nil
	})
	if !over {
		return nil
	}
	if info, err := j.describe(id, run); err != nil || info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return err
	} else if ownRun && !format1 {
		return j.sessions.Remind(id)
	} else if !format1 && time.Since(info.GetStartTime().AsTime()) < patience {
		// A run that a reset has made ends with the transaction's outcome, once it asks for the progress.
		return j.temporal.SignalWorkflow(j.life, id, run, workflows.UpdateWake, session.Progress{Again: true})
	}
	return j.temporal.TerminateWorkflow(j.life, id, run, "its transaction is over")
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
	reason, conflict := "its workflow was terminated, reset or timed out", enumspb.WORKFLOW_ID_CONFLICT_POLICY_FAIL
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
