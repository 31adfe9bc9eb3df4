package store

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Going back costs one write however many steps it undoes: only the cursor
// moves. What the undone steps wrote stays where it is and stops counting,
// because each index entry names its step, and that step no longer stands.

func (tx *Tx) position() *record.Cursor {
	if tx.cursor == nil {
		tx.cursor = decode[record.Cursor](tx.batch, tx.read(txCursor))
	}
	return tx.cursor
}

// Steps is the number of steps that stand.
func (tx *Tx) Steps() uint32 { return tx.position().Steps }

// Length is the number of entries in the journal.
func (tx *Tx) Length() uint32 { return tx.position().Length }

// Entry returns the entry at a place in the journal, or an empty one.
func (tx *Tx) Entry(id uint32) *record.Entry {
	return decode[record.Entry](tx.batch, tx.read(txEntry+small(id)))
}

// Footprint returns what an entry's step read, wrote and staged.
func (tx *Tx) Footprint(id uint32) *record.Footprint {
	return decode[record.Footprint](tx.batch, tx.read(txFootprint+small(id)))
}

// Slot names the last entry that was tried at a step, which may have failed or been undone.
func (tx *Tx) Slot(step uint32) (id uint32, tool string) {
	slot := tx.read(txSlot + small(step))
	if slot == nil {
		return 0, ""
	}
	return parseSmall(slot), string(slot[4:])
}

// At returns the last entry that was tried at a step, or an empty one.
func (tx *Tx) At(step uint32) *record.Entry {
	id, _ := tx.Slot(step)
	return tx.Entry(id)
}

// AsOf returns the entry that had been tried last at a step when a turn ended.
func (tx *Tx) AsOf(step uint32, turn uint64) *record.Entry {
	entry := tx.At(step)
	for entry.Turn > turn {
		entry = tx.Entry(entry.Displaced)
	}
	return entry
}

// StandIn is the step at which an entry stands, or else the repair or the replay that took its place, or 0.
func (tx *Tx) StandIn(entry *record.Entry) uint32 {
	if entry.Failure == nil && tx.Stands(entry.Step, entry.Id) {
		return entry.Step
	}
	return tx.latest(originIndex(cmp.Or(entry.Origin, entry.Id))).step
}

func originIndex(origin uint32) string { return txIndex + hash("origin "+strconv.Itoa(int(origin))) }

// standingID is the id of the entry that stands at a step.
func (tx *Tx) standingID(step uint32) uint32 {
	// With no failure and no decision in the journal, its entries are the steps.
	if tx.Length() == tx.Steps() {
		return step
	}
	id, _ := tx.Slot(step)
	return id
}

// Stands reports whether an entry is the one that counts for its step.
func (tx *Tx) Stands(step, id uint32) bool {
	return step <= tx.Steps() && tx.standingID(step) == id
}

func (tx *Tx) append(entry *record.Entry, steps uint32) {
	cursor := tx.position()
	cursor.Length++
	if steps < cursor.Steps || entry.Call != nil && entry.Failure == nil && !entry.LookUp || entry.Decision.GetOnlyStep() != 0 || entry.Releases != 0 && entry.Acted {
		cursor.LastChange = cursor.Length
	}
	tx.MarkActive()
	cursor.Steps, entry.Id = steps, cursor.Length
	tx.write(txEntry+small(entry.Id), tx.encode(entry))
	tx.write(txCursor, tx.encode(cursor))
}

// AppendStep records the next step. If it succeeded it stands, with whatever it did to view.
func (tx *Tx) AppendStep(entry *record.Entry, view *View) {
	// Every earlier try at this step would have an entry, as every step before it has.
	key, earlier := txSlot+small(entry.Step), []byte(nil)
	if tx.Length() >= entry.Step {
		earlier = tx.read(key)
	}
	if earlier != nil {
		entry.Displaced = parseSmall(earlier)
	}
	if entry.Failure != nil {
		tx.append(entry, entry.Step-1)
	} else {
		entry.Sources = append(entry.Sources, view.sources...)
		tx.append(entry, entry.Step)
	}
	tx.write(key, []byte(small(entry.Id)+entry.Call.Tool))
	if entry.Failure == nil {
		tx.stand(entry, view)
	}
}

func (tx *Tx) stand(entry *record.Entry, view *View) {
	view.keep(mark{entry.Step, entry.Id})
	if entry.Origin != 0 {
		tx.push(originIndex(entry.Origin), mark{entry.Step, entry.Id})
	}
}

// Rewind records a decision, after which only the steps before its target stand.
func (tx *Tx) Rewind(decision *agenttxv1.Decision) {
	tx.append(&record.Entry{Decision: decision}, max(decision.ToStep, 1)-1)
}

