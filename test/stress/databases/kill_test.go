package databases

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// killsLoseAndDoubleNothing has agents add to their own rows, and commit, roll back or revert. A statement
// or an undo that ran twice or not at all would show in the sums. killDatabase may be nil.
func killsLoseAndDoubleNothing(t *testing.T, open engine, killDatabase func()) {
	const agents, rowsEach = 4, 200
	db := open(t)
	_, err := db.Exec(fmt.Sprintf(`CREATE TABLE counters (id int PRIMARY KEY, agent int, n int); CREATE TABLE ledger (agent int);
		WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < %d) INSERT INTO counters SELECT i, i %% %d, 0 FROM s`, agents*rowsEach-1, agents))
	require.NoError(t, err)
	w := start(t, db, "")
	api := client.New(w.Address, client.WithResendFor(nodetest.Patience))
	defer api.Close()

	var over atomic.Bool
	var working sync.WaitGroup
	var kept [agents]int
	var ended [3]atomic.Int32
	for agent := range agents {
		working.Go(func() {
			for round := 0; !over.Load() && !t.Failed(); round++ {
				id, how := fmt.Sprintf("%d-%d", agent, round), (agent+round)%3
				if err := work(t, api, id, agent, how); err != nil {
					t.Errorf("%s: %v", id, err)
				} else if how == 0 {
					kept[agent]++
				}
				ended[how].Add(1)
			}
		})
	}
	random, kills := rand.New(rand.NewPCG(*seed, 0)), max(nodetest.Scale(200), 6)
	for kill := 0; kill < kills && !t.Failed(); kill++ {
		// Work that was cut off must get going again, or the next kill would find none.
		for target := ended[0].Load() + 2; ended[0].Load() < target && !t.Failed(); {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		if killDatabase != nil && kill%2 == 0 {
			killDatabase()
		} else {
			w.Node.Node.Restart()
		}
	}
	over.Store(true)
	working.Wait()
	for agent, times := range kept {
		require.Equal(t, fmt.Sprint(times), w.read(fmt.Sprint("SELECT DISTINCT n FROM counters WHERE agent = ", agent)))
		require.Equal(t, fmt.Sprint(times), w.read(fmt.Sprint("SELECT count(*) FROM ledger WHERE agent = ", agent)))
	}
	t.Logf("%d kills; %d committed, %d rolled back, %d reverted", kills, ended[0].Load(), ended[1].Load(), ended[2].Load())
}

// work commits a transaction, rolls it back or reverts it, and tries again whatever fails while the database is down.
func work(t *testing.T, api *client.Client, id string, agent, how int) (err error) {
	ctx := t.Context()
	until := func(done func() (bool, error)) {
		for deadline := time.Now().Add(nodetest.Patience); err == nil; time.Sleep(20 * time.Millisecond) {
			ok, problem := done()
			if ok {
				return
			} else if time.Now().After(deadline) {
				err = fmt.Errorf("gave up: %w", problem)
			}
		}
	}
	_, err = api.BeginTransaction(ctx, &pb.BeginTransactionRequest{TransactionId: id})
	for i, sql := range []string{"UPDATE counters SET n = n + 1 WHERE agent = $1", "INSERT INTO ledger VALUES ($1)"} {
		until(func() (bool, error) {
			reply, err := api.ExecuteStep(ctx, &pb.ExecuteStepRequest{TransactionId: id, StepId: uint32(i + 1), ToolName: "shop.execute", ArgumentsJson: execute(sql, agent).ArgumentsJson})
			return reply.GetStatus() == pb.StepStatus_STEP_STATUS_SUCCESS, fmt.Errorf("%w: %v", err, reply)
		})
	}
	until(func() (bool, error) {
		if how == 1 {
			reply, err := api.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: id})
			return reply.GetRolledBack(), fmt.Errorf("%w: %v", err, reply)
		}
		reply, err := api.CommitTransaction(ctx, &pb.CommitTransactionRequest{TransactionId: id})
		return reply.GetCommitted(), fmt.Errorf("%w: %v", err, reply)
	})
	if how == 2 {
		until(func() (bool, error) {
			reply, err := api.RevertTransaction(ctx, &pb.RevertTransactionRequest{TransactionId: id})
			return reply.GetReverted(), fmt.Errorf("%w: %v", err, reply)
		})
	}
	return err
}

func TestKillsOnSQLite(t *testing.T) { killsLoseAndDoubleNothing(t, onSQLite, nil) }
