package model

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

var seedFlag = flag.Uint64("seed", 1, "seeds the calls")

type transaction struct {
	*rig.Tx
	steps []ranStep
}

// driver makes each call on the node and on the model.
type driver struct {
	model
	t      *testing.T
	node   *rig.Node
	random *rand.Rand
	counts map[string]int
}

func TestRandomCallsMatchTheModel(t *testing.T) {
	t.Parallel()
	d := &driver{model{committed: data{}}, t, rig.Start(t), rand.New(rand.NewPCG(*seedFlag, 0)), map[string]int{}}
	open := make([]*transaction, 3)
	calls := max(nodetest.Scale(20_000), 800)
	for call := range calls {
		if call == calls/2 {
			d.node.Restart()
		}
		slot := d.random.IntN(len(open))
		if open[slot] == nil {
			open[slot] = &transaction{Tx: d.node.Begin("")}
		}
		switch tx, roll := open[slot], d.random.IntN(100); {
		case roll < 68:
			d.batch(tx)
		case roll < 76:
			d.rollback(tx, 1+d.random.Uint32N(tx.Next))
		case roll < 79:
			d.rollback(tx, 0)
		default:
			d.commit(tx)
		}
		if open[slot].Next == 0 {
			open[slot] = nil
		}
	}
	last := &transaction{Tx: d.node.Begin("")}
	for _, table := range []string{"kv", "parents", "children"} {
		list := operation{verb: "list", table: table}
		d.compare(last, list, last.Try(list.step()))
	}
	t.Log(d.counts)
	for _, covered := range []string{"commits", "conflicts", "foreign_key_violation", "repeats"} {
		require.NotZero(t, d.counts[covered], covered)
	}
}

// maybeTwice sometimes sends a call again, and requires the same reply or error.
func maybeTwice[Request, Reply proto.Message](d *driver, call func(context.Context, Request) (Reply, error), request Request) (Reply, error) {
	reply, err := call(d.t.Context(), request)
	if d.random.IntN(5) == 0 {
		d.counts["repeats"]++
		again, errAgain := call(d.t.Context(), request)
		require.Equal(d.t, fmt.Sprint(err), fmt.Sprint(errAgain))
		require.True(d.t, proto.Equal(reply, again), "first %v\nthen %v", reply, again)
	}
	return reply, err
}

func (d *driver) batch(tx *transaction) {
	request := tx.Request()
	request.RequestId = fmt.Sprint(d.random.Uint64())
	operations := make([]operation, 1+d.random.IntN(2))
	for i := range operations {
		operations[i] = randomOperation(d.random)
		step := operations[i].step()
		step.OnFailure = []string{"rewind", "report", "report"}[d.random.IntN(3)]
		request.Steps = append(request.Steps, step)
	}
	reply, err := maybeTwice(d, d.node.API.ExecuteSteps, request)
	require.NoError(d.t, err)
	for i, result := range reply.Results {
		d.compare(tx, operations[i], result)
	}
	tx.goTo(reply.NextStepId)
}

func (d *driver) compare(tx *transaction, op operation, reply *pb.ExecuteStepResponse) {
	answer, writes := op.run(d.seenBy(tx.steps))
	require.Equal(d.t, answer, op.answer(reply), "%v after %v over %v", op, tx.steps, d.committed)
	if writes == nil {
		d.counts[answer]++
		return
	}
	d.counts["steps"]++
	tx.steps = append(tx.steps, ranStep{op, answer, writes, len(d.history)})
}

func (tx *transaction) goTo(next uint32) { tx.Next, tx.steps = next, tx.steps[:max(next, 1)-1] }

func (d *driver) rollback(tx *transaction, to uint32) {
	reply, err := maybeTwice(d, d.node.API.RollbackTransaction, &pb.RollbackTransactionRequest{TransactionId: tx.ID, ToStep: &to})
	require.NoError(d.t, err)
	require.True(d.t, reply.RolledBack)
	require.Equal(d.t, to, reply.NextStepId)
	tx.goTo(to)
}

func (d *driver) commit(tx *transaction) {
	defer tx.goTo(0)
	reply, err := maybeTwice(d, d.node.API.CommitTransaction, &pb.CommitTransactionRequest{TransactionId: tx.ID})
	if connect.CodeOf(err) == connect.CodeAborted {
		d.counts["conflicts"]++
		require.True(d.t, d.overtaken(tx.steps, operation.mayUse), "a needless conflict: %v, after %v", err, tx.steps)
		return
	}
	d.counts["commits"]++
	require.NoError(d.t, err)
	require.EqualValues(d.t, len(tx.steps), reply.StepsCommitted)
	require.False(d.t, d.overtaken(tx.steps, operation.uses), "a missed conflict, after %v", tx.steps)
	require.NoError(d.t, d.model.commit(tx.steps))
}
