package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"uuid"

	"connectrpc.com/connect"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/errinfo"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/worker/internal/cluster"
	"github.com/agenttx-go/agenttx/workflows"
)

// The limits on the tools that a caller declares.
const maxTools, maxToolBytes, maxCompileTime = 1024, 256 << 10, 5 * time.Second

// BeginTransaction starts a transaction's workflow, or finds the running one.
func (s *Service) BeginTransaction(ctx context.Context, req *agenttxv1.BeginTransactionRequest) (*agenttxv1.BeginTransactionResponse, error) {
	id := req.TransactionId
	if id == "" {
		id = uuid.New().String()
	}
	start := txn.Start{AgentID: req.AgentId, Metadata: req.Metadata}
	if policy := req.Policy; policy != nil {
		start.Policy = txn.Policy{
			MaxLocalDepth:      policy.MaxLocalDepth,
			MaxGlobalResets:    policy.MaxGlobalResets,
			ReplayBudgetFactor: policy.ReplayBudgetFactor,
			IdleTimeoutSecs:    policy.IdleTimeoutSecs,
			OnFailure:          policy.OnFailure,
			OnConflict:         policy.OnConflict,
			Approval:           policy.Approval,
		}
	}
	if err := cmp.Or(checkID(id), invalid(start.Check()), invalid(s.checkTools(req.Tools...)),
		invalid(txn.CheckSize("holder", len(req.Holder), txn.MaxIDBytes))); err != nil {
		return nil, err
	}
	root, err := s.chosenRoot(ctx, req)
	if err != nil {
		return nil, err
	}
	var earlier *record.Toolset
	err = s.store.View(id, func(tx *store.Tx) error {
		earlier = tx.Toolset()
		if ended(tx.Header) {
			return alreadyEnded(tx.Header)
		} else if had := tx.Header.Root; req.FsRoot != "" && had != root && (had != "" || tx.Length() > 0) {
			return fail(connect.CodeFailedPrecondition, "transaction %q works in %s, and not in %s: use another id", id, s.files().Root(had), s.files().Root(root))
		} else if start.Policy.Approval && !tx.Rules().NeedsApproval {
			return fail(connect.CodeFailedPrecondition, "transaction %q was begun without approval in its policy, which cannot be added later: its commit would not wait", id)
		}
		return nil
	})
	resuming := err == nil
	if !resuming && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if err := txn.CheckNewID(id); err != nil && !resuming {
		return nil, invalid(err)
	}
	toolset, err := s.toolset(earlier, req)
	if err != nil {
		return nil, err
	}
	turn := req.WaitMs != nil
	if turn && req.Holder == "" {
		return nil, fail(connect.CodeInvalidArgument, "wait_ms needs a holder")
	} else if turn && resuming {
		return s.beginTurn(ctx, id, req)
	}
	// Resuming is the way to a rollback.
	release, err := s.admit(proto.Size(req), resuming)
	if err != nil {
		return nil, err
	}
	defer release()

	givesTools := len(req.Tools) > 0 || req.ModelTools != nil
	reply := &agenttxv1.BeginTransactionResponse{TransactionId: id, Status: txn.Active, NextStepId: 1, FsRoot: s.files().Root(root)}
	setUp := func(tx *store.Tx) {
		tx.MarkActive()
		tx.Header.Root = cmp.Or(tx.Header.Root, root)
		if givesTools {
			tx.SetToolset(toolset)
		}
	}
	if !resuming {
		isNew, err := s.startWorkflow(ctx, id, start, func(tx *store.Tx) {
			if givesTools || req.Holder != "" || root != "" {
				setUp(tx)
				reply.Held = req.Holder != "" && s.holdNew(ctx, tx, req.Holder)
			}
		})
		if err != nil || isNew && (reply.Held || !turn) {
			return reply, err
		} else if turn {
			return s.beginTurn(ctx, id, req)
		}
	}
	return s.resume(ctx, id, func(tx *store.Tx) error { setUp(tx); return nil })
}

