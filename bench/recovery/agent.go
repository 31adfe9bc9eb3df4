package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// habit is what an agent does after a failure.
type habit string

const (
	replays  habit = "jump and replay"
	resends  habit = "jump, no replay"
	restarts habit = "restart"
	// These two use MCP, and type in the values that they have read.
	copiesAndUpdates habit = "MCP, copies, `replaces` with `update_copies`"
	copies           habit = "MCP, copies, `replaces` alone"
)

// tally is what one plan cost. Begin, commit and a restart's rollback are not counted.
type tally struct {
	// calls counts the agent's steps, and runs the node's, replayed ones too.
	calls, runs int
	// sent and read are the bytes of tool names and arguments, and of replies as JSON.
	sent, read int
	committed  bool
}

// follow runs a plan as an agent would, going only by the replies, and then checks the world.
func (w *world) follow(ctx context.Context, steps int, trouble trouble, habit habit) (tally, error) {
	a := &agent{world: w, habit: habit, plan: w.newPlan(fmt.Sprintf("%s, %s, %02d", trouble, strings.ReplaceAll(string(habit), "`", ""), steps), steps, trouble)}
	a.script = slices.Clone(a.plan.calls)
	attempt := a.attempt
	if habit == copies || habit == copiesAndUpdates {
		attempt = a.attemptOverMCP
	}
	for again := true; again; {
		tx, err := w.node.Begin(ctx)
		if err == nil {
			again, err = attempt(ctx, tx)
		}
		if err != nil {
			return tally{}, err
		}
		story, err := w.node.Inspect(ctx, tx.ID())
		if err != nil {
			return tally{}, err
		}
		a.runs += len(story.Steps)
	}
	return a.tally, w.check(ctx, a.plan, a.committed)
}

type agent struct {
	*world
	tally
	habit habit
	plan  plan
	// script is the plan with the fixes so far.
	script []call
}

func (a *agent) attempt(ctx context.Context, tx *client.Tx) (again bool, err error) {
	request := &pb.ExecuteStepRequest{TransactionId: tx.ID(), StepId: 1}
	if a.habit == restarts {
		request.OnFailure = "report"
	}
	for int(request.StepId) <= len(a.script) {
		next := a.script[request.StepId-1]
		request.ToolName, request.ArgumentsJson, request.RequestId = next.tool, encode(next.args), fmt.Sprint(a.calls)
		reply, err := a.node.ExecuteStep(ctx, request)
		if err != nil {
			return false, err
		}
		if err := a.count(request, reply); err != nil || reply.Status == pb.StepStatus_STEP_STATUS_FAILED {
			return false, err
		}
		failed := reply.Status != pb.StepStatus_STEP_STATUS_SUCCESS
		fix, known := a.plan.fixes[reply.CauseStep]
		if known {
			a.script[reply.CauseStep-1] = fix
		}
		if failed && a.habit == restarts {
			return known, tx.Rollback(ctx, "starting again")
		}
		request.StepId, request.Replay = reply.NextStepId, a.habit == replays && (failed || reply.ReplayStopped != "")
	}
	reply, err := tx.Commit(ctx)
	a.committed = reply.GetCommitted()
	return false, err
}

func (a *agent) count(request *pb.ExecuteStepRequest, reply *pb.ExecuteStepResponse) error {
	reply.RollbackLatencyMs = 0 // its digits differ from run to run
	spaced, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(reply)
	if err != nil {
		return err
	}
	a.calls++
	a.sent += len(request.ToolName) + len(request.ArgumentsJson)
	a.read += len(encode(json.RawMessage(spaced)))
	return nil
}
