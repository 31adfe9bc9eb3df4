package store

import (
	"iter"

	"github.com/agenttx-go/agenttx/activities/store/record"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Undone is the Settled of an action whose undo is done.
const Undone = "DONE"

// ActionID names an action. Later actions have higher ids.
type ActionID struct {
	Turn uint64 `json:"turn"`
	Step uint32 `json:"step"`
}

// IDOf returns an action's id.
func IDOf(action *record.Action) ActionID { return ActionID{action.Turn, action.Step} }

func (id ActionID) key() string { return number(id.Turn) + small(id.Step) }

func parseActionID(key string) ActionID { return ActionID{parseNumber(key), parseSmall(key[8:])} }

// Action returns an action, or nil.
func (tx *Tx) Action(id ActionID) *record.Action {
	value := tx.read(txAction + id.key())
	if value == nil {
		return nil
	}
	return decode[record.Action](tx.batch, value)
}

// ActionOf returns the action of an entry, or nil.
func (tx *Tx) ActionOf(entry *record.Entry) *record.Action {
	if !entry.Acted {
		return nil
	}
	return tx.Action(ActionID{entry.Turn, entry.Step})
}

// TakeOver stores another transaction's action, which nothing undoes before MarkTakenOver.
func (tx *Tx) TakeOver(action *record.Action) {
	tx.write(txAction+IDOf(action).key(), tx.encode(action))
}

// MarkTakenOver marks all such actions as to be undone, but for those that have been.
func (tx *Tx) MarkTakenOver() {
	for id := range tx.actions(txAction, nil) {
		if tx.Action(id).Settled == "" {
			tx.set(tx.prefix+txToUndo+id.key(), present)
			tx.Spill()
		}
	}
}

// SetAction stores the action of a step that stands or is running.
func (tx *Tx) SetAction(action *record.Action) {
	key := IDOf(action).key()
	// A try is stored before it is made, so one that has ended is in the index.
	tx.write(txAction+key, tx.encode(action))
	if action.Progress.Outcome == "" {
		tx.write(txStanding+key, present)
	}
}

// DropAction forgets an action of which nothing happened.
func (tx *Tx) DropAction(id ActionID) {
	tx.delete(tx.prefix + txAction + id.key())
	tx.delete(tx.prefix + txStanding + id.key())
}

// actions lists an index newest first, from an id down if one is given.
func (tx *Tx) actions(index string, from *ActionID) iter.Seq[ActionID] {
	return func(yield func(ActionID) bool) {
		start := ""
		if from != nil {
			start = from.key()
		}
		for key := range tx.scan(tx.prefix+index, start, newestFirst) {
			if !yield(parseActionID(key)) {
				return
			}
		}
	}
}

// StandingActions are the actions of steps from `from` on that are not marked to be undone, newest first.
func (tx *Tx) StandingActions(from uint32) iter.Seq[ActionID] {
	return func(yield func(ActionID) bool) {
		for id := range tx.actions(txStanding, nil) {
			if id.Step >= from && !yield(id) || id.Step < from && !tx.WasHeld(id.Step) {
				return
			}
		}
	}
}

// WasHeld reports that a step's action may be newer than those of later steps. All others are in the order of their steps.
func (tx *Tx) WasHeld(step uint32) bool {
	if tx.Header.ApprovalEntry == 0 {
		return false
	}
	entry := tx.At(step)
	return entry.Held || entry.Releases != 0
}

// MarkToUndo marks the actions of steps from `from` on as to be undone. If the batch
// fills up first it reports that there are more.
func (tx *Tx) MarkToUndo(from uint32) (more bool) {
	for id := range tx.StandingActions(from) {
		if tx.Full() {
			return true
		}
		tx.markToUndo(id)
	}
	return false
}

// MarkOneToUndo marks an action, if there is such a one that stands.
func (tx *Tx) MarkOneToUndo(id ActionID) {
	if tx.read(txStanding+id.key()) != nil {
		tx.markToUndo(id)
	}
}

func (tx *Tx) markToUndo(id ActionID) {
	tx.delete(tx.prefix + txStanding + id.key())
	tx.set(tx.prefix+txToUndo+id.key(), present)
}

// ToUndo are the actions that are still to be undone, newest first, from an id down if one is given.
func (tx *Tx) ToUndo(from *ActionID) iter.Seq[*record.Action] {
	return func(yield func(*record.Action) bool) {
		for id := range tx.actions(txToUndo, from) {
			if action := tx.Action(id); action.Settled == "" && !yield(action) {
				return
			}
		}
	}
}

// SaveUndo stores what became of an action to undo, unless a person has settled it meanwhile.
func (tx *Tx) SaveUndo(action *record.Action) {
	key := IDOf(action).key()
	if tx.read(txToUndo+key) == nil {
		return
	}
	if action.Settled != "" {
		action.Arguments, action.Before, action.BeforeHeaders, action.Progress, action.Entry = "", "", "", nil, nil
		tx.delete(tx.prefix + txToUndo + key)
	}
	tx.set(tx.prefix+txAction+key, tx.encode(action))
}

// RestoredAs is the digest of what a value became when an undo wrote it back, or empty.
func (tx *Tx) RestoredAs(digest string) string { return string(tx.read(txRestored + digest)) }

// SetRestoredAs replaces what RestoredAs returns.
func (tx *Tx) SetRestoredAs(digest, became string) {
	tx.set(tx.prefix+txRestored+digest, []byte(became))
}

// Effects are the committed effects that have not been delivered, in order, from a place on.
func (tx *Tx) Effects(from uint32) iter.Seq[*record.Effect] { return tx.effects(txEffect, from) }

// GivenUp are the committed effects that a person has given up, in order.
func (tx *Tx) GivenUp() iter.Seq[*record.Effect] { return tx.effects(txGivenUp, 0) }

// GiveUpEffect keeps an effect from ever being delivered.
func (tx *Tx) GiveUpEffect(effect *record.Effect) {
	tx.DropEffect(effect.Place)
	effect.Payload, effect.Parked = "", false
	tx.set(tx.prefix+txGivenUp+small(effect.Place), tx.encode(effect))
	tx.Header.GivenUp++
}

func (tx *Tx) effects(part string, from uint32) iter.Seq[*record.Effect] {
	return func(yield func(*record.Effect) bool) {
		for _, item := range tx.scan(tx.prefix+part, small(from), oldestFirst) {
			if !yield(decode[record.Effect](tx.batch, tx.value(item))) {
				return
			}
		}
	}
}

// HasEffect reports whether an effect is still to be delivered.
func (tx *Tx) HasEffect(place uint32) bool { return tx.read(txEffect+small(place)) != nil }

// SetEffect stores an effect.
func (tx *Tx) SetEffect(effect *record.Effect) {
	tx.set(tx.prefix+txEffect+small(effect.Place), tx.encode(effect))
}

// ParkRestored parks an effect that comes from a backup.
func ParkRestored(effect *record.Effect) {
	effect.Parked = true
	effect.Progress = &record.Progress{Begun: effect.Progress.GetBegun(), InDoubt: true, Partial: effect.Progress.GetPartial(), Failure: &agenttxv1.Failure{
		Error: "it was restored from a backup, and may have been delivered since",
	}}
}

// DropEffect forgets an effect that was delivered.
func (tx *Tx) DropEffect(place uint32) { tx.delete(tx.prefix + txEffect + small(place)) }
