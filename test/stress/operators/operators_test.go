// Package operators cancels, terminates and resets transactions at awkward
// moments, with the requests that Temporal's CLI and web UI send.
package operators

import (
	"crypto/rand"
	"fmt"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	temporal "go.temporal.io/sdk/client"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// scene is a node with one transaction that has done one thing of each kind.
type scene struct {
	t       *testing.T
	node    *rig.Node
	service *rig.Service
	tx      *rig.Tx
	// ran is every tag that the service should have seen.
	ran []string
}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, service: rig.NewService(t), ran: []string{"charged", "ordered"}}
	s.node = rig.Start(t, s.service.Flag(), "--late-try-wait=1s")
	s.tx = s.node.Begin("", rig.Put("key", "value"), rig.Call("charge", "charged"), rig.Write("folder/file", "text"))
	s.tx.Run(rig.Call("order", "ordered"))
	s.tx.Run(rig.Stage("outbox", "first line"), rig.Stage("pager", "paged"), rig.Stage("webhook", "posted"), rig.Stage("outbox", "last line"))
	return s
}

func (s *scene) cancel() {
	require.NoError(s.t, s.node.Temporal().CancelWorkflow(s.t.Context(), s.tx.ID, ""))
}

func (s *scene) terminate() {
	require.NoError(s.t, s.node.Temporal().TerminateWorkflow(s.t.Context(), s.tx.ID, "", "test"))
}

// reset goes back to a run's workflow task, a share of the way through its history.
func (s *scene) reset(run string, share float64) {
	var tasks []int64
	for _, event := range s.node.History(s.tx.ID, run).Events {
		if event.EventType == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			tasks = append(tasks, event.EventId)
		}
	}
	_, err := s.node.Temporal().ResetWorkflowExecution(s.t.Context(), &workflowservice.ResetWorkflowExecutionRequest{
		Namespace:                 "default",
		WorkflowExecution:         &commonpb.WorkflowExecution{WorkflowId: s.tx.ID, RunId: run},
		WorkflowTaskFinishEventId: tasks[int(share*float64(len(tasks)-1))],
		RequestId:                 rand.Text(),
	})
	require.NoError(s.t, err)
}

// inBackground sends a call whose reply the operator may cut off.
func (s *scene) inBackground(call func() error) {
	done := make(chan error, 1)
	go func() { done <- call() }()
	s.t.Cleanup(func() {
		if err := <-done; err != nil {
			assert.Contains(s.t, []connect.Code{connect.CodeNotFound, connect.CodeUnavailable, connect.CodeCanceled}, connect.CodeOf(err), err)
		}
	})
}

func (s *scene) awaitNoWorkflow() {
	connection := s.node.Temporal()
	nodetest.Await(s.t, "the workflow to close", func() bool {
		described, err := connection.DescribeWorkflowExecution(s.t.Context(), s.tx.ID, "")
		require.NoError(s.t, err)
		return described.WorkflowExecutionInfo.Status != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
	})
}

func (s *scene) requireEnd(outcome string) {
	began := time.Now()
	s.node.AwaitEnd(s.tx.ID, outcome)
	rig.AtMost(s.t, "time to finish", time.Since(began), 30*time.Second)
	s.awaitNoWorkflow()
	if outcome == "COMMITTED" {
		assert.Equal(s.t, append(s.ran, "paged", "posted"), s.service.Tags())
		assert.Equal(s.t, s.service.Tags(), s.service.Standing())
		assert.Equal(s.t, []string{"first line", "last line"}, s.node.OutboxTags())
		assert.Equal(s.t, map[string]string{"key": "value"}, s.node.Keys())
		assert.Equal(s.t, map[string]string{"folder/": "", "folder/file": "text"}, s.node.Files())
	} else {
		assert.Equal(s.t, s.ran, s.service.Tags())
		assert.Empty(s.t, s.service.Standing())
		assert.Empty(s.t, s.node.OutboxTags())
		assert.Empty(s.t, s.node.Keys())
		assert.Empty(s.t, s.node.Files())
	}
	_, err := s.node.API.BeginTransaction(s.t.Context(), &pb.BeginTransactionRequest{TransactionId: s.tx.ID})
	assert.Equal(s.t, connect.CodeAlreadyExists, connect.CodeOf(err), err)
	s.node.Begin("", rig.Write("folder/file", "the file is free again")).Rollback()
}

var actions = map[string]func(*scene){
	"cancel":            (*scene).cancel,
	"terminate":         (*scene).terminate,
	"reset to start":    func(s *scene) { s.reset("", 0) },
	"reset to middle":   func(s *scene) { s.reset("", 0.5) },
	"reset to the last": func(s *scene) { s.reset("", 1) },
}

