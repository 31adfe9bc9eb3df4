package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"time"

	"connectrpc.com/connect"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	temporal "go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
)

// action is a kind of call. The four that change a transaction have their names in Temporal.
type action string

const (
	doStep     action = "step"
	doBatch    action = "steps"
	doCommit   action = "commit"
	doRollback action = "rollback"
	doBegin    action = "begin"
	doList     action = "list"
	doInspect  action = "inspect"
	doSaga     action = "saga"
	doDiff     action = "diff"
	doApprove  action = "approve"
	doRevert   action = "revert"
	// doCommand is what only the command line has.
	doCommand action = "command"
)

// call is one thing to time. The Python and TypeScript drivers read it as JSON.
type call struct {
	Action action `json:"action"`
	ID     string `json:"id"`
	// Steps has the step, or the batch, and First the number that it starts at.
	Steps  []toolCall `json:"steps"`
	First  uint32     `json:"first"`
	Replay bool       `json:"replay"`
	// Length is a saga's number of steps.
	Length int `json:"length"`

	tx *client.Tx
	// next is the transaction's next step after a step or a batch.
	next uint32
	// digest names the diff that is approved.
	digest string
	// run is a command's work.
	run func(context.Context) error
}

type toolCall struct {
	Tool string `json:"tool_name"`
	Args object `json:"arguments"`
}

// door is one interface of the node. A step that fails is no error to it.
type door map[action]func(context.Context, call) (time.Duration, error)

// untimedDoor is a door whose calls are timed from here.
type untimedDoor map[action]func(context.Context, call) error

func (u untimedDoor) timed() door {
	d := door{}
	for action, do := range u {
		d[action] = func(ctx context.Context, c call) (time.Duration, error) {
			began := time.Now()
			err := do(ctx, c)
			return time.Since(began), err
		}
	}
	return d
}

// openDoors opens the doors whose names match.
func (n *node) openDoors(ctx context.Context, l *lab, cluster temporal.Client, match *regexp.Regexp) (names []string, doors []door, err error) {
	h2c := new(http.Protocols)
	h2c.SetUnencryptedHTTP2(true)
	url := "http://" + n.Address
	stock := func(via *http.Transport, protocol connect.ClientOption) (door, error) {
		uncompressed := connect.WithAcceptCompression("gzip", nil, nil)
		return apiDoor(agenttxv1connect.NewAgentTxServiceClient(&http.Client{Transport: via}, url, protocol, uncompressed)).timed(), nil
	}
	for _, each := range []struct {
		name string
		open func() (door, error)
	}{
		{"gRPC", func() (door, error) { return stock(&http.Transport{Protocols: h2c}, connect.WithGRPC()) }},
		{"JSON", func() (door, error) { return stock(&http.Transport{}, connect.WithProtoJSON()) }},
		{"Go client", func() (door, error) { return n.goDoor(), nil }},
		{"Python", func() (door, error) { return n.pythonDoor(ctx, l) }},
		{"TypeScript", func() (door, error) { return n.typeScriptDoor(ctx, l) }},
		{"MCP", func() (door, error) { return mcpDoor(ctx, l, &mcp.StreamableClientTransport{Endpoint: url + "/mcp"}) }},
		{"MCP, stdio", func() (door, error) {
			return mcpDoor(ctx, l, &mcp.CommandTransport{Command: exec.Command(n.Binary, "mcp", "--listen-addr", n.Address, "--data-dir", n.DataDir)})
		}},
		{"Update", func() (door, error) { return temporalDoor(cluster, updateAndWait), nil }},
		{"Signal", func() (door, error) { return temporalDoor(cluster, signalAndWatch), nil }},
		{"Command", func() (door, error) { return n.commandDoor(), nil }},
	} {
		if match.MatchString(each.name) {
			d, err := each.open()
			if err != nil {
				return nil, nil, fmt.Errorf("%s: %w", each.name, err)
			}
			names, doors = append(names, each.name), append(doors, d)
		}
	}
	return names, doors, nil
}

func apiDoor(api agenttxv1connect.AgentTxServiceClient) untimedDoor {
	return untimedDoor{
		doStep: func(ctx context.Context, c call) error {
			args, err := json.Marshal(c.Steps[0].Args)
			if err != nil {
				return err
			}
			return failed(api.ExecuteStep(ctx, &pb.ExecuteStepRequest{
				TransactionId: c.ID, StepId: c.First, ToolName: c.Steps[0].Tool, ArgumentsJson: string(args), Replay: c.Replay,
			}))
		},
		doBatch: func(ctx context.Context, c call) error {
			request := &pb.ExecuteStepsRequest{TransactionId: c.ID, StepId: c.First}
			for _, step := range c.Steps {
				args, err := json.Marshal(step.Args)
				if err != nil {
					return err
				}
				request.Steps = append(request.Steps, &pb.Step{ToolName: step.Tool, ArgumentsJson: string(args)})
			}
			return failed(api.ExecuteSteps(ctx, request))
		},
		doCommit: func(ctx context.Context, c call) error {
			return failed(api.CommitTransaction(ctx, &pb.CommitTransactionRequest{TransactionId: c.ID}))
		},
		doRollback: func(ctx context.Context, c call) error {
			return failed(api.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: c.ID}))
		},
		doBegin: func(ctx context.Context, _ call) error {
			return failed(api.BeginTransaction(ctx, &pb.BeginTransactionRequest{}))
		},
		doList: func(ctx context.Context, _ call) error {
			return failed(api.ListTransactions(ctx, &pb.ListTransactionsRequest{}))
		},
		doInspect: func(ctx context.Context, c call) error {
			return failed(api.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: c.ID}))
		},
		doDiff: func(ctx context.Context, c call) error {
			return failed(api.DiffTransaction(ctx, &pb.DiffTransactionRequest{TransactionId: c.ID}))
		},
		doApprove: func(ctx context.Context, c call) error {
			return failed(api.ApproveTransaction(ctx, &pb.ApproveTransactionRequest{TransactionId: c.ID, Digest: c.digest}))
		},
		doRevert: func(ctx context.Context, c call) error {
			reply, err := api.RevertTransaction(ctx, &pb.RevertTransactionRequest{TransactionId: c.ID})
			if err == nil && !reply.Reverted {
				return errors.New("it was not reverted")
			}
			return err
		},
	}
}

