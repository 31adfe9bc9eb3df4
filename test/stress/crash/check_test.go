package crash

import (
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// check compares the store, the sandbox, the outbox and the ledger with what the agents were told.
func (r *round) check() {
	keys, files := map[string]string{}, map[string]string{}
	outbox, ledger := r.node.OutboxTags(), r.service.Ledger()
	for _, a := range r.agents {
		var committed []call
		if a.outcome == "COMMITTED" {
			committed = a.standing()
		}
		want, left := a.worldAfter(committed), a.worldAfter(committed).effects
		if a.reverted {
			committed, want = nil, a.worldAfter(nil)
		}
		maps.Copy(keys, want.keys)
		maps.Copy(files, want.files)

		foreign := func(tag string) bool { return !strings.HasPrefix(tag, a.id+"#") }
		entries := slices.DeleteFunc(slices.Clone(ledger), func(entry rig.Entry) bool { return foreign(entry.Tag) })
		sent := map[string][]string{}
		if lines := slices.DeleteFunc(slices.Clone(outbox), foreign); len(lines) > 0 {
			sent["outbox"] = lines
		}
		for _, entry := range entries {
			if !slices.Contains(outsideTools, entry.Tool) {
				sent[entry.Tool] = append(sent[entry.Tool], entry.Tag)
			}
		}
		assert.Equal(r.t, want.label, r.service.Field(a.id), "the label of %s", a.id)
		if a.shares {
			assert.Equal(r.t, othersLabel, r.service.Field(a.sharedField()), "what somebody wrote after %s", a.id)
		}
		sentRight := assert.Equal(r.t, left, sent, "effects of %s", a.id)
		if !a.checkLedger(entries, committed) || !sentRight {
			r.t.Logf("%s was told:\n%s", a.id, a.story())
		}
	}
	maps.Copy(keys, r.checkChains())
	assert.Equal(r.t, keys, r.node.Keys(), "the store")
	assert.Equal(r.t, files, r.node.Files(), "the sandbox")
}

// checkLedger requires that no call ran more often than the agent was told, and
// that what remains is the committed steps and reported residue.
func (a *agent) checkLedger(entries []rig.Entry, committed []call) (right bool) {
	want, remain, ran, seen := map[string]string{}, map[string]string{}, map[string]int{}, map[string]bool{}
	for _, c := range committed {
		if slices.Contains(outsideTools, c.ToolName) {
			want[gjson.Get(c.output, "id").String()] = c.tag
		}
	}
	right = true
	for _, entry := range entries {
		if !slices.Contains(outsideTools, entry.Tool) {
			continue
		}
		ran[entry.Tag]++
		right = assert.False(a.t, seen[entry.Key] || ran[entry.Tag] > a.ran[entry.Tag], "doubled: %+v", entry) && right
		if seen[entry.Key] = true; !entry.Undone && !a.excused[entry.Key] {
			// Work that was only accepted is known by its key.
			if want[entry.Key] != "" {
				entry.ID = entry.Key
			}
			remain[entry.ID] = entry.Tag
		}
	}
	return assert.Equal(a.t, want, remain, "what remains of %s at the service", a.id) && right
}

// checkChains requires that the commits on each head form one line, each having
// read the one before. It returns where the lines end.
func (r *round) checkChains() (heads map[string]string) {
	type link struct{ head, previous string }
	next := map[link]string{}
	for _, a := range r.agents {
		if a.outcome == "COMMITTED" && a.chained {
			read := a.calls[a.next-3]
			from := link{read.name, gjson.Get(read.output, "items.0.value").String()}
			assert.Empty(r.t, next[from], "%s committed over the same %v", a.id, from)
			next[from] = a.id
		}
	}
	heads = map[string]string{}
	for _, head := range []string{"head/0", "head/1"} {
		for from := (link{head, ""}); next[from] != ""; from.previous = heads[head] {
			heads[head] = next[from]
			delete(next, from)
		}
	}
	assert.Empty(r.t, next, "commits that read a head which no commit wrote")
	return heads
}