// Each moment sets the scene, calls act, and returns how the transaction must end.
var moments = map[string]func(s *scene, act func()) (outcome string){
	"while idle": func(_ *scene, act func()) string {
		act()
		return "ROLLED_BACK"
	},
	"during a tool": func(s *scene, act func()) string {
		gate := s.service.Hold(s.t, rig.Do, "order")
		s.inBackground(func() error { return s.tx.Send(rig.Call("order", "slow")) })
		gate.Wait(s.t)
		act()
		gate.Open()
		s.ran = append(s.ran, "slow")
		return "ROLLED_BACK"
	},
	"during an undo": func(s *scene, act func()) string {
		gate := s.service.Hold(s.t, rig.Undo, "order")
		s.inBackground(func() error {
			_, err := s.node.API.RollbackTransaction(s.t.Context(), &pb.RollbackTransactionRequest{TransactionId: s.tx.ID, ToStep: new(uint32(3))})
			return err
		})
		gate.Wait(s.t)
		act()
		gate.Open()
		return "ROLLED_BACK"
	},
	"with residue": func(s *scene, act func()) string {
		s.service.Refuse(rig.Undo)
		require.False(s.t, s.tx.Rollback().RolledBack)
		act()
		s.service.Around(nil)
		return "ROLLED_BACK"
	},
	"during delivery": func(s *scene, act func()) string {
		gate := s.service.Hold(s.t, rig.Deliver, "pager")
		s.inBackground(s.tx.SendCommit)
		gate.Wait(s.t)
		act()
		gate.Open()
		return "COMMITTED"
	},
}

// together runs subtests a few at a time whatever the number of cores, since they mostly wait.
func together(t *testing.T, tests map[string]func(*scene)) {
	var running sync.WaitGroup
	places := make(chan struct{}, 6)
	for name, test := range tests {
		places <- struct{}{}
		running.Go(func() {
			defer func() { <-places }()
			t.Run(name, func(t *testing.T) { test(newScene(t)) })
		})
	}
	running.Wait()
}

func TestEachActionAtEachMoment(t *testing.T) {
	tests := map[string]func(*scene){}
	for action, act := range actions {
		for moment, play := range moments {
			tests[action+" "+moment] = func(s *scene) { s.requireEnd(play(s, func() { act(s) })) }
		}
	}
	together(t, tests)
}

func TestActionsOnTopOfOtherTrouble(t *testing.T) {
	resetCommitted := func(share float64) func(*scene) {
		return func(s *scene) {
			s.tx.Commit()
			s.awaitNoWorkflow()
			s.reset("", share)
			s.requireEnd("COMMITTED")
		}
	}
	disturbRecovery := func(act func(*scene)) func(*scene) {
		return func(s *scene) {
			gate := s.service.Hold(s.t, rig.Undo, "order")
			s.terminate()
			gate.Wait(s.t)
			act(s)
			gate.Open()
			s.requireEnd("ROLLED_BACK")
		}
	}
	together(t, map[string]func(*scene){
		"reset to start after the commit":    resetCommitted(0),
		"reset to middle after the commit":   resetCommitted(0.5),
		"reset to the last after the commit": resetCommitted(1),
		"cancel the recovery":                disturbRecovery((*scene).cancel),
		"terminate the recovery":             disturbRecovery((*scene).terminate),
		"reset the recovery":                 disturbRecovery(actions["reset to middle"]),
		"kill the node during the recovery":  disturbRecovery(func(s *scene) { s.node.Restart() }),
		"terminate and kill the node": func(s *scene) {
			s.terminate()
			s.node.Restart()
			s.requireEnd("ROLLED_BACK")
		},
		"reset a run that has continued as new": func(s *scene) {
			connection := s.node.Temporal()
			latest := func() string { return connection.GetWorkflow(s.t.Context(), s.tx.ID, "").GetRunID() }
			first := latest()
			for latest() == first {
				s.tx.Run(rig.Put(fmt.Sprint("more/", s.tx.Next), "value"))
			}
			s.reset(first, 0.01)
			s.requireEnd("ROLLED_BACK")
		},
		"terminate and start the id again": func(s *scene) {
			s.terminate()
			plan := map[string]any{"commit": true, "steps": []any{map[string]any{"tool_name": "order", "arguments": map[string]any{"tag": "again"}}}}
			_, err := s.node.Temporal().ExecuteWorkflow(s.t.Context(), temporal.StartWorkflowOptions{ID: s.tx.ID, TaskQueue: s.node.TaskQueue}, "AgentTransaction", plan)
			require.NoError(s.t, err)
			s.requireEnd("ROLLED_BACK")
		},
	})
}