func (n *node) goDoor() door {
	d := apiDoor(n.api)
	d[doStep] = func(ctx context.Context, c call) (err error) {
		if step := c.Steps[0]; c.Replay {
			_, err = c.tx.Step(ctx, step.Tool, step.Args, client.TextReferences(), client.Replay())
		} else {
			_, err = c.tx.Step(ctx, step.Tool, step.Args, client.TextReferences())
		}
		if errors.As(err, new(*client.StepError)) {
			return nil
		}
		return err
	}
	d[doBatch] = func(ctx context.Context, c call) error {
		var steps []client.BatchStep
		for _, step := range c.Steps {
			steps = append(steps, client.BatchStep{Tool: step.Tool, Args: step.Args})
		}
		return failed(c.tx.Batch(ctx, steps...))
	}
	d[doCommit] = func(ctx context.Context, c call) error { return failed(c.tx.Commit(ctx)) }
	d[doRollback] = func(ctx context.Context, c call) error { return c.tx.Rollback(ctx, "") }
	d[doSaga] = func(ctx context.Context, c call) error {
		return n.saga(ctx, c.ID, c.Length, func() bool { return true })
	}
	return d.timed()
}

func mcpDoor(ctx context.Context, l *lab, transport mcp.Transport) (door, error) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "speed"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return nil, err
	}
	l.onClose(func() { _ = session.Close() })
	calling := func(tool string, args func(call) object) func(context.Context, call) error {
		return func(ctx context.Context, c call) error {
			result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args(c)})
			if err == nil && result.IsError {
				text, _ := json.Marshal(result.Content)
				return fmt.Errorf("%s: %s", tool, text)
			}
			return err
		}
	}
	onlyID := func(c call) object { return object{"transaction_id": c.ID} }
	return untimedDoor{
		doStep: calling("run_step", func(c call) object {
			return object{"transaction_id": c.ID, "step_id": c.First, "tool": c.Steps[0].Tool, "arguments": c.Steps[0].Args, "replay": c.Replay}
		}),
		doBatch: calling("run_steps", func(c call) object {
			var steps []object
			for _, step := range c.Steps {
				steps = append(steps, object{"tool": step.Tool, "arguments": step.Args})
			}
			return object{"transaction_id": c.ID, "step_id": c.First, "steps": steps}
		}),
		doCommit:   calling("commit_transaction", onlyID),
		doRollback: calling("rollback_transaction", onlyID),
		doInspect:  calling("get_transaction", onlyID),
		doDiff:     calling("diff_transaction", onlyID),
		doBegin:    calling("begin_transaction", func(call) object { return object{"goal": "be timed"} }),
	}.timed(), nil
}

func temporalDoor(cluster temporal.Client, send func(context.Context, temporal.Client, call, object) error) door {
	sending := func(input func(call) object) func(context.Context, call) error {
		return func(ctx context.Context, c call) error { return send(ctx, cluster, c, input(c)) }
	}
	nothing := func(call) object { return object{} }
	return untimedDoor{
		doStep: sending(func(c call) object {
			return object{"step_id": c.First, "tool_name": c.Steps[0].Tool, "arguments": c.Steps[0].Args, "replay": c.Replay}
		}),
		doBatch:    sending(func(c call) object { return object{"step_id": c.First, "steps": c.Steps} }),
		doCommit:   sending(nothing),
		doRollback: sending(nothing),
	}.timed()
}

func updateAndWait(ctx context.Context, cluster temporal.Client, c call, input object) error {
	handle, err := cluster.UpdateWorkflow(ctx, temporal.UpdateWorkflowOptions{
		WorkflowID: c.ID, UpdateName: string(c.Action), Args: []any{input}, WaitForStage: temporal.WorkflowUpdateStageCompleted,
	})
	if err != nil {
		return err
	}
	return handle.Get(ctx, nil)
}

// signalAndWatch queries the state until the signal has had its effect.
func signalAndWatch(ctx context.Context, cluster temporal.Client, c call, input object) error {
	if err := cluster.SignalWorkflow(ctx, c.ID, "", string(c.Action), input); err != nil {
		return err
	} else if c.Steps == nil {
		return cluster.GetWorkflow(ctx, c.ID, "").Get(ctx, nil)
	}
	var state struct {
		Status string `json:"status"`
		Next   uint32 `json:"next_step_id"`
	}
	for state.Next != c.next || state.Status != "ACTIVE" {
		answer, err := cluster.QueryWorkflow(ctx, c.ID, "", "state")
		if err != nil {
			return err
		} else if err := answer.Get(&state); err != nil {
			return err
		}
	}
	return nil
}
