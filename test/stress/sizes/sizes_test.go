// Package sizes runs the largest transactions that a node promises to take.
// Its tests run one at a time, since they report times.
package sizes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// noise is text that does not compress, and is the same for the same seed.
func noise(seed, size int) string {
	random, text := rand.New(rand.NewPCG(uint64(seed), 0)), make([]byte, size)
	for i := range text {
		text[i] = 'a' + byte(random.Uint32()%26)
	}
	return string(text)
}

// grow runs steps in batches until a transaction has a number of them.
func grow(tx *rig.Tx, steps, batchSize int, step func(n int) *pb.Step) {
	for int(tx.Next) <= steps {
		var batch []*pb.Step
		for n := int(tx.Next); n <= steps && len(batch) < batchSize; n++ {
			batch = append(batch, step(n))
		}
		tx.Run(batch...)
	}
}

func TestALongTransactionStaysQuickAndRollsBack(t *testing.T) {
	steps, sample := nodetest.Scale(100_000), nodetest.Scale(1000)
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag())
	step := func(n int) *pb.Step {
		switch {
		case n%100 == 25:
			return rig.Call("order", fmt.Sprint(n))
		case n%100 == 75:
			return rig.Write(fmt.Sprint("folder/", n), "text")
		case n%10 == 2:
			return rig.Step("kv.get", `{"key":"${steps.%d.key}"}`, n-1)
		}
		return rig.Put(fmt.Sprint("key/", n), fmt.Sprint("value-", n))
	}
	warmUp := node.Begin("")
	grow(warmUp, sample, 1, step)
	warmUp.Rollback()

	tx := node.Begin("")
	oneByOne := func(upTo int) time.Duration {
		began := time.Now()
		grow(tx, upTo, 1, step)
		return time.Since(began)
	}
	first := oneByOne(sample)
	grow(tx, steps-sample, 100, step)
	last := oneByOne(steps)
	t.Logf("%d steps: the first %d took %v, and the last %v", steps, sample, first, last)
	rig.AtMost(t, "last over first", last.Seconds()/first.Seconds(), 1.25)
	require.Len(t, service.Standing(), steps/100)

	began := time.Now()
	reply := tx.Rollback()
	t.Logf("the rollback ran %d undos in %v", reply.CompensationsRun, time.Since(began))
	assert.True(t, reply.RolledBack)
	assert.EqualValues(t, steps/50, reply.CompensationsRun)
	assert.Empty(t, service.Standing())
	assert.Empty(t, node.Files())
	assert.Empty(t, node.Keys())
}

func TestALargeCommitIsAtomicWhenKilled(t *testing.T) {
	const valueBytes = 2500
	keys := nodetest.Scale(200_000)
	node := rig.Start(t)
	reader := node.Begin("")
	key := func(prefix string, n int) string { return fmt.Sprintf("%s%06d", prefix, n) }
	sees := func(prefix string, n int) bool {
		return reader.Run(rig.Step("kv.list", `{"prefix":%q}`, key(prefix, n))).Get("items.#").Int() == 1
	}
	// Rows are written in order, so whoever sees the first without the last has seen half.
	seesHalf := func(prefix string) bool { return sees(prefix, 1) && !sees(prefix, keys) }
	startCommit := func(prefix string) (*rig.Tx, <-chan error) {
		tx, replied := node.Begin(""), make(chan error, 1)
		grow(tx, keys, 1000, func(n int) *pb.Step { return rig.Put(key(prefix, n), noise(n, valueBytes)) })
		go func() { replied <- tx.SendCommit() }()
		return tx, replied
	}

	_, replied := startCommit("watched/")
	began := time.Now()
	peak := node.PeakMemoryMB(func() {
		for len(replied) == 0 {
			require.False(t, seesHalf("watched/"))
		}
	})
	whole := time.Since(began)
	require.NoError(t, <-replied)
	require.True(t, sees("watched/", keys))
	t.Logf("committed %d keys and %d MB in %v, with at most %d MB resident", keys, keys*valueBytes/1e6, whole, peak)

	// The rows are written after the outcome.
	tx, replied := startCommit("killed/")
	for len(replied) == 0 && !sees("killed/", 1) {
		time.Sleep(whole / 100)
	}
	node.Kill()
	answered := <-replied == nil
	began = time.Now()
	node.Restart()
	node.Begin("", rig.Step("kv.get", `{"key":%q}`, key("killed/", keys)), rig.Put("other", "work")).Commit()
	rig.AtMost(t, "from the start to another transaction's commit", time.Since(began), 2*time.Second)
	assert.False(t, nodetest.Full() && answered, "the kill missed the middle of the commit")
	require.True(t, sees("killed/", 1) && sees("killed/", keys))
	require.EqualValues(t, keys, tx.Commit().StepsCommitted)
	found := 0
	node.EachKey("killed/", func(name, value string) {
		found++
		require.True(t, name == key("killed/", found) && value == noise(found, valueBytes), "key %d is wrong", found)
	})
	require.Equal(t, keys, found)
}

