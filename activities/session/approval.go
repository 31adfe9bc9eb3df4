package session

import (
	"cmp"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// LatestApproval is the last event of a transaction's approval, or nil.
func LatestApproval(tx *store.Tx) *agenttxv1.Approval {
	if tx.Header.ApprovalEntry == 0 {
		return nil
	}
	return tx.Entry(tx.Header.ApprovalEntry).Decision.GetApproval()
}

func noteApproval(tx *store.Tx, event, by, reason string) {
	tx.NoteApproval(&agenttxv1.Approval{Event: event, By: by, Reason: reason, Digest: tx.Digest(), At: time.Now().UTC().Format(time.RFC3339)})
}

// seekApproval serves a commit that needs approval, or a person's decision on one.
func (s *session) seekApproval(tx *store.Tx) {
	request := s.state.Doing.Request
	if request.Kind == txn.Commit {
		// Nobody should be asked to approve what cannot commit.
		if conflict := tx.FirstConflict(); conflict != nil {
			s.conflicted(tx, conflict)
		} else if s.state.AwaitApproval(s.Announcer != nil) {
			noteApproval(tx, txn.Requested, "", "")
		}
		return
	}
	if doubt := s.state.Doubt(tx.Digest()); doubt != nil {
		s.state.Stop(doubt)
		return
	}
	by, reason := request.Call.Verdict.By, request.Call.Reason
	if request.Kind == txn.Reject {
		noteApproval(tx, txn.Rejected, by, reason)
		for _, step := range s.state.Approval.Held {
			s.blank(tx, step, "it was held, and rejected")
		}
		s.state.Reject()
		return
	}
	noteApproval(tx, txn.Approved, by, reason)
	s.state.Approve()
	// No held call runs for a commit that is bound to fail.
	if conflict := tx.FirstConflict(); conflict != nil {
		s.conflicted(tx, conflict)
	} else if refusal := s.outdated(tx, s.state.Approval.Held); refusal != nil {
		s.state.Stop(refusal)
	}
}

func (s *session) conflicted(tx *store.Tx, conflict *store.Conflict) {
	what := builtin.Describe(conflict.Key)
	if s.state.KeepsWork() {
		tx.MarkActive()
		stale := tx.At(conflict.Step)
		s.state.Stale(trace.NameOf(stale), tx.Footprint(stale.Id).Clock, what, crossedAfter(tx, conflict.Step))
	} else {
		s.state.Conflicted(conflict.Step, what, s.rewind(tx))
	}
}

// announce tells a channel that the transaction awaits approval. If that fails, the request stands all the same.
func (s *session) announce() (more bool, err error) {
	if s.need(Due{Op: OpDeliver, Name: "ask for approval"}) == nil {
		return false, nil
	}
	defer s.spend(false)
	call := tools.Call{Transaction: s.id, Phase: tools.PhaseDo}
	err = s.Store.View(s.id, func(tx *store.Tx) error {
		call.Key = derive(tx.Header.Nonce, "announce", tx.Header.ApprovalEntry)
		call.Args = jsonval.Object("transaction_id", jsonval.Quote(s.id), "agent_id", jsonval.Quote(tx.Header.AgentId),
			"goal", jsonval.Quote(tx.Setup().Metadata["goal"]), "link", jsonval.Quote(s.PageOf(s.id)))
		return nil
	})
	return true, cmp.Or(err, s.leaveStore(func() error {
		if s.Announcer != nil && err == nil {
			sent := &record.Progress{}
			if err := s.try(s.life, tries{tool: &tool{Tool: s.Announcer}, action: s.Announcer.Do, call: call, progress: sent}); err != nil {
				return err
			} else if sent.Failure != nil {
				s.Logger.Warn("approval not announced", "transaction_id", s.id, "error", brief(sent.Failure))
				s.failed(OpDeliver, brief(sent.Failure))
			}
		}
		return s.update(func(*store.Tx) { s.state.Approval.Announce = false })
	}))
}
