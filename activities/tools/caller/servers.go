package caller

import (
	"slices"
	"strings"

	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// A server runs undos and deferred calls for transactions that nobody holds. It has a hold of its own, on no transaction.

// serverPrefix starts no transaction's id.
const serverPrefix = "\x00server "

// ServerKey stands in for a transaction's id in a server's calls.
func ServerKey(holder string) string { return serverPrefix + holder }

// Serve keeps a server's hold until done is called, and a while after. isNew means that it had none, or offers other tools.
func (h *Hub) Serve(holder, agent string, served []*agenttxv1.Tool) (isNew bool, done func()) {
	key := ServerKey(holder)
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.holdOf(key, holder)
	isNew = held.keepers == 0 && len(held.offers) == 0 && len(held.served) != len(served)
	held.agent, held.served = agent, served
	held.keepers++
	if h.servers == nil {
		h.servers = map[*hold]bool{}
	}
	h.servers[held] = true
	return isNew, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		held.keepers--
		h.lapseIn(key, held, arrivalGrace)
	}
}

// Server names the least busy server that has a function for an agent, or is empty.
func (h *Hub) Server(agent string, tool *agenttxv1.Tool) (holder string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	const notAsking = 1000
	least := 0
	for held := range h.servers {
		load := len(held.offers)
		if held.keepers == 0 {
			load += notAsking
		}
		serves := slices.ContainsFunc(held.served, func(served *agenttxv1.Tool) bool { return served.Name == tool.Name && served.Kind == tool.Kind })
		if serves && (held.agent == "" || held.agent == agent) && (holder == "" || load < least) {
			holder, least = ServerKey(held.holder), load
		}
	}
	return holder
}

// route finds the hold that a call's holder has.
func route(transaction, holder string) (key, name string, served bool) {
	if name, served = strings.CutPrefix(holder, serverPrefix); served {
		return holder, name, true
	}
	return transaction, holder, false
}