func TestManyTransactionsAreOpenAtOnce(t *testing.T) {
	node := rig.Start(t, "--ui-port=-1")
	time.Sleep(time.Duration(nodetest.Scale(10_000)) * time.Millisecond)
	rig.AtMost(t, "MB resident when idle", node.MemoryMB(), 300)

	all := make([]*rig.Tx, nodetest.Scale(10_000))
	each := func(what string, do func(i int)) {
		const agents = 16
		began := time.Now()
		peak := node.PeakMemoryMB(func() {
			var working sync.WaitGroup
			for agent := range agents {
				working.Go(func() {
					for i := agent; i < len(all); i += agents {
						do(i)
					}
				})
			}
			working.Wait()
		})
		t.Logf("%s %d in %v, with at most %d MB resident", what, len(all), time.Since(began), peak)
	}
	each("opened", func(i int) { all[i] = node.Begin("", rig.Put(fmt.Sprint(i), "value")) })

	// The node must still notice one terminated workflow among them, also after a kill.
	began := time.Now()
	node.Restart()
	victim := node.Begin("", rig.Write("file", "text"))
	rig.AtMost(t, "from a start to new work", time.Since(began), 2*time.Second)
	require.NoError(t, node.Temporal().TerminateWorkflow(t.Context(), victim.ID, "", "test"))
	began = time.Now()
	node.AwaitEnd(victim.ID, "ROLLED_BACK")
	rig.AtMost(t, "from a terminate to its undo", time.Since(began), 30*time.Second)

	each("finished", func(i int) {
		all[i].Run(rig.Stage("outbox", fmt.Sprint(i)))
		assert.EqualValues(t, 1, all[i].Commit().EffectsDispatched)
	})
	assert.Equal(t, len(all), len(node.Keys()))
	lines := node.OutboxTags()
	assert.Equal(t, len(all), len(lines))
	assert.Equal(t, len(all), len(slices.Compact(slices.Sorted(slices.Values(lines)))))

	// Temporal first catches up with its list of workflows.
	time.Sleep(time.Duration(nodetest.Scale(90_000)) * time.Millisecond)
	t.Logf("%d MB resident 90 s later", node.MemoryMB())
}

func TestSmallTransactionsLeaveLittleBehind(t *testing.T) {
	count := nodetest.Scale(3000)
	node := rig.Start(t, "--ui-port=-1")
	node.Stop()
	before := node.DiskBytes()
	node.Restart()
	for n := range count {
		node.Begin("", rig.Put(fmt.Sprint("order/", n), "paid")).Commit()
	}
	time.Sleep(time.Duration(nodetest.Scale(30_000)) * time.Millisecond)
	rig.AtMost(t, "MB resident half a minute later", node.MemoryMB(), 300)
	node.Stop()
	each := (node.DiskBytes() - before) / count
	t.Logf("each takes %d bytes of disk", each)
	assert.Less(t, each, 9000)
}

