package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/internal/pause"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

type payment struct {
	Amount int `json:"amount"`
}

var needsApproval = client.WithPolicy(&pb.RollbackPolicy{Approval: true})

// pay needs approval for more than 100, and the bank refuses more than 1,000.
func (l *ledger) pay() client.Func[payment, int] {
	return client.Func[payment, int]{
		Name: "pay", Irreversible: true,
		ApprovalIf: func(_ context.Context, p payment) (bool, error) { return p.Amount > 100, nil },
		Do: func(_ context.Context, p payment) (int, error) {
			if p.Amount > 1000 {
				return 0, client.Refused(errors.New("over the bank's limit"))
			}
			l.add("pay", p.Amount)
			return p.Amount, nil
		},
	}
}

// approve returns once the node has the approval, which may then wait for a function.
func approve(t *testing.T, c *client.Client, id string) {
	diff, err := c.DiffTransaction(t.Context(), &pb.DiffTransactionRequest{TransactionId: id})
	require.NoError(t, err)
	go func() {
		// What came of it is for the agent's side to find out.
		_, _ = c.ApproveTransaction(t.Context(), &pb.ApproveTransactionRequest{TransactionId: id, Digest: diff.Digest})
	}()
	nodetest.Await(t, "the approval", func() bool {
		story, err := c.Inspect(t.Context(), id)
		require.NoError(t, err)
		return story.Approval.GetEvent() != "REQUESTED"
	})
}

func reject(t *testing.T, c *client.Client, id, reason string) {
	_, err := c.RejectTransaction(t.Context(), &pb.RejectTransactionRequest{TransactionId: id, Reason: reason, Name: "Ada"})
	require.NoError(t, err)
}

func askApproval(t *testing.T, tx *client.Tx) {
	t.Helper()
	reply, err := tx.Commit(t.Context())
	require.ErrorIs(t, err, client.ErrAwaitingApproval)
	require.Contains(t, reply.Message, "must approve")
}

func openTurn(t *testing.T, c *client.Client, id string, opts ...client.TxOption) *client.Tx {
	tx, err := c.Open(t.Context(), id, opts...)
	require.NoError(t, err)
	t.Cleanup(tx.Detach)
	return tx
}

func TestEachKindOfApprovalHoldsOnlyItsCalls(t *testing.T) {
	c, log := client.New(address), &ledger{}
	always, bySchema := log.pay(), log.pay()
	always.ApprovalIf, always.Approval = nil, true
	bySchema.ApprovalIf, bySchema.ApprovalSchema = nil, `{"properties": {"amount": {"exclusiveMinimum": 100}}}`
	for _, tool := range []client.Func[payment, int]{log.pay(), bySchema, always} {
		tx := openTurn(t, c, newID(), client.WithTools(tool))
		assert.Equal(t, tool.Approval, step(t, tx, "pay", payment{100}).Held)
		held, err := tx.Call(t.Context(), "call-1", "pay", payment{101})
		require.NoError(t, err)
		assert.ErrorIs(t, held.Decode(new(payment)), client.ErrHeld)
		assert.Regexp(t, `^Step 2 has not run`, held.Content())
	}
	log.expect(t, "pay 100", "pay 100")
}

func TestAFailedApprovalCheckRunsNothing(t *testing.T) {
	log := &ledger{}
	tool := log.pay()
	tool.ApprovalIf = func(_ context.Context, p payment) (bool, error) {
		if p.Amount == 1 {
			panic("no limits are loaded")
		}
		return false, errors.New("no limits are loaded")
	}
	tx := openTurn(t, client.New(address), newID(), client.WithTools(tool))
	for _, args := range []any{payment{1}, payment{2}, `{"amount": "all"}`} {
		_, err := tx.Step(t.Context(), "pay", args)
		assert.Contains(t, requireFailure(t, err).Text, "the tool was not called")
	}
	log.expect(t)
	requireStatus(t, tx.ID(), "ACTIVE")
}

func TestAwaitDecisionFollowsATransactionToItsCommit(t *testing.T) {
	ctx, c, log := t.Context(), client.New(address), &ledger{}
	tx := openTurn(t, c, newID(), client.WithTools(log.pay()))
	step(t, tx, "pay", payment{500})
	require.ErrorContains(t, tx.AwaitDecision(ctx), "does not await")

	askApproval(t, tx)
	reject(t, c, tx.ID(), "too little")
	var back *client.HandedBackError
	require.ErrorAs(t, tx.AwaitDecision(ctx), &back)
	assert.Equal(t, []any{true, "too little"}, []any{back.Rejected, back.Reason})
	assert.Contains(t, back.By, "Ada")

	tooMuch := step(t, tx, "pay", payment{5000})
	askApproval(t, tx)
	approve(t, c, tx.ID())
	require.ErrorAs(t, tx.AwaitDecision(ctx), &back)
	assert.False(t, back.Rejected)
	assert.Contains(t, back.Reason, "failed when it ran")

	step(t, tx, "pay", payment{900}, client.Replaces(tooMuch.StepId))
	askApproval(t, tx)
	tx.Detach()
	approve(t, c, tx.ID())
	log.expect(t)
	require.NoError(t, openTurn(t, c, tx.ID(), client.WithTools(log.pay())).AwaitDecision(ctx))
	log.expect(t, "pay 900")
	requireStatus(t, tx.ID(), "COMMITTED")
}