// Substitute records an entry that takes the place of a step that stands, with whatever it did to view, unless it has failed.
func (tx *Tx) Substitute(entry *record.Entry, view *View) {
	entry.Displaced, _ = tx.Slot(entry.Step)
	entry.Sources = append(entry.Sources, view.sources...)
	tx.append(entry, tx.Steps())
	if entry.Failure == nil {
		tx.write(txSlot+small(entry.Step), []byte(small(entry.Id)+entry.Call.Tool))
		tx.stand(entry, view)
	}
}

// NoteApproval records an event of the transaction's approval.
func (tx *Tx) NoteApproval(event *agenttxv1.Approval) {
	next := tx.Steps() + 1
	entry := &record.Entry{Decision: &agenttxv1.Decision{Strategy: txn.None.API(), FromStep: next, ToStep: next, Reason: event.Reason, Approval: event}}
	tx.append(entry, next-1)
	tx.Header.ApprovalEntry = entry.Id
}

// Overlaps returns a test of whether another entry's step wrote or listed a key that this one's wrote.
func (tx *Tx) Overlaps(id uint32) func(other uint32) bool {
	var keys []string
	for _, write := range tx.Footprint(id).Writes {
		keys = append(keys, string(write.Key))
	}
	slices.Sort(keys)
	return func(other uint32) bool {
		if len(keys) == 0 {
			return false
		}
		footprint := tx.Footprint(other)
		return slices.ContainsFunc(footprint.Writes, func(write *record.Write) bool {
			_, found := slices.BinarySearch(keys, string(write.Key))
			return found
		}) || slices.ContainsFunc(footprint.Scans, func(r *record.Range) bool {
			i, _ := slices.BinarySearch(keys, firstKey(r))
			return i < len(keys) && within(r, keys[i])
		})
	}
}

// mark names an entry and its step. The zero mark is none.
type mark struct{ step, entry uint32 }

func parseMark(value []byte) mark {
	if len(value) == 0 {
		return mark{}
	}
	return mark{parseSmall(value), parseSmall(value[4:])}
}

func (m mark) bytes() []byte { return []byte(small(m.step) + small(m.entry)) }

func (tx *Tx) markBefore(key string, m mark) mark {
	return parseMark(tx.read(txEarlier + small(m.entry) + hash(key)))
}

// standing walks a key's chain of marks from head to the latest whose step stands.
func (tx *Tx) standing(key string, head []byte) mark {
	m := parseMark(head)
	for m.step > 0 && !tx.Stands(m.step, m.entry) {
		m = tx.markBefore(key, m)
	}
	return m
}

// latest is standing for a look-up, which leaves a long chain shorter for the next one.
func (tx *Tx) latest(key string) mark {
	head := tx.read(key)
	m := tx.standing(key, head)
	if m != parseMark(head) && !tx.Full() {
		tx.write(key, m.bytes())
	}
	return m
}

// push puts a mark at the head of a key's chain, and returns the one before and whether the key is new.
func (tx *Tx) push(key string, m mark) (previous mark, fresh bool) {
	head := tx.read(key)
	previous = tx.standing(key, head)
	if previous == m {
		return previous, false
	}
	if previous.step > 0 {
		tx.write(txEarlier+small(m.entry)+hash(key), previous.bytes())
	}
	tx.write(key, m.bytes())
	return previous, head == nil
}

// Note indexes a standing entry under a name.
func (tx *Tx) Note(name string, entry *record.Entry) {
	tx.push(txIndex+hash(name), mark{entry.Step, entry.Id})
}

// Noted returns the latest standing step before `before` that was noted under a name, or 0.
func (tx *Tx) Noted(name string, before uint32) uint32 {
	key := txIndex + hash(name)
	m := tx.latest(key)
	for m.step >= max(before, 1) {
		m = tx.markBefore(key, m)
	}
	return m.step
}

// ModelCall returns what a model's id has named so far. It is empty for a new id.
func (tx *Tx) ModelCall(id string) *record.ModelCall {
	return decode[record.ModelCall](tx.batch, tx.read(txModelCall+hash(id)))
}

// SetModelCall replaces what ModelCall returns.
func (tx *Tx) SetModelCall(id string, call *record.ModelCall) {
	tx.write(txModelCall+hash(id), tx.encode(call))
}

// Stale returns the values made stale since the failure in a turn.
func (tx *Tx) Stale(turn uint64) *record.Changed {
	return decode[record.Changed](tx.batch, tx.read(txChanged+number(turn)))
}

// SetStale replaces what Stale returns.
func (tx *Tx) SetStale(turn uint64, changed *record.Changed) {
	tx.write(txChanged+number(turn), tx.encode(changed))
}
