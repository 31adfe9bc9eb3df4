package rig

import (
	"errors"
	"fmt"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Step makes a step from a tool and a format for its arguments.
func Step(tool, format string, args ...any) *pb.Step {
	return &pb.Step{ToolName: tool, ArgumentsJson: fmt.Sprintf(format, args...)}
}

// Put is a kv.put of a string.
func Put(key, value string) *pb.Step { return Step("kv.put", `{"key":%q,"value":%q}`, key, value) }

// Write is an fs.write.
func Write(path, contents string) *pb.Step {
	return Step("fs.write", `{"path":%q,"contents":%q}`, path, contents)
}

// Call is a step of one of the service's tools.
func Call(tool, tag string) *pb.Step { return Step(tool, `{"tag":%q}`, tag) }

// Stage is an effect.stage.
func Stage(channel, tag string) *pb.Step {
	return Step("effect.stage", `{"channel":%q,"payload":{"tag":%q}}`, channel, tag)
}

// Tx is a transaction whose calls must succeed.
type Tx struct {
	ID   string
	Next uint32
	node *Node
}

// Begin begins or resumes a transaction, and runs any steps.
func (n *Node) Begin(id string, steps ...*pb.Step) *Tx {
	n.t.Helper()
	reply, err := n.API.BeginTransaction(n.t.Context(), &pb.BeginTransactionRequest{
		TransactionId: id, Policy: &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))},
	})
	require.NoError(n.t, err)
	tx := &Tx{ID: reply.TransactionId, Next: reply.NextStepId, node: n}
	if len(steps) > 0 {
		tx.Run(steps...)
	}
	return tx
}

// Request is the batch that would run steps next.
func (tx *Tx) Request(steps ...*pb.Step) *pb.ExecuteStepsRequest {
	return &pb.ExecuteStepsRequest{TransactionId: tx.ID, StepId: tx.Next, Steps: steps}
}

// Try runs steps and returns the last one's reply, which may be a failure.
func (tx *Tx) Try(steps ...*pb.Step) *pb.ExecuteStepResponse {
	tx.node.t.Helper()
	reply, err := tx.node.API.ExecuteSteps(tx.node.t.Context(), tx.Request(steps...))
	require.NoError(tx.node.t, err)
	tx.Next = reply.NextStepId
	return reply.Results[len(reply.Results)-1]
}

// Run runs steps that must succeed, and returns the last one's output.
func (tx *Tx) Run(steps ...*pb.Step) gjson.Result {
	tx.node.t.Helper()
	last := tx.Try(steps...)
	require.Equal(tx.node.t, pb.StepStatus_STEP_STATUS_SUCCESS, last.Status, last.Message)
	return gjson.Parse(last.OutputJson)
}

// Send runs steps, for a call that may be refused or cut short. A failed step is an error too.
func (tx *Tx) Send(steps ...*pb.Step) error {
	reply, err := tx.node.API.ExecuteSteps(tx.node.t.Context(), tx.Request(steps...))
	if err != nil {
		return err
	}
	tx.Next = reply.NextStepId
	if reply.Results[len(reply.Results)-1].Status != pb.StepStatus_STEP_STATUS_SUCCESS {
		return errors.New(reply.Results[len(reply.Results)-1].Message)
	}
	return nil
}

// SendCommit commits, for a call that may be refused or cut short.
func (tx *Tx) SendCommit() error {
	_, err := tx.node.API.CommitTransaction(tx.node.t.Context(), &pb.CommitTransactionRequest{TransactionId: tx.ID})
	return err
}

// Commit commits.
func (tx *Tx) Commit() *pb.CommitTransactionResponse {
	tx.node.t.Helper()
	reply, err := tx.node.API.CommitTransaction(tx.node.t.Context(), &pb.CommitTransactionRequest{TransactionId: tx.ID})
	require.NoError(tx.node.t, err)
	return reply
}

// Rollback undoes everything. The reply may list residue.
func (tx *Tx) Rollback() *pb.RollbackTransactionResponse {
	tx.node.t.Helper()
	reply, err := tx.node.API.RollbackTransaction(tx.node.t.Context(), &pb.RollbackTransactionRequest{TransactionId: tx.ID})
	require.NoError(tx.node.t, err)
	return reply
}
