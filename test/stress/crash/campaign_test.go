// Package crash kills a node and the callers of sagas again and again while agents
// work on it, and then compares the world with what they were told.
package crash

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	temporal "go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

var (
	killsFlag = flag.Int("kills", 0, "how often to kill the node (default 8, or 500 with AGENTTX_FULL=1)")
	seedFlag  = flag.Uint64("seed", 1, "seeds the agents' calls, the service's faults and the kills")
)

const (
	// killsPerRound is how many kills one data folder takes. Each round has a first start-up to kill.
	killsPerRound = 25
	maxAgents     = 32
)

func TestCampaign(t *testing.T) {
	t.Parallel()
	kills := *killsFlag
	if kills == 0 {
		kills = max(nodetest.Scale(500), len(moments))
	}
	binary, counts := binaryToTest(t), &tally{counts: map[string]int{}}
	t.Cleanup(func() {
		for _, name := range slices.Sorted(maps.Keys(counts.counts)) {
			t.Logf("%6d %s", counts.counts[name], name)
		}
	})
	for done := 0; done < kills; done += killsPerRound {
		seed := *seedFlag + uint64(done/killsPerRound)
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			r := &round{t: t, tally: counts, service: rig.NewService(t), front: rig.NewFront(t)}
			r.node = rig.New(t, r.service.Flag(), "--late-try-wait=2s", "--tx-idle-timeout-secs=0")
			r.node.Binary = binary
			r.run(seed, min(killsPerRound, kills-done))
		})
	}
}

// tally counts what a campaign has covered.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) count(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

// round is one data folder, from its first start-up to the check.
type round struct {
	*tally
	t       *testing.T
	node    *rig.Node
	service *rig.Service
	front   *rig.Front
	trap    trap
	// cutOff has, by a function's key, how to kill its caller once its request has arrived.
	cutOff sync.Map
	// api and life are nil while the node is down.
	api         atomic.Pointer[client.Client]
	life        atomic.Pointer[life]
	killedAt    atomic.Pointer[time.Time]
	startUpTime time.Duration

	// stuck ends ctx if, after the last kill, no agent is answered for too long.
	stuck   atomic.Pointer[time.Timer]
	ctx     context.Context
	agents  []*agent
	working sync.WaitGroup
	// landing waits for the work that the service has accepted.
	landing sync.WaitGroup
	busy    atomic.Int32
}

func (r *round) run(seed uint64, kills int) {
	var giveUp context.CancelFunc
	r.ctx, giveUp = context.WithCancel(r.t.Context())
	defer r.working.Wait()
	defer giveUp()
	r.service.Around(r.misbehave(seed))
	r.startUpTime = timeStartUp(r.t, r.node.Binary)

	random := rand.New(rand.NewPCG(seed, 0))
	plan := slices.Clone(moments)
	for kill := range kills {
		r.count("kills at " + string(r.live(random, plan[kill%len(plan)])))
		if (kill+1)%len(plan) == 0 {
			random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
		}
	}

	r.restart()
	r.stuck.Store(time.AfterFunc(nodetest.Patience, giveUp))
	r.working.Wait()
	r.landing.Wait()
	if !r.t.Failed() {
		r.check()
	}
	assert.NotRegexp(r.t, `panic|fatal error|TMPRL1100`, r.node.Log())
}

// timeStartUp is how long a first start takes on this machine just now.
func timeStartUp(t *testing.T, binary string) time.Duration {
	node := rig.New(t)
	node.Binary = binary
	defer node.Kill()
	began := time.Now()
	node.Restart()
	return time.Since(began)
}

// life is a connection to Temporal that lasts until the node is next stopped.
type life struct {
	temporal.Client
	ctx context.Context
	end context.CancelFunc
}

func (r *round) restart() {
	r.node.Restart()
	r.front.Lead(r.node.Address)
	r.api.Store(r.node.API)
	ctx, end := context.WithCancel(r.ctx)
	r.life.Store(&life{r.node.Temporal(), ctx, end})
}

func (r *round) kill() {
	r.killedAt.Store(new(time.Now()))
	r.node.Kill()
	r.disconnect()
}

// disconnect keeps the agents from the ports of a node that has gone.
func (r *round) disconnect() {
	r.front.Lead("")
	r.api.Store(nil)
	over := r.life.Swap(nil)
	over.end()
	over.Close()
}

// awaitLife waits for a node, unless the round is stuck.
func (r *round) awaitLife() (*life, error) {
	for ; r.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if l := r.life.Load(); l != nil {
			return l, nil
		}
	}
	return nil, errors.New("stuck")
}

func (r *round) progressed() {
	if stuck := r.stuck.Load(); stuck != nil {
		stuck.Reset(nodetest.Patience)
	}
}

// hire starts agents of all kinds, as far as there is room.
func (r *round) hire(random *rand.Rand, count int) {
	kinds := []func(*agent) error{(*agent).work, (*agent).runSaga, (*agent).work, (*agent).signal, (*agent).work, (*agent).runSaga, (*agent).oversee}
	for range count {
		if a := r.newAgent(random); r.busy.Load() < maxAgents {
			r.start(a, kinds[len(r.agents)%len(kinds)])
		}
	}
}

// start has an agent drive one new transaction.
func (r *round) start(a *agent, drive func(*agent) error) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.node.Workspace(), a.originalFile()), []byte(originalContents), 0o600))
	r.agents = append(r.agents, a)
	r.busy.Add(1)
	r.working.Go(func() {
		defer r.busy.Add(-1)
		if err := drive(a); err != nil {
			r.t.Errorf("%s: %v\n%s", a.id, err, a.story())
		}
	})
}
