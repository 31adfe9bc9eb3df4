package activities

import (
	"errors"
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/errinfo"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (j *job) open(open *Open) (*Opened, error) {
	header, err := j.Store.Claim(&j.ticket, store.Claim{AgentID: open.AgentID, Metadata: open.Metadata, Heir: open.Heir, Adopt: open.Adopt})
	if err != nil {
		return nil, err
	}
	return &Opened{Store: j.ticket.Store, Epoch: j.ticket.Epoch, Defaults: j.Defaults, Settled: settled(header)}, nil
}

func settled(header *record.Header) Settled {
	return Settled{Outcome: header.Outcome, Reason: header.Reason, Steps: header.StepsCommitted}
}

// StrategyNamed is the API's strategy for its name without the prefix.
func StrategyNamed(name string) agenttxv1.RollbackStrategy {
	return agenttxv1.RollbackStrategy(agenttxv1.RollbackStrategy_value["ROLLBACK_STRATEGY_"+name])
}

func (j *job) rewind(rewind *Rewind) (*Rewound, error) {
	const maxListed = 100
	rewound, to := &Rewound{}, max(rewind.To, 1)
	strategy := StrategyNamed(rewind.Strategy)
	err := j.apply(func(tx *store.Tx) error {
		for step := to; step < min(tx.Steps()+1, to+maxListed); step++ {
			_, tool := tx.Slot(step)
			rewound.Tools = append(rewound.Tools, tool)
		}
		for _, step := range slices.Compact([]uint32{to, tx.Steps()}) {
			if to <= tx.Steps() {
				rewound.Ends = append(rewound.Ends, trace.NameOf(tx.At(step)))
			}
		}
		if rewind.Offer != 0 {
			rewound.Crossed = crossedAfter(tx, rewind.Offer)
		}
		rewound.Next = newestToUndo(tx, to)
		if strategy == agenttxv1.RollbackStrategy_ROLLBACK_STRATEGY_NONE || tx.Header.Outcome != "" && tx.Steps() == 0 {
			return nil
		}
		tx.Rewind(&agenttxv1.Decision{Strategy: strategy, FromStep: tx.Steps() + 1, ToStep: rewind.To, Reason: rewind.Reason})
		if rewind.Outcome != "" {
			tx.Settle(rewind.Outcome, rewind.Reason)
		}
		return nil
	})
	return rewound, err
}

func (j *job) commit() (*Settled, error) {
	defer j.Store.Working.Join(j.ticket.Transaction).Leave()
	yielded := false
	err := j.apply(func(tx *store.Tx) error {
		yielded = tx.Header.Outcome == "" && tx.HasYielded()
		return refuseIfRestored(tx)
	})
	if err != nil {
		return nil, err
	}
	if yielded {
		if taken, err := j.takeBackFiles(); taken != "" || err != nil {
			return &Settled{Taken: taken}, err
		}
	}
	err = j.Store.Commit(&j.ticket, func(conflict store.Conflict) string {
		return fmt.Sprintf("commit conflict: another transaction changed %s after step %d used it", builtin.Describe(conflict.Key), conflict.Step)
	})
	if errors.Is(err, store.ErrNoRoom) {
		return &Settled{NoRoom: err.Error()}, nil
	} else if err != nil {
		return nil, err
	}
	var outcome Settled
	err = j.apply(func(tx *store.Tx) error {
		outcome = settled(tx.Header)
		outcome.Effects = tx.HasEffect(1)
		return nil
	})
	return &outcome, err
}

func (j *job) remember(remember *Remember) error {
	reply := &record.Reply{Digest: remember.Digest, Outcome: remember.Outcome, Step: remember.Step, Entry: remember.Entry}
	err := j.apply(func(tx *store.Tx) error {
		if remember.CallID != "" {
			tx.SetReply(remember.CallID, reply)
		}
		if remember.Close {
			tx.SetFinalReply(reply)
			tx.Close()
		}
		return nil
	})
	if err == nil && remember.Close {
		j.Relay.Close(j.ticket.Transaction)
		callers := j.Toolbox.Callers
		callers.Release(j.ticket.Transaction, callers.Holder(j.ticket.Transaction))
	}
	return err
}

// Recall returns what became of an earlier call with this id, or nil if there was none.
func Recall(tx *store.Tx, callID, digest string) *Recalled {
	if callID == "" {
		return nil
	}
	reply := tx.Reply(callID)
	switch {
	case reply == nil:
		return nil
	case reply.Digest != digest:
		return &Recalled{Reason: errinfo.CallIDReused, Refusal: fmt.Sprintf("call_id %q was used before with another tool or other arguments", callID)}
	case reply.Entry != 0 && !tx.Stands(reply.Step, reply.Entry):
		return &Recalled{Reason: errinfo.CallUndone, Refusal: fmt.Sprintf("call_id %q ran as step %d, which has since been undone; send a new call", callID, reply.Step)}
	}
	return &Recalled{Outcome: reply.Outcome}
}