// beginTurn resumes a transaction once its caller has the hold, so that the one before keeps its tools until then.
func (s *Service) beginTurn(ctx context.Context, id string, req *agenttxv1.BeginTransactionRequest) (*agenttxv1.BeginTransactionResponse, error) {
	wait := time.Duration(req.GetWaitMs()) * time.Millisecond
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if !s.callers().Take(waiting, id, req.Holder) {
		if s.draining.Load() {
			return nil, refused(session.ErrStopping)
		}
		return nil, refused(txn.RefuseFor(errinfo.Info{Reason: errinfo.Held},
			fmt.Sprintf("another process still has transaction %q open after a wait of %s: try again when it has detached", id, wait)).Refusal)
	}
	reply, err := s.resume(ctx, id, func(tx *store.Tx) error {
		toolset, err := s.toolset(tx.Toolset(), req)
		if err == nil {
			tx.MarkActive()
			tx.SetHolder(req.Holder)
			tx.SetToolset(toolset)
			tx.Header.EarlierTurnsSteps = tx.Steps()
		}
		return err
	})
	if err == nil {
		reply.Held, err = true, s.Sessions.Recheck(id)
	}
	if err != nil {
		s.callers().Release(id, req.Holder)
	}
	return reply, err
}

// startWorkflow reports false if the id is taken. It makes the run's claim in
// the store itself, so that the reply need not wait for the run to make the same one.
func (s *Service) startWorkflow(ctx context.Context, id string, start txn.Start, setUp func(*store.Tx)) (isNew bool, err error) {
	var listing temporal.SearchAttributes
	if s.Sessions.Searchable {
		listing = temporal.NewSearchAttributes(workflows.Listing(txn.Active, start.AgentID)...)
	}
	run, err := s.Temporal.ExecuteWorkflow(cluster.Awaited(ctx), client.StartWorkflowOptions{
		ID:                                       id,
		TaskQueue:                                s.TaskQueue,
		WorkflowTaskTimeout:                      workflows.TaskTimeout,
		WorkflowIDReusePolicy:                    enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		TypedSearchAttributes:                    listing,
		EnableEagerStart:                         true,
	}, workflows.TransactionType, start)
	if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); taken {
		return false, nil
	} else if err != nil {
		return false, unavailable(err)
	}
	err = s.Sessions.Claim(session.Run{Transaction: id, ID: run.GetRunID()}, session.Open{Start: start}, setUp)
	if errors.Is(err, session.ErrDisowned) {
		return false, nil
	}
	return true, err
}

// resume finds the open transaction of an id that is taken, or says what took it.
func (s *Service) resume(ctx context.Context, id string, setUp func(*store.Tx) error) (*agenttxv1.BeginTransactionResponse, error) {
	var view txn.View
	root := ""
	err := s.with(ctx, id, func() (err error) {
		if view, err = s.Sessions.Confirm(id); err != nil {
			return err
		}
		return s.store.Update(id, func(tx *store.Tx) error {
			if ended(tx.Header) || slices.Contains(finalStatuses, view.Status) {
				return alreadyEnded(tx.Header)
			}
			err := setUp(tx)
			root = s.files().Root(tx.Header.Root)
			return err
		})
	})
	if connect.CodeOf(err) == connect.CodeNotFound {
		return nil, alreadyExists("another workflow has had this id")
	}
	return &agenttxv1.BeginTransactionResponse{TransactionId: id, NextStepId: view.NextStepID, Status: view.Status, Ending: view.NextStepID == 0, Resumed: true, FsRoot: root}, err
}

func alreadyEnded(header *record.Header) error {
	return alreadyExists(txn.Ended(header.Outcome, header.Reason).Message)
}

func alreadyExists(why string) error {
	return fail(connect.CodeAlreadyExists, "%s; an id never runs again", why)
}

func (s *Service) checkTools(declared ...*agenttxv1.Tool) error {
	if len(declared) > maxTools {
		return fmt.Errorf("tools has %d entries, and the limit is %d", len(declared), maxTools)
	}
	names, start := map[string]bool{}, time.Now()
	for _, tool := range declared {
		if tool.Name == "" || names[tool.Name] {
			return fmt.Errorf("each tool needs a name of its own, and %.128q is empty or stands twice", tool.Name)
		}
		names[tool.Name] = true
		err := cmp.Or(
			txn.CheckSize("a tool's name", len(tool.Name), txn.MaxToolNameBytes),
			txn.CheckSize("a tool's declaration", proto.Size(tool), maxToolBytes),
			txn.CheckOnFailure(tool.OnFailure),
		)
		if err == nil {
			if err = tools.CheckSchemaSize([]byte(tool.InputSchemaJson)); err != nil {
				err = fmt.Errorf("tool %q: %w", tool.Name, err)
			}
		}
		if err == nil && time.Since(start) > maxCompileTime {
			err = fmt.Errorf("the tools' schemas take more than %s to compile; declare fewer or smaller ones", maxCompileTime)
		}
		if err == nil {
			err = s.Sessions.Toolbox.CheckDeclared(tool)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
