package crash

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// moment is a kind of time at which to kill the node.
type moment string

const (
	atStartUp  moment = "start-up"
	atAnyTime  moment = "any time"
	atTool     moment = rig.Do
	atUndo     moment = rig.Undo
	atDelivery moment = rig.Deliver
	atCommit   moment = "commit"
	atRollback moment = "rollback"
	atHandover moment = "continue-as-new"
	atCaller   moment = "the death of a caller"
	atDecision moment = "an approval or a rejection"
	atRevert   moment = "a revert"
)

var moments = []moment{atStartUp, atAnyTime, atTool, atUndo, atDelivery, atCommit, atRollback, atHandover, atCaller, atDecision, atRevert}

// trap lets the killer wait for a moment that agents and the service announce.
type trap struct {
	mu     sync.Mutex
	armed  moment
	sprung chan struct{}
	dead   chan struct{}
}

// pass announces a moment. If the killer was waiting for it, the channel closes when the node is dead.
func (t *trap) pass(m moment) (dead <-chan struct{}, sprung bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.armed != m {
		return nil, false
	}
	t.armed = ""
	close(t.sprung)
	return t.dead, true
}

// spring calls kill a little after the next such moment, or reports that none came in time.
func (t *trap) spring(m moment, after, giveUp time.Duration, kill func()) (hit bool) {
	sprung, dead := make(chan struct{}), make(chan struct{})
	t.mu.Lock()
	t.armed, t.sprung, t.dead = m, sprung, dead
	t.mu.Unlock()
	select {
	case <-sprung:
		hit = true
		time.Sleep(after)
	case <-time.After(giveUp):
		t.pass(m)
	}
	kill()
	close(dead)
	return hit
}

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}

// soonWithin favours short delays, which hit the first writes of a call.
func soonWithin(random *rand.Rand, most time.Duration) time.Duration {
	share := random.Float64()
	return time.Duration(share * share * float64(most))
}

// live is one life of the node, from its start to its kill. It returns the moment that the kill hit.
func (r *round) live(random *rand.Rand, m moment) moment {
	if m == atStartUp {
		r.node.Relaunch()
		time.Sleep(upTo(random, r.startUpTime))
		r.node.Kill()
		return m
	}
	r.restart()
	r.disturb(random)
	// Interrupted work goes on right after a start, so most lives end in the midst of
	// it. Some last until dead callers' holds have lapsed and second undos are due.
	if random.IntN(3) == 0 {
		r.hire(random, 3)
		time.Sleep(upTo(random, 3*time.Second))
	}
	if m == atAnyTime {
		r.hire(random, 6)
		time.Sleep(soonWithin(random, time.Second))
		r.kill()
		return m
	}
	r.hire(random, 6)
	giveUp := 6 * time.Second
	if m == atHandover {
		giveUp = 20 * time.Second
		a := r.newAgent(random)
		a.handsOver = true
		r.start(a, pick(a, (*agent).work, (*agent).signal))
	}
	if m == atDecision || m == atRevert {
		r.start(r.newAgent(random), (*agent).oversee)
		r.start(r.newAgent(random), (*agent).oversee)
	}
	if !r.trap.spring(m, soonWithin(random, 30*time.Millisecond), giveUp, r.kill) {
		return atAnyTime
	}
	return m
}

// disturb sometimes stops the node politely, or freezes it until Temporal has
// given up on work that then goes on after all.
func (r *round) disturb(random *rand.Rand) {
	roll := random.IntN(10)
	if roll > 1 {
		return
	}
	r.hire(random, 6)
	time.Sleep(upTo(random, 300*time.Millisecond))
	if roll == 0 {
		r.count("stops by SIGTERM")
		r.node.Stop()
		r.disconnect()
		r.restart()
		return
	}
	r.count("freezes")
	node := process.Process{Pid: int32(r.node.PID())}
	require.NoError(r.t, node.Suspend())
	time.Sleep(5 * time.Second)
	require.NoError(r.t, node.Resume())
	time.Sleep(time.Second)
}