func TestAPageCostsTheSameBehindDeletedKeys(t *testing.T) {
	keys := nodetest.Scale(200_000)
	node := rig.Start(t)
	node.Begin("stays-open", rig.Put("old", "value"))
	key := func(n int) string { return fmt.Sprintf("queue/%06d", n) }
	writer, deleter := node.Begin(""), node.Begin("")
	grow(writer, keys+1, 1000, func(n int) *pb.Step { return rig.Put(key(n), "value") })
	writer.Commit()
	grow(deleter, keys, 1000, func(n int) *pb.Step { return rig.Step("kv.delete", `{"key":%q}`, key(n)) })
	deleter.Commit()

	list := func() time.Duration {
		tx, other := node.Begin(""), node.Begin("", rig.Put("other", "value"))
		began := time.Now()
		require.Equal(t, key(keys+1), tx.Run(rig.Step("kv.list", `{"prefix":"queue/","limit":1}`)).Get("items.0.key").String())
		other.Commit() // so that the list is checked again
		tx.Commit()
		return time.Since(began)
	}
	t.Logf("the first list and two commits took %v", list())
	rig.AtMost(t, "a later one", min(list(), list(), list()), 50*time.Millisecond)
}

func TestLargeArgumentsAndContexts(t *testing.T) {
	const mebibyte = 1 << 20
	steps := max(nodetest.Scale(100), 3)
	node := rig.Start(t)
	step := func(n int) *pb.Step {
		key := fmt.Sprint("key/", n)
		step := rig.Put(key, noise(n, mebibyte-len(rig.Put(key, "").ArgumentsJson)))
		step.RawContext = noise(-n, mebibyte)
		return step
	}
	tx, began := node.Begin(""), time.Now()
	peak := node.PeakMemoryMB(func() {
		grow(tx, steps, 1, step)
		tx.Commit()
	})
	t.Logf("%d steps and their commit took %v, with at most %d MB resident", steps, time.Since(began), peak)

	reader := node.Begin("")
	for n := 1; n <= steps; n++ {
		require.True(t, step(n).ArgumentsJson == reader.Run(rig.Step("kv.get", `{"key":"key/%d"}`, n)).Raw, "key %d is wrong", n)
	}
}

func TestALargeResultRunsOnceAndIsUndone(t *testing.T) {
	const size = 5_000_000
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag())
	tx := node.Begin("")
	assert.Greater(t, tx.Run(rig.Step("order", `{"tag":"large","padding":%d}`, size)).Get("omitted_bytes").Int(), int64(size))
	tx.Run(rig.Write("copy", "${steps.1.padding}"))
	assert.True(t, node.Files()["copy"] == strings.Repeat("x", size))

	assert.True(t, tx.Rollback().RolledBack)
	assert.Equal(t, []string{"large"}, service.Tags())
	assert.Empty(t, service.Standing())
}

func TestTheFirstPageOfALargeDiffIsAsQuickAndItAllGoesBack(t *testing.T) {
	node := rig.Start(t)
	fill := func(prefix string, changes int) *rig.Tx {
		tx := node.Begin("")
		grow(tx, changes, 1000, func(n int) *pb.Step { return rig.Put(fmt.Sprint(prefix, n), "value") })
		return tx
	}
	firstPage := func(tx *rig.Tx) (fastest time.Duration) {
		fastest = time.Hour
		for range 15 {
			began := time.Now()
			page, err := node.API.DiffTransaction(t.Context(), &pb.DiffTransactionRequest{TransactionId: tx.ID})
			require.NoError(t, err)
			require.Len(t, page.Changes, 100)
			fastest = min(fastest, time.Since(began))
		}
		t.Logf("the first page of %d changes took %v", tx.Next-1, fastest)
		return fastest
	}
	// Both are read from the same store: one that is still all in memory is quicker for any diff.
	few, tx := fill("small/", 1000), fill("large/", max(nodetest.Scale(100_000), 5000))
	small, large := firstPage(few), firstPage(tx)
	rig.AtMost(t, "large over small", large.Seconds()/small.Seconds(), 2)

	tx.Commit()
	began := time.Now()
	reverted, err := node.API.RevertTransaction(t.Context(), &pb.RevertTransactionRequest{TransactionId: tx.ID})
	require.NoError(t, err)
	t.Logf("the revert took %v", time.Since(began))
	require.True(t, reverted.Reverted)
	require.Empty(t, node.Keys())
}
