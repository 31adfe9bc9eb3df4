// Package soak checks that a node under a steady load does not grow or slow down.
package soak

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

const agents, thinking = 16, 50 * time.Millisecond

// series has a figure's samples for each quarter of the run.
type series struct {
	mu       sync.Mutex
	quarters [4][]float64
}

func (s *series) add(quarter int, sample float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quarters[min(quarter, 3)] = append(s.quarters[min(quarter, 3)], sample)
}

func (s *series) median(quarter int) float64 {
	return slices.Sorted(slices.Values(s.quarters[quarter]))[len(s.quarters[quarter])/2]
}

// steps are one transaction's. Each agent has its own keys and file, and writes them again and again.
func steps(agent int, random *rand.Rand) []*pb.Step {
	key := func() string { return fmt.Sprintf("agent-%d/%d", agent, random.IntN(200)) }
	note := strings.Repeat(fmt.Sprint(random.Uint64()), 1+random.IntN(100))
	return []*pb.Step{
		rig.Step("kv.list", `{"prefix":"agent-%d/","limit":3}`, agent),
		rig.Put(key(), note),
		rig.Call("order", fmt.Sprint(random.Uint64())),
		rig.Write(fmt.Sprint("agent-", agent), note),
		rig.Step("kv.delete", `{"key":%q}`, key()),
		rig.Stage("pager", fmt.Sprint(random.Uint64())),
	}
}

func TestSoak(t *testing.T) {
	length := time.Duration(nodetest.Scale(20*60)) * time.Second
	service := rig.NewService(t)
	node := rig.Start(t, service.Flag(), "--ui-port=-1", "--log-level=warn", fmt.Sprint("--retention=", max(length/20, time.Second)))
	began := time.Now()
	quarter := func() int { return int(4 * time.Since(began) / length) }

	var stepMillis, memoryMB, diskMB series
	var working sync.WaitGroup
	ended := make([]int, agents)
	for agent := range agents {
		working.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(agent)))
			for ; quarter() < 4; ended[agent]++ {
				tx := node.Begin("")
				for _, step := range steps(agent, random) {
					time.Sleep(thinking)
					sent := time.Now()
					tx.Run(step)
					stepMillis.add(quarter(), time.Since(sent).Seconds()*1000)
				}
				if random.IntN(5) == 0 {
					assert.True(t, tx.Rollback().RolledBack)
				} else {
					assert.Empty(t, tx.Commit().DispatchErrors)
				}
			}
		})
	}
	for ; quarter() < 4; time.Sleep(length / 1200) {
		memoryMB.add(quarter(), float64(node.MemoryMB()))
		diskMB.add(quarter(), float64(node.DiskBytes())/1e6)
	}
	working.Wait()

	t.Logf("transactions of each agent: %v", ended)
	for name, figure := range map[string]*series{"ms for a step": &stepMillis, "MB resident": &memoryMB, "MB of disk": &diskMB} {
		t.Logf("median %s, by quarter: %.2f, %.2f, %.2f, %.2f", name, figure.median(0), figure.median(1), figure.median(2), figure.median(3))
		rig.AtMost(t, "the last quarter over the second", figure.median(3)/figure.median(1), 1.2)
	}
	require.NotRegexp(t, "could not|panic|ERROR", node.Log())
}
