// Package turns has many agents work on the same keys, while the node is killed.
package turns

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

const agents, accounts = 64, 10

type args = map[string]any

// crowd has every agent commit the same number of transactions, with a kill after each fifth of them. None may fail.
func crowd(t *testing.T, node *rig.Node, body func(tx *client.Tx, random *rand.Rand) error) (commits int) {
	front := rig.NewFront(t)
	front.Lead(node.Address)
	api := client.New(front.Address, client.WithResendFor(nodetest.Patience))
	defer api.Close()
	rounds, began := max(nodetest.Scale(100), 4), time.Now()
	var done, longest atomic.Int64
	var working sync.WaitGroup
	for agent := range agents {
		working.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(agent)))
			for range rounds {
				sent := time.Now()
				assert.NoError(t, api.Transact(t.Context(), func(tx *client.Tx) error { return body(tx, random) }))
				longest.Store(max(longest.Load(), int64(time.Since(sent))))
				done.Add(1)
			}
		})
	}
	for kill := int64(1); kill < 5; kill++ {
		nodetest.Await(t, "more commits", func() bool { return done.Load() >= kill*agents*int64(rounds)/5 })
		front.Lead("")
		node.Restart()
		front.Lead(node.Address)
	}
	working.Wait()
	t.Logf("%d commits and 4 kills took %v, and the longest transaction %v", done.Load(), time.Since(began), time.Duration(longest.Load()))
	return agents * rounds
}

func TestWithLocksNoTransferAborts(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, "--step-timeout-ms=120000")
	setup := node.Begin("")
	for account := range accounts {
		setup.Run(rig.Step("kv.put", `{"key":"%d","value":1000}`, account))
	}
	setup.Commit()
	var moved [accounts]atomic.Int64
	crowd(t, node, func(tx *client.Tx, random *rand.Rand) error {
		pair, amount := random.Perm(accounts)[:2], 1+random.IntN(50)
		for _, account := range []int{min(pair[0], pair[1]), max(pair[0], pair[1])} {
			if _, err := tx.Step(t.Context(), "lock.take", args{"name": fmt.Sprint(account)}); err != nil {
				return err
			}
		}
		for i, change := range []int{-amount, amount} {
			var balance struct{ Value int }
			read, err := tx.Step(t.Context(), "kv.get", args{"key": fmt.Sprint(pair[i])})
			if err == nil {
				err = read.Decode(&balance)
			}
			if err == nil {
				_, err = tx.Step(t.Context(), "kv.put", args{"key": fmt.Sprint(pair[i]), "value": balance.Value + change})
			}
			if err != nil {
				return err
			}
			moved[pair[i]].Add(int64(change))
		}
		return nil
	})
	balances := node.Keys()
	for account := range accounts {
		require.Equal(t, fmt.Sprint(1000+moved[account].Load()), balances[fmt.Sprint(account)])
	}
}

func TestNoAddAborts(t *testing.T) {
	t.Parallel()
	node := rig.Start(t)
	commits := crowd(t, node, func(tx *client.Tx, _ *rand.Rand) error {
		_, err := tx.Step(t.Context(), "kv.add", args{"key": "counter", "amount": 1})
		return err
	})
	require.Equal(t, strconv.Itoa(commits), node.Keys()["counter"])
}
