package model

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

func TestTheSecondOfTwoClashingCommitsFails(t *testing.T) {
	t.Parallel()
	node := rig.Start(t)
	steps := func(operations ...operation) (steps []*pb.Step) {
		for _, op := range operations {
			steps = append(steps, op.step())
		}
		return steps
	}
	node.Begin("", steps(
		operation{"put", "kv", "a", "on call"}, operation{"put", "kv", "b", "on call"},
		operation{"insert", "parents", "p1", "x"}, operation{"insert", "parents", "p2", "x"},
	)...).Commit()

	for name, clash := range map[string]struct{ first, second []operation }{
		"write skew": {
			[]operation{{"get", "kv", "a", ""}, {"put", "kv", "b", "off"}},
			[]operation{{"get", "kv", "b", ""}, {"put", "kv", "a", "off"}},
		},
		"a phantom in a list": {
			[]operation{{"list", "rooms", "", ""}, {"insert", "rooms", "r1", "x"}},
			[]operation{{"list", "rooms", "", ""}, {"insert", "rooms", "r2", "x"}},
		},
		"the same new id": {
			[]operation{{"insert", "seats", "s1", "x"}},
			[]operation{{"insert", "seats", "s1", "y"}},
		},
		"deleting a row that has become referenced": {
			[]operation{{"insert", "children", "c1", "p1"}},
			[]operation{{"delete", "parents", "p1", ""}},
		},
		"referencing a row that has been deleted": {
			[]operation{{"delete", "parents", "p2", ""}},
			[]operation{{"insert", "children", "c2", "p2"}},
		},
	} {
		first, second := node.Begin("", steps(clash.first...)...), node.Begin("", steps(clash.second...)...)
		first.Commit()
		err := second.SendCommit()
		assert.Equal(t, connect.CodeAborted, connect.CodeOf(err), "%s: %v", name, err)
	}
}

func TestARowReferencesOnlyWhatItsTransactionSeesInIt(t *testing.T) {
	t.Parallel()
	node := rig.Start(t)
	node.Begin("", operation{"insert", "parents", "p1", "x"}.step(), operation{"insert", "parents", "p2", "x"}.step()).Commit()
	tx := node.Begin("", operation{"insert", "children", "c", "p1"}.step())
	// So many deletions come before c in the index that a scan stops noting whose they are.
	var inserts, deletes []*pb.Step
	for i := range 1024 {
		inserts = append(inserts, operation{"insert", "children", fmt.Sprint("a", i), "p2"}.step())
		deletes = append(deletes, operation{"delete", "children", fmt.Sprint("a", i), ""}.step())
	}
	other := node.Begin("", operation{"insert", "children", "c", "p2"}.step())
	other.Run(inserts[:512]...)
	other.Run(inserts[512:]...)
	other.Commit()
	tx.Run(deletes[:512]...)
	tx.Run(deletes[512:]...)

	require.True(t, tx.Run(operation{"delete", "parents", "p2", ""}.step()).Get("deleted").Bool())

	// The committed row still needs its parent, so the deletion must find no way to commit.
	_, err := node.API.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: tx.ID, OnlyStep: 1})
	require.ErrorContains(t, err, "Later steps depend on it")
	require.Equal(t, connect.CodeAborted, connect.CodeOf(tx.SendCommit()))
}

// The model's calls come one at a time. Here commits race.
func TestConcurrentTransfersKeepTheTotal(t *testing.T) {
	t.Parallel()
	const accounts, agents = 6, 8
	node := rig.Start(t)
	account := func(i int) string { return fmt.Sprint("account/", i) }
	setup := node.Begin("")
	for i := range accounts {
		setup.Run(rig.Put(account(i), "0"))
	}
	setup.Commit()

	var mu sync.Mutex
	var balances [accounts]int
	var working sync.WaitGroup
	for agent := range agents {
		working.Go(func() {
			random := rand.New(rand.NewPCG(*seedFlag, uint64(agent)))
			for range max(nodetest.Scale(500), 15) {
				pair, tx := random.Perm(accounts), node.Begin("")
				from, to := pair[0], pair[1]
				if agent == 0 {
					total := int64(0)
					tx.Run(rig.Step("kv.list", "{}")).Get("items").ForEach(func(_, item gjson.Result) bool { total += item.Get("value").Int(); return true })
					assert.Zero(t, total, "a step saw half a commit")
				}
				for i, change := range map[int]int64{from: -1, to: 1} {
					balance := tx.Run(rig.Step("kv.get", `{"key":%q}`, account(i))).Get("value").Int()
					tx.Run(rig.Put(account(i), fmt.Sprint(balance+change)))
				}
				err := tx.SendCommit()
				if connect.CodeOf(err) != connect.CodeAborted && assert.NoError(t, err) {
					mu.Lock()
					balances[from], balances[to] = balances[from]-1, balances[to]+1
					mu.Unlock()
				}
			}
		})
	}
	working.Wait()
	keys := node.Keys()
	for i, balance := range balances {
		require.Equal(t, strconv.Itoa(balance), keys[account(i)])
	}
}
