package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"
	"github.com/google/uuid"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/cluster"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/workflows"
)

// The limits on the tools that a caller declares.
const maxTools, maxToolBytes = 1024, 256 << 10

// taskTimeout is how long a workflow task that died with its node holds its transaction up.
const taskTimeout = 4 * time.Second

// BeginTransaction starts a transaction's workflow, or finds the running one.
func (s *Service) BeginTransaction(ctx context.Context, req *agenttxv1.BeginTransactionRequest) (*agenttxv1.BeginTransactionResponse, error) {
	id := req.TransactionId
	if id == "" {
		id = uuid.NewString()
	}
	start := workflows.Start{AgentID: req.AgentId, Metadata: req.Metadata}
	if policy := req.Policy; policy != nil {
		start.Policy = workflows.Policy{
			MaxLocalDepth:      policy.MaxLocalDepth,
			MaxGlobalResets:    policy.MaxGlobalResets,
			ReplayBudgetFactor: policy.ReplayBudgetFactor,
			IdleTimeoutSecs:    policy.IdleTimeoutSecs,
			OnFailure:          policy.OnFailure,
		}
	}
	if err := cmp.Or(checkID(id), invalid(start.Check()), invalid(s.checkTools(req.Tools...)),
		invalid(workflows.CheckSize("holder", len(req.Holder), workflows.MaxIDBytes)), s.checkUnused(id)); err != nil {
		return nil, err
	}
	var earlier *record.Toolset
	resuming := s.store.View(id, func(tx *store.Tx) error { earlier = tx.Toolset(); return nil }) == nil
	toolset, err := s.toolset(earlier, req)
	if err != nil {
		return nil, err
	}
	// Resuming is the way to a rollback.
	release, err := s.admit(proto.Size(req), resuming)
	if err != nil {
		return nil, err
	}
	defer release()

	isNew := false
	if !resuming {
		if isNew, err = s.startWorkflow(ctx, id, start); err != nil {
			return nil, err
		}
	}
	view := workflows.View{Status: workflows.Active, NextStepID: 1}
	if !isNew {
		if view, err = s.resume(ctx, id); err != nil {
			return nil, err
		}
	}
	if givesTools := len(req.Tools) > 0 || req.ModelTools != nil; givesTools || !isNew {
		err := s.store.Update(id, func(tx *store.Tx) error {
			tx.Wake()
			if givesTools {
				tx.SetToolset(toolset)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return &agenttxv1.BeginTransactionResponse{
		TransactionId: id, NextStepId: view.NextStepID, Status: view.Status, Ending: view.NextStepID == 0,
		Held: isNew && req.Holder != "" && s.holdNew(ctx, id, req.Holder),
	}, nil
}

// startWorkflow reports false if the id is taken. It makes the run's claim in
// the store itself, so that the reply need not wait for the run to make the same one.
func (s *Service) startWorkflow(ctx context.Context, id string, start workflows.Start) (isNew bool, err error) {
	run, err := s.Temporal.ExecuteWorkflow(cluster.Awaited(ctx), client.StartWorkflowOptions{
		ID:                                       id,
		TaskQueue:                                s.TaskQueue,
		WorkflowTaskTimeout:                      taskTimeout,
		WorkflowIDReusePolicy:                    enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		EnableEagerStart:                         true,
	}, workflows.TransactionType, start)
	if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); taken {
		return false, nil
	} else if err != nil {
		return false, unavailable(err)
	}
	_, err = s.store.Claim(&store.Ticket{Transaction: id, Run: run.GetRunID()}, store.Claim{AgentID: start.AgentID, Metadata: start.Metadata})
	if errors.Is(err, store.ErrDisowned) {
		return false, nil
	}
	return true, err
}

func (s *Service) checkUnused(id string) error {
	if header, err := s.store.Header(id); err == nil && ended(header) {
		return alreadyExists(workflows.Ended(header.Outcome, header.Reason).Message)
	}
	return nil
}

// resume finds the open transaction of an id that is taken, or says what took it.
func (s *Service) resume(ctx context.Context, id string) (view workflows.View, err error) {
	header, err := s.header(ctx, id)
	if connect.CodeOf(err) == connect.CodeNotFound {
		return view, alreadyExists("another workflow has had this id")
	} else if err != nil {
		return view, err
	}
	if err = s.update(ctx, id, workflows.UpdateBegin, &view); workflowGone(err) {
		return view, cmp.Or(s.checkUnused(id), alreadyExists(s.orphaned(header).Message))
	} else if err != nil {
		return view, unavailable(err)
	}
	return view, cmp.Or(s.checkUnused(id), s.catchUp(&view))
}

func alreadyExists(why string) error {
	return fail(connect.CodeAlreadyExists, "%s; an id never runs again", why)
}

func (s *Service) checkTools(declared ...*agenttxv1.Tool) error {
	if len(declared) > maxTools {
		return fmt.Errorf("tools has %d entries, and the limit is %d", len(declared), maxTools)
	}
	names := map[string]bool{}
	for _, tool := range declared {
		if tool.Name == "" || names[tool.Name] {
			return fmt.Errorf("each tool needs a name of its own, and %.128q is empty or stands twice", tool.Name)
		}
		names[tool.Name] = true
		err := cmp.Or(
			workflows.CheckSize("a tool's name", len(tool.Name), workflows.MaxToolNameBytes),
			workflows.CheckSize("a tool's declaration", proto.Size(tool), maxToolBytes),
			workflows.CheckOnFailure(tool.OnFailure),
		)
		if err == nil {
			err = s.Activities.Toolbox.CheckDeclared(tool)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
