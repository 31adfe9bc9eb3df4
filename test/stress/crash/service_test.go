package crash

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// lateBy is how long work takes to land if no undo comes first. It is well within the node's --late-try-wait.
const lateBy = 500 * time.Millisecond

// misbehave makes the service as slow and unreliable as HTTP allows, and announces its requests to the killer.
func (r *round) misbehave(seed uint64) func(rig.Request) bool {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 1))
	// late holds the work that has yet to land, by its key. It lands just after its first undo.
	var late sync.Map
	land := func(key string) bool {
		act, found := late.LoadAndDelete(key)
		if found {
			act.(func())()
		}
		return found
	}
	return func(request rig.Request) (answer bool) {
		if strings.HasPrefix(request.Tool, functionPrefix) {
			// Functions are served well, so that only a death can leave one in doubt.
			if kill, found := r.cutOff.LoadAndDelete(request.Key); found {
				late.Store(request.Key, request.Act)
				kill.(func())()
				return false
			}
			request.Act()
			if request.Phase == rig.Undo && land(request.Key) {
				r.count("tries that landed after their undo")
			}
			return true
		}
		mu.Lock()
		fate, pause := random.IntN(100), upTo(random, 5*time.Millisecond)
		mu.Unlock()
		byKey := request.Phase == rig.Do && (request.Tool == "charge" || request.Tool == "hold")

		if dead, sprung := r.trap.pass(moment(request.Phase)); sprung && fate%3 > 0 {
			if request.Phase == rig.Do && request.Tool == "charge" {
				late.Store(request.Key, request.Act)
			} else if fate%3 == 1 {
				request.Act()
			}
			<-dead
			return false
		}
		time.Sleep(pause)
		switch {
		case fate < 3:
			return false
		case fate >= 97:
			request.Reject([]int{http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests}[fate%3])
			return true
		case fate >= 94 && request.Phase == rig.Undo && request.Tool != "book":
			r.count("undos refused")
			request.Reject(http.StatusBadRequest)
			return true
		case fate >= 82 && byKey:
			request.Later([]int{http.StatusAccepted, http.StatusBadGateway, http.StatusGatewayTimeout}[fate%3])
			late.Store(request.Key, request.Act)
			r.landing.Go(func() { time.Sleep(lateBy); land(request.Key) })
			return true
		}
		request.Act()
		if request.Phase == rig.Undo && land(request.Key) {
			r.count("tries that landed after their undo")
		}
		return fate >= 6
	}
}
