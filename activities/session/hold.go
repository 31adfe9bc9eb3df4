package session

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/activities/changes"
	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// A held call is a step that stands and has done nothing. Once it is approved,
// it runs in its own place, so references to it and the order of effects hold.

// holdIfNeeded holds a write that needs approval or must come after one that does, or marks it to be asked about.
func (r *runner) holdIfNeeded(tx *store.Tx, s *step) {
	approval := &r.state.Approval
	sender, args := r.Toolbox.senderOf(s.tool, s.args)
	answer, answered := r.asked[s.key]
	switch {
	case s.refersToHeld, len(approval.Held) > 0 && (approval.StoreHeld || !s.tool.writesStore()), sender != nil && sender.NeedsApproval(args), answer:
	default:
		s.asks = s.tool.declared.GetApprovalAsked() && !answered
		return
	}
	if len(approval.Held) == txn.MaxHeld {
		s.args = nil // no argument is to blame
		s.badCall(hints.New(hints.InvalidValue, "", "", fmt.Sprintf("%d calls wait for approval, and no more can. Commit these first.", txn.MaxHeld)))
		return
	}
	s.entry.Held, s.entry.Output, s.entry.Declared = true, txn.HeldOutput, s.tool.declared
	if s.writesKnownFile() {
		_, s.entry.Found = r.Toolbox.Files.Fingerprint(s.root, s.args)
	}
	r.planPreview(tx, s)
}

// outdated says which of some held calls would write over a change to their files, or is nil.
func (j *job) outdated(tx *store.Tx, held []uint32) *txn.Outcome {
	var changed []string
	for _, step := range held {
		entry := tx.At(step)
		if entry.Found == "" || len(changed) == txn.MaxListed {
			continue
		}
		args := []byte(changes.Change{Step: step, Entry: entry}.Arguments(tx))
		path, now := j.Toolbox.Files.Fingerprint(tx.Header.Root, args)
		if now != entry.Found && !j.leftByHeldCall(tx, path, now) {
			changed = append(changed, fmt.Sprintf("%.64q (step %d)", path, step))
		}
	}
	if changed == nil {
		return nil
	}
	return txn.Refuse(txn.FailedPrecondition, "held steps would write over files that have changed since: %s. "+
		"Read those again, replace or undo the steps, and commit again", strings.Join(changed, ", "))
}

// leftByHeldCall reports that a file's fingerprint is the work of an earlier held call, which has run since.
func (j *job) leftByHeldCall(tx *store.Tx, path, fingerprint string) bool {
	writer := tx.At(trace.FileWriter(tx, tx.Steps()+1, builtin.Resource(tx.Header.Root, path)))
	made := changes.FilesOf(j.Toolbox.Files, tx.ActionOf(writer))
	if writer.Releases == 0 || made == nil {
		return false
	}
	edit, found := made.Find(path)
	return found && builtin.FingerprintOf(edit.After) == fingerprint
}

// MayHaveRun reports that an approved try of a held call may have happened, and was not undone.
func MayHaveRun(tx *store.Tx, held *record.Entry) bool {
	tried := tx.Action(store.ActionID{Turn: tx.State().Approval.TriedIn, Step: held.Step})
	return tried != nil && tried.Turn > held.Turn && tried.Settled != undoDone
}

// ask has the caller say whether a call of its function needs approval. With no clear answer the step fails.
func (r *runner) ask(s *step) error {
	call, asked := s.call(), &record.Progress{}
	call.Phase = tools.PhaseBefore
	if err := s.try(r.life, tries{tool: s.tool, action: s.tool.Do, call: call, progress: asked}); err != nil {
		return err
	}
	if answer := jsonval.Parse(asked.Output).Raw(); answer == "true" || answer == "false" {
		r.asked = map[string]bool{s.key: answer == "true"}
		return nil
	}
	s.args = nil // no argument is to blame
	s.entry.Failure = cmp.Or(asked.Failure, s.explain(tools.Refuse(hints.New(hints.Unknown, "", "", "The tool's approval check gave neither true nor false, so it was not called."))))
	return r.update(func(tx *store.Tx) { r.finish(tx, s) })
}

// nextHeld prepares the first held call to run, or returns nil if the approval has stopped instead.
func (r *runner) nextHeld(tx *store.Tx) *step {
	held := tx.At(r.state.Approval.Held[0])
	begun := tx.Action(store.ActionID{Turn: r.state.Turn, Step: held.Step})
	if instead := r.state.Obstacle(); instead != nil && (r.state.NeedsAttention() || !begun.GetProgress().GetInFlight()) {
		r.state.Stop(instead)
		return nil
	}
	entry := &record.Entry{Step: held.Step, Call: held.Call, CallId: held.CallId, Turn: r.state.Turn, Releases: held.Id, Origin: cmp.Or(held.Origin, held.Id)}
	s := r.prepare(tx, entry, begun)
	s.seen = held.Rows.GetDigest()
	if begun != nil || entry.Failure != nil {
		return s
	}
	// A long wait makes the transaction idle, and another may then have written its files.
	if conflict := r.conflictOf(tx, s); conflict != "" {
		r.state.Stop(txn.FileTaken(conflict))
		return nil
	}
	// The calls before it may have taken long.
	if refusal := r.outdated(tx, []uint32{held.Step}); refusal != nil {
		r.state.Stop(refusal)
		return nil
	}
	return s
}
