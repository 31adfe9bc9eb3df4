package session

import (
	"context"
	"sync"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/trace"
)

// The look-ups that follow one run beside it. Their results wait in memory, and
// each becomes a step in its own turn, so the journal is as if they had run in order.

// early is the result of a look-up that ran before its turn.
type early struct {
	call, args string
	progress   *record.Progress
}

func (s *step) mayRunAlongside() bool {
	return s.tool.Kind == tools.ReadOnly && !s.tool.builtin && (s.tool.declared == nil || s.tool.declared.Concurrent)
}

// lookUp runs a read-only step, unless it has run early.
func (r *runner) lookUp(ctx context.Context, s *step) error {
	ran, found := r.early[s.key]
	delete(r.early, s.key)
	if found && ran.call == s.tool.Name && ran.args == string(s.args) {
		s.entry.Failure, s.entry.Output = ran.progress.Failure, ran.progress.Output
		return nil
	}
	var others []*step
	if err := r.Store.View(r.id, func(tx *store.Tx) error { others = r.neighbours(tx, s); return nil }); err != nil {
		return err
	}
	var running sync.WaitGroup
	results := make([]record.Progress, len(others))
	for i, other := range others {
		other.alongside, s.alongside = true, s.mayRunAlongside()
		running.Go(func() {
			// If it gets no answer, it runs again in its turn.
			_ = guard(func() error {
				return other.try(ctx, tries{tool: other.tool, action: other.tool.Do, call: other.call(), progress: &results[i], limit: 1})
			})
		})
	}
	err := r.perform(ctx, s)
	running.Wait()
	if len(others) > 0 {
		r.early = map[string]early{}
	}
	for i, other := range others {
		if outcome := tools.Outcome(results[i].Outcome); outcome == tools.OK || outcome == tools.Refused {
			r.early[other.key] = early{other.tool.Name, string(other.args), &results[i]}
		}
	}
	return err
}

// neighbours prepares the look-ups that can run beside a step: those up to the first call that writes, waits or needs a result.
func (r *runner) neighbours(tx *store.Tx, first *step) (others []*step) {
	if !first.mayRunAlongside() || first.tool.Before != nil {
		return nil
	}
	for i, call := range r.state.Following() {
		entry := &record.Entry{Step: first.entry.Step + uint32(i) + 1, Turn: r.state.Turn, CallId: call.CallID, Call: recordOf(&call.Step)}
		if trace.RefersTo(entry.Call, func(step uint32) bool { return step >= first.entry.Step }) {
			break
		}
		s := r.prepare(tx, entry, nil)
		if !entry.LookUp || r.lacksLocks(s) || entry.Failure != nil && call.CallID == "" {
			break
		}
		if _, ran := r.early[s.key]; entry.Failure == nil && s.mayRunAlongside() && s.tool.Before == nil && !ran {
			others = append(others, s)
		}
	}
	return others
}