func TestTransactLeavesWhatAwaitsApproval(t *testing.T) {
	ctx, c, id := t.Context(), client.New(address), newID()
	var waiting *client.Tx
	err := c.Transact(ctx, func(tx *client.Tx) error {
		waiting = tx
		step(t, tx, "kv.put", map[string]any{"key": id, "value": 1})
		return nil
	}, client.WithID(id), needsApproval)
	require.ErrorIs(t, err, client.ErrAwaitingApproval)

	gaveUp := errors.New("gave up waiting")
	err = c.Transact(ctx, func(*client.Tx) error { return gaveUp }, client.WithID(id))
	require.ErrorIs(t, err, gaveUp)
	require.ErrorIs(t, err, client.ErrAwaitingApproval)
	requireStatus(t, id, "AWAITING_APPROVAL")

	outer := newID()
	require.Error(t, c.Transact(ctx, func(*client.Tx) error { return err }, client.WithID(outer)))
	requireStatus(t, outer, "ROLLED_BACK")

	require.True(t, rollBack(t, c, id))
	require.ErrorIs(t, waiting.AwaitDecision(ctx), client.ErrRolledBack)
}

func TestTransactCanWaitForTheDecision(t *testing.T) {
	c, log := client.New(address), &ledger{}
	require.NoError(t, c.Transact(t.Context(), func(tx *client.Tx) error {
		step(t, tx, "pay", payment{500})
		askApproval(t, tx)
		approve(t, c, tx.ID())
		return tx.AwaitDecision(t.Context())
	}, client.WithTools(log.pay())))
	log.expect(t, "pay 500")
}

func TestServeRunsApprovedCalls(t *testing.T) {
	c, log := client.New(address), &ledger{}
	options := []client.TxOption{client.WithAgent(t.Name()), client.WithTools(log.pay())}
	tx := openTurn(t, c, newID(), options...)
	step(t, tx, "pay", payment{500})
	askApproval(t, tx)
	tx.Detach()
	serve(t, c, options...)
	approve(t, c, tx.ID())
	awaitSettled(t, c, tx.ID(), "COMMITTED")
	log.expect(t, "pay 500")
}

func TestDetachSeesAnApprovedCallOut(t *testing.T) {
	c, log, began := client.New(address), &ledger{}, make(chan struct{})
	pay := log.pay()
	pay.Do = func(ctx context.Context, p payment) (int, error) {
		close(began)
		pause.For(ctx, 200*time.Millisecond)
		return p.Amount, ctx.Err()
	}
	tx := openTurn(t, c, newID(), client.WithTools(pay))
	step(t, tx, "pay", payment{500})
	askApproval(t, tx)
	approve(t, c, tx.ID())
	<-began
	tx.Detach()
	awaitSettled(t, c, tx.ID(), "COMMITTED")
}

func TestACallAfterDetachSaysSo(t *testing.T) {
	// Whether a request for a call is still open when the transaction ends is a matter of chance.
	for range 10 {
		tx := openTurn(t, client.New(address), newID(), client.WithTools((&ledger{}).pay()))
		step(t, tx, "pay", payment{1})
		commit(t, tx)
		time.Sleep(20 * time.Millisecond)
		tx.Detach()
		_, err := tx.Step(t.Context(), "pay", payment{1})
		require.ErrorContains(t, err, "closed in this process")
	}
}

// paidSaga has a step before a held one, and a step behind it, which is held too.
func (l *ledger) paidSaga(t *testing.T, c *client.Client, id string, amount int) error {
	return c.Run(t.Context(), id, func(tx *client.Saga) error {
		if _, err := client.Step(tx, "before", l.action("before", nil)); err != nil {
			return err
		}
		_, err := client.Call[int](tx, "payment", "pay", payment{amount})
		assert.ErrorIs(t, err, client.ErrHeld)
		_, err = client.Step(tx, "behind", l.action("behind", nil))
		assert.ErrorIs(t, err, client.ErrHeld)
		return nil
	}, client.WithTools(l.pay()))
}

func TestASagaIsSuspendedUntilItIsApproved(t *testing.T) {
	c, log, id := client.New(address), &ledger{}, newID()
	for range 2 {
		err := log.paidSaga(t, c, id, 500)
		require.ErrorIs(t, err, client.ErrAwaitingApproval)
		require.ErrorIs(t, err, client.ErrSuspended)
	}
	approve(t, c, id)
	for range 2 {
		require.NoError(t, log.paidSaga(t, c, id, 500))
	}
	log.expect(t, "do before", "pay 500", "do behind")
}

func TestASagaThatIsHandedBackIsUndone(t *testing.T) {
	c := client.New(address)
	for reason, decide := range map[string]func(id string){
		"not this one":       func(id string) { reject(t, c, id, "not this one") },
		"failed when it ran": func(id string) { approve(t, c, id) },
	} {
		log, id := &ledger{}, newID()
		require.ErrorIs(t, log.paidSaga(t, c, id, 5000), client.ErrAwaitingApproval)
		decide(id)
		err := log.paidSaga(t, c, id, 5000)
		require.ErrorIs(t, err, client.ErrRolledBack)
		require.ErrorContains(t, err, reason)
		log.expect(t, "do before", "undo before")
	}
}

func TestASagaThatNeedsAHeldResultIsNotUndone(t *testing.T) {
	c, id := client.New(address), newID()
	err := c.Run(t.Context(), id, func(tx *client.Saga) error {
		_, err := client.Call[int](tx, "payment", "pay", payment{500})
		return err
	}, client.WithTools(new(ledger).pay()))
	require.ErrorIs(t, err, client.ErrHeld)
	require.ErrorIs(t, err, client.ErrSuspended)
	requireStatus(t, id, "ACTIVE")
}
