package session

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/template"
	"github.com/agenttx-go/agenttx/internal/txn"
)

func listKept(tx *store.Tx, k txn.Kept) (listed txn.Listed) {
	for ; len(k) > 0 && len(listed.Steps) < txn.MaxListed; k = k.After(1) {
		listed.Steps = append(listed.Steps, trace.NameOf(tx.AsOf(k[0].From, k[0].AsOf)))
	}
	listed.More = k.Len()
	return listed
}

// keptCall is the entry of a kept call, and its stretch from there on.
type keptCall struct {
	*record.Entry
	stretch txn.Stretch
}

// keptFor returns the first of some kept calls, or nil.
func keptFor(tx *store.Tx, calls txn.Kept) *keptCall {
	if len(calls) == 0 {
		return nil
	}
	return &keptCall{tx.AsOf(calls[0].From, calls[0].AsOf), calls[0]}
}

// wasResent reports that the look-ups before a repair may themselves have been
// the repair. Replaying after it could then do a step twice.
func (k *keptCall) wasResent(tx *store.Tx, repair *record.Call) bool {
	if !k.LookUp || k.Call.Tool == repair.Tool {
		return false
	}
	for step := tx.Steps(); step > 0; step-- {
		since := tx.At(step)
		if since.Turn <= k.stretch.AsOf {
			break
		}
		if since.Call.Tool == k.Call.Tool {
			return true
		}
	}
	return false
}

// renumbered is the call with each reference pointed at the step that it meant, wherever that is now.
func (k *keptCall) renumbered(tx *store.Tx) *record.Call {
	if k.Call.Literal {
		return k.Call
	}
	call, moved := proto.CloneOf(k.Call), map[uint32]uint32{}
	call.Arguments = trace.Redirect(call.Arguments, func(ref template.Ref) template.Ref {
		meant := trace.Referent(ref, k.Step)
		if meant == 0 {
			return ref
		}
		if moved[meant] == 0 {
			moved[meant] = cmp.Or(tx.StandIn(tx.AsOf(meant, k.stretch.AsOf)), meant)
		}
		ref.Path[0] = strconv.Itoa(int(moved[meant]))
		return ref
	})
	return call
}

// replay gives an entry the kept call as it must run now, or says why that must go back to the agent.
func (r *runner) replay(tx *store.Tx, kept *keptCall, entry *record.Entry) (stale string) {
	const maxTold = 3
	entry.Call = kept.renumbered(tx)
	if kept.stretch.Aside {
		return ""
	}
	if kept.Held && MayHaveRun(tx, kept.Entry) || kept.Failure != nil && tx.ActionOf(kept.Entry).GetSettled() == undoResolved {
		return "it may have happened already, and was not undone. Ask the user before you send it again"
	}
	// Its value may have been worked out from the one that was read before, and would erase the other's change.
	if !trace.RefersTo(entry.Call, func(uint32) bool { return true }) {
		since := tx.Footprint(kept.Id).Clock
		if overtaken := r.state.Overtaken; overtaken.Covers(kept.Turn) {
			// A held call has not shown which keys it writes.
			if tool := r.Toolbox.find(kept.Call.Tool, kept.Declared); kept.Held && tool != nil && tool.writesStore() {
				return "it may overwrite what another transaction has changed meanwhile"
			}
			// The other may have committed between the stale step and this one.
			since = min(since, overtaken.Clock)
		}
		if key := tx.Overwritten(kept.Id, since); key != "" {
			return fmt.Sprintf("it would overwrite %s, which another transaction has changed meanwhile", builtin.Describe(key))
		}
	}
	if r.state.Doing.Call.UpdateCopies {
		if arguments, updated := r.stale.UpdateCopies(entry.Call); len(updated) > 0 {
			entry.Call, entry.Updated = proto.CloneOf(entry.Call), strings.Join(updated[:min(len(updated), maxTold)], ", ")
			// It is no longer the call that the model named.
			entry.Call.Arguments, entry.Call.ModelCallId = arguments, ""
		}
	}
	return r.stale.Check(entry.Call)
}

// noteOvertaken looks for a read that gives another answer, now that others have committed.
// No commit would meet that conflict any more, so the replay must.
func (r *runner) noteOvertaken(tx *store.Tx, old, entry *record.Entry) {
	if old.Output == entry.Output || r.state.Overtaken.Covers(old.Turn) {
		return
	}
	if was := tx.Footprint(old.Id); len(was.Reads)+len(was.Scans) > 0 && was.Clock != tx.Footprint(entry.Id).Clock {
		r.state.Overtaken = &txn.Overtaken{Turn: r.state.Turn, Clock: was.Clock}
	}
}

// supersede links an entry to the kept call whose place it takes, and notes what that makes stale.
func (r *runner) supersede(tx *store.Tx, old, entry *record.Entry) {
	entry.Origin = cmp.Or(old.Origin, old.Id)
	lastSuccess := old.Id
	if old.Failure != nil {
		lastSuccess = old.Replaces
	}
	if entry.Failure != nil {
		entry.Replaces = lastSuccess
		return
	}
	r.stale.Compare(old, entry)
	if lastSuccess != old.Id {
		r.stale.Compare(tx.Entry(lastSuccess), entry)
	}
}
