// Package upgrade brings open transactions from format 1 to format 2.
//
// In format 1 a workflow held its transaction's state. That is worked out again,
// by playing the history's calls against the journal, and a new run takes the
// old one's place. Each step is safe to repeat, so a kill only delays it.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"golang.org/x/sync/errgroup"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/workflows"
)

// Options are what an upgrade works with. No worker may be polling the task queue.
type Options struct {
	Store     *store.Store
	Temporal  client.Client
	TaskQueue string
	Defaults  txn.Rules
	Logger    *slog.Logger
}

// replacesMemo marks a new run, and names the one whose place it has taken.
const replacesMemo = "upgraded_from_run"

// Run upgrades every open transaction that needs it.
func Run(ctx context.Context, options Options) error {
	owners := map[string]string{}
	err := options.Store.Each(true, 0, func(tx *store.Tx) bool {
		if tx.InFormat1() {
			owners[tx.Header.Id] = tx.Header.Run
		}
		return true
	})
	if err != nil || len(owners) == 0 {
		return err
	}
	options.Logger.Info("upgrading the open transactions", "count", len(owners))
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(8)
	for id, owner := range owners {
		all.Go(func() error {
			if err := options.upgrade(ctx, id, owner); err != nil {
				return fmt.Errorf("upgrade transaction %q, which the next start goes on with: %w", id, err)
			}
			return nil
		})
	}
	return all.Wait()
}

func (o Options) upgrade(ctx context.Context, id, owner string) error {
	oldRun, newRun, err := o.replaceRun(ctx, id, owner)
	if err != nil {
		return err
	}
	// The old run is closed by now, so no signal can come after its history is read.
	var past *past
	if newRun != "" {
		if past, err = readPast(ctx, o.Temporal, id, oldRun, o.Defaults); err != nil {
			return err
		}
		agrees, err := o.align(id, past)
		if err != nil {
			return err
		}
		if !agrees {
			past = nil
			if err := o.Temporal.TerminateWorkflow(ctx, id, newRun, "its store has lost changes that it counts on"); err != nil {
				return err
			}
		}
	}
	return o.Store.Update(id, func(tx *store.Tx) error {
		if past == nil {
			storeOrphan(tx, o.Defaults)
		} else {
			storeState(tx, past)
			tx.Header.Run = newRun
		}
		return nil
	})
}

// align takes back the work that nobody was told of, by which a journal could be ahead of its history.
// It reports false if the journal is behind instead.
func (o Options) align(id string, past *past) (agrees bool, err error) {
	for moved := true; moved && err == nil; {
		err = o.Store.Update(id, func(tx *store.Tx) error {
			agrees, moved = tx.HasRevision(past.revision), past.windsBack && tx.StepToward(past.revision)
			return nil
		})
	}
	return agrees, err
}

// replaceRun starts a new run in place of the owner, or of the run that continues it.
// If that has closed there is none, and the janitor recovers the transaction.
func (o Options) replaceRun(ctx context.Context, id, owner string) (oldRun, newRun string, err error) {
	described, err := o.Temporal.DescribeWorkflowExecution(ctx, id, "")
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return "", "", nil
	} else if err != nil {
		return "", "", err
	}
	latest := described.GetWorkflowExecutionInfo()
	run := latest.GetExecution().GetRunId()
	if latest.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING || latest.GetTaskQueue() != o.TaskQueue {
		return "", "", nil
	}
	if memo := latest.GetMemo().GetFields()[replacesMemo]; memo != nil {
		err = converter.GetDefaultDataConverter().FromPayload(memo, &oldRun)
		return oldRun, run, err
	}
	heir := run == owner
	if !heir {
		previous, err := o.Temporal.DescribeWorkflowExecution(ctx, id, owner)
		if err != nil && !workflows.Gone(err) {
			return "", "", err
		}
		info := previous.GetWorkflowExecutionInfo()
		heir = info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW && info.GetFirstRunId() == latest.GetFirstRunId()
	}
	if !heir || latest.GetType().GetName() != workflows.TransactionType {
		// It is a reset or a recovery, which this release cannot replay. The janitor starts another recovery.
		return "", "", o.Temporal.TerminateWorkflow(ctx, id, run, "agenttx was upgraded")
	}
	started, err := o.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                       id,
		TaskQueue:                o.TaskQueue,
		WorkflowTaskTimeout:      workflows.TaskTimeout,
		WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
		Memo:                     map[string]any{replacesMemo: run},
	}, workflows.TransactionType, nil, workflows.Carried{Store: o.Store.ID(), Heir: run})
	if err != nil {
		return "", "", err
	}
	return run, started.GetRunID(), nil
}
