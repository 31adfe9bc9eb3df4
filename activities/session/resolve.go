package session

import (
	"cmp"
	"context"
	"strings"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Resolve carries out a person's decision, and counts what it settled. It waits behind no call, and a restore only behind a tool that is at work.
func (all *Sessions) Resolve(ctx context.Context, decision *agenttxv1.ResolveTransactionRequest) (resolved uint32, err error) {
	defer func() { err = cmp.Or(err, all.Recheck(decision.TransactionId)) }()
	chosen := func(step uint32) bool { return decision.StepId == 0 || decision.StepId == step }
	if decision.Restore {
		return all.awaitRestore(ctx, decision.TransactionId, chosen)
	}
	err = all.Store.Update(decision.TransactionId, func(tx *store.Tx) error {
		if decision.Retry || decision.Drop {
			resolved = resolveEffects(tx, decision, chosen)
		} else {
			resolved = resolveResidue(tx, chosen, all.CheckFileClashes(tx) == nil)
		}
		tx.Header.Unseen = tx.Header.Unseen || resolved > 0
		return nil
	})
	return resolved, err
}

func resolveResidue(tx *store.Tx, chosen func(uint32) bool, keepsFiles bool) (resolved uint32) {
	if tx.Header.Restored && chosen(0) {
		tx.Header.Restored, resolved = false, 1
		tx.Touch()
	}
	// Where something blocks, that is what is meant, and a second undo that stops nothing is left to run.
	blocking := false
	for action := range tx.ToUndo(nil) {
		blocking = blocking || action.Problem != "" && !action.GoesOn && chosen(action.Step)
	}
	// An undo that only waits behind a resolved one is not resolved with it: it can now run.
	const manyFiles = "*"
	freed := map[string]bool{}
	for action := range tx.ToUndo(nil) {
		many := builtin.IsOfMany(action.Before)
		// But one that has nothing else left than the files that are kept must not change them.
		kept := keepsFiles && (!many || action.Tool == builtin.Capture)
		if action.Problem == "" || action.GoesOn && blocking || !chosen(action.Step) || action.Problem == waitsForNewer && !kept && (freed[action.Resource] || freed[manyFiles] || resolved > 0 && many) {
			continue
		}
		action.Settled, freed[action.Resource], freed[manyFiles] = undoResolved, true, freed[manyFiles] || many
		tx.SaveUndo(action)
		tx.Spill()
		resolved++
	}
	return resolved
}

func resolveEffects(tx *store.Tx, decision *agenttxv1.ResolveTransactionRequest, chosen func(uint32) bool) (resolved uint32) {
	drop, behindParked := decision.Drop, false
	var retrying *record.Effect
	for effect := range tx.Effects(0) {
		behindParked = behindParked || effect.Parked
		switch {
		case !chosen(effect.Step):
			continue
		case drop && behindParked && decision.StepId != 0:
			// It may announce the parked one, and must go before that is given up.
			tx.GiveUpEffect(effect)
		case !effect.Parked:
			if retrying == nil && effect.Progress.GetFailure() != nil {
				retrying = effect
			}
			continue
		case drop:
			tx.GiveUpEffect(effect)
		default:
			tried := effect.Progress
			if tried.GetOutcome() == string(tools.Refused) && !tried.InDoubt {
				effect.SentKey = derive(sentKey(effect), "again") // under the old key the service would only repeat its refusal
			}
			effect.Parked, effect.Progress = false, &record.Progress{Begun: tried.GetBegun(), InDoubt: tried.GetInDoubt(), Partial: tried.GetPartial()}
			tx.SetEffect(effect)
		}
		tx.Spill()
		resolved++
	}
	if drop && resolved == 0 && retrying != nil {
		tx.GiveUpEffect(retrying)
		resolved++
	}
	return resolved
}

func (all *Sessions) awaitRestore(ctx context.Context, id string, chosen func(uint32) bool) (uint32, error) {
	s, err := all.acquire(id)
	if err != nil {
		return 0, err
	}
	defer s.release()
	var restored uint32
	done := make(chan error, 1)
	s.mu.Lock()
	s.news.errands = append(s.news.errands, func() {
		done <- s.leaveStore(func() (err error) { restored, err = s.restore(ctx, chosen); return err })
	})
	s.kick()
	s.mu.Unlock()
	select {
	case err := <-done:
		return restored, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// restore runs the undos that write back an earlier state, even where somebody has changed it since.
func (j *job) restore(ctx context.Context, chosen func(uint32) bool) (restored uint32, err error) {
	p := j.newPass(1)
	for {
		if j.isHalted() {
			return p.ran, ErrStopping
		} else if ctx.Err() != nil {
			return p.ran, ctx.Err()
		}
		action, err := p.next()
		if err != nil || action == nil {
			return p.ran, err
		}
		// Nobody has been told what an undo that only waited, or failed for another reason, would overwrite.
		p.force = action.WouldOverwrite || action.Problem != waitsForNewer && !strings.HasPrefix(action.Problem, undoFailed)
		if tool := j.Toolbox.find(action.Tool, action.Declared); tool == nil || !tool.undoesExactly() && len(tool.Restores)+len(action.Locks) == 0 || action.Problem == "" || !chosen(action.Step) {
			p.block(action)
			p.at = below(action)
		} else if err := p.visit(j.life, action); err != nil {
			return p.ran, err
		}
	}
}
