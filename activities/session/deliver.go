package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agenttx-go/agenttx/activities/outbox"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/steady"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// deliver makes one round of tries at the committed effects, once the workflow has permitted it.
func (s *session) deliver() (more bool, err error) {
	due := Due{Op: OpDeliver, Name: "deliver"}
	err = s.Store.View(s.id, func(tx *store.Tx) error {
		for first := range tx.Effects(0) {
			due.Summary = fmt.Sprintf("from step %d", first.Step)
			break
		}
		return nil
	})
	if err != nil || s.need(due) == nil {
		return false, err
	}
	defer s.spend(false)
	return true, s.leaveStore(func() error {
		began := time.Now()
		if err := s.sendEffects(s.life); err != nil {
			return err
		}
		s.Observer.Finished("deliver", time.Since(began), 0)
		return s.update(func(tx *store.Tx) {
			s.state.Delivering, s.state.Delivery = false, deliveryOf(tx)
			if left := s.state.Delivery.Errors; len(left) > 0 {
				s.failed(OpDeliver, left[0])
			}
			s.scheduleRetry()
		})
	})
}

// sendEffects stops at the first that does not leave, since a later one may tell of it.
func (j *job) sendEffects(ctx context.Context) error {
	for place, sent := uint32(1), true; sent; {
		var next []*record.Effect
		err := j.Store.View(j.id, func(tx *store.Tx) error { next = j.nextEffects(tx, place); return nil })
		if err != nil || len(next) == 0 {
			return err
		}
		if j.toOutbox(next[0]) {
			sent = j.appendToOutbox(next)
		} else if sent, err = j.send(ctx, next[0]); err != nil {
			return err
		}
		if err := j.saveEffects(next, sent); err != nil {
			return err
		}
		place = next[len(next)-1].Place + 1
		if !sent {
			j.Logger.Warn("effect not delivered", "transaction_id", j.id, "effect", describeEffect(next[0]))
		}
	}
	return nil
}

func (j *job) toOutbox(effect *record.Effect) bool {
	return effect.OutboxOffset != nil || !effect.Deferred && j.Toolbox.channels[effect.Name] == nil
}

// nextEffects returns the next effect to send, or a run of those for the outbox.
func (j *job) nextEffects(tx *store.Tx, from uint32) (next []*record.Effect) {
	const maxRun, maxRunBytes = 200, 4 << 20
	size := 0
	for effect := range tx.Effects(from) {
		if effect.Parked {
			break
		}
		// A run has been begun as a whole or not at all.
		if len(next) > 0 && (!j.toOutbox(effect) || (effect.OutboxOffset == nil) != (next[0].OutboxOffset == nil)) {
			break
		}
		next, size = append(next, effect), size+len(effect.Payload)
		if !j.toOutbox(effect) || len(next) == maxRun || size > maxRunBytes {
			break
		}
	}
	return next
}

// saveEffects stores the effects' progress or, if they were sent, forgets them.
func (j *job) saveEffects(effects []*record.Effect, sent bool) error {
	return j.apply(func(tx *store.Tx) error {
		for _, effect := range effects {
			switch {
			case sent:
				tx.DropEffect(effect.Place)
				tx.Header.Delivered++
			case tx.HasEffect(effect.Place): // a person may have dropped it meanwhile
				tx.SetEffect(effect)
			}
		}
		return nil
	})
}

func (j *job) appendToOutbox(effects []*record.Effect) (sent bool) {
	var lines [][]byte
	for _, effect := range effects {
		lines = append(lines, outbox.Line(j.id, effect.Step, effect.Name, effect.Payload, effect.IdempotencyKey))
	}
	err := j.Outbox.Append(lines, effects[0].OutboxOffset, func(size int64) error {
		for _, effect := range effects {
			effect.OutboxOffset = &size
		}
		return j.saveEffects(effects, false)
	})
	if err != nil {
		effects[0].Progress = &record.Progress{Failure: &agenttxv1.Failure{Error: clip("write the outbox: "+err.Error(), 1<<10)}}
	}
	return err == nil
}

// send tries one effect, and parks it if trying again could send it twice or cannot help.
func (j *job) send(ctx context.Context, effect *record.Effect) (sent bool, err error) {
	if effect.Progress == nil {
		effect.Progress = &record.Progress{}
	}
	progress, sender := effect.Progress, &tool{Tool: j.Toolbox.channels[effect.Name]}
	if effect.Deferred {
		sender = j.Toolbox.find(effect.Name, effect.Declared)
	}
	if sender == nil {
		progress.Failure = &agenttxv1.Failure{Error: "the node no longer has this tool"}
		return false, nil
	}

	if steady.Now().UnixMilli() < progress.NotBeforeUnixMilli {
		return false, nil
	}
	progress.Counted = 0 // each round has its own tries
	save := func(tx *store.Tx) error {
		if !tx.HasEffect(effect.Place) {
			return errResolved
		}
		tx.SetEffect(effect)
		return nil
	}
	err = j.try(ctx, tries{
		tool:     sender,
		action:   sender.Do,
		progress: progress,
		save:     func() error { return j.apply(save) },
		call: tools.Call{
			Transaction: j.id,
			Step:        effect.Step,
			Tool:        effect.Name,
			Phase:       tools.PhaseDo,
			Key:         sentKey(effect),
			Args:        []byte(effect.Payload),
		},
	})
	if errors.Is(err, errResolved) {
		return false, nil
	} else if errors.Is(err, errNoCaller) {
		progress.Failure = &agenttxv1.Failure{Error: "it is a function of the program that committed, which has gone. Run a process that serves it, or do it by hand and give it up with `agenttx resolve --drop`"}
		return false, nil
	}
	outcome := tools.Outcome(progress.Outcome)
	effect.Parked = outcome == tools.Refused || outcome == tools.Unknown && !sender.Idempotent
	return outcome == tools.OK, err
}

func sentKey(effect *record.Effect) string { return cmp.Or(effect.SentKey, effect.IdempotencyKey) }

func describeEffect(effect *record.Effect) string {
	state := "waits behind an earlier effect"
	if failure := effect.Progress.GetFailure(); effect.Parked {
		state = "is parked: " + brief(failure)
	} else if failure != nil {
		state = "will be tried again: " + brief(failure)
	}
	return fmt.Sprintf("step %d (%.128s) %s", effect.Step, effect.Name, state)
}
