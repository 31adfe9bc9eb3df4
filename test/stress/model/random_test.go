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
	// digest and shown are the diff that a person last saw, and disturbed means that a call has come since.
	digest    string
	shown     map[string]change
	disturbed bool
	// needsApproval is its policy.
	needsApproval bool
}

// driver makes each call on the node and on the model.
type driver struct {
	model
	t        *testing.T
	node     *rig.Node
	random   *rand.Rand
	counts   map[string]int
	finished []*finished
}

func TestRandomCallsMatchTheModel(t *testing.T) {
	t.Parallel()
	d := &driver{model{committed: data{}}, t, rig.Start(t), rand.New(rand.NewPCG(*seedFlag, 0)), map[string]int{}, nil}
	open := make([]*transaction, 3)
	calls := max(nodetest.Scale(20_000), 1200)
	for call := range calls {
		if call == calls/2 {
			d.node.Restart()
		}
		slot := d.random.IntN(len(open))
		if open[slot] == nil {
			open[slot] = d.begin()
		}
		switch tx, roll := open[slot], d.random.IntN(100); {
		case tx.digest != "" && d.random.IntN(2) == 0:
			d.approve(tx)
		case roll < 5:
			d.revert()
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
	for _, covered := range []string{"commits", "conflicts", "foreign_key_violation", "repeats", "approvals", "void approvals", "reverts", "refused reverts"} {
		require.NotZero(t, d.counts[covered], covered)
	}
}

func (d *driver) begin() *transaction {
	id, needsApproval := fmt.Sprint("tx-", d.random.Uint64()), d.random.IntN(3) == 0
	_, err := d.node.API.BeginTransaction(d.t.Context(), &pb.BeginTransactionRequest{TransactionId: id, Policy: &pb.RollbackPolicy{Approval: needsApproval}})
	require.NoError(d.t, err)
	return &transaction{Tx: d.node.Begin(id), needsApproval: needsApproval}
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

func (tx *transaction) goTo(next uint32) {
	tx.Next, tx.steps, tx.disturbed = next, tx.steps[:max(next, 1)-1], true
}

func (d *driver) rollback(tx *transaction, to uint32) {
	reply, err := maybeTwice(d, d.node.API.RollbackTransaction, &pb.RollbackTransactionRequest{TransactionId: tx.ID, ToStep: &to})
	require.NoError(d.t, err)
	require.True(d.t, reply.RolledBack)
	require.Equal(d.t, to, reply.NextStepId)
	tx.goTo(to)
}

func (d *driver) commit(tx *transaction) {
	reply, err := maybeTwice(d, d.node.API.CommitTransaction, &pb.CommitTransactionRequest{TransactionId: tx.ID})
	if err == nil && tx.needsApproval {
		require.True(d.t, reply.AwaitingApproval && !reply.Committed)
		// Otherwise it is the same commit again, and nothing is checked anew.
		if tx.disturbed || tx.shown == nil {
			tx.disturbed = false
			d.awaitApproval(tx)
		}
		return
	} else if err == nil {
		require.EqualValues(d.t, len(tx.steps), reply.StepsCommitted)
	}
	d.ended(tx, err)
}

// ended takes in a commit or a conflict.
func (d *driver) ended(tx *transaction, err error) {
	defer tx.goTo(0)
	if connect.CodeOf(err) == connect.CodeAborted {
		d.counts["conflicts"]++
		require.True(d.t, d.overtaken(tx.steps, operation.mayUse), "a needless conflict: %v, after %v", err, tx.steps)
		return
	}
	d.counts["commits"]++
	require.NoError(d.t, err)
	require.False(d.t, d.overtaken(tx.steps, operation.uses), "a missed conflict, after %v", tx.steps)
	before := d.committed
	require.NoError(d.t, d.model.commit(tx.steps))
	_, changes := d.diff(tx.ID)
	require.Equal(d.t, changesBetween(before, d.committed), changes, "the diff of %v", tx.steps)
	if len(changes) > 0 {
		d.finished = append(d.finished, &finished{id: tx.ID, changes: changes})
	}
}
