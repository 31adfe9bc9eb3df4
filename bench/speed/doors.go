package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"

	"connectrpc.com/connect"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	temporal "go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
)

// move is a call that changes a transaction: a step or, without a tool, the commit.
type move struct {
	step   uint32
	tool   string
	args   object
	replay bool
}

// door is one interface of the node. What it does not offer is nil.
type door struct {
	name string
	// send returns once the move has succeeded.
	send        func(ctx context.Context, tx *client.Tx, m move) error
	begin, list func(context.Context) error
	inspect     func(ctx context.Context, id string) error
}

func (n *node) doors(ctx context.Context, l *lab, cluster temporal.Client) ([]door, error) {
	h2c := new(http.Protocols)
	h2c.SetUnencryptedHTTP2(true)
	url, plain := "http://"+n.Address, connect.WithAcceptCompression("gzip", nil, nil)
	goClient := apiDoor("Go client", n.api)
	goClient.send = func(ctx context.Context, tx *client.Tx, m move) error {
		if m.tool == "" {
			return failed(tx.Commit(ctx))
		} else if m.replay {
			return failed(tx.Step(ctx, m.tool, m.args, client.Replay()))
		}
		return failed(tx.Step(ctx, m.tool, m.args))
	}
	overHTTP, noHTTP := mcpDoor(ctx, l, "MCP", &mcp.StreamableClientTransport{Endpoint: url + "/mcp"})
	overStdio, noStdio := mcpDoor(ctx, l, "MCP, stdio", &mcp.CommandTransport{Command: exec.Command(n.Binary, "mcp", "--listen-addr", n.Address, "--data-dir", n.DataDir)})
	return []door{
		apiDoor("gRPC", agenttxv1connect.NewAgentTxServiceClient(&http.Client{Transport: &http.Transport{Protocols: h2c}}, url, connect.WithGRPC(), plain)),
		apiDoor("JSON", agenttxv1connect.NewAgentTxServiceClient(&http.Client{}, url, connect.WithProtoJSON(), plain)),
		goClient, overHTTP, overStdio, updateDoor(cluster), signalDoor(cluster),
		{
			name: "Command",
			list: func(ctx context.Context) error { return n.command(ctx, "", "list", "--listen-addr", n.Address) },
			inspect: func(ctx context.Context, id string) error {
				return n.command(ctx, "", "inspect", id, "--listen-addr", n.Address)
			},
		},
	}, errors.Join(noHTTP, noStdio)
}

func apiDoor(name string, api agenttxv1connect.AgentTxServiceClient) door {
	return door{
		name: name,
		send: func(ctx context.Context, tx *client.Tx, m move) error {
			if m.tool == "" {
				return failed(api.CommitTransaction(ctx, &pb.CommitTransactionRequest{TransactionId: tx.ID()}))
			}
			args, err := json.Marshal(m.args)
			if err != nil {
				return err
			}
			reply, err := api.ExecuteStep(ctx, &pb.ExecuteStepRequest{
				TransactionId: tx.ID(), StepId: m.step, ToolName: m.tool, ArgumentsJson: string(args), Replay: m.replay,
			})
			if err == nil && reply.Message != "" {
				return errors.New(reply.Message)
			}
			return err
		},
		begin: func(ctx context.Context) error {
			return failed(api.BeginTransaction(ctx, &pb.BeginTransactionRequest{}))
		},
		list: func(ctx context.Context) error {
			return failed(api.ListTransactions(ctx, &pb.ListTransactionsRequest{}))
		},
		inspect: func(ctx context.Context, id string) error {
			return failed(api.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: id}))
		},
	}
}

func mcpDoor(ctx context.Context, l *lab, name string, transport mcp.Transport) (door, error) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "speed"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return door{}, fmt.Errorf("%s: %w", name, err)
	}
	l.onClose(func() { _ = session.Close() })
	call := func(ctx context.Context, tool string, args object) error {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args})
		if err == nil && result.IsError {
			text, _ := json.Marshal(result.Content)
			return fmt.Errorf("%s: %s", tool, text)
		}
		return err
	}
	return door{
		name: name,
		send: func(ctx context.Context, tx *client.Tx, m move) error {
			if m.tool == "" {
				return call(ctx, "commit_transaction", object{"transaction_id": tx.ID()})
			}
			return call(ctx, "run_step", object{"transaction_id": tx.ID(), "step_id": m.step, "tool": m.tool, "arguments": m.args, "replay": m.replay})
		},
		begin: func(ctx context.Context) error { return call(ctx, "begin_transaction", object{"goal": "be timed"}) },
	}, nil
}

// payload is a move's name and input in Temporal.
func (m move) payload() (string, object) {
	if m.tool == "" {
		return "commit", object{}
	}
	return "step", object{"step_id": m.step, "tool_name": m.tool, "arguments": m.args, "replay": m.replay}
}

func updateDoor(cluster temporal.Client) door {
	return door{name: "Update", send: func(ctx context.Context, tx *client.Tx, m move) error {
		name, input := m.payload()
		handle, err := cluster.UpdateWorkflow(ctx, temporal.UpdateWorkflowOptions{
			WorkflowID: tx.ID(), UpdateName: name, Args: []any{input}, WaitForStage: temporal.WorkflowUpdateStageCompleted,
		})
		if err != nil {
			return err
		}
		return handle.Get(ctx, nil)
	}}
}

// signalDoor queries the state until the signal has had its effect.
func signalDoor(cluster temporal.Client) door {
	return door{name: "Signal", send: func(ctx context.Context, tx *client.Tx, m move) error {
		name, input := m.payload()
		if err := cluster.SignalWorkflow(ctx, tx.ID(), "", name, input); err != nil {
			return err
		} else if m.tool == "" {
			return cluster.GetWorkflow(ctx, tx.ID(), "").Get(ctx, nil)
		}
		var state struct {
			Status string `json:"status"`
			Next   uint32 `json:"next_step_id"`
		}
		for state.Next <= m.step || state.Status != "ACTIVE" {
			answer, err := cluster.QueryWorkflow(ctx, tx.ID(), "", "state")
			if err != nil {
				return err
			} else if err := answer.Get(&state); err != nil {
				return err
			}
		}
		return nil
	}}
}
