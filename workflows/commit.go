package workflows

import (
	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/errinfo"
)

// commit publishes the steps that stand, and makes one round of tries at their effects.
func (t *transaction) commit() (*Outcome, error) {
	t.doing = Committing
	response, err := t.execute(task{name: "commit", durable: true}, activities.Request{Commit: true})
	if err != nil {
		return nil, err
	}
	if response.Halted {
		_, err := t.undo(t.Next, nil)
		return t.refuseForResidue(), err
	}
	settled := response.Settled
	if settled.NoRoom != "" {
		return refuse(ResourceExhausted, "%s", settled.NoRoom), nil
	}
	if settled.Taken != "" {
		taken := refuse(Aborted, "commit conflict, for which nothing was undone. %s", settled.Taken)
		taken.Refusal.Reason = errinfo.FileTaken
		return taken, nil
	}
	if settled.Outcome != store.Committed {
		_, err := t.end(settled.Outcome, settled.Reason)
		if t.needsAttention() {
			return refuse(Aborted, "%s; %s", settled.Reason, residueNotice(id(t.ctx), t.Residue.Lines)), err
		}
		return refuse(Aborted, "%s; the transaction has been undone", settled.Reason), err
	}
	t.Outcome, t.Next = store.Committed, 0
	if settled.Effects {
		err = t.deliver()
	}
	return &Outcome{Committed: settled.Steps, Delivered: t.Delivery}, err
}

func (t *transaction) deliver() error {
	response, err := t.execute(task{name: "deliver", durable: true}, activities.Request{Deliver: true})
	if err == nil {
		t.Delivery = *response.Delivered
		t.scheduleTending()
	}
	return err
}
